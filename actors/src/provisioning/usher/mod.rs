//! Steers pods to the nodes that were bought for them.
//!
//! kube-scheduler spreads pods over whatever is open, and so strands some of a tight packing. It does try a pod's
//! nominated node first, and keeps room for the pod there, but each failed attempt clears the nomination. So a new node
//! is held with a cordon, which daemons tolerate, and opened right after its pods have been nominated.

mod nominations;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::duration;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, ClassKey, Node, Snapshot};
use jiff::Timestamp;

use crate::clients::kube::{Kube, ignore_not_found};
use crate::ports::Clock;
use crate::protocol::cluster_view::ClusterView;
use crate::protocol::hold::classes_to_spread;
use crate::protocol::hold::{open, open_for_followers};
use crate::protocol::provisioner::ProvisionerMessage;
use crate::runtime::{Behavior, Ctx, Mailbox};
use crate::settings::{LiveSettings, LogLevel};

/// The nodes that are opened together, by their claims.
type Wave = BTreeMap<Symbol, Arc<Node>>;

/// The classes of the pending pods with which others that are pending must share a host.
fn classes_with_followers(snapshot: &Snapshot) -> BTreeSet<ClassKey> {
    let pending = || snapshot.pending().values();
    let followers =
        HashSet::<_>::from_iter(pending().map(|pod| &pod.class).filter(|own| own.host_affinity().is_some()));
    let mut seen = HashSet::new();
    let unlike =
        pending().filter(|pod| !followers.is_empty() && seen.insert((&pod.class, &pod.id.namespace, &pod.labels)));
    let partners = unlike.filter(|pod| followers.iter().any(|class| snapshot.follows(class, pod)));
    partners.map(|pod| pod.class.key()).collect()
}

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
    /// Since when some node has been ready to open.
    gathering_since: Option<Timestamp>,
    /// The uids of the nodes that were dealt with, until the index shows them open.
    done: BTreeSet<String>,
    /// By the uid of a held node, since when it has been up.
    booted_at: BTreeMap<String, Timestamp>,
}

impl Usher {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, is_busy: false, gathering_since: None, done: BTreeSet::new(), booted_at: BTreeMap::new() }
    }
}

impl Behavior for Usher {
    const KIND: &'static str = "usher";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.settings.get().usher.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, snapshot, settings) =
            (self.handles.clone(), self.handles.view.snapshot(), self.handles.settings.get());
        if self.is_busy || !handles.view.is_synced() {
            return;
        }
        let booting = snapshot.claims().values().filter(|claim| !claim.is(NodeClaimStatus::INITIALIZED));
        let (mut ready, mut done, mut unready) = (Vec::new(), BTreeSet::new(), Vec::new());
        let booted_at = std::mem::take(&mut self.booted_at);
        for claim in booting.filter(|claim| !claim.is_retiring()) {
            match snapshot.node_of(claim).filter(|_| claim.is(NodeClaimStatus::REGISTERED)) {
                Some(node) if !node.is_held => {}
                Some(node) if self.done.contains(&node.uid) => _ = done.insert(node.uid.clone()),
                Some(node) if claim.unfinished_boot(node).is_none() => {
                    let since = booted_at.get(&node.uid).copied().unwrap_or(handles.clock.now());
                    self.booted_at.insert(node.uid.clone(), since);
                    let lacks_daemons =
                        snapshot.daemons_due_on(claim, node).any(|own| own.class.placement.tolerates(&node.taints));
                    if lacks_daemons && handles.clock.since(since) < settings.usher.patience {
                        ctx.wake_in(settings.usher.recheck_after);
                        unready.push(claim);
                    } else {
                        ready.push((claim, node));
                    }
                }
                _ => unready.push(claim),
            }
        }
        self.done = done;
        if ready.is_empty() {
            self.gathering_since = None;
            return;
        }
        // Each node that opens has kube-scheduler try every pending pod again, which clears the others' nominations.
        let is_divided = classes_to_spread(&snapshot).iter().any(|class| {
            let is_for = |claim: &Claim| claim.bought_for.0.contains_key(class);
            ready.iter().any(|(claim, _)| is_for(claim)) && unready.iter().any(|claim| is_for(claim))
        });
        // The pods of a node that opens later would take the room of followers, which no new node can then help.
        let partners = classes_with_followers(&snapshot);
        let is_for_partners = |claim: &Claim| claim.bought_for.0.keys().any(|class| partners.contains(class));
        let has_followers = ready.iter().any(|(claim, _)| is_for_partners(claim));
        let wait = if is_divided || has_followers { settings.usher.patience } else { settings.usher.gather_for };
        let due = duration::after(*self.gathering_since.get_or_insert(handles.clock.now()), wait);
        if !unready.is_empty() && handles.clock.now() < due {
            return ctx.wake_in(handles.clock.until(due));
        }
        let mut pods = 0;
        let fitting = ready.into_iter().take_while(|(claim, _)| {
            let has_room = pods < settings.usher.pods_at_once;
            pods += claim.bought_for.pods();
            has_room
        });
        let wave = Wave::from_iter(fitting.map(|(claim, node)| (claim.name.clone(), node.clone())));
        self.is_busy = true;
        ctx.perform(async move { admit(&handles, wave, partners).await }, |usher, opened, ctx| {
            usher.is_busy = false;
            match opened.is_empty() {
                true => ctx.wake_in(usher.handles.settings.get().usher.recheck_after),
                false => {
                    usher.done.extend(opened);
                    usher.wake(ctx);
                }
            }
        });
    }
}

/// Opens the nodes whatever has come of the nominations, and returns the uids of those that it could.
async fn admit(handles: &Handles, wave: Wave, partners: BTreeSet<ClassKey>) -> Vec<String> {
    match tokio::time::timeout(handles.settings.get().usher.patience, nominations::steer(handles, &wave)).await {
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
