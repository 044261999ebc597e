//! A watch that is late, repeats itself, and lists page by page.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fleetwright_actors::ports::cluster::{Kind, WatchEvent};
use fleetwright_engine::duration::after;
use jiff::Timestamp;
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use serde_json::Value;
use tokio::sync::mpsc;

use super::{Change, Client, Writer};

pub const RECONNECTS_WITHIN: Duration = Duration::from_secs(60);
/// A watch that hangs shows only by not resuming after its timeout.
const HANGS_UNSEEN_FOR: Duration = Duration::from_secs(70);
/// Of the replays, the share that are a whole new list rather than one event twice.
const RELIST_SHARE: f64 = 0.1;
/// So small that a small cluster has long lists too.
const PAGE_SIZE: usize = 5;
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// The history that the API server keeps. A list that takes longer cannot be watched from, and is made again.
const LIST_EXPIRES_AFTER: Duration = Duration::from_secs(75);

/// How a client's watches fare.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    /// Each event is late by up to this much. Each kind keeps its own order, but not its order with the others.
    pub watch_delay: Duration,
    /// The chance that an event is replayed.
    pub replay: f64,
}

pub(super) struct Watch {
    client: Client,
    kind: Kind,
    rng: Xoshiro256PlusPlus,
    ready: VecDeque<WatchEvent>,
    /// `None` when a list is due.
    changes: Option<mpsc::UnboundedReceiver<Change>>,
    /// The pages that are left of the list that is under way, and when it began.
    listing: Option<(VecDeque<Arc<Value>>, Timestamp)>,
    /// The end of the last throttling that has made this watch expire.
    expired_for: Timestamp,
    reconnecting: Weak<()>,
}

impl Watch {
    pub fn new(client: &Client, kind: Kind, rng: Xoshiro256PlusPlus, reconnecting: Weak<()>) -> Self {
        Self {
            client: client.clone(),
            kind,
            rng,
            ready: VecDeque::new(),
            changes: None,
            listing: None,
            expired_for: Timestamp::MIN,
            reconnecting,
        }
    }

    pub async fn next(&mut self) -> WatchEvent {
        let clock = self.client.cluster.clock;
        loop {
            if let Some(event) = self.ready.pop_front() {
                return event;
            }
            if self.listing.is_some() {
                self.next_page().await;
                continue;
            }
            let delay = self.client.link.watch_delay.mul_f64(self.rng.random());
            let change = match &mut self.changes {
                Some(changes) => changes.recv().await,
                None => None,
            };
            let mut due = after(change.as_ref().map_or_else(|| clock.now(), |change| change.at), delay);
            if self.client.writer == Writer::Controller && change.is_some() {
                due = self.client.cluster.troubles().stale_until.get(&self.kind).map_or(due, |end| due.max(*end));
            }
            if due > clock.now() {
                tokio::time::sleep(clock.until(due)).await;
            }
            if self.client.line.is_cut() {
                _ = tokio::time::timeout(HANGS_UNSEEN_FOR, self.client.line.restored()).await;
                let _waiting = self.reconnecting.upgrade();
                self.client.line.restored().await;
                // A watch is the last to notice that its connection is back.
                tokio::time::sleep(RECONNECTS_WITHIN.mul_f64(self.rng.random())).await;
            }
            let throttled_until = self.client.cluster.troubles().throttled.1;
            let expires = self.client.throttled_share() > 0.0 && self.expired_for != throttled_until;
            self.expired_for = throttled_until;
            match change {
                _ if expires => self.list(),
                Some(Change { new: Some(object), .. }) => self.deliver(WatchEvent::Applied(object)),
                Some(Change { old: Some(object), .. }) => self.deliver(WatchEvent::Deleted(object)),
                _ => self.list(),
            }
        }
    }

    fn deliver(&mut self, event: WatchEvent) {
        match self.rng.random::<f64>() / self.client.link.replay {
            // The watch lists again, and so skips the changes since its last event.
            draw if draw < RELIST_SHARE => self.changes = None,
            draw if draw < 1.0 => self.ready.extend([event.clone(), event]),
            _ => self.ready.push_back(event),
        }
    }

    fn list(&mut self) {
        let mut store = self.client.cluster.store();
        self.listing = Some((store.list(self.kind).map(|(_, object)| object.clone()).collect(), store.now()));
        self.ready.push_back(WatchEvent::Listing);
        self.changes = Some(store.subscribe(Some(self.kind)));
    }

    async fn next_page(&mut self) {
        while let share = self.client.throttled_share()
            && share > 0.0
            && self.rng.random_bool(share)
        {
            tokio::time::sleep(RETRY_AFTER).await;
        }
        let Some((mut left, began)) = self.listing.take() else { return };
        self.ready.extend(left.drain(..left.len().min(PAGE_SIZE)).map(WatchEvent::Applied));
        if self.client.cluster.clock.since(began) > LIST_EXPIRES_AFTER {
            self.list();
        } else if left.is_empty() {
            self.ready.push_back(WatchEvent::Listed);
        } else {
            self.listing = Some((left, began));
        }
    }
}
