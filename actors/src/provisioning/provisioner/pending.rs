//! The pods that need a node: when they get a batch, and the claim that each is nominated to.
//! It runs off the actors' thread.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::Conditions;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{NamespacedName, Pod, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::offerings::Offerings;
use fleetwright_engine::schedule::{Auction, Batch, Placed, PlacementContext, Policy};
use jiff::Timestamp;
use tracing::Span;

use super::auction::Report;
use super::telemetry;
use super::waiting::{Entry, Status, Waiting};
use super::window::Window;
use crate::clients::Events;
use crate::ports::{Clock, Tracer};
use crate::protocol::provisioner::{AuctionNote, BidOutcome, Placements, VirtualPlacement};
use crate::protocol::{Planning, Revision, SettingsView};
use crate::runtime::Publisher;
use crate::settings::Settings;

/// Auctions for which pods wait on a late pool that would win them by weight.
const LATE_ROUNDS: usize = 3;
/// How often pods that no pool can serve are tried again, if nothing has changed.
const DOUBT_INTERVAL: Duration = Duration::from_mins(5);
/// How many pods are told of their refusal at each look.
const REFUSALS_PER_LOOK: usize = 20;

/// Whose batch it is.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    RealPods,
    VirtualPods,
}

impl Turn {
    fn is_for(self, pod: &Pod) -> bool {
        pod.is_virtual() == (self == Self::VirtualPods)
    }
}

/// All that a lasting refusal rests on.
#[derive(Clone, Default, PartialEq)]
struct Supply {
    /// Each pool's generation, settings and readiness.
    pools: Vec<(Symbol, Option<i64>, Option<String>, bool)>,
    offerings: Revision<Offerings>,
    context: u64,
    settings: Arc<Settings>,
}

impl Supply {
    fn of(handles: &Handles, snapshot: &Snapshot) -> Self {
        let pools = snapshot.pools.iter().map(|(name, entry)| {
            let (pool, settings) = (&entry.object, entry.object.annotation(names::POOL_CONFIG).map(str::to_owned));
            (name.clone(), pool.metadata.generation, settings, pool.status.conditions.is_true(Conditions::READY))
        });
        Self {
            pools: pools.collect(),
            offerings: handles.planning.offerings.build_revision(),
            context: snapshot.revision(),
            settings: handles.settings.get(),
        }
    }
}

pub struct Handles {
    pub clock: Clock,
    pub settings: SettingsView,
    pub planning: Planning,
    pub events: Events,
    pub tracer: Arc<dyn Tracer>,
    pub placements: Publisher<Placements>,
    pub auctions: Publisher<VecDeque<AuctionNote>>,
}

/// A batch that is to be placed on the hosts that exist.
pub struct DueBatch {
    snapshot: Snapshot,
    pods: Vec<Arc<Pod>>,
    context: PlacementContext,
    policy: Policy,
    turn: Turn,
    pub span: Span,
}

/// The pods of a batch that found no host.
pub struct Unplaced {
    pub pods: Vec<NamespacedName>,
    turn: Turn,
    began: Timestamp,
    /// As it was when their auction began.
    supply: Supply,
}

impl DueBatch {
    pub fn place(self) -> (Vec<Placed>, Unplaced, Auction) {
        let Self { snapshot, pods, context, policy, turn, .. } = self;
        let mut batch = Batch::new(&snapshot, &pods, &context);
        batch.classes.retain(|class| class.pods.front().is_some_and(|pod| turn.is_for(pod)));
        let auction = Auction::new(batch, &snapshot, policy);
        let placed = auction.placed();
        let housed: BTreeSet<_> = placed.iter().flat_map(|placed| &placed.pods).map(|pod| &pod.id).collect();
        let left = pods.iter().filter(|pod| turn.is_for(pod) && !housed.contains(&pod.id));
        let pods = left.map(|pod| pod.id.clone()).collect();
        (placed, Unplaced { pods, turn, began: context.now, supply: Supply::default() }, auction)
    }
}

#[derive(Default)]
pub struct PendingPods {
    pub waiting: Waiting,
    /// Pods in an auction that is still running. Other batches go ahead without them.
    at_auction: BTreeSet<NamespacedName>,
    /// Real pods must not be placed by pods that do not exist, so virtual pods get a batch of their own after each.
    is_turn_of_virtual_pods: bool,
    /// For pods that have not been refused.
    window: Window,
    /// When the blocked pods are next tried, and when they last were.
    next_retry: Timestamp,
    last_retry: Timestamp,
    next_doubt: Timestamp,
    supply: Supply,
    /// By pool, the auctions in a row that it has been late for.
    lateness: BTreeMap<Symbol, usize>,
    /// The traces of the failures whose pods come back in the next batch.
    launch_failures: Vec<String>,
    /// A virtual pod has got or lost a host, and that has yet to be announced.
    pub has_moved_virtual_pods: bool,
}

impl PendingPods {
    /// Returns the batch that is due, if one is, and when to look again.
    pub fn look(&mut self, handles: &Handles, snapshot: Snapshot) -> (Option<DueBatch>, Option<Timestamp>) {
        let now = handles.clock.now();
        self.update(handles, &snapshot, now);
        let mut times = Vec::from_iter(snapshot.next_displacement(now));
        for (pod, reason) in self.waiting.take_untold(REFUSALS_PER_LOOK) {
            handles.events.warn(&*pod, "FailedScheduling", format!("No node can be launched for the pod: {reason}"));
            times.push(handles.clock.after(handles.settings.get().provisioner.look_interval));
        }
        if self.waiting.active.is_empty() {
            self.window = Window::default();
        }
        let (closing, retry) = (self.window.closes_at(), (self.waiting.blocked() > 0).then_some(self.next_retry));
        let due = [closing, retry].into_iter().flatten().fold(self.next_doubt, Timestamp::min);
        let batch = if due <= now {
            Some(self.batch_of_real_pods(handles, snapshot, closing.is_some_and(|time| time <= now)))
        } else if self.is_turn_of_virtual_pods && !awaits_deletion(handles, &snapshot) {
            Some(self.batch_of_virtual_pods(handles, snapshot))
        } else {
            times.push(due);
            None
        };
        (batch, times.into_iter().min())
    }

    /// Tells the pods that were nominated to the claim why it has failed.
    pub fn note_failure(&mut self, handles: &Handles, claim: Symbol, message: &str) {
        let mut nominees = self.waiting.nominees_of(&[claim].into());
        nominees.retain(|(_, pod)| !pod.is_virtual());
        for (_, pod) in &nominees {
            handles.events.warn(&**pod, "FailedLaunch", message);
        }
        if !nominees.is_empty() {
            self.launch_failures.extend(handles.tracer.traceparent(&Span::current()));
        }
    }

    /// Brings the list of pods up to date, and opens the window for whatever calls for a batch.
    fn update(&mut self, handles: &Handles, snapshot: &Snapshot, now: Timestamp) {
        let supply = Supply::of(handles, snapshot);
        if supply.settings != self.supply.settings && !self.waiting.active.is_empty() {
            // The window was opened on the old ones.
            self.window.by(handles.clock.after(supply.settings.provisioner.batch_idle));
        }
        if supply != self.supply || now >= self.next_doubt {
            (self.supply, self.next_doubt) = (supply, handles.clock.after(DOUBT_INTERVAL));
            self.lateness.retain(|pool, _| snapshot.pools.contains_key(pool));
            let earlier = handles.placements.read(|all| all.nominated_at.clone());
            let current = earlier.into_iter().filter(|(claim, _)| snapshot.claims().contains_key(claim)).collect();
            handles.placements.update(|all| all.nominated_at = current);
            self.doubt_refusals(handles);
        }
        for id in handles.placements.read(|own| own.virtual_pods.clone()).keys() {
            if !snapshot.virtual_pods.contains_key(id) {
                self.place_virtual_pod(handles, id, None);
            }
        }
        if self.waiting.update(snapshot, now) {
            self.window.arrival(now, &handles.settings.get().provisioner);
        }
        for entry in self.waiting.active.values_mut() {
            if let Status::Nominated(claim) = &entry.status
                && snapshot.claims().get(claim).is_none_or(|claim| claim.is_retiring())
            {
                // These pods have waited out one window already.
                self.window.by(now);
                entry.status = Status::New;
            }
        }
    }

    fn doubt_refusals(&mut self, handles: &Handles) {
        self.waiting.doubt_refusals();
        let settings = &handles.settings.get().provisioner;
        let soon = match self.waiting.blocked() <= settings.max_blocked_in_batch {
            true => handles.clock.after(settings.batch_idle),
            false => fleetwright_engine::duration::after(self.last_retry, settings.retry_interval),
        };
        self.next_retry = self.next_retry.min(soon);
    }

    /// Many blocked pods are tried in a batch of their own, so that they hold up no new pod.
    fn batch_of_real_pods(&mut self, handles: &Handles, snapshot: Snapshot, is_window_closed: bool) -> DueBatch {
        let retry_at = handles.clock.after(handles.settings.get().provisioner.retry_interval);
        if is_window_closed {
            self.window = Window::default();
        }
        // A nomination can fail in ways that wake nobody, as when a grace ends.
        self.window.by(retry_at);
        if is_window_closed && self.waiting.blocked() > handles.settings.get().provisioner.max_blocked_in_batch {
            // What a limit has freed must not go to a lesser pod only because that is new.
            let least = self.waiting.active.values().map(|entry| entry.pod.class.priority).min();
            // Nor must a partner get a node without room for the pods that have waited for it.
            let has_partner = self.waiting.has_new_partner(&snapshot);
            self.waiting
                .recall(|pod| Some(pod.class.priority) > least || (has_partner && pod.class.host_affinity().is_some()));
        } else {
            self.waiting.recall(|_| true);
            (self.last_retry, self.next_retry) = (handles.clock.now(), retry_at);
        }
        let pods = self.free_pods(|entry| !entry.pod.is_virtual() && (is_window_closed || entry.status != Status::New));
        self.batch(handles, snapshot, pods, Turn::RealPods)
    }

    /// The real pods that have a place take part, so that their room is not counted twice.
    fn batch_of_virtual_pods(&mut self, handles: &Handles, snapshot: Snapshot) -> DueBatch {
        self.is_turn_of_virtual_pods = false;
        let pods = self.free_pods(|entry| entry.pod.is_virtual() || entry.status != Status::New);
        self.batch(handles, snapshot, pods, Turn::VirtualPods)
    }

    /// Those of the active pods that are in no auction.
    fn free_pods(&self, takes_part: impl Fn(&Entry) -> bool) -> Vec<Arc<Pod>> {
        let free = self.waiting.active.values().filter(|entry| !self.at_auction.contains(&entry.pod.id));
        free.filter(|entry| takes_part(entry)).map(|entry| entry.pod.clone()).collect()
    }

    fn batch(&mut self, handles: &Handles, snapshot: Snapshot, pods: Vec<Arc<Pod>>, turn: Turn) -> DueBatch {
        let mut context =
            PlacementContext { awaits_stopping_pods: true, ..handles.planning.placement_context(&snapshot) };
        context.nominations.extend(pods.iter().filter_map(|pod| match &self.waiting.active.get(&pod.id)?.status {
            Status::Nominated(claim) => Some((pod.id.clone(), claim.clone())),
            _ => None,
        }));
        let is_homeless = |pod: &&Arc<Pod>| turn.is_for(pod) && !context.nominations.contains_key(&pod.id);
        let homeless = Vec::from_iter(pods.iter().filter(is_homeless));
        let span = telemetry::batch_span(handles, &snapshot, &homeless, &mut self.launch_failures);
        DueBatch { policy: handles.planning.policy(&snapshot), snapshot, pods, context, turn, span }
    }

    /// Returns the pools that have been late so often that no pod waits for them.
    pub fn begin_auction(
        &mut self,
        handles: &Handles,
        placed: Vec<Placed>,
        unplaced: &mut Unplaced,
    ) -> BTreeSet<Symbol> {
        self.record_placements(handles, placed, unplaced.turn);
        self.at_auction.extend(unplaced.pods.iter().cloned());
        unplaced.supply = self.supply.clone();
        telemetry::gauge_auctions(self.at_auction.len());
        self.lateness.iter().filter(|(_, rounds)| **rounds >= LATE_ROUNDS).map(|(pool, _)| pool.clone()).collect()
    }

    pub fn end_auction(&mut self, handles: &Handles, unplaced: Unplaced, report: Report, has_virtual_pods: bool) {
        let Unplaced { pods, turn, began, supply } = unplaced;
        for id in &pods {
            self.at_auction.remove(id);
        }
        telemetry::gauge_auctions(self.at_auction.len());
        if !pods.is_empty() {
            telemetry::note_auction(handles, &report, pods.len(), began);
        }
        self.record_auction(handles, report, turn);
        self.is_turn_of_virtual_pods |= turn == Turn::RealPods && has_virtual_pods;
        if self.supply != supply {
            self.doubt_refusals(handles);
        }
    }

    /// `None` is for one that is gone.
    fn place_virtual_pod(&mut self, handles: &Handles, pod: &NamespacedName, placement: Option<VirtualPlacement>) {
        let earlier = handles.placements.update_with(|all| match placement.clone() {
            Some(placement) => all.virtual_pods.insert(pod.clone(), placement),
            None => all.virtual_pods.remove(pod),
        });
        let host =
            |placement: Option<VirtualPlacement>| placement.filter(|own| !matches!(own, VirtualPlacement::Refused(_)));
        self.has_moved_virtual_pods |= host(earlier) != host(placement);
    }

    fn record_placements(&mut self, handles: &Handles, placed: Vec<Placed>, turn: Turn) {
        for Placed { host, mut pods } in placed {
            pods.retain(|pod| turn.is_for(pod));
            if let Some(claim) = &host.claim
                && pods.iter().any(|pod| !pod.is_virtual())
            {
                handles.placements.update(|all| _ = all.nominated_at.insert(claim.clone(), handles.clock.now()));
            }
            let kind = if host.node.is_some() { "node" } else { "NodeClaim" };
            for pod in pods {
                let is_news =
                    self.waiting.set_status(&pod, host.claim.clone().map_or(Status::Waiting, Status::Nominated));
                if pod.is_virtual() {
                    let placement = host.claim.clone().map_or(VirtualPlacement::OtherNode, VirtualPlacement::Claim);
                    self.place_virtual_pod(handles, &pod.id, Some(placement));
                } else if is_news {
                    let message = format!("The pod should schedule on {kind} {}", host.name());
                    handles.events.nominate(&pod, host.claim.as_deref(), message);
                }
            }
        }
    }

    fn record_auction(&mut self, handles: &Handles, Report { outcome, claims, bids }: Report, turn: Turn) {
        self.record_placements(handles, outcome.existing, turn);
        for (claim, purchase) in claims.into_iter().zip(outcome.purchases) {
            let (pool, node) = (&purchase.pool, &purchase.node);
            let offering = format!("{} ({}) or the like", node.instance_types[0], node.capacity_type);
            tracing::info!(%claim, %pool, pods = purchase.pods.len(), price = %node.price, "claimed {offering}");
            for pod in &purchase.pods {
                self.waiting.set_status(pod, Status::Nominated(claim.clone()));
                if pod.is_virtual() {
                    self.place_virtual_pod(handles, &pod.id, Some(VirtualPlacement::Claim(claim.clone())));
                    continue;
                }
                let message = format!("The pod should schedule on NodeClaim {claim} of pool {pool}: {offering}");
                handles.events.nominate(pod, Some(&claim), message);
            }
        }
        for (pod, refusal) in outcome.unschedulable.iter().filter(|(pod, _)| turn.is_for(pod)) {
            if pod.is_virtual() {
                self.place_virtual_pod(handles, &pod.id, Some(VirtualPlacement::Refused(refusal.text().clone())));
            }
            self.waiting.refuse(pod, refusal, handles.clock.now());
        }
        for pod in &outcome.deferred {
            self.waiting.set_status(pod, Status::Waiting);
            self.window.by(handles.clock.after(handles.settings.get().provisioner.bid_deadline));
        }
        for bid in bids {
            let rounds = self.lateness.entry(bid.pool).or_default();
            *rounds = if bid.outcome == BidOutcome::Late { *rounds + 1 } else { 0 };
        }
    }
}

/// Whether a node with a buffer's room has been ordered to go, and still counts against its pool's limits. If that room were
/// made again now, and not in a moment, it might be in a fallback pool.
fn awaits_deletion(handles: &Handles, snapshot: &Snapshot) -> bool {
    let is_about_to_go = |placement: &VirtualPlacement| {
        let VirtualPlacement::Claim(name) = placement else { return false };
        snapshot.claims().get(name).is_some_and(|claim| claim.is_retiring() && !claim.is_deleting())
    };
    handles.placements.read(|all| all.virtual_pods.values().any(is_about_to_go))
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::schedule::Outcome;
    use serde_json::json;
    use tokio::time::{Instant, sleep};

    use super::*;
    use crate::ports::NoTracer;
    use crate::protocol::OfferingsView;
    use crate::runtime::in_virtual_time;
    use crate::tests::objects::{at, id, pod};

    fn handles() -> Handles {
        let clock = Clock::Virtual { epoch: at(0), started: Instant::now() };
        let settings = SettingsView { common: Default::default(), by_pool: Publisher::default().subscribe() };
        let planning = Planning {
            clock,
            settings: settings.clone(),
            offerings: OfferingsView(Publisher::default().subscribe()),
            overlays: Publisher::default().subscribe(),
            shifted_zones: Publisher::default().subscribe(),
        };
        let (placements, auctions) = Default::default();
        Handles { clock, settings, planning, events: Events(None), tracer: Arc::new(NoTracer), placements, auctions }
    }

    #[test]
    fn a_pod_waits_out_the_window_and_is_in_no_other_batch_while_it_is_at_auction() {
        let run = async {
            let (handles, mut pending, mut snapshot) = (handles(), PendingPods::default(), Snapshot::default());
            let batch_after = async |pending: &mut PendingPods, snapshot: &Snapshot, seconds| {
                sleep(Duration::from_secs(seconds)).await;
                pending.look(&handles, snapshot.clone()).0.map(DueBatch::place)
            };
            snapshot.set_pod(&id("first"), Some(pod("first", json!({}))), at(0));
            assert!(batch_after(&mut pending, &snapshot, 0).await.is_none());
            let (placed, mut first, _) = batch_after(&mut pending, &snapshot, 1).await.unwrap();
            pending.begin_auction(&handles, placed, &mut first);
            assert_eq!(first.pods, [id("first")]);

            snapshot.set_pod(&id("second"), Some(pod("second", json!({}))), at(1));
            assert!(batch_after(&mut pending, &snapshot, 0).await.is_none());
            assert_eq!(batch_after(&mut pending, &snapshot, 1).await.unwrap().1.pods, [id("second")]);

            let unsold = Report { outcome: Outcome::default(), claims: Vec::new(), bids: Vec::new() };
            pending.end_auction(&handles, first, unsold, false);
            assert_eq!(batch_after(&mut pending, &snapshot, 10).await.unwrap().1.pods, [id("first"), id("second")]);
        };
        in_virtual_time(run).unwrap();
    }
}
