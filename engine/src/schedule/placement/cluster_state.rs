//! The hosts that pods can go to without a further purchase, and the topology counts over them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use index_vec::IndexVec;

use super::domain_assignment::{self, DomainAssignment};
use super::pending_class::{PendingClass, PendingClasses};
use crate::labels::Symbol;
use crate::model::{Claim, ClassKey, Daemon, NamespacedName, Node, Placement, Pod, Snapshot};
use crate::names;
use crate::resources::Resources;
use crate::schedule::demand::DaemonConstraints;
use crate::schedule::ids::{ClassId, GroupId, HostId};
use crate::schedule::topology::{
    Check, HostCounters, HostProfile, TopologyCounts, TopologyFilter, TopologyGroups, TopologyMembership,
};

/// By pod, the claim that it was nominated to in an earlier batch.
pub(crate) type Nominations = BTreeMap<NamespacedName, Symbol>;
type HostsByClaim = BTreeMap<Symbol, HostId>;
type ClassesByKey = BTreeMap<ClassKey, Vec<ClassId>>;
/// How many of the pods that it was bought for each host has been given, by class.
type Kept = BTreeMap<(HostId, ClassKey), u32>;

/// A node, or the claim for one. At least one of the two is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Host {
    pub node: Option<Symbol>,
    pub claim: Option<Symbol>,
}

impl Host {
    pub fn name(&self) -> &str {
        self.node.as_deref().or(self.claim.as_deref()).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Placed {
    pub host: Host,
    pub pods: Vec<Arc<Pod>>,
}

/// What does not change about a host within a batch.
#[derive(Default)]
pub(crate) struct HostInfo {
    pub profile: HostProfile,
    pub host: Host,
    /// Its allocatable resources.
    pub size: Resources,
    pub claim: Option<Arc<Claim>>,
    /// Whether it takes pods that were not nominated to it.
    pub is_open: bool,
    /// It has a soft taint, by which kube-scheduler tries it last.
    pub is_emptying: bool,
    /// It is on its way to replace nodes.
    pub is_replacement: bool,
    /// It is counted as what it will be, so kube-scheduler has yet to have its say.
    pub is_expected: bool,
    /// EC2 has yet to choose the offering.
    pub is_undecided: bool,
    /// By class, how many of the pods that it was bought for are not bound to it yet.
    pub owed: BTreeMap<ClassKey, u32>,
    /// If it was bought in this auction: its place among the purchases, and its pool's weight.
    pub purchase: Option<(usize, i32)>,
}

impl HostInfo {
    pub fn new(node: Option<&Node>, claim: Option<&Arc<Claim>>, profile: HostProfile, is_open: bool) -> Self {
        let host = Host { node: node.map(|node| node.name.clone()), claim: claim.map(|claim| claim.name.clone()) };
        Self { profile, host, claim: claim.cloned(), is_open, ..Self::default() }
    }

    /// Whether the host is a replacement and the pods are still running elsewhere. They can wait for a node of their
    /// own, and here they would take the room that the move needs.
    pub fn is_kept_from(&self, class: &PendingClass) -> bool {
        self.is_replacement && class.pods.front().is_some_and(|pod| pod.node.is_some())
    }
}

#[derive(Clone)]
pub(crate) struct HostState {
    pub info: Arc<HostInfo>,
    pub free: Resources,
    pub counters: HostCounters,
    pub pods: Vec<Arc<Pod>>,
}

impl HostState {
    /// How many of the class's pods fit, by their size and the caps within a host.
    pub fn space_for(&self, class: &PendingClass) -> u32 {
        if !class.shape.requests.fits_in(&self.free) {
            return 0;
        }
        class.shape.requests.times_in(&self.free).min(class.shape.counters.room_beside(&self.counters))
    }

    pub fn passes(&self, filter: &TopologyFilter<'_>) -> bool {
        filter.violation(&self.info.profile, Some(&self.counters)).is_none()
    }
}

/// A DaemonSet, and its part in the topology groups.
struct CountedDaemon {
    daemon: Arc<Daemon>,
    membership: TopologyMembership,
    counters: HostCounters,
}

#[derive(Clone)]
pub(crate) struct ClusterState {
    pub hosts: IndexVec<HostId, HostState>,
    pub topology: TopologyCounts,
    /// Every label that decides a domain for some topology group.
    pub keys: Arc<[Symbol]>,
    daemons: Arc<[CountedDaemon]>,
    /// The topology groups that a daemon or a running pod caps.
    capped: BTreeSet<GroupId>,
    hosts_by_zone: BTreeMap<Symbol, usize>,
}

impl ClusterState {
    pub fn new(snapshot: &Snapshot, groups: TopologyGroups) -> Self {
        let counted = |daemon: &Arc<Daemon>| {
            let counted_in = groups.counting(snapshot, &daemon.id.namespace, &daemon.labels, &daemon.class.ports);
            let membership = TopologyMembership { counted_in, checks: groups.lasting_checks(&daemon.class) };
            CountedDaemon { daemon: daemon.clone(), counters: groups.counters(&membership), membership }
        };
        let daemons: Arc<[_]> = snapshot.daemons().iter().map(counted).collect();
        let any = Placement::anywhere();
        let keys: BTreeSet<_> = groups.all.iter().flat_map(|group| group.deciding_keys(&any)).collect();
        Self {
            hosts: IndexVec::default(),
            hosts_by_zone: BTreeMap::new(),
            keys: keys.into_iter().collect(),
            capped: daemons.iter().flat_map(|daemon| daemon.counters.capped()).collect(),
            topology: TopologyCounts::new(Arc::new(groups)),
            daemons,
        }
    }

    pub fn add_host(&mut self, host: HostState) -> HostId {
        self.capped.extend(host.counters.capped());
        if host.info.purchase.is_none()
            && let Some(zone) = host.info.profile.labels.get(names::ZONE)
        {
            *self.hosts_by_zone.entry(zone.clone()).or_default() += 1;
        }
        self.hosts.push(host)
    }

    /// Whether some daemon has a part in a topology group.
    pub fn counts_daemons(&self) -> bool {
        self.daemons.iter().any(|daemon| daemon.membership != TopologyMembership::default())
    }

    /// Works out what follows from the classes' checks, for the classes that hold them and for those that they count.
    pub fn reshape(&self, classes: &mut PendingClasses) {
        let groups = &self.topology.groups;
        let checks = classes.iter().flat_map(|class| &class.membership.checks);
        let checked: BTreeSet<_> = checks.flat_map(Check::groups).copied().collect();
        let matters = |group: GroupId| {
            checked.contains(&group) || self.capped.contains(&group) || self.topology.is_closed_anywhere(group)
        };
        for class in classes {
            let (shape, membership) = (&mut class.shape, &class.membership);
            shape.counters = groups.counters(membership);
            // Fewer counters make for fewer kinds of pod to pack.
            shape.counters.retain(matters);
            shape.counters.add(&class.volume_counters, 1);
            shape.daemon_constraints = self.daemon_constraints(membership, &shape.counters);

            let counted_in = membership.counted_in.iter().filter(|group| matters(**group));
            let involved = membership.checks.iter().flat_map(Check::groups).chain(counted_in);
            let own = class.pods.front().map_or(&shape.placement, |pod| &pod.class.placement);
            let keys: BTreeSet<_> = involved.flat_map(|group| groups.all[*group].deciding_keys(own)).collect();
            shape.keys = Vec::from_iter(keys);
        }
    }

    fn daemon_constraints(&self, pod: &TopologyMembership, own: &HostCounters) -> DaemonConstraints {
        let alone = own.room_beside(&HostCounters::default());
        let mut found = DaemonConstraints::default();
        for CountedDaemon { daemon, membership, counters } in self.daemons.iter() {
            match own.room_beside(counters) {
                room if room >= alone => {}
                0 => found.avoids.push(daemon.id.clone()),
                _ => found.counters.push((daemon.id.clone(), counters.clone())),
            }
            let is_met = |check: &Check| check.groups().iter().all(|group| membership.counts_in(*group));
            if pod.checks.iter().any(|check| check.is_join() && is_met(check)) {
                found.needs.push(daemon.id.clone());
            }
        }
        found
    }

    /// Counts the daemons that have yet to arrive on a host, and returns what they will take.
    pub fn expect_daemons(
        &mut self,
        profile: &HostProfile,
        counters: &mut HostCounters,
        has_arrived: impl Fn(&NamespacedName) -> bool,
    ) -> Resources {
        let mut requests = Resources::default();
        for CountedDaemon { daemon, membership, counters: theirs } in self.daemons.iter() {
            if !has_arrived(&daemon.id) && profile.may_suit(&daemon.class.placement) {
                requests += daemon.class.requests;
                counters.add(theirs, 1);
                self.topology.record(membership, profile, 1);
            }
        }
        requests
    }

    /// Counts pods of the class as being on a host, without moving them.
    pub fn book(&mut self, host: HostId, class: &PendingClass, count: u32) {
        let host = &mut self.hosts[host];
        host.free -= class.shape.requests.times(count);
        host.counters.add(&class.shape.counters, count);
        self.topology.record(&class.membership, &host.info.profile, count);
    }

    /// Gives each claim the pods that were nominated to it, and then as many as it was bought for, since
    /// first fit would not find the same tight packing again after a restart.
    ///
    /// Spread and affinity held for those purchases as a whole, and need not for them one at a time. So they are judged
    /// only on nodes that run, where kube-scheduler has had its say.
    pub fn keep_nominations(&mut self, classes: &mut PendingClasses, nominations: &Nominations) {
        for is_expected in [true, false] {
            let may_be_due =
                |info: &HostInfo| info.is_expected == is_expected && !(nominations.is_empty() && info.owed.is_empty());
            let hosts = self.hosts.iter_enumerated().filter(|(_, host)| may_be_due(&host.info));
            let by_claim = hosts.filter_map(|(at, host)| Some((host.info.host.claim.clone()?, at))).collect();
            self.keep_nominations_of(by_claim, classes, nominations);
        }
    }

    fn keep_nominations_of(&mut self, by_claim: HostsByClaim, classes: &mut PendingClasses, nominations: &Nominations) {
        if by_claim.is_empty() {
            return;
        }
        let mut by_key = ClassesByKey::new();
        let mut kept = Kept::new();
        classes.iter_enumerated().for_each(|(at, class)| by_key.entry(class.shape.key).or_default().push(at));
        // If partners have become fewer, those that are left go where there is room for their followers.
        let is_follower = |key: &ClassKey| {
            by_key.get(key).into_iter().flatten().any(|at| classes[*at].host_partners(&self.topology).is_some())
        };
        let (with_followers, others): (BTreeMap<_, _>, _) =
            by_claim.clone().into_iter().partition(|(_, host)| self.hosts[*host].info.owed.keys().any(is_follower));
        self.take_nominated(&with_followers, classes, nominations, &mut kept);
        for &host in with_followers.values() {
            self.take_partners(host, classes, &by_key, &mut kept);
        }
        self.take_nominated(&others, classes, nominations, &mut kept);
        for host in by_claim.into_values() {
            let info = self.hosts[host].info.clone();
            if !info.is_open {
                continue;
            }
            for (key, owed) in &info.owed {
                let mut owed = owed.saturating_sub(kept.get(&(host, *key)).copied().unwrap_or(0));
                for at in by_key.get(key).into_iter().flatten() {
                    owed -= self.take_as_bought(host, &mut classes[*at], owed);
                }
            }
        }
    }

    fn take_nominated(
        &mut self,
        hosts: &HostsByClaim,
        classes: &mut PendingClasses,
        nominations: &Nominations,
        kept: &mut Kept,
    ) {
        if hosts.is_empty() || nominations.is_empty() {
            return;
        }
        for class in classes.iter_mut() {
            for _ in 0..class.pods.len() {
                match class.pods.front().and_then(|pod| hosts.get(nominations.get(&pod.id)?)) {
                    Some(&host) if self.take_as_bought(host, class, 1) > 0 => {
                        *kept.entry((host, class.shape.key)).or_default() += 1;
                    }
                    _ => class.pods.rotate_left(1),
                }
            }
        }
    }

    /// Gives a claim one partner for each follower that it was bought for. Partners may be of one class with other pods,
    /// which would otherwise take their places.
    fn take_partners(&mut self, host: HostId, classes: &mut PendingClasses, by_key: &ClassesByKey, kept: &mut Kept) {
        let info = self.hosts[host].info.clone();
        if !info.is_open {
            return;
        }
        let owed =
            || info.owed.iter().filter(|(_, count)| **count > 0).filter_map(|(key, _)| by_key.get(key)).flatten();
        let groups = BTreeSet::from_iter(owed().filter_map(|at| classes[*at].host_partners(&self.topology)));
        for group in groups {
            for &at in owed() {
                if self.hosts[host].counters.count(group) > 0 {
                    break;
                }
                let class = &mut classes[at];
                if class.membership.counts_in(group) {
                    let taken = kept.entry((host, class.shape.key)).or_default();
                    *taken += self.take_as_bought(host, class, u32::from(*taken < info.owed[&class.shape.key]));
                }
            }
        }
    }

    fn take_as_bought(&mut self, at: HostId, class: &mut PendingClass, most: u32) -> u32 {
        let (host, shape) = (&self.hosts[at], &class.shape);
        // Each type that such a claim lists was chosen to hold its pods, even if the least of each resource over all
        // those types would not.
        let space =
            if host.info.is_undecided { shape.counters.room_beside(&host.counters) } else { host.space_for(class) };
        let (wanted, mut taken) = (space.min(most).min(class.count()), 0);
        if wanted == 0 || host.info.is_kept_from(class) || !host.info.profile.may_suit(&shape.placement) {
            return 0;
        }
        let is_allowed = |cluster: &Self| {
            let filter = cluster.topology.filter_for(&class.membership);
            let host = &cluster.hosts[at];
            if host.info.is_expected { filter.repulsion(&host.info.profile).is_none() } else { host.passes(&filter) }
        };
        while taken < wanted && is_allowed(self) {
            let count = if class.is_topological() { 1 } else { wanted };
            self.book(at, class, count);
            taken += count;
        }
        self.hosts[at].pods.extend(class.take(taken));
        taken
    }

    /// Moves up to so many pods of a class without wide rules onto a host that has space for them.
    pub fn take_if_allowed(&mut self, at: HostId, class: &mut PendingClass, most: u32) {
        if self.hosts[at].passes(&self.topology.filter_for(&class.membership)) {
            self.book(at, class, most.min(class.count()));
            self.hosts[at].pods.extend(class.take(most));
        }
    }

    /// Moves every pod that it can, of the classes that take part, onto a host which its class may use.
    pub fn fill(
        &mut self,
        classes: &mut PendingClasses,
        takes_part: impl Fn(ClassId) -> bool,
        may_use: impl Fn(ClassId, &HostInfo) -> bool,
    ) {
        let assignments = classes.iter_enumerated().filter(|(at, class)| takes_part(*at) && !class.pods.is_empty());
        let assignments =
            assignments.map(|(at, class)| DomainAssignment::new(at, class, self, |info| may_use(at, info))).collect();
        for step in domain_assignment::assign_all(self, classes, assignments) {
            if let domain_assignment::Target::Host(host) = step.target {
                self.hosts[host].pods.extend(classes[step.class].take(step.count));
            }
        }
    }

    /// Finds running nodes for the pods whose nomination only other unbound pods stand against. kube-scheduler may well take
    /// them first, so they get no second node until it has not. `bound` has the counts without the unbound pods.
    pub fn await_scheduler(
        &mut self,
        classes: &mut PendingClasses,
        nominations: &Nominations,
        mut bound: TopologyCounts,
    ) {
        for class in classes.iter_mut().filter(|class| class.watches_others()) {
            for _ in 0..class.pods.len() {
                let was_planned =
                    class.pods.front().is_some_and(|pod| pod.node.is_none() && nominations.contains_key(&pod.id));
                let (now, later) = (bound.filter_for(&class.membership), self.topology.filter_for(&class.membership));
                let takes_it = |host: &HostState| {
                    let HostInfo { profile, is_open, is_expected, .. } = &*host.info;
                    (*is_open && !is_expected && host.space_for(class) > 0 && profile.suits(&class.shape.placement))
                        && host.passes(&now)
                        && later.repulsion(profile).is_none()
                };
                let found = if was_planned { self.hosts.position(takes_it) } else { None };
                let Some(at) = found else {
                    class.pods.rotate_left(1);
                    continue;
                };
                bound.record(&class.membership, &self.hosts[at].info.profile, 1);
                self.book(at, class, 1);
                self.hosts[at].pods.extend(class.take(1));
            }
        }
    }

    /// How many of the hosts from before the auction are in the host's zone. It breaks ties among zones.
    pub fn hosts_like(&self, profile: &HostProfile) -> usize {
        profile.labels.get(names::ZONE).and_then(|zone| self.hosts_by_zone.get(zone)).copied().unwrap_or(0)
    }

    /// The pods that were put on hosts from before the auction.
    pub fn placed(&self) -> Vec<Placed> {
        let taken = self.hosts.iter().filter(|host| host.info.purchase.is_none() && !host.pods.is_empty());
        taken.map(|host| Placed { host: host.info.host.clone(), pods: host.pods.clone() }).collect()
    }
}
