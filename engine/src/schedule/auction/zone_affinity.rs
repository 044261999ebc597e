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
struct AffinitySides {
    counted: Vec<ClassDomains>,
    followers: Vec<ClassDomains>,
    avoiders: Vec<ClassDomains>,
}

/// By topology group.
pub(super) struct Affinities(HashMap<GroupId, AffinitySides>);

impl Auction {
    pub(super) fn affinities(&self) -> Affinities {
        let (groups, mut affinities) = (&self.cluster.topology.groups.all, HashMap::<_, AffinitySides>::default());
        let class_domains = |at: ClassId, group: GroupId| {
            let key = groups[group].wide_key()?;
            let quotes = self.participants.values().filter_map(|participant| participant.quote(at));
            let domain_choices = quotes.flat_map(|quote| &quote.domain_choices);
            let domains: HashSet<_> = domain_choices.filter_map(|(labels, _)| labels.get(key)).collect();
            Some((at, Rc::new(domains.into_iter().cloned().collect())))
        };
        let classes = || self.classes.iter_enumerated().filter(|(_, class)| !class.pods.is_empty());
        for (at, class) in classes() {
            for check in class.membership.checks.iter().filter(|check| !matches!(check, Check::Spread { .. })) {
                for (group, class_domains) in
                    check.groups().iter().filter_map(|group| Some((*group, class_domains(at, *group)?)))
                {
                    let AffinitySides { followers, avoiders, .. } = affinities.entry(group).or_default();
                    if let Check::Join(_) = check { followers } else { avoiders }.push(class_domains);
                }
            }
        }
        for (at, group) in
            classes().flat_map(|(at, class)| class.membership.counted_in.iter().map(move |group| (at, group)))
        {
            if let Some(sides) = affinities.get_mut(group).filter(|sides| !sides.avoiders.is_empty()) {
                sides.counted.extend(class_domains(at, *group));
            }
        }
        Affinities(affinities)
    }

    /// The other classes that have affinity to this one, or that cannot share a domain with it.
    pub(super) fn related_classes(&self, at: ClassId, Affinities(affinities): &Affinities) -> Vec<RelatedClass> {
        let (membership, mut found) = (&self.classes[at].membership, Vec::new());
        let mut add = |group: GroupId, sides: &[ClassDomains], follows: bool| {
            let Some(key) = self.cluster.topology.groups.all[group].wide_key() else { return };
            for (_, domains) in sides.iter().filter(|(other, _)| *other != at) {
                let is_alike =
                    |own: &&mut RelatedClass| (own.group, own.follows, &own.domains) == (group, follows, domains);
                match found.last_mut().filter(is_alike) {
                    Some(alike) => alike.classes += 1,
                    None => {
                        found.push(RelatedClass {
                            group,
                            key: key.clone(),
                            domains: domains.clone(),
                            follows,
                            classes: 1,
                        });
                    }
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
