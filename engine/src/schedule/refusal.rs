//! Why a pool cannot serve a class, in words.

use std::rc::Rc;

use super::batch::Demand;
use super::bidder::Bidder;
use super::menu::{self, Menu};
use crate::model::Headroom;
use crate::offerings::OfferingSet;
use crate::requirements::Requirements;
use crate::resources::Resource;
use crate::{names, taints};

/// Narrows the pool's offerings one constraint at a time, and names the one that leaves nothing.
pub(super) fn explain<'a>(
    bidder: &Bidder,
    demand: &Demand,
    mut menu_for: impl FnMut(&Requirements) -> Rc<Menu<'a>>,
) -> String {
    let (pool, offerings) = (&bidder.pool, &bidder.offerings);
    let name = &pool.name;
    if let Some(taint) = taints::blocking(&pool.taints, &demand.placement.tolerations) {
        return format!("does not tolerate the taint {taint} of pool {name}");
    }
    let own = match narrow(bidder, offerings.all(), &pool.requirements) {
        Ok(own) => own,
        Err(unmet) => return format!("pool {name} can launch nothing, as no offering meets its requirement {unmet}"),
    };
    let mut reason = "its required node affinity has no term that can match".to_owned();
    for term in &demand.placement.terms {
        match menu::custom_requirements(pool, term).and_then(|custom| narrow(bidder, own.clone(), term).map(|_| custom))
        {
            Err(unmet) => reason = format!("needs {unmet}, which pool {name} cannot launch"),
            Ok(custom) => {
                let menu = menu_for(&custom);
                return by_size(bidder, &menu, demand, &menu.accepted_by(demand, &own));
            }
        }
    }
    reason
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

fn by_size(bidder: &Bidder, menu: &Menu<'_>, demand: &Demand, accepted: &OfferingSet) -> String {
    let (name, offerings) = (&bidder.pool.name, &bidder.offerings);
    if accepted.is_clear() {
        return match demand.shuns.first() {
            Some(daemon) => {
                format!("cannot share a node with DaemonSet {daemon}, which runs on the nodes of pool {name}")
            }
            None => format!("the node class of pool {name} has no offerings"),
        };
    }
    let Some(most) = accepted.ones().filter_map(|at| menu.room(at)).reduce(|a, b| a.each_max(&b)) else {
        return format!("the daemons alone do not fit on any type in pool {name} that it accepts");
    };
    if let Some((resource, need)) = demand.requests.present().find(|(resource, need)| *need > most[*resource]) {
        let (need, most) = (resource.describe(need), resource.describe(most[resource]));
        return format!("needs {need}; the largest type in pool {name} has {most} after its daemons");
    }
    let mut holding = offerings.none();
    holding.extend(accepted.ones().filter(|at| menu.holds(*at, &demand.requests)));
    if holding.is_clear() {
        let needs = demand.requests.present().filter(|(resource, _)| *resource != Resource::Pods);
        let needs: Vec<_> = needs.map(|(resource, need)| resource.describe(need)).collect();
        return format!("needs {}, which no one type in pool {name} has after its daemons", needs.join(" and "));
    }
    match offerings.without(holding.clone(), &bidder.exclusions).minimum() {
        Some(cheapest) => by_limits(bidder, cheapest),
        None => {
            let cause =
                bidder.exclusions.iter().find(|exclusion| !offerings.matching(&exclusion.scope).is_disjoint(&holding));
            format!(
                "all that pool {name} could launch for it is unavailable: {}",
                cause.map_or("", |cause| &cause.reason)
            )
        }
    }
}

fn by_limits(bidder: &Bidder, cheapest: usize) -> String {
    let (name, kind) = (&bidder.pool.name, bidder.offerings.type_of(cheapest));
    let Headroom { resources: left, .. } = bidder.headroom;
    match kind.capacity.present().find(|(resource, amount)| *amount > left[*resource]) {
        Some((resource, amount)) => format!(
            "the limits of pool {name} leave {}, and a {} has {}",
            resource.describe(left[resource].max(0)),
            kind.name,
            resource.describe(amount)
        ),
        None => format!("the limits of pool {name} allow no more nodes"),
    }
}
