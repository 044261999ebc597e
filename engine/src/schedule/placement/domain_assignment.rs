//! Gives pods their places one after another, as kube-scheduler does: a host, or else the domains of a new node.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::cluster_state::{ClusterState, HostInfo};
use super::pending_class::{PendingClass, PendingClasses};
use crate::labels::Symbol;
use crate::price::Price;
use crate::schedule::ids::{ClassId, GroupId, HostId};
use crate::schedule::topology::{Check, HostCounters, HostProfile, TopologyCounts, TopologyMembership};

/// One value for each of a class's topology keys, and the best pool that can launch it.
#[derive(Clone)]
pub(crate) struct DomainChoice {
    pub pool: Symbol,
    pub weight: i32,
    pub price: Price,
    pub profile: HostProfile,
}

/// Other classes, to which it matters where this one's pods go.
pub(crate) struct RelatedClass {
    pub group: GroupId,
    pub key: Symbol,
    /// Those that can be launched for it.
    pub domains: Rc<BTreeSet<Symbol>>,
    /// Whether it needs a pod of this class in its domain, or else needs there to be none.
    pub follows: bool,
    /// How many classes it stands for.
    pub classes: usize,
}

impl RelatedClass {
    /// How much a pod at the host would do against it: by failing to be the partner that it still lacks, or by taking
    /// a share of its domains.
    fn harm(&self, profile: &HostProfile, topology: &TopologyCounts) -> usize {
        const WHOLE: usize = 60;
        let is_there = profile.labels.get(&self.key).is_some_and(|domain| self.domains.contains(domain));
        let each = match (self.follows, is_there) {
            (true, false) if !topology.has_counted_in(self.group, &self.domains) => WHOLE,
            (false, true) if topology.is_open(self.group, profile) => WHOLE / self.domains.len(),
            _ => 0,
        };
        self.classes * each
    }
}

#[derive(Clone)]
pub(crate) enum Target {
    Host(HostId),
    New(Arc<DomainChoice>),
}

pub(crate) struct Step {
    pub class: ClassId,
    pub target: Target,
    pub count: u32,
}

/// The places that are left for one class.
pub(crate) struct DomainAssignment {
    class: ClassId,
    left: u32,
    /// Hosts, grouped by the class's domains, since a wide rule judges all of a group alike.
    by_domain: Vec<VecDeque<HostId>>,
    /// The best first, where spread leaves a choice.
    domain_choices: Vec<Arc<DomainChoice>>,
    related_classes: Vec<RelatedClass>,
    membership_on_new_node: TopologyMembership,
}

impl DomainAssignment {
    pub fn new(at: ClassId, class: &PendingClass, cluster: &ClusterState, may_use: impl Fn(&HostInfo) -> bool) -> Self {
        let mut by_domain = BTreeMap::<_, VecDeque<HostId>>::new();
        for (host, candidate) in cluster.hosts.iter_enumerated() {
            let (info, profile) = (&candidate.info, &candidate.info.profile);
            let is_decided = || !profile.open_keys.iter().any(|key| class.shape.keys.contains(key));
            if candidate.space_for(class) > 0
                && info.is_open
                && !info.is_kept_from(class)
                && may_use(info)
                && is_decided()
                && profile.suits(&class.shape.placement)
            {
                let domains = Vec::from_iter(class.shape.keys.iter().map(|key| profile.labels.get(key)));
                by_domain.entry(domains).or_default().push_back(host);
            }
        }
        Self {
            class: at,
            left: class.count(),
            by_domain: by_domain.into_values().collect(),
            domain_choices: Vec::new(),
            related_classes: Vec::new(),
            membership_on_new_node: TopologyMembership::default(),
        }
    }

    /// Lets the pods that find no host have new nodes in these domains.
    pub fn or_in(self, choices: Vec<Arc<DomainChoice>>, related: Vec<RelatedClass>, class: &PendingClass) -> Self {
        let membership_on_new_node = class.membership_on_new_node();
        Self { domain_choices: choices, related_classes: related, membership_on_new_node, ..self }
    }

    fn best_host(&mut self, class: &PendingClass, cluster: &ClusterState) -> Option<HostId> {
        let (filter, hosts) = (cluster.topology.filter_for(&class.membership), &cluster.hosts);
        let mut best = None;
        for in_domain in &mut self.by_domain {
            while in_domain.pop_front_if(|host| hosts[*host].space_for(class) == 0).is_some() {}
            let Some(profile) = in_domain.front().map(|host| &hosts[*host].info.profile) else { continue };
            if filter.violation(profile, None).is_some() {
                continue;
            }
            let takes_it = |host: &&HostId| {
                hosts[**host].space_for(class) > 0 && filter.violation(profile, Some(&hosts[**host].counters)).is_none()
            };
            let found = in_domain.iter().find(takes_it).map(|host| (filter.crowding(profile), *host));
            best = best.into_iter().chain(found).min();
        }
        best.map(|(_, host)| host)
    }

    fn best_choice(&self, cluster: &ClusterState) -> Option<&Arc<DomainChoice>> {
        let filter = cluster.topology.filter_for(&self.membership_on_new_node);
        let is_allowed = |profile| filter.violation(profile, Some(&HostCounters::default())).is_none();
        let allowed = self.domain_choices.iter().filter(|choice| is_allowed(&choice.profile));
        let harm = |choice: &DomainChoice| {
            self.related_classes.iter().map(|other| other.harm(&choice.profile, &cluster.topology)).sum::<usize>()
        };
        allowed.min_by_key(|choice| (Reverse(choice.weight), filter.crowding(&choice.profile), harm(choice)))
    }

    /// Places as many pods as can be placed now.
    fn advance(&mut self, class: &PendingClass, cluster: &mut ClusterState, steps: &mut Vec<Step>) {
        while self.left > 0 {
            let (target, count) = if let Some(host) = self.best_host(class, cluster) {
                let count =
                    if class.is_topological() { 1 } else { cluster.hosts[host].space_for(class).min(self.left) };
                cluster.book(host, class, count);
                (Target::Host(host), count)
            } else if let Some(choice) = self.best_choice(cluster).cloned() {
                cluster.topology.record(&class.membership, &choice.profile, 1);
                (Target::New(choice), 1)
            } else {
                return;
            };
            self.left -= count;
            steps.push(Step { class: self.class, target, count });
        }
    }
}

/// By class with a spread that counts only other pods, how many such classes in a row must be placed before it.
///
/// Where they count each other in a ring, the largest goes last: kube-scheduler may take them in any order, and the
/// nodes of whichever is placed first may then be in vain.
fn watcher_depths(classes: &PendingClasses, assignments: &[DomainAssignment]) -> HashMap<ClassId, usize> {
    let mut watchers =
        Vec::from_iter(assignments.iter().map(|own| own.class).filter(|class| classes[*class].watches_others()));
    watchers.sort_by_key(|class| Reverse(classes[*class].count()));
    // By topology group, the watchers that it counts and that may not have been reached, and the greatest depth of the others.
    let (mut members, mut deepest) = (HashMap::<GroupId, VecDeque<ClassId>>::default(), HashMap::default());
    for &class in &watchers {
        for group in &classes[class].membership.counted_in {
            members.entry(*group).or_default().push_back(class);
        }
    }
    let mut depths = HashMap::default();
    for root in watchers {
        let mut path = Vec::from_iter((!depths.contains_key(&root)).then_some(root));
        while let Some(&class) = path.last() {
            // A depth of zero marks a class that is on the path.
            depths.insert(class, 0);
            let unreached = |group| {
                let members = members.get_mut(&group)?;
                std::iter::from_fn(|| members.pop_front()).find(|other| !depths.contains_key(other))
            };
            if let Some(other) = classes[class].watched_groups().find_map(unreached) {
                path.push(other);
                continue;
            }
            let depth = 1 + classes[class].watched_groups().filter_map(|group| deepest.get(&group)).max().unwrap_or(&0);
            for group in &classes[class].membership.counted_in {
                deepest.entry(*group).and_modify(|most| *most = depth.max(*most)).or_insert(depth);
            }
            depths.insert(class, depth);
            path.pop();
        }
    }
    depths
}

/// Places the pods, books each step in `cluster`, and returns the steps in order.
pub(crate) fn assign_all(
    cluster: &mut ClusterState,
    classes: &PendingClasses,
    mut assignments: Vec<DomainAssignment>,
) -> Vec<Step> {
    let depths = watcher_depths(classes, &assignments);
    // A pod with anti-affinity needs a domain to itself, which the pods that it avoids would otherwise all take.
    assignments.sort_by_cached_key(|assignment| {
        let class = &classes[assignment.class];
        let repels = class.is_topological() && class.membership.checks.iter().any(Check::is_avoid);
        // One whose spread counts only other pods must hold once those are bound, whichever kube-scheduler takes first.
        (Reverse(class.shape.priority), depths.get(&assignment.class), !repels, assignment.domain_choices.len())
    });
    let mut steps = Vec::new();
    loop {
        let before = steps.len();
        for assignment in &mut assignments {
            assignment.advance(&classes[assignment.class], cluster, &mut steps);
        }
        // Only spread and affinity can come to allow what they have forbidden.
        let may_go_on = |class: &PendingClass| !class.membership.checks.iter().all(Check::is_avoid);
        assignments.retain(|assignment| assignment.left > 0 && may_go_on(&classes[assignment.class]));
        if steps.len() == before || assignments.is_empty() {
            return steps;
        }
    }
}
