//! Steers pods to the nodes that were bought for them.
//!
//! kube-scheduler spreads pods over whatever is open, and so strands some of a tight packing. It does try a pod's
//! nominated node first, and keeps room for the pod there, but each failed attempt clears the nomination. So a new node
//! is held with a cordon, which daemons tolerate, and opened right after its pods have been nominated.

mod gathering;
mod nominations;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{ClassKey, Node};

use self::gathering::{Gathering, Look};
use crate::clients::{Computations, Kube, Offloaded, ignore_not_found};
use crate::ports::Clock;
use crate::protocol::hold::{USHER_PATIENCE, open, open_for_followers};
use crate::protocol::provisioner::ProvisionerMessage;
use crate::protocol::{ClusterView, SettingsView};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Mailbox, Rounds};

/// The wait before each further attempt, and before a node that could not be opened is tried again.
pub const RECHECK_AFTER: Duration = Duration::from_millis(200);

/// The nodes that are opened together, by their claims.
type Wave = BTreeMap<Symbol, Arc<Node>>;

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub compute: Computations,
    pub provisioner: Mailbox<ProvisionerMessage>,
}

pub struct Usher {
    handles: Rc<Handles>,
    rounds: Rounds,
    gathering: Offloaded<Gathering>,
}

impl Usher {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, rounds: Rounds::default(), gathering: Offloaded::default() }
    }

    fn open(&self, wave: Wave, partners: BTreeSet<ClassKey>, ctx: &mut Ctx<'_, Self>) {
        let (handles, gathering) = (self.handles.clone(), self.gathering.clone());
        let open = async move {
            let opened = admit(&handles, wave, partners).await;
            gathering.lock().await.opened.extend(opened.iter().cloned());
            opened
        };
        ctx.perform(open, |usher, opened, ctx| {
            usher.rounds.end();
            if opened.is_empty() { ctx.wake_in(RECHECK_AFTER) } else { usher.wake(ctx) }
        });
    }
}

impl Behavior for Usher {
    const KIND: &'static str = "usher";
    const LOG_LEVEL: LogLevelIn = |settings| settings.usher.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        if !handles.view.is_synced() || !self.rounds.begin() {
            return;
        }
        let (snapshot, now) = (handles.view.snapshot(), handles.clock.now());
        let gather_for = handles.settings.get().usher.gather_for;
        let look = handles.compute.run_on(&self.gathering, move |gathering| gathering.look(&snapshot, gather_for, now));
        ctx.perform(look, |usher, Look { wave, partners, again_at }, ctx| {
            ctx.wake_at(again_at);
            if !wave.is_empty() {
                usher.open(wave, partners, ctx);
            } else if usher.rounds.end() {
                usher.wake(ctx);
            }
        });
    }
}

/// Opens the nodes whatever has come of the nominations, and returns the uids of those that it could.
async fn admit(handles: &Handles, wave: Wave, partners: BTreeSet<ClassKey>) -> Vec<String> {
    match tokio::time::timeout(USHER_PATIENCE, nominations::steer(handles, &wave)).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!(%error, "cannot nominate pods, so kube-scheduler may strand some"),
        Err(_) => tracing::info!(nodes = wave.len(), "opening nodes before all their pods are nominated"),
    }
    let snapshot = handles.view.snapshot();
    // The taint would send a partner that is not nominated elsewhere too.
    let has_its_partners = |claim: &Symbol, node: &Node| {
        let bought = snapshot.claims().get(claim).into_iter().flat_map(|claim| &claim.bought_for.0);
        let due: u32 = bought.filter(|(class, _)| partners.contains(class)).map(|(_, count)| count).sum();
        let nominated = snapshot.nominees_of(&node.name).filter(|pod| partners.contains(&pod.class.key()));
        due > 0 && nominated.count() >= due as usize
    };
    let openings = wave.iter().map(async |(claim, node)| {
        let open = if has_its_partners(claim, node) { open_for_followers } else { open };
        let opened = ignore_not_found(handles.kube.edit_node(&node.name, &node.uid, open).await);
        opened.inspect_err(|error| tracing::debug!(%error, node = %node.name, "cannot open the node yet")).ok()?;
        Some(node.uid.clone())
    });
    futures::future::join_all(openings).await.into_iter().flatten().collect()
}
