//! Decides which nodes go. It writes the order on the claim, whose actor carries it out, and never waits for that.

mod attempts;
mod moves;
mod orders;
mod record;
mod retain_reasons;
mod telemetry;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use fleetwright_engine::disruption::{DisruptionInput, Group, Search, Survey, Sweep};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Cause, Claim, Snapshot};
use jiff::Timestamp;

use self::record::Record;
use crate::clients::cluster_info::ClusterInfo;
use crate::clients::compute::Computations;
use crate::clients::events::Events;
use crate::clients::kube::{Kube, is_newer};
use crate::clients::random::Random;
use crate::ports::{Clock, Tracer};
use crate::protocol::changes::{Change, Changes};
use crate::protocol::cluster_view::ClusterView;
use crate::protocol::disruption::DisruptionStatus;
use crate::protocol::leadership::PlannedView;
use crate::protocol::offerings::OfferingsView;
use crate::protocol::planning::Planning;
use crate::protocol::pool::Pools;
use crate::protocol::provisioner::{Placements, VirtualPlacement};
use crate::protocol::reports::Reporter;
use crate::protocol::retirement::Retirements;
use crate::protocol::settings_view::SettingsView;
use crate::runtime::{Behavior, Ctx, Publisher, Subscriber, Throttle};
use crate::settings::LogLevel;
use crate::telemetry::meters;

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub planned: PlannedView,
    pub planning: Planning,
    pub offerings: OfferingsView,
    pub placements: Subscriber<Placements>,
    pub pools: Pools,
    pub reporter: Reporter,
    pub retirements: Retirements,
    pub compute: Computations,
    pub events: Events,
    pub random: Random,
    pub tracer: Arc<dyn Tracer>,
    pub changes: Changes,
    pub cluster_info: ClusterInfo,
    pub impaired: Subscriber<BTreeSet<Symbol>>,
    pub leading_since: Timestamp,
    pub status: Publisher<DisruptionStatus>,
}

pub struct Disruption {
    handles: Rc<Handles>,
    /// The versions of the claims on which an order was written, until the index shows a later one. There is none
    /// while the order is being written.
    ordered: BTreeMap<Symbol, Option<Arc<Claim>>>,
    /// How many it has given. Budgets that were counted before the last of them must be counted again.
    orders_given: u64,
    sweeps: Throttle,
    is_sweeping: bool,
    /// Something has changed since the last sweep began.
    is_sweep_owed: bool,
    surveys: Throttle,
    is_surveying: bool,
    /// Something has changed since the last survey began.
    is_survey_owed: bool,
    /// The pools of the groups that are being searched.
    searching: BTreeSet<Symbol>,
    /// By pool. A group goes by its first.
    records: BTreeMap<Symbol, Record>,
    /// The ids of the moves that were ended before they lapsed.
    abandoned: BTreeSet<String>,
    retain_reasons: retain_reasons::RetainReasons,
    /// By claim that must go, what it was last told holds that up.
    waits: BTreeMap<Symbol, String>,
}

impl Behavior for Disruption {
    const KIND: &'static str = "disruption";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.settings.get().disruption.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, began) = (self.handles.clone(), self.handles.clock.now());
        (self.is_sweep_owed, self.is_survey_owed) = (true, true);
        if !self.may_order() {
            return ctx.wake_in(handles.settings.get().disruption.search.sweep_interval);
        }
        if self.is_sweeping {
            return;
        }
        if let Some(wait) = self.sweeps.wait(&handles.clock, handles.settings.get().disruption.search.sweep_interval) {
            return ctx.wake_in(wait);
        }
        (self.is_sweeping, self.is_sweep_owed) = (true, false);
        let (input, orders_given) = (self.gather_input(), self.orders_given);
        ctx.perform(handles.compute.run(move || input().sweep()), move |actor, sweep, ctx| {
            actor.is_sweeping = false;
            telemetry::time_search(Cause::Empty, 1, actor.handles.clock.since(began));
            let still_holds = actor.orders_given == orders_given && actor.may_order();
            if still_holds {
                actor.act_on(sweep, began, ctx);
            }
            if actor.is_sweep_owed || !still_holds {
                actor.wake(ctx);
            }
        });
    }
}

impl Disruption {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self {
            handles,
            ordered: BTreeMap::new(),
            orders_given: 0,
            sweeps: Throttle::default(),
            is_sweeping: false,
            is_sweep_owed: false,
            surveys: Throttle::default(),
            is_surveying: false,
            is_survey_owed: false,
            searching: BTreeSet::new(),
            records: BTreeMap::new(),
            abandoned: BTreeSet::new(),
            retain_reasons: retain_reasons::RetainReasons::default(),
            waits: BTreeMap::new(),
        }
    }

    fn may_order(&self) -> bool {
        !self.handles.view.is_stale() && !self.handles.cluster_info.is_misdirected()
    }

    fn act_on(&mut self, sweep: Sweep, began: Timestamp, ctx: &mut Ctx<'_, Self>) {
        let Sweep { due, surges, forced, held_back, pauses, next_deadline } = sweep;
        if let Some(time) = next_deadline.at {
            ctx.wake_in(self.handles.clock.until(time));
        }
        let nominated_at = self.handles.placements.get().nominated_at;
        for (claim, cause) in due {
            // The sweep cannot have known of that pod.
            if nominated_at.get(&claim.name).is_some_and(|time| began < *time) {
                self.is_sweep_owed = true;
                continue;
            }
            telemetry::count(meters::DECISIONS, "delete", cause, 1);
            self.order(claim, cause, None, ctx);
        }
        for (claim, why) in forced {
            self.force(claim, &why, ctx);
        }
        self.tell_of_waits(held_back);
        if self.handles.status.read(|status| status.pauses != pauses || status.surges != surges) {
            self.handles.status.update(|status| (status.pauses, status.surges) = (pauses, surges));
            self.handles.changes.announce(Change::DisruptionStatus);
        }
        self.write_retain_reasons(ctx);
        self.survey(ctx);
    }

    /// Takes the state as it is now. Making the input of it walks every claim, so that is left to the computation.
    fn gather_input(&mut self) -> impl FnOnce() -> DisruptionInput + Send + use<> {
        let (handles, mut snapshot) = (&self.handles, self.handles.planned.snapshot());
        self.ordered.retain(|name, old| {
            let present = snapshot.claims().get(name);
            present.is_some_and(|new| old.as_ref().is_none_or(|old| !is_newer(&new.object, &old.object)))
        });
        let (planning, placements, leading_since) =
            (handles.planning.clone(), handles.placements.get(), handles.leading_since);
        let (impaired, ordered) = (handles.impaired.get(), self.ordered.keys().cloned().collect());
        self.release_abandoned(&mut snapshot);
        move || {
            for (pod, placement) in &placements.virtual_pods {
                if let VirtualPlacement::Claim(claim) = placement {
                    snapshot.place_virtual_pod(pod, claim);
                }
            }
            // Promises die with the leader, so under a new one every node is spared until they have been made again.
            let nominated_at =
                |claim: &Claim| placements.nominated_at.get(&claim.name).copied().max(Some(leading_since));
            DisruptionInput { impaired, ordered, ..planning.disruption_input(snapshot, nominated_at) }
        }
    }

    /// Makes the new claims of the abandoned moves claims like any other, which take pods or go as empty.
    fn release_abandoned(&mut self, snapshot: &mut Snapshot) {
        let ids = std::mem::take(&mut self.abandoned);
        if ids.is_empty() {
            return;
        }
        for claim in snapshot.claims().clone().values() {
            if let Some(replacement) = claim.replacement.as_ref().filter(|own| ids.contains(&own.id)) {
                self.abandoned.insert(replacement.id.clone());
                snapshot.set_claim(&claim.name, Some(Arc::new(Claim { replacement: None, ..Claim::clone(claim) })));
            }
        }
    }

    fn survey(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        if self.is_surveying || !self.is_survey_owed {
            return;
        }
        let (pace, pods) = (
            &handles.settings.get().disruption.search,
            handles.view.read(|view| view.pod_count()).try_into().unwrap_or(u32::MAX),
        );
        let pause = pace.survey_interval.saturating_add(pace.survey_interval_per_pod.saturating_mul(pods));
        if let Some(wait) = self.surveys.wait(&handles.clock, pause) {
            return ctx.wake_in(wait);
        }
        let input = self.gather_input();
        (self.is_surveying, self.is_survey_owed) = (true, false);
        let was_searching = self.searching.clone();
        let survey = move || {
            let input = input();
            (input.survey(), Arc::new(input))
        };
        ctx.perform(handles.compute.run(survey), move |actor, (Survey { groups, next_deadline }, input), ctx| {
            actor.is_surveying = false;
            if let Some(time) = next_deadline.at {
                ctx.wake_in(actor.handles.clock.until(time));
            }
            actor.records.retain(|pool, _| input.snapshot.pools.contains_key(pool));
            actor.handles.status.update(|status| status.eligible = groups.iter().flat_map(Group::eligible).collect());
            // A search that has ended meanwhile may have made moves that this input lacks.
            groups
                .into_iter()
                .filter(|group| group.pools.is_disjoint(&was_searching))
                .for_each(|group| actor.search(&input, group, ctx));
            actor.survey(ctx);
        });
    }

    fn search(&mut self, input: &Arc<DisruptionInput>, group: Group, ctx: &mut Ctx<'_, Self>) {
        let (handles, input) = (self.handles.clone(), input.clone());
        self.publish(group.retain_reasons.clone(), ctx);
        let Some(key) = group.pools.first().cloned() else { return };
        let record = self.records.entry(key.clone()).or_default();
        let (search_limits, again_at) = record.search_limits(&handles, &input, &group);
        if let Some(time) = again_at {
            ctx.wake_in(handles.clock.until(time));
        }
        let Some(search_limits) = search_limits.filter(|_| group.has_work()) else { return };
        self.searching.extend(group.pools.iter().cloned());
        let (began, searched) = (handles.clock.now(), input.clone());
        let work = async move {
            let ask = async |pool: &Symbol| Some((pool.clone(), handles.pools.bid(pool, Arc::new([])).await.ok()?));
            let bids: BTreeMap<_, _> =
                futures::future::join_all(group.pools.iter().map(ask)).await.into_iter().flatten().collect();
            handles.compute.run(move || (Search::run(&input, &group, &bids, &search_limits), group)).await
        };
        ctx.perform(work, move |actor, (mut findings, group), ctx| {
            let present = actor.handles.view.snapshot();
            findings.moves.retain(|found| found.still_holds(&searched, &group, &present));
            let cause = group.eligible().max_by_key(|cause| cause.is_eventual()).unwrap_or(Cause::Underutilized);
            telemetry::time_search(cause, group.eligible().count(), actor.handles.clock.since(began));
            metrics::counter!(meters::PARTIAL_SEARCHES, "consolidation_type" => "multi")
                .increment(findings.partial.is_some().into());
            actor.records.entry(key.clone()).or_default().note_search(&actor.handles, &group, &findings);
            actor.abandoned.extend(findings.misfits.into_iter().filter(|own| own.is_final).map(|own| own.id));
            actor.carry_out(key, searched, group, findings.moves, ctx);
            actor.publish(findings.retain_reasons, ctx);
        });
    }
}
