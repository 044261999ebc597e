//! Pending pods that schedule alike.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use internment::ArcIntern;

use super::ledger::Ledger;
use super::marks::Marks;
use super::tallies::{Check, Ties};
use crate::labels::Symbol;
use crate::model::{ClassKey, Placement, Pod, PodClass, PodId};
use crate::requirements::Requirements;
use crate::resources::{Resource, Resources};

/// A number of interchangeable pods, as a pool sees them.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    pub key: ClassKey,
    pub requests: Resources,
    pub placement: ArcIntern<Placement>,
    pub count: u32,
    pub(super) priority: i32,
    pub(super) marks: Marks,
    pub(super) company: Company,
    /// Whether a `PreferNoSchedule` taint rules a pool out.
    pub(super) is_fussy: bool,
    pub(super) roams: bool,
    /// The topology keys that a bid must tell domains by.
    pub(super) keys: Vec<Symbol>,
    /// Where order matters, each pod's turn. A spread holds for any start of that order, and for no other part.
    pub(super) turns: Vec<u32>,
    /// The pods that each brings along to its node. Its requests include theirs.
    pub(super) escorted: Vec<(ClassKey, u32)>,
}

impl Demand {
    /// For so many nodes that hold only their daemons.
    pub fn for_empty_nodes(count: u32) -> Self {
        let (class, mut marks) = (PodClass::everywhere(Resources::default().with(Resource::Pods, 1)), Marks::default());
        marks.raise(0, 1);
        marks.cap(0, 1);
        let (key, company, is_fussy, roams, keys, turns) = Default::default();
        let (requests, placement, priority) = (class.requests, class.placement, PodClass::STAND_IN_PRIORITY);
        Self {
            key,
            requests,
            placement,
            count,
            priority,
            marks,
            company,
            is_fussy,
            roams,
            keys,
            turns,
            escorted: Vec::new(),
        }
    }

    /// How many pods of each class `count` of these stand for.
    pub fn classes(&self, count: u32) -> impl Iterator<Item = (ClassKey, u32)> {
        self.escorted.iter().map(move |(key, each)| (*key, each * count)).chain([(self.key, count)])
    }

    /// The same pods, each with room on its node for so many of the others.
    pub(super) fn with(&self, others: &Self, each: u32) -> Self {
        let mut demand = self.clone();
        demand.requests += others.requests.times(each);
        demand.marks.add(&others.marks, each);
        demand.company.shuns.extend_from_slice(&others.company.shuns);
        if self.placement != others.placement {
            let (ours, theirs) = (&self.placement.tolerations, &others.placement.tolerations);
            let mut both = self.placement.within(&others.placement.terms);
            both.tolerations.retain(|own| theirs.iter().any(|other| other.covers(own)));
            both.tolerations.extend(theirs.iter().filter(|other| ours.iter().any(|own| own.covers(other))).cloned());
            demand.placement = ArcIntern::new(both);
        }
        demand
    }

    /// Whether no real pod will come for it.
    pub fn is_stand_in(&self) -> bool {
        self.priority == PodClass::STAND_IN_PRIORITY
    }
}

/// The DaemonSets that a pod's rules concern.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Company {
    pub shuns: Vec<PodId>,
    /// One of these must run on the node, if there are any.
    pub needs: Vec<PodId>,
    /// What those that it does not shun add to its tallies.
    pub marks: Vec<(PodId, Marks)>,
}

/// A preference that could be treated as a rule.
#[derive(Clone, Debug)]
pub(super) enum Wish {
    Nodes(Requirements),
    Pods(Check),
    NoSoftTaint,
}

/// Room to leave beside each pod of a lot on a new node, for pods that must share its host.
#[derive(Clone)]
pub(super) struct Escort {
    /// The lot whose pods get that room as the node is bought. Without one, it is left for them to find.
    pub lot: Option<usize>,
    /// Its count is for one pod of the lot that it goes with.
    pub demand: Demand,
}

#[derive(Clone)]
pub struct Lot {
    pub pods: VecDeque<Arc<Pod>>,
    /// One pod. Its count is not kept.
    pub(super) shape: Demand,
    pub(super) ties: Ties,
    /// The marks that follow from its volumes.
    pub(super) volume_marks: Marks,
    pub(super) wishes: Vec<Wish>,
    /// Whether a wish has been made a rule.
    pub(super) is_indulged: bool,
    pub(super) escorts: Vec<Escort>,
    /// Marks that keep its pods off the new nodes of other groups with affinity by host name.
    pub(super) fence: Marks,
    /// It is the first pod of a group with affinity to itself by host.
    pub(super) is_seed: bool,
    /// It goes to the pool that is cheapest for it alone, whichever the rest of the batch goes to.
    pub(super) is_leftover: bool,
}

/// A DaemonSet's part in the tallies.
pub(super) struct Resident {
    pub id: PodId,
    pub ties: Ties,
    pub marks: Marks,
}

impl Lot {
    /// The tallies of its spreads that count only other pods.
    pub(super) fn watched_tallies(&self) -> impl Iterator<Item = usize> {
        self.ties.checks.iter().filter_map(|check| match check {
            Check::Spread { tally, .. } if !self.ties.counts_in(*tally) => Some(*tally),
            _ => None,
        })
    }

    pub(super) fn watches_others(&self) -> bool {
        self.watched_tallies().next().is_some()
    }

    pub fn demand(&self) -> Demand {
        let mut demand = Demand { count: self.count(), ..self.shape.clone() };
        demand.marks.add(&self.fence, 1);
        for Escort { lot, demand: others } in &self.escorts {
            demand = demand.with(others, others.count);
            if lot.is_some() {
                demand.escorted.push((others.key, others.count));
            }
        }
        demand
    }

    /// Whether its pods go only to nodes that are bought for them and their followers.
    pub(super) fn is_bundled(&self) -> bool {
        !self.escorts.is_empty() || !self.fence.is_empty()
    }

    pub(super) fn count(&self) -> u32 {
        self.pods.len().try_into().unwrap_or(u32::MAX)
    }

    pub(super) fn take(&mut self, count: u32) -> impl Iterator<Item = Arc<Pod>> + '_ {
        self.pods.drain(..self.pods.len().min(count as usize))
    }

    /// Whether each pod must be given its domains.
    pub(super) fn is_topological(&self) -> bool {
        !self.shape.keys.is_empty()
    }

    /// The tally of the pods that these must share a host with, unless a daemon will do.
    pub(super) fn host_partners(&self, ledger: &Ledger) -> Option<usize> {
        let joined = self
            .ties
            .checks
            .iter()
            .filter(|check| matches!(check, Check::Join(_)) && self.shape.company.needs.is_empty());
        joined.flat_map(Check::tallies).copied().find(|tally| ledger.tallies.all[*tally].wide_key().is_none())
    }

    /// Whether its pods have affinity by host name that is required, and not a granted wish.
    pub(super) fn requires_partner(&self) -> bool {
        self.pods.front().is_some_and(|pod| pod.class.host_affinity().is_some())
    }

    pub(super) fn may_buy(&self, ledger: &Ledger) -> bool {
        self.host_partners(ledger).is_none() || (self.is_seed && self.may_seed(ledger))
    }

    /// Whether it has affinity to itself by host, and no pod of its group has a place yet.
    pub(super) fn may_seed(&self, ledger: &Ledger) -> bool {
        let tally = self.host_partners(ledger);
        let seeds =
            |all: &Vec<usize>| tally.is_some_and(|tally| all.contains(&tally)) && ledger.may_seed(&self.ties, all);
        self.ties.checks.iter().any(|check| matches!(check, Check::Join(all) if seeds(all)))
    }

    /// The ties on a new node, where a daemon that the pod has affinity to will run too.
    pub(super) fn ties_on_new_node(&self) -> Ties {
        let mut ties = self.ties.clone();
        ties.checks.retain(|check| !matches!(check, Check::Join(_)) || self.shape.company.needs.is_empty());
        ties
    }

    pub(super) fn grant(&mut self, wish: &Wish) {
        match wish {
            Wish::Nodes(term) => {
                self.shape.placement = ArcIntern::new(self.shape.placement.within(std::slice::from_ref(term)));
            }
            Wish::Pods(check) => self.ties.checks.push(check.clone()),
            Wish::NoSoftTaint => self.shape.is_fussy = true,
        }
        self.is_indulged = true;
    }
}

/// Works out what follows from the lots' checks, for the lots that hold them and for those that they count.
pub(super) fn reshape(lots: &mut [Lot], ledger: &Ledger, daemons: &[Resident], capped_on_hosts: &BTreeSet<usize>) {
    let tallies = &ledger.tallies;
    let checked: BTreeSet<_> = lots.iter().flat_map(|lot| &lot.ties.checks).flat_map(Check::tallies).copied().collect();
    let matters =
        |tally: usize| checked.contains(&tally) || capped_on_hosts.contains(&tally) || ledger.is_closed_anywhere(tally);
    for lot in lots {
        let (shape, ties) = (&mut lot.shape, &lot.ties);
        shape.marks = tallies.marks(ties);
        // Fewer marks make for fewer kinds of pod to pack.
        shape.marks.retain(matters);
        shape.marks.add(&lot.volume_marks, 1);

        let is_partner = |daemon: &&Resident| {
            ties.checks
                .iter()
                .any(|check| matches!(check, Check::Join(all) if all.iter().all(|tally| daemon.ties.counts_in(*tally))))
        };
        let alone = shape.marks.room_beside(&Marks::default());
        let shunned = daemons.iter().filter(|daemon| alone > 0 && shape.marks.room_beside(&daemon.marks) == 0);
        let crowding = daemons.iter().filter(|daemon| (1..alone).contains(&shape.marks.room_beside(&daemon.marks)));
        shape.company = Company {
            shuns: shunned.map(|daemon| daemon.id.clone()).collect(),
            needs: daemons.iter().filter(is_partner).map(|daemon| daemon.id.clone()).collect(),
            marks: crowding.map(|daemon| (daemon.id.clone(), daemon.marks.clone())).collect(),
        };

        let involved =
            ties.checks.iter().flat_map(Check::tallies).chain(ties.counted_in.iter().filter(|tally| matters(**tally)));
        let own = lot.pods.front().map_or(&shape.placement, |pod| &pod.class.placement);
        shape.keys =
            Vec::from_iter(involved.flat_map(|tally| tallies.all[*tally].deciding_keys(own)).collect::<BTreeSet<_>>());
    }
}
