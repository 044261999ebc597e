//! Decides beside which of its partners each pod with affinity by host name is to run.
//!
//! Such a *follower* cannot be bought a node of its own. It is put in a *bundle* with a partner that can, and the bundle
//! is packed as one pod.
//!
//! kube-scheduler may not keep to that. It drops the nomination of a follower that it tries before the partner, and then
//! takes any node with a partner. So the bundles are made to hold wherever it puts the followers: a small group becomes
//! one bundle, and a group on several nodes shares none of them with another.

use std::collections::{BTreeMap, BTreeSet};

use index_vec::IndexVec;

use crate::labels::Symbol;
use crate::price::Price;
use crate::schedule::bidding::workspace::Workspace;
use crate::schedule::demand::{DaemonConstraints, Demand};
use crate::schedule::ids::{ClassId, GroupId};
use crate::schedule::placement::pending_class::{PendingClass, PendingClasses};
use crate::schedule::topology::{HostCounters, TopologyCounts};

/// A larger group is left to several nodes, rather than decide the size of one.
const MOST_IN_ONE_BUNDLE: u32 = 16;

/// By pool.
type Workspaces<'a> = BTreeMap<&'a Symbol, Workspace<'a>>;

/// Followers of one class, with the domains that a rule wider than a host has given them.
#[derive(Clone)]
pub(super) struct Member {
    pub class: ClassId,
    /// Its count is for one leader.
    pub demand: Demand,
}

/// Pods of one class that each lead the same followers.
#[derive(Clone)]
pub(super) struct Bundle {
    pub leader: ClassId,
    pub count: u32,
    /// A partner comes before those that follow it.
    pub members: Vec<Member>,
    /// Keeps it off the nodes of other groups.
    pub isolation: HostCounters,
    /// One leader with its members.
    unit: Demand,
}

pub(super) struct Bundler<'a> {
    classes: &'a PendingClasses,
    topology: &'a TopologyCounts,
    pools: Workspaces<'a>,
    bundles: Vec<Bundle>,
    /// By class that leads bundles, the pool that has the best bid for it.
    winners: BTreeMap<ClassId, &'a Symbol>,
    /// By topology group, the classes that it counts.
    counted: BTreeMap<GroupId, Vec<ClassId>>,
    /// By class, the bundles that have pods of it.
    holding: IndexVec<ClassId, BTreeSet<usize>>,
    /// By class, another of its group, or itself if it stands for the group.
    links: IndexVec<ClassId, ClassId>,
    /// The classes of followers that have partners, in the order in which they got them.
    followers: Vec<ClassId>,
}

impl<'a> Bundler<'a> {
    pub fn new(classes: &'a PendingClasses, topology: &'a TopologyCounts, pools: Workspaces<'a>) -> Self {
        let mut counted = BTreeMap::<_, Vec<_>>::new();
        for (at, class) in classes.iter_enumerated() {
            class.membership.counted_in.iter().for_each(|group| counted.entry(*group).or_default().push(at));
        }
        Self {
            classes,
            topology,
            pools,
            bundles: Vec::new(),
            winners: BTreeMap::new(),
            counted,
            holding: vec![BTreeSet::new(); classes.len()].into(),
            links: classes.indices().collect(),
            followers: Vec::new(),
        }
    }

    /// Offers so many pods of a class, for which a node can be bought, as partners.
    pub fn add_leaders(&mut self, class: ClassId, count: u32, winner: &'a Symbol) {
        let unit = Demand { count: 1, keys: Vec::new(), ..self.classes[class].shape.clone() };
        self.winners.insert(class, winner);
        self.push(Bundle { leader: class, count, members: Vec::new(), isolation: HostCounters::default(), unit });
    }

    fn push(&mut self, bundle: Bundle) -> usize {
        let at = self.bundles.len();
        for class in bundle.members.iter().map(|member| member.class).chain([bundle.leader]) {
            self.holding[class].insert(at);
        }
        self.bundles.push(bundle);
        at
    }

    fn component_of(&mut self, mut class: ClassId) -> ClassId {
        while self.links[class] != class {
            self.links[class] = self.links[self.links[class]];
            class = self.links[class];
        }
        class
    }

    /// Spreads the followers of a class over the bundles with a partner, as far as nodes can hold them. Returns whether there
    /// was any such bundle.
    pub fn add_followers(&mut self, class: ClassId, demands: &[Demand]) -> bool {
        let open = self.with_partner(class);
        if open.is_empty() {
            return false;
        }
        self.followers.push(class);
        for at in open {
            let component = self.component_of(self.bundles[at].leader);
            self.links[component] = self.component_of(class);
        }
        for (at, demand) in demands.iter().enumerate() {
            // Each domain that is still to come needs partners of its own.
            self.spread(class, demand, (demands.len() - at) as u32);
        }
        true
    }

    fn with_partner(&self, class: ClassId) -> Vec<usize> {
        let partners = self.classes[class].host_partners(self.topology).and_then(|group| self.counted.get(&group));
        let bundles: BTreeSet<_> = partners.into_iter().flatten().flat_map(|partner| &self.holding[*partner]).collect();
        bundles.into_iter().copied().collect()
    }

    /// Uses one in so many of the leaders that can take such a pod.
    fn spread(&mut self, class: ClassId, demand: &Demand, one_in: u32) {
        let mut open = self.with_partner(class);
        open.retain(|at| self.room_in(*at, demand, 1) > 0);
        let mut waiting = demand.count;
        while waiting > 0 && !open.is_empty() {
            open.sort_by_key(|at| self.bundles[*at].unit.requests);
            let mut leaders = (open.iter().map(|at| self.bundles[*at].count).sum::<u32>() / one_in).max(1);
            let share = if one_in > 1 { waiting.div_ceil(leaders) } else { (waiting / leaders).max(1) };
            open.retain(|at| {
                let each = self.room_in(*at, demand, share.min(waiting));
                let count = waiting.checked_div(each).unwrap_or(0).min(self.bundles[*at].count).min(leaders);
                if count > 0 {
                    self.join(*at, count, Member { class, demand: Demand { count: each, ..demand.clone() } });
                    waiting -= count * each;
                    leaders -= count;
                }
                each > 0
            });
        }
    }

    /// How many such pods, up to `most`, some node holds together with the bundle.
    fn room_in(&mut self, at: usize, follower: &Demand, most: u32) -> u32 {
        let mut fits = |each: u32| {
            let demand = self.bundles[at].unit.with(follower, each);
            self.pools.values_mut().any(|pool| pool.quote(&demand).is_some())
        };
        if most == 0 || fits(most) {
            return most;
        }
        let mut fitting = 0;
        let mut too_many = most;
        while too_many - fitting > 1 {
            let middle = fitting.midpoint(too_many);
            if fits(middle) {
                fitting = middle;
            } else {
                too_many = middle;
            }
        }
        fitting
    }

    /// Puts the member beside `count` of the bundle's leaders.
    fn join(&mut self, mut at: usize, count: u32, member: Member) {
        if count < self.bundles[at].count {
            self.bundles[at].count -= count;
            at = self.push(Bundle { count, ..self.bundles[at].clone() });
        }
        self.holding[member.class].insert(at);
        let bundle = &mut self.bundles[at];
        bundle.unit = bundle.unit.with(&member.demand, member.demand.count);
        match bundle.members.last_mut() {
            Some(last) if last.class == member.class => last.demand.count += member.demand.count,
            _ => bundle.members.push(member),
        }
    }

    /// The bundles of the classes that have followers.
    pub fn finish(mut self) -> Vec<Bundle> {
        let mut components = BTreeMap::<ClassId, Component>::new();
        for class in std::mem::take(&mut self.followers) {
            components.entry(self.component_of(class)).or_default().followers.push(class);
        }
        for bundle in std::mem::take(&mut self.bundles) {
            if let Some(component) = components.get_mut(&self.component_of(bundle.leader)) {
                component.bundles.push(bundle);
            }
        }
        let mut components = Vec::from_iter(components.into_values());
        // With only one class of followers, it does not matter which of them goes beside which partner.
        let has_rivals = components.iter().map(|component| component.followers.len()).sum::<usize>() > 1;
        // Each group that must have its nodes to itself gets a number. The others share the number zero.
        let mut numbers = vec![0; components.len()];
        let mut isolated = 0;
        for (component, number) in components.iter_mut().zip(&mut numbers) {
            if !has_rivals || !component.can_stray(self.classes) {
                continue;
            }
            if let Some(whole) = self.as_one(component) {
                component.bundles = vec![whole];
            } else {
                isolated += 1;
                *number = isolated;
            }
        }
        if components.len() > 1 {
            for (component, number) in components.iter_mut().zip(numbers) {
                let isolation = HostCounters::exclusive(number, isolated, self.topology.groups.all.next_idx());
                component.bundles.iter_mut().for_each(|bundle| bundle.isolation = isolation.clone());
            }
        }
        components.into_iter().flat_map(|component| component.bundles).collect()
    }

    /// The group as one bundle, if its own pool has a node for that which costs no more than its bundles by themselves.
    fn as_one(&mut self, component: &Component) -> Option<Bundle> {
        let mut counts = BTreeMap::<ClassId, u32>::new();
        for bundle in &component.bundles {
            let members = bundle.members.iter().map(|member| (member.class, member.demand.count));
            for (class, each) in members.chain([(bundle.leader, 1)]) {
                *counts.entry(class).or_default() += each * bundle.count;
            }
        }
        let leader = component.bundles.first()?.leader;
        let winner = *self.winners.get(&leader)?;
        let is_plain = |class: &ClassId| {
            let own = &self.classes[*class];
            !own.is_topological()
                && !own.shape.avoids_soft_taints
                && own.shape.daemon_constraints == DaemonConstraints::default()
                && self.winners.get(class).is_none_or(|pool| *pool == winner)
        };
        if counts.values().sum::<u32>() > MOST_IN_ONE_BUNDLE || !counts.keys().all(is_plain) {
            return None;
        }
        counts.entry(leader).and_modify(|count| *count -= 1);
        let demand = |class: ClassId, count| Demand { count, ..self.classes[class].shape.clone() };
        let member = |(class, count)| Member { class, demand: demand(class, count) };
        let mut members = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count > 0).map(member));
        members.sort_by_key(|member| component.followers.iter().position(|follower| *follower == member.class));
        let alone = demand(leader, 1);
        let unit = members.iter().fold(alone, |unit, member| unit.with(&member.demand, member.demand.count));
        let pool = self.pools.get_mut(winner)?;
        let mut apart = Price::default();
        for bundle in &component.bundles {
            apart = apart + pool.quote(&Demand { count: bundle.count, ..bundle.unit.clone() })?.price;
        }
        let is_no_dearer = pool.quote(&unit)?.price <= apart;
        is_no_dearer.then_some(Bundle { leader, count: 1, members, isolation: HostCounters::default(), unit })
    }
}

/// Classes that affinity by host name ties together.
#[derive(Default)]
struct Component {
    followers: Vec<ClassId>,
    bundles: Vec<Bundle>,
}

impl Component {
    /// Whether kube-scheduler could put more followers beside one partner than was planned, and so strand other pods.
    fn can_stray(&self, classes: &PendingClasses) -> bool {
        let has_room_by_rule = |class: &PendingClass| {
            self.bundles.iter().any(|bundle| class.shape.counters.room_beside(&bundle.unit.counters) > 0)
        };
        let mut followers = self.followers.iter().map(|at| &classes[*at]);
        self.bundles.iter().map(|bundle| bundle.count).sum::<u32>() > 1
            && followers.any(|class| class.requires_partner() && has_room_by_rule(class))
    }
}
