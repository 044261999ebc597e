//! Why a pool cannot serve a class, in words.

use super::bidder::Bidder;
use super::min_values;
use super::pool_offerings::{self, PoolOfferings};
use super::workspace::Workspace;
use crate::model::Headroom;
use crate::names;
use crate::offerings::OfferingSet;
use crate::requirements::Requirements;
use crate::resources::Resource;
use crate::schedule::demand::Demand;
use crate::schedule::refusal::Refusal;

/// Narrows the pool's offerings one constraint at a time, and names the one that leaves nothing.
pub(crate) fn explain(bidder: &Bidder, demand: &Demand, workspace: &mut Workspace<'_>) -> Refusal {
    match holding(bidder, demand, workspace) {
        Ok(holding) => by_availability(bidder, &holding),
        Err(reason) if bidder.is_provisional => Refusal::for_now(reason),
        Err(reason) => Refusal::lasting(reason),
    }
}

/// The offerings that would hold one of the pods, if all could be had.
fn holding(bidder: &Bidder, demand: &Demand, workspace: &mut Workspace<'_>) -> Result<OfferingSet, String> {
    let (pool, name) = (&bidder.pool, &bidder.pool.name);
    if let Some(taint) = pool_offerings::untolerated(pool, demand) {
        return Err(format!("does not tolerate the taint {taint} of pool {name}"));
    }
    if demand.counters.room_beside(&Default::default()) == 0 {
        return Err("has more volumes of one driver than a node can attach".to_owned());
    }
    let own = narrow(bidder, bidder.offerings.all(), &pool.requirements)
        .map_err(|unmet| format!("pool {name} can launch nothing, as no offering meets its requirement {unmet}"))?;
    let (mut unmet_term, mut too_small) = ("its required node affinity has no term that can match".to_owned(), None);
    for term in &demand.placement.terms {
        match pool_offerings::custom_requirements(pool, term)
            .and_then(|custom| narrow(bidder, own.clone(), term).map(|_| custom))
        {
            Err(unmet) if !unmet.is_satisfiable() => {
                let keys: Vec<_> = unmet.iter().map(|(key, _)| key.as_str()).collect();
                unmet_term = format!("its selectors and volumes contradict each other on {}", keys.join(", "));
            }
            Err(unmet) => unmet_term = format!("needs {unmet}, which pool {name} cannot launch"),
            Ok(custom) => {
                let pool_offerings = workspace.pool_offerings(&custom);
                match by_size(bidder, &pool_offerings, demand, &pool_offerings.accepted_by(demand, &own)) {
                    Ok(holding) => return Ok(holding),
                    Err(reason) => _ = too_small.get_or_insert(reason),
                }
            }
        }
    }
    Err(too_small.unwrap_or(unmet_term))
}

/// The members of `set` that meet the requirements, or the requirement at which none are left.
fn narrow(bidder: &Bidder, mut set: OfferingSet, requirements: &Requirements) -> Result<OfferingSet, Requirements> {
    for (key, requirement) in requirements.iter().filter(|(key, _)| names::is_offering_label(key)) {
        set.intersect_with(&bidder.offerings.meeting(key, requirement));
        if set.is_clear() {
            return Err(Requirements::from_iter([(key, requirement)]));
        }
    }
    Ok(set)
}

fn by_size(
    bidder: &Bidder,
    pool_offerings: &PoolOfferings<'_>,
    demand: &Demand,
    accepted: &OfferingSet,
) -> Result<OfferingSet, String> {
    let (name, offerings) = (&bidder.pool.name, &bidder.offerings);
    if accepted.is_clear() {
        return Err(match (demand.daemon_constraints.avoids.first(), demand.daemon_constraints.needs.first()) {
            (Some(daemon), _) => format!(
                "its host ports or anti-affinity clash with DaemonSet {daemon}, which runs on the nodes of pool {name}"
            ),
            (_, Some(daemon)) => {
                format!("has affinity to DaemonSet {daemon}, which does not run on the nodes of pool {name}")
            }
            _ => format!("the node class of pool {name} has no offerings"),
        });
    }
    let most = accepted.ones().filter_map(|at| pool_offerings.room(at)).reduce(|a, b| a.each_max(&b));
    let most =
        most.ok_or_else(|| format!("the daemons alone do not fit on any type in pool {name} that it accepts"))?;
    if let Some((resource, need)) = demand.requests.present().find(|(resource, need)| *need > most[*resource]) {
        let (need, most) = (resource.describe(need), resource.describe(most[resource]));
        return Err(format!("needs {need}; the largest type in pool {name} has {most} after its daemons"));
    }
    let mut holding = offerings.none();
    holding.extend(accepted.ones().filter(|at| pool_offerings.holds(*at, &demand.requests)));
    if holding.is_clear() {
        let needs = demand.requests.present().filter(|(resource, _)| *resource != Resource::Pods);
        let needs: Vec<_> = needs.map(|(resource, need)| resource.describe(need)).collect();
        return Err(format!("needs {}, which no one type in pool {name} has after its daemons", needs.join(" and ")));
    }
    by_min_values(bidder, &holding).map_or(Ok(holding), Err)
}

fn by_min_values(bidder: &Bidder, holding: &OfferingSet) -> Option<String> {
    min_values::demands(bidder).filter(|_| !bidder.flexibility.relaxes_min_values).find_map(|(key, wanted)| {
        let found = min_values::distinct(&bidder.offerings, holding.ones(), key);
        (found < *wanted).then(|| {
            format!("pool {} has minValues {wanted} for {key}, and only {found} would hold it", bidder.pool.name)
        })
    })
}

fn by_availability(bidder: &Bidder, holding: &OfferingSet) -> Refusal {
    let (name, offerings) = (&bidder.pool.name, &bidder.offerings);
    let available = bidder.available(holding.clone());
    let Some(cheapest) = available.minimum().map(|at| offerings.type_of(at)) else {
        let cause =
            bidder.exclusions.iter().find(|exclusion| !offerings.matching(&exclusion.scope).is_disjoint(holding));
        let cause = cause.map_or("its capacity reservations are used up", |cause| &cause.reason);
        return Refusal::for_now(format!("all that pool {name} could launch for it is unavailable: {cause}"));
    };
    let (Headroom { resources: left, nodes }, own) = (bidder.headroom, bidder.pool.limits);
    let whose = |is_own| if is_own { format!("the limits of pool {name}") } else { "the cluster's limits".to_owned() };
    Refusal::for_now(match cheapest.capacity.present().find(|(resource, amount)| *amount > left[*resource]) {
        Some((resource, amount)) => {
            let (whose, left) =
                (whose(Headroom::is_limit(own.resources[resource])), resource.describe(left[resource].max(0)));
            format!("{whose} leave {left}, and a {} has {}", cheapest.name, resource.describe(amount))
        }
        None if nodes <= 0 => format!("{} allow no more nodes", whose(Headroom::is_limit(own.nodes))),
        None => format!("too few of the offerings that pool {name} can launch now would hold it for its minValues"),
    })
}
