//! Why a pool cannot serve a class.

use super::bidder::Bidder;
use super::min_values;
use super::pool_offerings::{self, PoolOfferings};
use super::workspace::Workspace;
use crate::model::Headroom;
use crate::offerings::OfferingSet;
use crate::requirements::Requirements;
use crate::resources::Resource;
use crate::schedule::demand::Demand;
use crate::schedule::refusal::{Amount, Limits, Refusal, RefusalReason};

/// Narrows the pool's offerings one constraint at a time, and names the one that leaves nothing.
pub(crate) fn explain(bidder: &Bidder, demand: &Demand, workspace: &mut Workspace<'_>) -> Refusal {
    match holding(bidder, demand, workspace) {
        Ok(holding) => by_availability(bidder, &holding),
        Err(reason) if bidder.is_provisional => Refusal::for_now(reason),
        Err(reason) => Refusal::lasting(reason),
    }
}

/// The offerings that would hold one of the pods, if all could be had.
fn holding(bidder: &Bidder, demand: &Demand, workspace: &mut Workspace<'_>) -> Result<OfferingSet, RefusalReason> {
    let (pool, name) = (&bidder.pool, &bidder.pool.name);
    if let Some(taint) = pool_offerings::untolerated(pool, demand) {
        return Err(RefusalReason::Taint { pool: name.clone(), taint: taint.clone() });
    }
    if demand.counters.room_beside(&Default::default()) == 0 {
        return Err(RefusalReason::TooManyVolumes);
    }
    let own = narrow(bidder, bidder.offerings.all(), &pool.requirements)
        .map_err(|unmet| RefusalReason::PoolRequirement { pool: name.clone(), unmet })?;
    let mut unmet_term = RefusalReason::NoAffinityTerm;
    let mut too_small = None;
    for term in &demand.placement.terms {
        let custom = pool_offerings::custom_requirements(pool, term);
        match custom.and_then(|custom| narrow(bidder, own.clone(), term).and(Ok(custom))) {
            Err(unmet) if !unmet.is_satisfiable() => unmet_term = RefusalReason::Contradiction(unmet),
            Err(unmet) => unmet_term = RefusalReason::PodRequirement { pool: name.clone(), unmet },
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
    for (key, requirement) in requirements.on_offering_labels() {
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
) -> Result<OfferingSet, RefusalReason> {
    let (name, offerings) = (&bidder.pool.name, &bidder.offerings);
    if accepted.is_clear() {
        return Err(match (demand.daemon_constraints.avoids.first(), demand.daemon_constraints.needs.first()) {
            (Some(daemon), _) => RefusalReason::DaemonClash { pool: name.clone(), daemon: daemon.clone() },
            (_, Some(daemon)) => RefusalReason::DaemonAbsent { pool: name.clone(), daemon: daemon.clone() },
            _ => RefusalReason::NoOfferings { pool: name.clone() },
        });
    }
    let most = accepted.ones().filter_map(|at| pool_offerings.room(at)).reduce(|a, b| a.each_max(&b));
    let most = most.ok_or_else(|| RefusalReason::DaemonsTooLarge { pool: name.clone() })?;
    if let Some((resource, need)) = demand.requests.present().find(|(resource, need)| *need > most[*resource]) {
        let most = Amount(resource, most[resource]);
        return Err(RefusalReason::TooLarge { pool: name.clone(), need: Amount(resource, need), most });
    }
    let mut holding = offerings.none();
    holding.extend(accepted.ones().filter(|at| pool_offerings.holds(*at, &demand.requests)));
    if holding.is_clear() {
        let needs = demand.requests.present().filter(|(resource, _)| *resource != Resource::Pods);
        let needs = needs.map(|(resource, need)| Amount(resource, need)).collect();
        return Err(RefusalReason::NoTypeHasAll { pool: name.clone(), needs });
    }
    if !bidder.flexibility.relaxes_min_values
        && let Some((key, wanted, found)) = min_values::unmet(bidder, || holding.ones())
    {
        return Err(RefusalReason::MinValues { pool: name.clone(), key: key.clone(), wanted, found });
    }
    Ok(holding)
}

fn by_availability(bidder: &Bidder, holding: &OfferingSet) -> Refusal {
    let (name, offerings) = (&bidder.pool.name, &bidder.offerings);
    let available = bidder.available(holding.clone());
    let Some(cheapest) = available.minimum().map(|at| offerings.type_of(at)) else {
        let cause =
            bidder.exclusions.iter().find(|exclusion| !offerings.matching(&exclusion.scope).is_disjoint(holding));
        return Refusal::for_now(match cause {
            Some(exclusion) => RefusalReason::Unavailable { pool: name.clone(), cause: exclusion.reason.clone() },
            None => RefusalReason::OnlyFullReservations { pool: name.clone() },
        });
    };
    let (Headroom { resources: left, nodes }, own) = (bidder.headroom, bidder.pool.limits);
    let whose = |is_own| if is_own { Limits::Pool(name.clone()) } else { Limits::Cluster };
    Refusal::for_now(match cheapest.capacity.present().find(|(resource, amount)| *amount > left[*resource]) {
        Some((resource, amount)) => RefusalReason::ResourceLimit {
            limits: whose(Headroom::is_limit(own.resources[resource])),
            left: Amount(resource, left[resource].max(0)),
            instance_type: cheapest.name.clone(),
            size: Amount(resource, amount),
        },
        None if nodes <= 0 => RefusalReason::NodeLimit(whose(Headroom::is_limit(own.nodes))),
        None => RefusalReason::MinValuesUnavailable { pool: name.clone() },
    })
}
