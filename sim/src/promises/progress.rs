//! Once things have settled, a pod is pending only if no pool can serve it, and it has been told why.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::duration::after;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, PodId, Snapshot};
use fleetwright_engine::offerings::Exclusion;
use fleetwright_engine::schedule::Offline;
use jiff::Timestamp;

use super::{Check, Step, Verdict, World};
use crate::aws::ZONES;
use crate::faults::Match;

const HANDED_OUT_WITHIN: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Progress {
    pending_since: BTreeMap<PodId, Timestamp>,
    explained: BTreeSet<PodId>,
    /// Pods that were found beyond help, and the disturbance after which they were.
    excused: BTreeMap<PodId, Timestamp>,
    /// A retirement has freed room under a limit, and until then the claims that take it may be booting for other pods.
    contested_until: Timestamp,
}

impl Check for Progress {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        if let Some((id, change)) = step.pod() {
            if change.new.is_some() && world.model.pending().contains_key(&id) {
                self.pending_since.entry(id).or_insert(world.now);
            } else {
                _ = (self.pending_since.remove(&id), self.explained.remove(&id), self.excused.remove(&id));
            }
        }
        if let Some((id, "FailedScheduling" | "FailedLaunch")) = step.word_on_pod() {
            self.explained.insert(id);
        }
        let is_limited = |claim: &Claim| {
            let pool = claim.pool.as_ref().and_then(|pool| world.model.pools.get(pool)?.parsed.as_ref().ok());
            pool.is_some_and(|pool| pool.limits.is_limited())
        };
        if let Some(change) =
            step.change_of(Kind::NodeClaim).filter(|change| change.old.is_none() || change.starts_deletion())
            && let Some(claim) =
                world.model.claims().get(&Symbol::from(&change.key.name)).filter(|claim| is_limited(claim))
            && (claim.replacement.is_some()
                || claim.cause().is_some()
                || claim.expires_at().is_some_and(|time| time <= world.latest()))
        {
            self.contested_until = after(world.now, world.conditions.longest_boot.saturating_add(HANDED_OUT_WITHIN));
        }
        if !matches!(step, Step::Tick) || world.now < self.contested_until || self.pending_since.is_empty() {
            return Ok(());
        }
        let (limit, disturbed_at) = (world.settling_time(), world.conditions.disturbed_at);
        let is_overdue = |(pod, since): &(&PodId, &Timestamp)| {
            world.since(disturbed_at.max(**since)) > limit && self.excused.get(*pod) != Some(&disturbed_at)
        };
        let overdue: Vec<_> = self.pending_since.iter().filter(is_overdue).collect();
        let servable = if overdue.is_empty() { BTreeSet::new() } else { servable(world) };
        for (pod, since) in overdue {
            let waited = world.since(*since).as_secs();
            if servable.contains(pod) {
                return Err(format!("pod {pod} has been pending for {waited} s, and a pool could serve it"));
            }
            if !self.explained.contains(pod) && !world.may_have_lost_word(*since) {
                return Err(format!("pod {pod} has been pending for {waited} s, and nothing says why"));
            }
            self.excused.insert(pod.clone(), disturbed_at);
        }
        Ok(())
    }
}

/// The pending pods for which a plan buys a node that no fault covers, in a zone where its class has a subnet.
fn servable(world: &World<'_>) -> BTreeSet<PodId> {
    let mut market = world.aws.market.clone();
    market.zones.retain(|zone, _| ZONES.contains(&zone.as_str()));
    // A claim that never delivers must not count as room, and a pool that says that it is not Ready has said why.
    let mut model: Snapshot = world.model.clone();
    for claim in world.model.claims().values().filter(|claim| world.model.node_of(claim).is_none()) {
        model.set_claim(&claim.name, None);
    }
    for (name, _) in world.model.pools.iter().filter(|(_, pool)| {
        pool.object.status.conditions.get("Ready").is_some() && !pool.object.status.conditions.is_true("Ready")
    }) {
        model.pools.remove(name);
    }
    let mut offline = Offline::new(&model, &market, world.conditions.settings.sizing(), |pool| {
        world.settings_of(Some(&pool.object.name().into())).flexibility()
    });
    for fault in world.aws.active_faults() {
        offline.exclude(&Exclusion { scope: fault.scope.requirements(), reason: String::new() });
    }
    for bidder in offline.bidders_mut().values_mut().flatten() {
        let subnets = model.classes.get(&bidder.pool.class_name).into_iter().flat_map(|class| &class.status.subnets);
        let served = Vec::from_iter(subnets.map(|subnet| subnet.zone.as_str()));
        for zone in ZONES.into_iter().filter(|zone| !served.is_empty() && !served.contains(zone)) {
            let scope = Match { zone: Some(zone.to_owned()), ..Match::default() }.requirements();
            bidder.exclusions.push(Exclusion { scope, reason: String::new() });
        }
    }
    let purchases = offline.plan(&model, world.conditions.settings.policy(), world.now).purchases;
    purchases.iter().flat_map(|purchase| &purchase.pods).map(|pod| pod.id.clone()).collect()
}
