//! NodeOverlays: which are in force, and what they do to an offering.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::NodeType;
use crate::api::{self, NodeOverlay};
use crate::catalog::Market;
use crate::error::{FieldError, FieldResult};
use crate::extensions::Extensions;
use crate::labels::{Labels, Symbol};
use crate::model::{Pool, Snapshot};
use crate::price::Price;
use crate::requirements::{Requirement, Requirements};
use crate::resources::Resource;
use crate::{names, quantity};

/// An overlay's flat price has this share of AWS's price added. Otherwise all types would tie, and the largest, which
/// AWS bills most for, would always win.
const TIE_BREAK: f64 = 1e-4;

#[derive(Debug, PartialEq)]
pub struct Overlay {
    name: Symbol,
    weight: i32,
    requirements: Requirements,
    /// A factor for the price, and dollars to add.
    repricing: Option<(f64, f64)>,
    capacity: BTreeMap<Symbol, i64>,
}

impl Overlay {
    pub fn of(object: &NodeOverlay) -> Result<Self, FieldError> {
        let spec = &object.spec;
        let number = |field: &str, text: &str| match text.parse::<f64>() {
            Ok(number) if number.abs() <= 1e6 => Ok(number),
            _ => Err(FieldError::new(field, "must be a number up to a million")),
        };
        let repricing = match (&spec.price, spec.price_adjustment.as_deref()) {
            (Some(_), Some(_)) => return Err(FieldError::new("spec.price", "cannot go with priceAdjustment")),
            (Some(price), None) => Some((0.0, number("spec.price", price)?)),
            (None, Some(text)) if let Some(percent) = text.strip_suffix('%') => {
                Some((1.0 + number("spec.priceAdjustment", percent)? / 100.0, 0.0))
            }
            (None, Some(dollars)) => Some((1.0, number("spec.priceAdjustment", dollars)?)),
            (None, None) => None,
        };
        let amount = |(name, text): (&String, &String)| {
            let field = format!("spec.capacity.{name}");
            if Resource::named(name).is_some_and(|known| Resource::BASIC.contains(&known)) {
                return Err(FieldError::new(field, "follows from the instance type and the class"));
            }
            Ok((name.into(), quantity::parse(text, 0).map_err(|error| FieldError::new(field, error))?))
        };
        Ok(Self {
            name: object.name().into(),
            weight: spec.weight.unwrap_or(0),
            requirements: api::merge(&spec.requirements).under("spec")?,
            capacity: api::amounts(&spec.capacity).map(amount).collect::<Result<_, _>>()?,
            repricing,
        })
    }

    /// Whether its requirements on labels that no offering decides hold for every node of the pool.
    fn is_for(&self, class: &str, pool: Option<&Pool>) -> bool {
        self.requirements.on_custom_labels().all(|(key, wanted)| {
            match pool.and_then(|pool| pool.requirements.get(key)) {
                _ if key.as_str() == names::NODE_CLASS => wanted.allows(Some(&class.into())),
                Some(own) => own.intersect(wanted) == *own,
                None => wanted.allows(None),
            }
        })
    }

    fn suits_type(&self, labels: &Labels) -> bool {
        self.requirements.iter().all(|(key, wanted)| !names::is_type_label(key) || wanted.allows(labels.get(key)))
    }

    /// Whether both set the same thing for some node, and no weight decides between them.
    fn conflicts_with(&self, other: &Self, market: &Market, pools: &[&Pool]) -> bool {
        let sets_the_same = (self.repricing.is_some() && other.repricing.is_some())
            || self.capacity.keys().any(|name| other.capacity.contains_key(name));
        let has_both = |labels: Labels| [self, other].iter().all(|own| own.suits_type(&labels));
        self.weight == other.weight
            && sets_the_same
            && self.requirements.and(&other.requirements).is_satisfiable()
            && pools.iter().any(|pool| [self, other].iter().all(|own| own.is_for(&pool.class_name, Some(pool))))
            && market.types.iter().any(|kind| has_both(kind.labels()))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overlays {
    /// By weight, the highest first.
    in_force: Vec<Arc<Overlay>>,
    pub extensions: Extensions,
    /// By overlay that is not in force: the reason and the message.
    pub problems: BTreeMap<Symbol, (&'static str, String)>,
}

impl Overlays {
    /// Of two overlays that conflict, the one whose name sorts last stays in force.
    pub fn of(snapshot: &Snapshot, market: &Market) -> Self {
        let (mut all, mut objects) = (Self::default(), Vec::from_iter(snapshot.overlays.values()));
        let pools = Vec::from_iter(snapshot.pools.values().filter_map(|entry| entry.parsed.as_deref().ok()));
        objects.sort_by_key(|object| Reverse((object.spec.weight, object.name())));
        for object in objects {
            if let Err(problem) = all.admit(object, market, &pools) {
                all.problems.insert(object.name().into(), problem);
            }
        }
        all
    }

    fn admit(&mut self, object: &NodeOverlay, market: &Market, pools: &[&Pool]) -> Result<(), (&'static str, String)> {
        let overlay = Overlay::of(object).map_err(|error| ("RuntimeValidation", error.to_string()))?;
        if let Some(rival) = self.in_force.iter().find(|other| other.conflicts_with(&overlay, market, pools)) {
            let message = format!("NodeOverlay {} has the same weight, and sets the same for some nodes", rival.name);
            return Err(("Conflict", message));
        }
        let too_many =
            format!("spec.capacity: all overlays together may add {} resources of their own", Resource::EXTENDED.len());
        self.extensions = self.extensions.with(overlay.capacity.keys()).ok_or(("RuntimeValidation", too_many))?;
        self.in_force.push(Arc::new(overlay));
        Ok(())
    }

    pub fn overlay_set(&self, class: &str, pool: Option<&Pool>) -> OverlaySet {
        let applying = self.in_force.iter().filter(|overlay| overlay.is_for(class, pool));
        let tenancy = pool.and_then(|pool| pool.requirements.get(names::INSTANCE_TENANCY));
        OverlaySet {
            overlays: applying.cloned().collect(),
            extensions: self.extensions.clone(),
            has_dedicated: tenancy.is_some_and(|tenancy| tenancy.allows(Some(&names::DEDICATED.into()))),
        }
    }
}

/// The overlays and the tenancy of one pool. Pools of one class with equal sets have the same offerings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OverlaySet {
    overlays: Vec<Arc<Overlay>>,
    pub extensions: Extensions,
    /// Whether the pool's requirements allow dedicated tenancy. AWS charges a fee for each region with a dedicated
    /// instance, so no other pool is offered any.
    pub(super) has_dedicated: bool,
}

impl OverlaySet {
    fn applying<'a>(&'a self, kind: &'a Labels, place: &'a Labels) -> impl Iterator<Item = &'a Arc<Overlay>> {
        let is_met =
            move |(key, wanted): (&Symbol, &Requirement)| wanted.allows(place.get(key).or_else(|| kind.get(key)));
        self.overlays.iter().filter(move |overlay| overlay.requirements.on_offering_labels().all(is_met))
    }

    pub fn has_prices(&self) -> bool {
        self.overlays.iter().any(|overlay| overlay.repricing.is_some())
    }

    pub(super) fn price(&self, kind: &Labels, place: &Labels, price: Price) -> Price {
        let repricing = self.applying(kind, place).find_map(|overlay| overlay.repricing);
        repricing.map_or(price, |(factor, dollars)| {
            let own = (price.dollars() * factor + dollars).max(0.0);
            Price::near(if factor > 0.0 && own > 0.0 { own } else { own + TIE_BREAK * price.dollars() })
        })
    }

    /// Gives the type the resources of the overlays that apply to it in any of the places. Returns the memory that is
    /// set aside as huge pages.
    pub(super) fn extend(&self, kind: &mut NodeType, places: &[&Labels]) -> i64 {
        let mut applying: Vec<_> = places.iter().flat_map(|place| self.applying(&kind.labels, place)).collect();
        applying.sort_by_key(|overlay| overlay.weight);
        let capacity: BTreeMap<_, _> = applying.iter().flat_map(|overlay| overlay.capacity.clone()).collect();
        let mut huge_pages = 0_i64;
        for (name, amount) in capacity {
            let Some(resource) = self.extensions.resource(&name) else { continue };
            (kind.capacity[resource], kind.allocatable[resource]) = (amount, amount);
            if name.starts_with("hugepages-") {
                huge_pages = huge_pages.saturating_add(amount);
            }
        }
        huge_pages
    }
}
