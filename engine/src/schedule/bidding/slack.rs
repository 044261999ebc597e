//! Room to spare for the pods that cannot be steered to their planned nodes.
//!
//! kube-scheduler gives each of them the emptiest gap, so small ones take the gaps of large ones. On a few nodes of their
//! own, with a little to spare, they fit in any order.

use foldhash::HashSet;

use super::bidder::Attempt;
use crate::resources::Resource;
use crate::schedule::demand::Demand;

/// What is bought a second time for such pods after a tight packing, as a share of their first price. It is from runs of
/// kube-scheduler in the sandbox, and the most that slack may add.
const STRANDED_SHARE: f64 = 0.2;

/// Whether pods of several sizes have several nodes to choose from.
pub(crate) fn is_called_for(demands: &[Demand], tight: &Attempt<'_>) -> bool {
    let spread = || demands.iter().filter(|demand| demand.has_wide_spread && demand.count > 0);
    let nodes = tight.loads.iter().filter(|load| load.pods.iter().any(|(at, _)| demands[*at].has_wide_spread));
    HashSet::from_iter(spread().map(|demand| demand.requests)).len() > 1
        && nodes.count() > HashSet::from_iter(spread().map(|demand| &demand.placement)).len()
}

pub(crate) fn padded(demands: &[Demand], slack: f64) -> Vec<Demand> {
    let pad = |mut demand: Demand| {
        if demand.has_wide_spread {
            for resource in [Resource::Cpu, Resource::Memory] {
                demand.requests[resource] = (demand.requests[resource] as f64 * (1.0 + slack)) as i64;
            }
        }
        demand
    };
    demands.iter().cloned().map(pad).collect()
}

pub(crate) fn pays(demands: &[Demand], tight: &Attempt<'_>, loose: &Attempt<'_>) -> bool {
    let share = |resource| {
        let amount = |demand: &Demand| demand.requests[resource] as f64 * f64::from(demand.count);
        let spread: f64 = demands.iter().filter(|demand| demand.has_wide_spread).map(amount).sum();
        spread / demands.iter().map(amount).sum::<f64>().max(1.0)
    };
    let at_stake = STRANDED_SHARE * share(Resource::Cpu).max(share(Resource::Memory));
    loose.placed() >= tight.placed() && loose.cost().dollars() <= tight.cost().dollars() * (1.0 + at_stake)
}
