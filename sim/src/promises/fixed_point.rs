//! With unchanged input, launches and evictions stop, expiry aside.
//!
//! A roll or a consolidation may take long, and is given time for as long as it gets somewhere.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::duration::after;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Claim;
use fleetwright_engine::price::Price;
use jiff::Timestamp;

use super::{Check, Step, Verdict, World};
use crate::aws::Happening;
use crate::faults::FaultKind;

/// The end of a reservation is an expiry too.
const RESERVATION_LEFT_WITHIN: Duration = Duration::from_secs(41 * 60);

#[derive(Default)]
pub struct FixedPoint {
    /// Since `disturbed_at`: the fewest drifted nodes, and with those the lowest price. It is kept by the number of pods
    /// without a node and claims without an instance, since a fleet that lacks something is no measure for a whole one.
    best: BTreeMap<usize, (usize, Price)>,
    disturbed_at: Timestamp,
    advanced_at: Timestamp,
    /// When a budget's schedule next opens or closes.
    next_window: Option<Timestamp>,
}

impl FixedPoint {
    fn follow(&mut self, world: &World<'_>) {
        let (model, disturbed_at) = (world.model, world.conditions.disturbed_at);
        let leads = model.pools.keys().map(|pool| world.settings_of(Some(pool)).disruption.expiry_lead);
        let lead = leads.max().unwrap_or_default();
        let soon = after(world.latest(), lead + Duration::from_secs(10));
        let is_due = |claim: &Arc<Claim>| claim.expires_at().is_some_and(|time| time <= soon);
        let drifted = model.claims().values().filter(|claim| claim.drift().is_some()).count();
        let standing = (drifted, world.machines.values().map(|machine| machine.price).sum());
        if std::mem::replace(&mut self.disturbed_at, disturbed_at) != disturbed_at {
            self.best.clear();
        }
        let unlaunched = model.claims().values().filter(|claim| claim.provider_id().is_none());
        let lacking = model.pending().len() + unlaunched.count();
        let is_better = self.best.range(..=lacking).all(|(_, best)| standing < *best);
        let is_expiring = model.claims().values().any(|claim| is_due(claim) && claim.blocked_since().is_none());
        let settled_at = after(world.now, world.settling_time());
        let is_forcing =
            model.claims().values().any(|claim| claim.drain_deadline().is_some_and(|time| time <= settled_at));
        let ailing =
            model.nodes().values().filter(|node| node.ailment.as_ref().is_some_and(|(from, _)| world.now <= *from));
        let is_repairing = ailing
            .filter_map(|node| model.claim_of(node))
            .any(|claim| world.settings_of(claim.pool.as_ref()).disruption.node_repair);
        let is_block_ending = model.classes.values().any(|class| {
            class
                .status
                .capacity_reservations
                .iter()
                .filter_map(|own| own.end_time.as_ref())
                .any(|end| world.now < end.0 && end.0 <= after(world.now, RESERVATION_LEFT_WITHIN))
        });
        let is_shield_ending = model
            .nodes()
            .keys()
            .flat_map(|node| model.pods_on(node))
            .any(|pod| pod.protected_until.is_some_and(|until| world.now < until && until <= settled_at));
        if is_better
            || is_shield_ending
            || model.claims().values().any(|claim| is_of_spoilt_move(claim, world))
            || is_block_ending
            || is_expiring
            || is_forcing
            || is_repairing
            || self.next_window.is_some_and(|time| time <= world.now)
        {
            // What time has brought about starts the comparison anew.
            if !is_better {
                self.best.clear();
            }
            self.best.insert(lacking, standing);
            self.advanced_at = world.now;
        }
        let budgets =
            model.pools.values().filter_map(|entry| entry.parsed.as_ref().ok()).flat_map(|pool| &pool.budgets);
        self.next_window = budgets.filter_map(|budget| budget.next_change(world.now)).min();
    }
}

/// Pods from the last disturbance may take a replacement's room. Its move then has to lapse before the next is made.
fn is_of_spoilt_move(claim: &Claim, world: &World<'_>) -> bool {
    let Some((replacement, ready_at)) = claim.replacement.as_ref().zip(claim.since(NodeClaimStatus::INITIALIZED))
    else {
        return false;
    };
    let stays = |old: &String| world.model.claims().get(&Symbol::from(old)).is_some_and(|old| !old.is_retiring());
    ready_at <= after(world.conditions.disturbed_at, world.settling_time())
        && replacement.claims.iter().any(stays)
        && world.since(ready_at) <= world.settings_of(claim.pool.as_ref()).disruption.move_lapses_after
}

impl Check for FixedPoint {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        if !matches!(step, Step::Cluster(_)) {
            self.follow(world);
        }
        let what = match step {
            Step::Cloud(Happening::Launched(machine)) => format!("{} was launched", machine.id),
            // A drain that began earlier may go on for as long as it is blocked.
            Step::Cluster(change) if change.key.kind == Kind::NodeClaim && change.starts_deletion() => {
                let node = world
                    .model
                    .claims()
                    .get(&Symbol::from(&change.key.name))
                    .and_then(|claim| world.model.node_of(claim));
                match node.and_then(|node| world.model.pods_on(&node.name).find(|pod| pod.occupies())) {
                    Some(pod) => format!("the node of pod {} began to be drained", pod.id),
                    None => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        // While new nodes are of no use, a pool goes on with its trials.
        let spoils_nodes = |kind| !matches!(kind, FaultKind::NoCapacity | FaultKind::LaunchError);
        let calm = world.since(world.conditions.disturbed_at.max(self.advanced_at));
        // An offering that may be used again can be worth a move.
        let avoided_for = world.conditions.settings.offerings.avoid_interrupted_for;
        let limit =
            world.settling_time().saturating_add(avoided_for.saturating_mul(world.conditions.had_interruptions.into()));
        if calm <= limit || world.aws.active_faults().iter().any(|fault| spoils_nodes(fault.kind)) {
            return Ok(());
        }
        Err(format!("{what} {} s after the last change", calm.as_secs()))
    }
}
