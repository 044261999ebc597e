//! Which kinds are being listed. A list tells of no deletion, so what it does not confirm is gone.

use std::collections::{BTreeMap, BTreeSet};

use fleetwright_engine::model::NamespacedName;

use crate::ports::cluster::Kind;

#[derive(Default)]
pub struct Listings {
    /// For each kind that is being listed, the objects that the list has yet to confirm.
    unconfirmed: BTreeMap<Kind, BTreeSet<NamespacedName>>,
    never_listed: BTreeSet<Kind>,
}

pub struct Listed {
    pub gone: BTreeSet<NamespacedName>,
    /// It was the last kind whose watch had yet to list.
    pub completes_sync: bool,
}

impl Listings {
    /// A watch of the kind has been started.
    pub fn expect(&mut self, kind: Kind) {
        self.never_listed.insert(kind);
    }

    pub fn begin(&mut self, kind: Kind, known: BTreeSet<NamespacedName>) {
        self.unconfirmed.insert(kind, known);
    }

    pub fn confirm(&mut self, kind: Kind, id: &NamespacedName) {
        if let Some(ids) = self.unconfirmed.get_mut(&kind) {
            ids.remove(id);
        }
    }

    pub fn end(&mut self, kind: Kind) -> Listed {
        Listed {
            gone: self.unconfirmed.remove(&kind).unwrap_or_default(),
            completes_sync: self.never_listed.remove(&kind) && self.never_listed.is_empty(),
        }
    }

    pub fn is_under_way(&self, kind: Kind) -> bool {
        self.unconfirmed.contains_key(&kind)
    }

    pub fn is_any_under_way(&self) -> bool {
        !self.unconfirmed.is_empty() || !self.never_listed.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::objects::id;

    #[test]
    fn only_the_last_first_list_completes_the_sync() {
        let mut listings = Listings::default();
        listings.expect(Kind::Pod);
        listings.expect(Kind::Node);
        let completes = [Kind::Pod, Kind::Pod, Kind::Node, Kind::Node].map(|kind| listings.end(kind).completes_sync);
        assert_eq!(completes, [false, false, true, false]);
    }

    #[test]
    fn what_a_list_does_not_confirm_is_gone() {
        let mut listings = Listings::default();
        listings.begin(Kind::Pod, [id("a"), id("b")].into());
        listings.confirm(Kind::Pod, &id("a"));
        assert!(listings.is_any_under_way());
        assert_eq!(listings.end(Kind::Pod).gone, [id("b")].into());
        assert!(!listings.is_any_under_way());
    }
}
