//! Shares the work among replicas: one leads, and each has some shards of the claims.

mod member;
mod sightings;

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use tokio::sync::Mutex;

pub use self::member::{Election, Member, MemberHandles};
use crate::clients::{Kube, ordinal};
use crate::ports::cluster::{Among, ClusterError, Kind};
use crate::protocol::digest::Digest;
use crate::protocol::{Change, Changes, ClusterView, Ownership, SettingsView};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Publisher, Subscriber};
use crate::telemetry::meters;

const DIGEST_INTERVAL: Duration = Duration::from_secs(2);
const CATCH_UP_POLL: Duration = Duration::from_millis(20);

pub struct Handles {
    pub kube: Kube,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub ownership: Subscriber<Ownership>,
    pub changes: Changes,
    pub take_digest: Box<dyn Fn() -> LocalBoxFuture<'static, Digest>>,
    /// What goes on this replica's Lease.
    pub digest: Publisher<Option<String>>,
    /// It outlives the actor, so that a controller that stops can still hand over.
    pub member: Rc<Mutex<Member>>,
}

pub struct Leases {
    handles: Rc<Handles>,
    has_begun: bool,
    /// The last failure that was logged.
    trouble: Option<ClusterError>,
}

impl Leases {
    pub fn new(handles: Rc<Handles>) -> Self {
        metrics::counter!(meters::LEASE_LAPSES).increment(0);
        Self { handles, has_begun: false, trouble: None }
    }
}

impl Behavior for Leases {
    const KIND: &'static str = "leases";
    const LOG_LEVEL: LogLevelIn = |settings| settings.leases.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            ctx.perform(keep_digest(self.handles.clone()), |_, (), _| {});
        }
        // A call that hangs must leave time for another before the Lease lapses.
        let (member, patience) = (self.handles.member.clone(), self.handles.settings.get().leases.duration / 3);
        let round = async move {
            let mut member = member.lock().await;
            let result = tokio::time::timeout(patience, member.round()).await;
            let result = result.unwrap_or_else(|_| Err(ClusterError::Unknown("the call timed out".to_owned())));
            (result.err(), member.won.take(), member.pause())
        };
        ctx.perform(round, |actor, (trouble, won, pause), ctx| {
            if let Some(error) = &trouble
                && trouble != actor.trouble
            {
                tracing::warn!(%error, "cannot read or write the Leases; without them this replica does not act");
            }
            if let Some(lease_guard) = won {
                let handles = actor.handles.clone();
                let ready = async move { lease_guard.during(catch_up(&handles)).await.map(|()| lease_guard.clone()) };
                ctx.perform(ready, |actor, lease_guard, _| {
                    if let Some(guard) = lease_guard {
                        actor.handles.changes.announce(Change::Elected(guard));
                    }
                });
            }
            ctx.wake_in(if trouble.is_some() { actor.handles.settings.get().leases.poll_interval } else { pause });
            actor.trouble = trouble;
        });
    }
}

/// Waits until the index has every claim that the last leader made. Their pods would otherwise get a second node.
async fn catch_up(handles: &Handles) {
    let mut target = Some(u128::MAX);
    loop {
        let settings = handles.settings.get();
        let mut latest = None;
        let note =
            |claim: serde_json::Value| latest = latest.max(ordinal(claim["metadata"]["resourceVersion"].as_str()));
        match handles.kube.visit(Kind::NodeClaim, Among::All, note).await {
            Ok(()) => {
                // Other replicas go on writing, and a target that rose with them might never be reached.
                target = target.min(latest);
                let seen = async {
                    while handles.view.sync_state().latest_claim_version < target {
                        tokio::time::sleep(CATCH_UP_POLL).await;
                    }
                };
                // A watch that has to list again never shows a claim that went meanwhile.
                if tokio::time::timeout(settings.leases.duration / 3, seen).await.is_ok() {
                    return tracing::info!("this replica leads");
                }
                tracing::warn!("the watch of claims is behind, so this replica does not lead yet");
            }
            Err(error) => {
                tracing::warn!(%error, "cannot list the claims, so this replica does not lead yet");
                tokio::time::sleep(settings.leases.poll_interval).await;
            }
        }
    }
}

async fn keep_digest(handles: Rc<Handles>) {
    loop {
        let has_readers = handles.ownership.read(|ownership| ownership.peers.len() > 1);
        let digest = if has_readers { Some((handles.take_digest)().await) } else { None };
        handles.digest.replace(digest.map(|digest| serde_json::json!(digest).to_string()));
        tokio::time::sleep(DIGEST_INTERVAL).await;
    }
}
