//! Decides beside which of its partners each pod with affinity by host name is to run.
//!
//! Such a *follower* cannot be bought a node of its own. It is put in a *bundle* with a partner that can, and the bundle
//! is packed as one pod.
//!
//! kube-scheduler may not keep to that. It drops the nomination of a follower that it tries before the partner, and then
//! takes any node with a partner. So the bundles are made to hold wherever it puts the followers: a small group becomes
//! one bundle, and a group on several nodes shares none of them with another.

use std::collections::{BTreeMap, BTreeSet};

use crate::labels::Symbol;
use crate::price::Price;
use crate::schedule::bidding::workspace::Workspace;
use crate::schedule::demand::{Company, Demand};
use crate::schedule::placement::pending_class::Lot;
use crate::schedule::topology::counts::Ledger;
use crate::schedule::topology::host_counters::Marks;

/// A larger group is left to several nodes, rather than decide the size of one.
const MOST_IN_ONE_BUNDLE: u32 = 16;

/// Followers of one lot, with the domains that a rule wider than a host has given them.
#[derive(Clone)]
pub(super) struct Member {
    pub lot: usize,
    /// Its count is for one leader.
    pub demand: Demand,
}

/// Pods of one lot that each lead the same followers.
#[derive(Clone)]
pub(super) struct Bundle {
    pub leader: usize,
    pub count: u32,
    /// A partner comes before those that follow it.
    pub members: Vec<Member>,
    /// Keeps it off the nodes of other groups.
    pub fence: Marks,
    /// One leader with its members.
    unit: Demand,
}

pub(super) struct Bundler<'a> {
    lots: &'a [Lot],
    ledger: &'a Ledger,
    pools: BTreeMap<&'a Symbol, Workspace<'a>>,
    bundles: Vec<Bundle>,
    /// By lot that leads bundles, the pool that has the best bid for it.
    winners: BTreeMap<usize, &'a Symbol>,
    /// By tally, the lots that it counts.
    counted: BTreeMap<usize, Vec<usize>>,
    /// By lot, the bundles that have pods of it.
    holding: Vec<BTreeSet<usize>>,
    /// By lot, another of its group, or itself if it stands for the group.
    links: Vec<usize>,
    /// The lots of followers that have partners, in the order in which they got them.
    followers: Vec<usize>,
}

impl<'a> Bundler<'a> {
    pub fn new(lots: &'a [Lot], ledger: &'a Ledger, pools: BTreeMap<&'a Symbol, Workspace<'a>>) -> Self {
        let mut counted = BTreeMap::<_, Vec<_>>::new();
        for (at, lot) in lots.iter().enumerate() {
            lot.ties.counted_in.iter().for_each(|tally| counted.entry(*tally).or_default().push(at));
        }
        Self {
            lots,
            ledger,
            pools,
            bundles: Vec::new(),
            winners: BTreeMap::new(),
            counted,
            holding: vec![BTreeSet::new(); lots.len()],
            links: (0..lots.len()).collect(),
            followers: Vec::new(),
        }
    }

    /// Offers so many pods of a lot, for which a node can be bought, as partners.
    pub fn add_leaders(&mut self, lot: usize, count: u32, winner: &'a Symbol) {
        let unit = Demand { count: 1, keys: Vec::new(), ..self.lots[lot].shape.clone() };
        self.winners.insert(lot, winner);
        self.push(Bundle { leader: lot, count, members: Vec::new(), fence: Marks::default(), unit });
    }

    fn push(&mut self, bundle: Bundle) -> usize {
        let at = self.bundles.len();
        for lot in bundle.members.iter().map(|member| member.lot).chain([bundle.leader]) {
            self.holding[lot].insert(at);
        }
        self.bundles.push(bundle);
        at
    }

    fn group_of(&mut self, mut lot: usize) -> usize {
        while self.links[lot] != lot {
            self.links[lot] = self.links[self.links[lot]];
            lot = self.links[lot];
        }
        lot
    }

    /// Spreads the followers of a lot over the bundles with a partner, as far as nodes can hold them. Returns whether there
    /// was any such bundle.
    pub fn add_followers(&mut self, lot: usize, demands: &[Demand]) -> bool {
        let open = self.with_partner(lot);
        if open.is_empty() {
            return false;
        }
        self.followers.push(lot);
        for at in open {
            let group = self.group_of(self.bundles[at].leader);
            self.links[group] = self.group_of(lot);
        }
        for (at, demand) in demands.iter().enumerate() {
            // Each domain that is still to come needs partners of its own.
            self.spread(lot, demand, (demands.len() - at) as u32);
        }
        true
    }

    fn with_partner(&self, lot: usize) -> Vec<usize> {
        let partners = self.lots[lot].host_partners(self.ledger).and_then(|tally| self.counted.get(&tally));
        let bundles: BTreeSet<_> = partners.into_iter().flatten().flat_map(|partner| &self.holding[*partner]).collect();
        bundles.into_iter().copied().collect()
    }

    /// Uses one in so many of the leaders that can take such a pod.
    fn spread(&mut self, lot: usize, demand: &Demand, one_in: u32) {
        let mut open = self.with_partner(lot);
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
                    self.join(*at, count, Member { lot, demand: Demand { count: each, ..demand.clone() } });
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
        self.holding[member.lot].insert(at);
        let bundle = &mut self.bundles[at];
        bundle.unit = bundle.unit.with(&member.demand, member.demand.count);
        match bundle.members.last_mut() {
            Some(last) if last.lot == member.lot => last.demand.count += member.demand.count,
            _ => bundle.members.push(member),
        }
    }

    /// The bundles of the lots that have followers.
    pub fn finish(mut self) -> Vec<Bundle> {
        let mut groups = BTreeMap::<usize, Group>::new();
        for lot in std::mem::take(&mut self.followers) {
            groups.entry(self.group_of(lot)).or_default().followers.push(lot);
        }
        for bundle in std::mem::take(&mut self.bundles) {
            if let Some(group) = groups.get_mut(&self.group_of(bundle.leader)) {
                group.bundles.push(bundle);
            }
        }
        let mut groups = Vec::from_iter(groups.into_values());
        // The followers of one lot can only take each other's places.
        let has_rivals = groups.iter().map(|group| group.followers.len()).sum::<usize>() > 1;
        let mut numbers = Vec::new();
        let mut fenced = 0;
        for group in &mut groups {
            let mut number = 0;
            if has_rivals && group.can_stray(self.lots) {
                match self.as_one(group) {
                    Some(whole) => group.bundles = vec![whole],
                    None => {
                        fenced += 1;
                        number = fenced;
                    }
                }
            }
            numbers.push(number);
        }
        if groups.len() > 1 {
            for (group, number) in groups.iter_mut().zip(numbers) {
                let fence = Marks::exclusive(number, fenced, self.ledger.tallies.all.len());
                group.bundles.iter_mut().for_each(|bundle| bundle.fence = fence.clone());
            }
        }
        groups.into_iter().flat_map(|group| group.bundles).collect()
    }

    /// The group as one bundle, if its own pool has a node for that which costs no more than its bundles by themselves.
    fn as_one(&mut self, group: &Group) -> Option<Bundle> {
        let mut counts = BTreeMap::<usize, u32>::new();
        for bundle in &group.bundles {
            let members = bundle.members.iter().map(|member| (member.lot, member.demand.count));
            for (lot, each) in members.chain([(bundle.leader, 1)]) {
                *counts.entry(lot).or_default() += each * bundle.count;
            }
        }
        let leader = group.bundles.first()?.leader;
        let winner = *self.winners.get(&leader)?;
        let is_plain = |lot: &usize| {
            let own = &self.lots[*lot];
            !own.is_topological()
                && !own.shape.is_fussy
                && own.shape.company == Company::default()
                && self.winners.get(lot).is_none_or(|pool| *pool == winner)
        };
        if counts.values().sum::<u32>() > MOST_IN_ONE_BUNDLE || !counts.keys().all(is_plain) {
            return None;
        }
        counts.entry(leader).and_modify(|count| *count -= 1);
        let member =
            |(lot, count): (usize, u32)| Member { lot, demand: Demand { count, ..self.lots[lot].shape.clone() } };
        let mut members = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count > 0).map(member));
        members.sort_by_key(|member| group.followers.iter().position(|follower| *follower == member.lot));
        let alone = Demand { count: 1, ..self.lots[leader].shape.clone() };
        let unit = members.iter().fold(alone, |unit, member| unit.with(&member.demand, member.demand.count));
        let pool = self.pools.get_mut(winner)?;
        let mut apart = Price::default();
        for bundle in &group.bundles {
            apart = apart + pool.quote(&Demand { count: bundle.count, ..bundle.unit.clone() })?.price;
        }
        (pool.quote(&unit)?.price <= apart).then_some(Bundle {
            leader,
            count: 1,
            members,
            fence: Marks::default(),
            unit,
        })
    }
}

/// Lots that affinity by host name ties together.
#[derive(Default)]
struct Group {
    followers: Vec<usize>,
    bundles: Vec<Bundle>,
}

impl Group {
    /// Whether kube-scheduler could put more followers beside one partner than was planned, and so strand other pods.
    fn can_stray(&self, lots: &[Lot]) -> bool {
        let has_room_by_rule =
            |lot: &Lot| self.bundles.iter().any(|bundle| lot.shape.marks.room_beside(&bundle.unit.marks) > 0);
        let mut followers = self.followers.iter().map(|at| &lots[*at]);
        self.bundles.iter().map(|bundle| bundle.count).sum::<u32>() > 1
            && followers.any(|lot| lot.requires_partner() && has_room_by_rule(lot))
    }
}
