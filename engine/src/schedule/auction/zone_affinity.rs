//! What other classes ask of the domains that one class is given.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::Auction;
use crate::labels::Symbol;
use crate::schedule::ids::{ClassId, GroupId};
use crate::schedule::placement::domain_assignment::RelatedClass;
use crate::schedule::topology::Check;

/// A class, and the domains of some topology group that can be launched for it.
type ClassDomains = (ClassId, Rc<BTreeSet<Symbol>>);

/// The classes with pods that have a part in one wide affinity or anti-affinity.
#[derive(Default)]
pub(super) struct AffinitySides {
    counted: Vec<ClassDomains>,
    followers: Vec<ClassDomains>,
    avoiders: Vec<ClassDomains>,
}

pub(super) type Affinities = HashMap<GroupId, AffinitySides>;

impl Auction {
    pub(super) fn affinities(&self) -> Affinities {
        let mut affinities = Affinities::default();
        let class_domains = |at: ClassId, group: GroupId| {
            let key = self.cluster.topology.wide_key(group)?;
            let quotes = self.participants.values().filter_map(|participant| participant.quote(at));
            let domain_choices = quotes.flat_map(|quote| &quote.domain_choices);
            let domains: HashSet<_> = domain_choices.filter_map(|(labels, _)| labels.get(key)).collect();
            Some((at, Rc::new(domains.into_iter().cloned().collect())))
        };
        let classes = || self.classes.iter_enumerated().filter(|(_, class)| !class.pods.is_empty());
        for (at, class) in classes() {
            for check in class.membership.checks.iter().filter(|check| !check.is_spread()) {
                for &group in check.groups() {
                    let Some(domains) = class_domains(at, group) else { continue };
                    let AffinitySides { followers, avoiders, .. } = affinities.entry(group).or_default();
                    let side = if check.is_join() { followers } else { avoiders };
                    side.push(domains);
                }
            }
        }
        for (at, class) in classes() {
            for group in &class.membership.counted_in {
                if let Some(sides) = affinities.get_mut(group).filter(|sides| !sides.avoiders.is_empty()) {
                    sides.counted.extend(class_domains(at, *group));
                }
            }
        }
        affinities
    }

    /// The other classes that have affinity to this one, or that cannot share a domain with it.
    pub(super) fn related_classes(&self, at: ClassId, affinities: &Affinities) -> Vec<RelatedClass> {
        let (membership, mut found) = (&self.classes[at].membership, Vec::<RelatedClass>::new());
        let mut add = |group: GroupId, sides: &[ClassDomains], follows: bool| {
            let Some(key) = self.cluster.topology.wide_key(group) else { return };
            for (_, domains) in sides.iter().filter(|(other, _)| *other != at) {
                if let Some(last) = found.last_mut()
                    && (last.group, last.follows, &last.domains) == (group, follows, domains)
                {
                    last.classes += 1;
                } else {
                    found.push(RelatedClass { group, key: key.clone(), domains: domains.clone(), follows, classes: 1 });
                }
            }
        };
        for (group, sides) in membership.counted_in.iter().filter_map(|group| Some((*group, affinities.get(group)?))) {
            add(group, &sides.followers, true);
            add(group, &sides.avoiders, false);
        }
        for check in &membership.checks {
            if let Check::Avoid(group) = check
                && let Some(sides) = affinities.get(group)
            {
                add(*group, &sides.counted, false);
            }
        }
        found
    }
}
