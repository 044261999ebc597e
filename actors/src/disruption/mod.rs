//! Decides which nodes go. It writes the order on the claim, whose actor carries it out, and never waits for that.

mod attempts;
mod moves;
mod orders;
mod record;
mod retain_reasons;
mod telemetry;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::disruption::{DisruptionInput, Group, Search, Survey, Sweep};
use fleetwright_engine::duration;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Cause, Claim, Snapshot};
use jiff::Timestamp;

use self::record::Record;
pub use self::telemetry::reason_label;
use crate::env::Env;
use crate::kube::is_newer;
use crate::meters;
use crate::runtime::{Behavior, Ctx, Throttle};
use crate::settings::LogLevel;

pub struct Disruption {
    env: Arc<Env>,
    /// The versions of the claims on which an order was written, until the index shows a later one. There is none
    /// while the order is being written.
    ordered: BTreeMap<Symbol, Option<Arc<Claim>>>,
    sweeps: Throttle,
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
        self.env.settings().disruption.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, now) = (self.env.clone(), self.env.now());
        self.is_survey_owed = true;
        if env.is_view_stale() || env.is_misdirected() {
            return ctx.wake_in(env.settings().disruption.search.sweep_interval);
        }
        if let Some(wait) = self.sweeps.wait(&env.clock, env.settings().disruption.search.sweep_interval) {
            return ctx.wake_in(wait);
        }
        let Sweep { due, surges, forced, held_back, pauses, next_deadline } = self.disruption_input().sweep();
        next_deadline.at.into_iter().for_each(|time| ctx.wake_in(env.clock.until(time)));
        telemetry::time_search(Cause::Empty, 1, env.clock.since(now));
        for (claim, cause) in due {
            telemetry::count(meters::DECISIONS, "delete", cause, 1);
            self.order(claim, cause, None, ctx);
        }
        forced.into_iter().for_each(|(claim, why)| self.force(claim, &why, ctx));
        self.tell_of_waits(held_back);
        if env.pauses.replace(pauses) | env.surges.replace(surges) {
            env.actors.pools.all().iter().for_each(|pool| pool.wake());
        }
        self.write_retain_reasons(ctx);
        self.survey(ctx);
    }
}

impl Env {
    pub(crate) fn disruption_input(&self, snapshot: Snapshot, ordered: BTreeSet<Symbol>) -> DisruptionInput {
        // Promises die with the leader, so under a new one every node is spared until they have been made again.
        let spared_until = |claim: &Arc<Claim>| {
            let wanted = [self.nominated.get(&claim.name).map(|at| *at), claim.since(NodeClaimStatus::INITIALIZED)];
            if self.is_shifted(claim) {
                return (claim.name.clone(), Timestamp::MAX);
            }
            let window = self.settings_of(claim.pool.as_ref()).disruption.nomination_window;
            (
                claim.name.clone(),
                duration::after(
                    wanted.into_iter().flatten().fold(self.leading_since().unwrap_or(Timestamp::MIN), Timestamp::max),
                    window,
                ),
            )
        };
        DisruptionInput {
            placement_context: self.placement_context(&snapshot),
            policy: self.policy(&snapshot),
            terms: snapshot
                .pools
                .keys()
                .map(|pool| (pool.clone(), self.settings_of(Some(pool)).disruption_terms()))
                .collect(),
            spared: snapshot.claims().values().map(spared_until).collect(),
            impaired: self.impaired.get(),
            ordered,
            snapshot,
        }
    }
}

impl Disruption {
    pub fn new(env: Arc<Env>) -> Self {
        let (ordered, is_surveying, is_survey_owed, searching, records) = Default::default();
        Self {
            env,
            ordered,
            sweeps: Throttle::default(),
            surveys: Throttle::default(),
            is_surveying,
            is_survey_owed,
            searching,
            records,
            abandoned: BTreeSet::new(),
            retain_reasons: retain_reasons::RetainReasons::default(),
            waits: BTreeMap::new(),
        }
    }

    fn disruption_input(&mut self) -> DisruptionInput {
        let (env, mut snapshot) = (&self.env, self.env.snapshot_with_planned());
        for (pod, claim) in env.virtual_pod_hosts.get() {
            claim.inspect(|claim| snapshot.place_virtual_pod(&pod, claim));
        }
        self.ordered.retain(|name, old| {
            snapshot
                .claims()
                .get(name)
                .is_some_and(|new| old.as_ref().is_none_or(|old| !is_newer(&new.object, &old.object)))
        });
        self.release_abandoned(&mut snapshot);
        self.env.disruption_input(snapshot, self.ordered.keys().cloned().collect())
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
        let env = self.env.clone();
        if self.is_surveying || !self.is_survey_owed {
            return;
        }
        let (pace, pods) =
            (&env.settings().disruption.search, env.view.read(|view| view.pod_count()).try_into().unwrap_or(u32::MAX));
        let pause = pace.survey_interval.saturating_add(pace.survey_interval_per_pod.saturating_mul(pods));
        if let Some(wait) = self.surveys.wait(&env.clock, pause) {
            return ctx.wake_in(wait);
        }
        let input = Arc::new(self.disruption_input());
        (self.is_surveying, self.is_survey_owed) = (true, false);
        let (surveyed, was_searching) = (input.clone(), self.searching.clone());
        ctx.perform(
            async move { env.compute(move || surveyed.survey()).await },
            move |actor, Survey { groups, next_deadline }, ctx| {
                actor.is_surveying = false;
                next_deadline.at.into_iter().for_each(|time| ctx.wake_in(actor.env.clock.until(time)));
                actor.records.retain(|pool, _| input.snapshot.pools.contains_key(pool));
                actor.env.eligible.change(|all| *all = groups.iter().flat_map(Group::eligible).collect());
                // A search that has ended meanwhile may have made moves that this input lacks.
                groups
                    .into_iter()
                    .filter(|group| group.pools.is_disjoint(&was_searching))
                    .for_each(|group| actor.search(&input, group, ctx));
                actor.survey(ctx);
            },
        );
    }

    fn search(&mut self, input: &Arc<DisruptionInput>, group: Group, ctx: &mut Ctx<'_, Self>) {
        let (env, input) = (self.env.clone(), input.clone());
        self.publish(group.retain_reasons.clone(), ctx);
        let Some(key) = group.pools.first().cloned() else { return };
        let record = self.records.entry(key.clone()).or_default();
        let (search_limits, again_at) = record.search_limits(&env, &input, &group);
        again_at.into_iter().for_each(|time| ctx.wake_in(env.clock.until(time)));
        let Some(search_limits) = search_limits.filter(|_| group.has_work()) else { return };
        self.searching.extend(group.pools.iter().cloned());
        let (began, searched) = (env.now(), input.clone());
        let work = async move {
            let ask = async |pool: &Symbol| Some((pool.clone(), env.ask_for_bid(pool, Arc::new([])).await.ok()?));
            let bids: BTreeMap<_, _> =
                futures::future::join_all(group.pools.iter().map(ask)).await.into_iter().flatten().collect();
            env.compute(move || (Search::run(&input, &group, &bids, &search_limits), group)).await
        };
        ctx.perform(work, move |actor, (mut findings, group), ctx| {
            let present = actor.env.snapshot();
            findings.moves.retain(|found| found.still_holds(&searched, &group, &present));
            let cause = group.eligible().max_by_key(|cause| cause.is_eventual()).unwrap_or(Cause::Underutilized);
            telemetry::time_search(cause, group.eligible().count(), actor.env.clock.since(began));
            metrics::counter!(meters::PARTIAL_SEARCHES, "consolidation_type" => "multi")
                .increment(findings.partial.is_some().into());
            actor.records.entry(key.clone()).or_default().note_search(&actor.env, &group, &findings);
            actor.abandoned.extend(findings.misfits.into_iter().filter(|own| own.is_final).map(|own| own.id));
            actor.carry_out(key, group.pools, findings.moves, ctx);
            actor.publish(findings.retain_reasons, ctx);
        });
    }
}
