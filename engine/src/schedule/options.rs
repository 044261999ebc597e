//! The choice of types and zones that a claim leaves to EC2.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::menu::Menu;
use crate::catalog::CapacityType;
use crate::labels::{Labels, Symbol};
use crate::model::Headroom;
use crate::offerings::OfferingSet;
use crate::price::Price;
use crate::resources::Resources;

/// How much choice a claim leaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flexibility {
    pub max_types: usize,
    /// How much dearer than the planned offering an alternative may be, as a share of its price.
    pub max_premium: f64,
}

impl Default for Flexibility {
    fn default() -> Self {
        Self { max_types: 60, max_premium: 0.5 }
    }
}

/// A node to launch.
#[derive(Clone, Debug, PartialEq)]
pub struct NewNode {
    /// Cheapest first. Each holds the pods in each of `zones` where it is offered.
    pub instance_types: Vec<Symbol>,
    pub zones: BTreeSet<Symbol>,
    pub capacity_type: CapacityType,
    /// The zone in which the first type costs `price`.
    pub zone: Symbol,
    pub price: Price,
    /// The pool's own labels, with a value chosen for each that it leaves open.
    pub labels: Labels,
    /// The pods and the daemons.
    pub requests: Resources,
    /// The allocatable resources of the first type.
    pub allocatable: Resources,
    /// The most capacity that any of the types has, which is what counts against the limits.
    pub charge: Resources,
    /// How many pods of each demand, by its position in the award.
    pub pods: Vec<(usize, u32)>,
}

/// Pods that share a node, and the cheapest offering for them.
pub(super) struct Load<'a> {
    pub menu: Rc<Menu<'a>>,
    pub offering: usize,
    /// The offerings that all the pods accept, size aside.
    pub accepted: OfferingSet,
    pub requests: Resources,
    pub pods: Vec<(usize, u32)>,
}

/// Adds alternatives to a load whose own type has been charged. `turn` rotates among zones of equal price.
pub(super) fn widen(load: Load<'_>, turn: usize, flexibility: &Flexibility, headroom: &mut Headroom) -> NewNode {
    let (menu, offerings) = (&load.menu, load.menu.offerings);
    let (planned, planned_type) = (offerings.get(load.offering), offerings.type_of(load.offering));
    let ceiling = Price::near(planned.price.dollars() * (1.0 + flexibility.max_premium)).max(planned.price);
    let suits = |at: usize| load.accepted.contains(at) && menu.holds(at, &load.requests);
    let same_terms = || (0..load.accepted.len()).filter(|at| offerings.get(*at).capacity_type == planned.capacity_type);
    let candidates: Vec<_> =
        same_terms().take_while(|at| offerings.get(*at).price <= ceiling).filter(|at| suits(*at)).collect();

    let own = || {
        candidates.iter().filter(|at| offerings.type_of(**at).name == planned_type.name).map(|at| offerings.get(*at))
    };
    let zones: BTreeSet<_> = own().map(|offering| offering.zone.clone()).collect();
    let cheapest: Vec<_> = own().filter(|offering| offering.price == planned.price).collect();

    // A claim lists types and zones apart, so a type must suit the pods in every listed zone that offers it.
    let in_zones = |at: &usize| zones.contains(&offerings.get(*at).zone);
    let mut passed_over: BTreeSet<_> =
        same_terms().filter(|at| !suits(*at)).filter(in_zones).map(|at| type_id(menu, at)).collect();
    passed_over.insert(type_id(menu, load.offering));
    let mut instance_types = vec![planned_type.name.clone()];
    let mut charge = planned_type.capacity;
    for at in candidates.iter().copied().filter(in_zones) {
        let kind = offerings.type_of(at);
        let extra = charge.each_max(&kind.capacity) - charge;
        if instance_types.len() < flexibility.max_types
            && passed_over.insert(type_id(menu, at))
            && extra.fits_in(&headroom.resources)
        {
            instance_types.push(kind.name.clone());
            charge += extra;
            headroom.resources -= extra;
        }
    }
    NewNode {
        instance_types,
        capacity_type: planned.capacity_type,
        zone: cheapest.get(turn % cheapest.len().max(1)).unwrap_or(&planned).zone.clone(),
        zones,
        price: planned.price,
        labels: menu.labels.clone(),
        requests: load.requests + menu.overhead(load.offering),
        allocatable: planned_type.allocatable,
        charge,
        pods: load.pods,
    }
}

fn type_id(menu: &Menu<'_>, offering: usize) -> usize {
    menu.offerings.get(offering).type_at
}
