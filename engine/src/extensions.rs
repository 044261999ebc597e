//! Extended resources that no instance type is known to have, and that NodeOverlays add.
//!
//! [`Resources`] has a fixed width, so each such name is assigned one of its few spare slots.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::labels::Symbol;
use crate::quantity;
use crate::resources::{Resource, Resources};

/// By name, the amounts of the resources that are not a [`Resource`]. No amount is zero.
pub type Extended = BTreeMap<Symbol, i64>;

pub fn extended<'a>(list: impl Iterator<Item = (&'a String, &'a String)>) -> Extended {
    let positive = |amount: &str| quantity::parse(amount, 0).ok().filter(|amount| *amount > 0);
    let unknown = list.filter(|(name, _)| Resource::named(name).is_none());
    unknown.filter_map(|(name, amount)| Some((name.into(), positive(amount)?))).collect()
}

/// The names that have a slot, in the order of [`Resource::EXTENDED`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extensions(Arc<[Symbol]>);

impl Extensions {
    /// A copy with slots for these names too, or `None` if there are too few slots.
    pub fn with<'a>(&self, names: impl Iterator<Item = &'a Symbol>) -> Option<Self> {
        let new = names.filter(|name| self.resource(name).is_none());
        let all: Arc<[_]> = self.0.iter().cloned().chain(new.cloned()).collect();
        (all.len() <= Resource::EXTENDED.len()).then_some(Self(all))
    }

    fn places(&self) -> impl Iterator<Item = (&Symbol, Resource)> {
        self.0.iter().zip(Resource::EXTENDED)
    }

    pub fn resource(&self, name: &Symbol) -> Option<Resource> {
        Resource::named(name).or_else(|| self.places().find(|(own, _)| *own == name).map(|(_, place)| place))
    }

    /// The inverse of [`Self::fill`].
    pub fn amounts_in(&self, resources: &Resources) -> Extended {
        let amounts = self.places().map(|(name, place)| (name.clone(), resources[place]));
        amounts.filter(|(_, amount)| *amount > 0).collect()
    }

    /// Writes each amount whose name has a slot into that slot of `resources`.
    pub fn fill(&self, resources: Resources, amounts: &Extended) -> Resources {
        self.places()
            .fold(resources, |all, (name, place)| amounts.get(name).map_or(all, |amount| all.with(place, *amount)))
    }
}
