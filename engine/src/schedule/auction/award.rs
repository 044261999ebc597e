//! Which pool packs what next.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use index_vec::IndexVec;
use internment::ArcIntern;

use super::participant::{BidState, Participant, Strategy};
use super::{Auction, Stage};
use crate::labels::{Labels, Symbol};
use crate::model::NamespacedName;
use crate::price::Price;
use crate::schedule::bidding::bidder::Bid;
use crate::schedule::demand::Demand;
use crate::schedule::ids::ClassId;
use crate::schedule::placement::cluster_state::HostInfo;
use crate::schedule::placement::domain_assignment::{self, DomainAssignment, DomainChoice, Target};
use crate::schedule::topology::HostProfile;

/// The classes that a pool has won. One whose pods were given domains has a demand for each.
#[derive(Clone, Debug)]
pub struct Award {
    pub pool: Symbol,
    pub demands: Vec<Demand>,
    /// By demand, one of its pods.
    pub examples: Vec<Option<NamespacedName>>,
    /// By demand.
    pub(super) classes: Vec<ClassId>,
    /// Whether its nodes must become hosts, since other pods or the topology counts may need them.
    pub(super) needs_hosts: bool,
}

/// By pool, each demand that it has won, with its class.
type Winnings = BTreeMap<Symbol, Vec<(ClassId, Demand)>>;

impl Auction {
    /// The best bid so far for a class: by weight, then by price.
    pub(super) fn winner(&self, class: ClassId) -> Option<(&Symbol, &Participant)> {
        let strategy = if self.classes[class].is_leftover { &Strategy::Alone } else { &self.strategy };
        self.winner_by(strategy, class)
    }

    pub(super) fn winner_by(&self, strategy: &Strategy, class: ClassId) -> Option<(&Symbol, &Participant)> {
        let mut best: Option<(_, &Symbol, &Participant)> = None;
        for (name, participant) in &self.participants {
            let may_win = best.is_none_or(|(.., winner)| participant.weight() >= winner.weight());
            if may_win && let Some(quote) = participant.quote(class) {
                let rank = strategy.rank(name, participant, quote);
                best = best.filter(|(held, ..)| *held <= rank).or(Some((rank, name, participant)));
            }
        }
        best.map(|(_, name, participant)| (name, participant))
    }

    pub(super) fn is_contested(&self, class: ClassId) -> bool {
        let winner = LazyCell::new(|| self.winner(class).map(|(_, participant)| participant.weight()));
        self.participants.values().any(|participant| {
            matches!(participant.state, BidState::Awaited | BidState::Late)
                && participant.could_outbid(&self.classes[class], *winner)
        })
    }

    fn is_awardable(&self, class: ClassId) -> bool {
        self.stages[class] == Stage::Open && !self.classes[class].pods.is_empty() && !self.is_contested(class)
    }

    /// Whether a pool is packing pods with topology rules. The topology counts are known only once it is done, so such
    /// awards go one at a time.
    fn awaits_counts(&self) -> bool {
        let mut packing = self.participants.values().flat_map(|participant| participant.packing.iter().flatten());
        packing.any(|class| self.classes[*class].is_topological())
    }

    /// The next pool that has won something, with all that it has won. It gets no more until it is settled.
    pub fn next_award(&mut self) -> Option<Award> {
        self.find_award().or_else(|| self.release_unserved_followers().then(|| self.find_award()).flatten())
    }

    fn find_award(&mut self) -> Option<Award> {
        self.open_classes();
        if std::mem::take(&mut self.may_fill) {
            self.fill_hosts();
        }
        let may_buy = |at: &ClassId| self.is_awardable(*at) && self.classes[*at].may_buy(&self.cluster.topology);
        let ready = Vec::from_iter(self.classes.indices().filter(may_buy));
        let (pool, won) = match self.is_rationed {
            false => self.choose(self.winnings(&ready))?,
            true if self.participants.values().any(|participant| participant.packing.is_some()) => return None,
            true => {
                let mut tiers = BTreeMap::<_, Vec<ClassId>>::new();
                for class in ready {
                    tiers.entry(Reverse(self.classes[class].shape.priority)).or_default().push(class);
                }
                tiers.values().find_map(|tier| self.choose(self.winnings(tier)))?
            }
        };
        let (classes, demands): (Vec<_>, Vec<_>) = won.into_iter().unzip();
        classes.iter().for_each(|class| self.stages[*class] = Stage::Awarded);
        let has_turns = demands.iter().any(|demand| !demand.turns.is_empty());
        let is_whole = demands.iter().map(|demand| demand.count as usize).sum::<usize>() == self.pods_left();
        let examples =
            classes.iter().map(|class| self.classes[*class].pods.front().map(|pod| pod.id.clone())).collect();
        let participant = self.participants.get_mut(&pool)?;
        participant.packing = Some(classes.clone());
        let needs_hosts = !is_whole || has_turns || participant.is_limited();
        Some(Award { pool, demands, examples, classes, needs_hosts })
    }

    pub(super) fn note_launchable(&mut self) {
        self.cluster.topology.forget_launchable();
        let waiting = Vec::from_iter(self.classes.indices().filter(|at| !self.classes[*at].pods.is_empty()));
        let may_buy = |at: &ClassId| self.classes[*at].may_buy(&self.cluster.topology);
        // A pod with affinity by host name is bought no node. Once no other will be either, its spread gets no more domains.
        let may_grow = waiting.iter().any(|at| may_buy(at) && (self.winner(*at).is_some() || self.is_contested(*at)));
        for at in Vec::from_iter(waiting.into_iter().filter(|at| may_grow || may_buy(at))) {
            for choice in self.domain_choices(at) {
                self.cluster.topology.add_launchable(&self.classes[at].membership, &choice.profile);
            }
        }
    }

    /// Puts pods into the room that purchases have left, and onto hosts that the new counts allow.
    fn fill_hosts(&mut self) {
        self.note_launchable();
        let awaits_counts = self.awaits_counts();
        let topology = &self.cluster.topology;
        // By class: the least weight of a purchase that it may share, and whether older hosts may have opened to it.
        let sharing = |at: ClassId| {
            let class = &self.classes[at];
            if !self.is_awardable(at) {
                return None;
            }
            let weight = match self.winner(at) {
                Some((_, winner)) if class.may_buy(topology) && !class.is_topological() => winner.weight(),
                _ => i32::MIN,
            };
            // A group with affinity to itself starts on the node that is bought for it, where all of it has room.
            let awaits_seed = class.may_seed(topology) && self.winner(at).is_some();
            let must_wait = class.is_bundled() || awaits_seed || (awaits_counts && class.is_topological());
            (!must_wait).then_some((weight, !class.membership.checks.is_empty()))
        };
        let sharing: IndexVec<ClassId, _> = self.classes.indices().map(sharing).collect();
        let may_use = |at: ClassId, info: &HostInfo| {
            sharing[at]
                .is_some_and(|(least, has_checks)| info.purchase.map_or(has_checks, |(_, weight)| weight >= least))
        };
        // Those that have no other way to a node go first.
        for is_dependent in [true, false] {
            let may_buy: IndexVec<ClassId, _> =
                self.classes.iter().map(|class| class.may_buy(&self.cluster.topology)).collect();
            self.cluster.fill(&mut self.classes, |at| sharing[at].is_some() && may_buy[at] != is_dependent, may_use);
        }
    }

    /// The domains that can be launched for a class, the best first.
    pub(super) fn domain_choices(&self, at: ClassId) -> Vec<Arc<DomainChoice>> {
        let class = &self.classes[at];
        if !class.is_topological() {
            return Vec::new();
        }
        // By its labels, the rank, the price and the bid of the best pool for each.
        let mut best = BTreeMap::<&Labels, (_, Price, &Symbol, &Bid)>::new();
        for (name, participant) in &self.participants {
            let Some((quote, bid)) = participant.quote(at).zip(participant.bid()) else { continue };
            let rank = self.strategy.rank(name, participant, quote);
            for (labels, price) in &quote.domain_choices {
                let held = best.entry(labels).or_insert((rank, *price, name, bid));
                if rank < held.0 {
                    *held = (rank, *price, name, bid);
                }
            }
        }
        let choice = |(labels, (_, price, pool, bid)): (&Labels, (_, Price, &Symbol, &Bid))| {
            let mut profile = HostProfile::new(labels.clone(), bid.bidder.pool.taints.clone());
            profile.chosen_for = class.pods.front().map(|pod| pod.class.placement.clone());
            Arc::new(DomainChoice { pool: pool.clone(), weight: self.participants[pool].weight(), price, profile })
        };
        let mut domain_choices: Vec<_> = best.into_iter().map(choice).collect();
        domain_choices.retain(|choice| self.may_have_partner_in(class, choice));
        domain_choices.sort_by_cached_key(|choice| (choice.price, self.cluster.hosts_like(&choice.profile)));
        domain_choices
    }

    fn winnings(&self, classes: &[ClassId]) -> Winnings {
        let (mut won, mut topological) = (Winnings::new(), Vec::new());
        for &class in classes {
            match self.winner(class) {
                Some(_) if self.classes[class].is_topological() => topological.push(class),
                Some((pool, _)) => won.entry(pool.clone()).or_default().push((class, self.classes[class].demand())),
                None => {}
            }
        }
        if self.awaits_counts() {
            // A pool that may get more waits, so that it packs all together.
            won.retain(|pool, _| topological.iter().all(|class| self.participants[pool].quote(*class).is_none()));
        } else if !topological.is_empty() {
            self.draft(&topological, &mut won);
        }
        won
    }

    /// Divides the classes over domains, on a copy of the counts: only what a pool really buys is booked.
    fn draft(&self, classes: &[ClassId], won: &mut Winnings) {
        let (mut cluster, affinities) = (self.cluster.clone(), self.affinities());
        let assignment = |at: &ClassId| {
            let class = &self.classes[*at];
            let domain_choices = self.domain_choices(*at);
            let related_classes =
                if domain_choices.len() > 1 { self.related_classes(*at, &affinities) } else { Vec::new() };
            let on_hosts = DomainAssignment::new(*at, class, &cluster, |_| !class.is_bundled());
            on_hosts.or_in(domain_choices, related_classes, class)
        };
        let assignments = classes.iter().map(assignment).collect();
        let (mut turns, mut sure) = (BTreeMap::<_, Vec<u32>>::new(), BTreeMap::new());
        for (turn, step) in (0..).zip(domain_assignment::assign_all(&mut cluster, &self.classes, assignments)) {
            let Target::New(choice) = step.target else { continue };
            // A pod is bought no node on the strength of a partner that another pool has yet to buy one for.
            let class = &self.classes[step.class];
            let sure = sure.entry(choice.pool.clone()).or_insert_with(|| self.cluster.topology.clone());
            if !sure.filter_for(&class.membership_on_new_node()).lacks_partner(&choice.profile) {
                sure.record(&class.membership, &choice.profile, 1);
                turns.entry((choice.pool.clone(), step.class, choice.profile.labels.clone())).or_default().push(turn);
            }
        }
        let mut pinned = HashMap::default();
        for ((pool, class, labels), turns) in turns {
            let mut demand = self.classes[class].demand();
            let key = (demand.placement.clone(), std::mem::take(&mut demand.keys), labels);
            let placement = pinned
                .entry(key)
                .or_insert_with_key(|(placement, keys, labels)| ArcIntern::new(placement.pinned(keys, labels)));
            let demand = Demand { placement: placement.clone(), count: turns.len() as u32, turns, ..demand };
            won.entry(pool).or_default().push((class, demand));
        }
    }

    /// The award that should go first. Later ones can use the room that it leaves, and know the domains that it brings.
    fn choose(&self, mut winnings: Winnings) -> Option<(Symbol, Vec<(ClassId, Demand)>)> {
        let priority = |class: ClassId| self.classes[class].shape.priority;
        // Pods that another pool's limits turn away may come to this pool next, so pods of lower priority must not use
        // up its limits first.
        let at_risk = |(name, participant): (&Symbol, &Participant)| {
            let won = winnings.get(name).into_iter().flatten().map(|(class, _)| *class);
            let classes = participant.packing.iter().flatten().copied().chain(won);
            participant.is_limited().then(|| (name.clone(), Vec::from_iter(classes)))
        };
        let at_risk: Vec<_> = self.participants.iter().filter_map(at_risk).collect();
        winnings.retain(|pool, won| {
            let participant = &self.participants[pool];
            let others = at_risk.iter().filter(|(other, _)| other != pool && participant.is_limited());
            let theirs = others.flat_map(|(_, classes)| classes);
            let bar = theirs.filter(|class| participant.quote(**class).is_some()).map(|class| priority(*class)).max();
            won.retain(|(class, _)| bar.is_none_or(|bar| priority(*class) >= bar));
            participant.packing.is_none() && !won.is_empty()
        });
        winnings.into_iter().min_by_key(|(pool, won)| {
            let participant = &self.participants[pool];
            let first_turn = won.iter().filter_map(|(_, demand)| demand.turns.first().copied()).min();
            let price: Price = won.iter().filter_map(|(class, _)| Some(participant.quote(*class)?.price)).sum();
            // A pool with limits goes first: if it falls short, the domains of the other pools must not be ahead of it
            // in a spread.
            (first_turn.map(|turn| (!participant.is_limited(), turn)), -participant.weight(), Reverse(price))
        })
    }
}
