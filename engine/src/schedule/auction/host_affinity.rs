//! Has partners bought nodes with room for the pods that must share their host, and gives those pods that room.

use std::collections::BTreeMap;
use std::sync::Arc;

use index_vec::IndexVec;
use internment::ArcIntern;

use super::bundles::{Bundle, Bundler, Member};
use super::{Auction, Stage};
use crate::labels::Labels;
use crate::requirements::Requirements;
use crate::schedule::bidding::workspace::Workspace;
use crate::schedule::demand::Demand;
use crate::schedule::ids::{ClassId, HostId};
use crate::schedule::placement::domain_assignment::{self, DomainAssignment, DomainChoice, Target};
use crate::schedule::placement::pending_class::{Followers, PendingClass};

impl Auction {
    /// Gives the classes that have just been opened the followers that wait for them.
    pub(super) fn assign_followers(&mut self, fresh: &[ClassId]) {
        for bundle in self.bundles(fresh) {
            let leader = self.part_of(bundle.leader, bundle.count);
            self.classes[leader].is_seed = self.classes[leader].host_partners(&self.cluster.topology).is_some();
            self.classes[leader].isolation = bundle.isolation;
            for Member { class: member, demand } in bundle.members {
                // A rule wider than a host decides in which order the pods can take their places.
                let class =
                    (!self.classes[member].is_topological()).then(|| self.part_of(member, demand.count * bundle.count));
                if let Some(class) = class {
                    self.stages[class] = Stage::Following;
                }
                self.classes[leader].followers.push(Followers { class, demand });
            }
        }
    }

    fn bundles(&self, fresh: &[ClassId]) -> Vec<Bundle> {
        let topology = &self.cluster.topology;
        let is_follower = |at: &ClassId| {
            let class = &self.classes[*at];
            self.stages[*at] != Stage::Following && !class.pods.is_empty() && !class.is_seed && !class.may_buy(topology)
        };
        let mut waiting = Vec::from_iter(self.classes.indices().filter(is_follower));
        if waiting.is_empty() {
            return Vec::new();
        }
        let pools = self.bids().map(|(name, bid)| (name, Workspace::new(bid.bidder())));
        let mut bundler = Bundler::new(&self.classes, topology, pools.collect());
        let mut seeds = BTreeMap::new();
        for &at in fresh.iter().filter(|at| !self.classes[**at].pods.is_empty()) {
            let class = &self.classes[at];
            let Some((winner, _)) = self.winner(at) else { continue };
            if class.may_buy(topology) {
                bundler.add_leaders(at, class.count(), winner);
            } else if class.may_seed(topology) {
                seeds.insert(at, winner);
            }
        }
        let by_domain = BTreeMap::from_iter(waiting.iter().map(|at| (*at, self.followers_by_domain(*at))));
        let mut find_partners = |at: ClassId| {
            let count = self.classes[at].count();
            if bundler.add_followers(at, &by_domain[&at]) {
                return true;
            }
            let Some(winner) = seeds.get(&at) else { return false };
            bundler.add_leaders(at, 1, winner);
            bundler.add_followers(at, &[Demand { count: count - 1, ..self.classes[at].shape.clone() }])
        };
        // A follower that has a partner can be the partner of another.
        while waiting.extract_if(.., |at| find_partners(*at)).count() > 0 {}
        bundler.finish()
    }

    /// The pods without a place that those of the class could share a host with.
    fn waiting_partners(&self, class: &PendingClass) -> impl Iterator<Item = &PendingClass> {
        let group = class.host_partners(&self.cluster.topology);
        let counted_in = move |group| self.classes.iter().filter(move |other| other.membership.counts_in(group));
        group.into_iter().flat_map(counted_in).filter(|other| !other.pods.is_empty())
    }

    /// A follower gets a new node only where one of its waiting partners may go.
    pub(super) fn may_have_partner_in(&self, class: &PendingClass, choice: &DomainChoice) -> bool {
        let may_go = |partner: &PendingClass| {
            let pinned = partner.shape.placement.pinned(&class.shape.keys, &choice.profile.labels);
            pinned.terms.iter().any(Requirements::is_satisfiable)
        };
        let mut partners = self.waiting_partners(class).peekable();
        partners.peek().is_none() || partners.any(may_go)
    }

    /// Divides the pods of a class over domains as its wider rules would, with no more domains than it has partners.
    fn followers_by_domain(&self, at: ClassId) -> Vec<Demand> {
        let class = &self.classes[at];
        let whole = Demand { count: class.count(), ..class.shape.clone() };
        let mut alone = class.clone();
        alone.membership.checks.retain(|check| !check.is_join());
        if !class.is_topological() || alone.membership.checks.is_empty() {
            return vec![whole];
        }
        let partners: usize = self.waiting_partners(class).map(|other| other.pods.len()).sum();
        let mut domain_choices = self.domain_choices(at);
        let mut counts = self.count_by_domain(&alone, domain_choices.clone());
        if counts.len() > partners {
            domain_choices.retain(|choice| counts.contains_key(&choice.profile.labels));
            domain_choices.truncate(partners);
            counts = self.count_by_domain(&alone, domain_choices);
        }
        let pinned = |(labels, count)| {
            let placement = ArcIntern::new(whole.placement.pinned(&whole.keys, &labels));
            Demand { count, placement, ..whole.clone() }
        };
        counts.into_iter().map(pinned).collect()
    }

    /// How many of the class's pods its rules would put in each of these domain choices.
    fn count_by_domain(&self, class: &PendingClass, domain_choices: Vec<Arc<DomainChoice>>) -> BTreeMap<Labels, u32> {
        let mut cluster = self.cluster.clone();
        cluster.topology.forget_launchable();
        domain_choices.iter().for_each(|choice| cluster.topology.add_launchable(&class.membership, &choice.profile));
        let classes = IndexVec::from(vec![class.clone()]);
        let assignment =
            DomainAssignment::new(ClassId::new(0), class, &cluster, |_| false).or_in(domain_choices, Vec::new(), class);
        let mut counts = BTreeMap::new();
        for step in domain_assignment::assign_all(&mut cluster, &classes, vec![assignment]) {
            if let Target::New(choice) = step.target {
                *counts.entry(choice.profile.labels.clone()).or_default() += step.count;
            }
        }
        counts
    }

    /// Puts the followers of so many pods of a class into the room that was bought for them.
    pub(super) fn place_followers(&mut self, host: HostId, leader: ClassId, leaders: u32) {
        for Followers { class, demand } in self.classes[leader].followers.clone() {
            if let Some(at) = class.filter(|at| self.stages[*at] == Stage::Following) {
                self.cluster.take_if_allowed(host, &mut self.classes[at], demand.count * leaders);
            }
        }
    }

    /// Lets the class and what is left of its followers look for places by themselves.
    pub(super) fn release_followers(&mut self, leader: ClassId) {
        self.classes[leader].isolation = Default::default();
        let followers = std::mem::take(&mut self.classes[leader].followers);
        for class in followers.into_iter().filter_map(|followers| followers.class) {
            self.stages[class] = Stage::Open;
        }
        self.may_fill = true;
    }

    /// Once nothing else can be awarded, frees the partners that got no node together with their followers.
    pub(super) fn release_unserved_followers(&mut self) -> bool {
        if self.participants.values().any(|participant| participant.packing.is_some()) {
            return false;
        }
        let is_unserved = |at: &ClassId| self.classes[*at].is_bundled() && !self.is_contested(*at);
        let unserved = Vec::from_iter(self.classes.indices().filter(is_unserved));
        unserved.iter().for_each(|at| self.release_followers(*at));
        !unserved.is_empty()
    }

    /// A class with so many of this one's pods, which is this one if it has no more.
    fn part_of(&mut self, at: ClassId, count: u32) -> ClassId {
        if count < self.classes[at].count() { self.split(at, count) } else { at }
    }

    /// Moves some pods to a class of their own, and returns that.
    pub(super) fn split(&mut self, at: ClassId, count: u32) -> ClassId {
        let pods = self.classes[at].take(count).collect();
        self.stages.push(Stage::Open);
        self.classes.push(PendingClass { pods, ..self.classes[at].clone() })
    }
}
