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
use crate::clients::kube::{Kube, ignore_not_found};
use crate::ports::Clock;
use crate::protocol::cluster_view::ClusterView;
use crate::protocol::hold::{USHER_PATIENCE, open, open_for_followers};
use crate::protocol::provisioner::ProvisionerMessage;
use crate::runtime::{Behavior, Ctx, Mailbox};
use crate::settings::{LiveSettings, LogLevel};

/// The wait before each further attempt, and before a node that could not be opened is tried again.
pub const RECHECK_AFTER: Duration = Duration::from_millis(200);

/// The nodes that are opened together, by their claims.
type Wave = BTreeMap<Symbol, Arc<Node>>;

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: LiveSettings,
    pub view: ClusterView,
    pub provisioner: Mailbox<ProvisionerMessage>,
}

pub struct Usher {
    handles: Rc<Handles>,
    is_busy: bool,
    gathering: Gathering,
}

impl Usher {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, is_busy: false, gathering: Gathering::default() }
    }
}

impl Behavior for Usher {
    const KIND: &'static str = "usher";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.settings.get().usher.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        if self.is_busy || !handles.view.is_synced() {
            return;
        }
        let gather_for = handles.settings.get().usher.gather_for;
        let Look { wave, partners, again_at } =
            self.gathering.look(&handles.view.snapshot(), gather_for, handles.clock.now());
        if let Some(time) = again_at {
            ctx.wake_in(handles.clock.until(time));
        }
        if wave.is_empty() {
            return;
        }
        self.is_busy = true;
        ctx.perform(async move { admit(&handles, wave, partners).await }, |usher, opened, ctx| {
            usher.is_busy = false;
            if opened.is_empty() {
                return ctx.wake_in(RECHECK_AFTER);
            }
            usher.gathering.opened.extend(opened);
            usher.wake(ctx);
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
        due > 0
            && snapshot.nominees_of(&node.name).filter(|pod| partners.contains(&pod.class.key())).count()
                >= due as usize
    };
    let openings = wave.iter().map(async |(claim, node)| {
        let open = if has_its_partners(claim, node) { open_for_followers } else { open };
        let opened = ignore_not_found(handles.kube.edit_node(&node.name, &node.uid, open).await);
        opened.inspect_err(|error| tracing::debug!(%error, node = %node.name, "cannot open the node yet")).ok()?;
        Some(node.uid.clone())
    });
    futures::future::join_all(openings).await.into_iter().flatten().collect()
}
