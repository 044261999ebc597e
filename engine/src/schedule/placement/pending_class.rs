//! Pending pods that schedule alike.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use internment::ArcIntern;

use crate::model::{Pod, PodId};
use crate::requirements::Requirements;
use crate::schedule::demand::{Company, Demand};
use crate::schedule::topology::counts::Ledger;
use crate::schedule::topology::groups::{Check, Ties};
use crate::schedule::topology::host_counters::Marks;

/// A preference that could be treated as a rule.
#[derive(Clone, Debug)]
pub(crate) enum Wish {
    Nodes(Requirements),
    Pods(Check),
    NoSoftTaint,
}

/// Room to leave beside each pod of a lot on a new node, for pods that must share its host.
#[derive(Clone)]
pub(crate) struct Escort {
    /// The lot whose pods get that room as the node is bought. Without one, it is left for them to find.
    pub lot: Option<usize>,
    /// Its count is for one pod of the lot that it goes with.
    pub demand: Demand,
}

#[derive(Clone)]
pub struct Lot {
    pub pods: VecDeque<Arc<Pod>>,
    /// One pod. Its count is not kept.
    pub(crate) shape: Demand,
    pub(crate) ties: Ties,
    /// The marks that follow from its volumes.
    pub(crate) volume_marks: Marks,
    pub(crate) wishes: Vec<Wish>,
    /// Whether a wish has been made a rule.
    pub(crate) is_indulged: bool,
    pub(crate) escorts: Vec<Escort>,
    /// Marks that keep its pods off the new nodes of other groups with affinity by host name.
    pub(crate) fence: Marks,
    /// It is the first pod of a group with affinity to itself by host.
    pub(crate) is_seed: bool,
    /// It goes to the pool that is cheapest for it alone, whichever the rest of the batch goes to.
    pub(crate) is_leftover: bool,
}

/// A DaemonSet's part in the tallies.
pub(crate) struct Resident {
    pub id: PodId,
    pub ties: Ties,
    pub marks: Marks,
}

impl Lot {
    /// The tallies of its spreads that count only other pods.
    pub(crate) fn watched_tallies(&self) -> impl Iterator<Item = usize> {
        self.ties.checks.iter().filter_map(|check| match check {
            Check::Spread { tally, .. } if !self.ties.counts_in(*tally) => Some(*tally),
            _ => None,
        })
    }

    pub(crate) fn watches_others(&self) -> bool {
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
    pub(crate) fn is_bundled(&self) -> bool {
        !self.escorts.is_empty() || !self.fence.is_empty()
    }

    pub(crate) fn count(&self) -> u32 {
        self.pods.len().try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn take(&mut self, count: u32) -> impl Iterator<Item = Arc<Pod>> + '_ {
        self.pods.drain(..self.pods.len().min(count as usize))
    }

    /// Whether each pod must be given its domains.
    pub(crate) fn is_topological(&self) -> bool {
        !self.shape.keys.is_empty()
    }

    /// The tally of the pods that these must share a host with, unless a daemon will do.
    pub(crate) fn host_partners(&self, ledger: &Ledger) -> Option<usize> {
        let joined = self
            .ties
            .checks
            .iter()
            .filter(|check| matches!(check, Check::Join(_)) && self.shape.company.needs.is_empty());
        joined.flat_map(Check::tallies).copied().find(|tally| ledger.tallies.all[*tally].wide_key().is_none())
    }

    /// Whether its pods have affinity by host name that is required, and not a granted wish.
    pub(crate) fn requires_partner(&self) -> bool {
        self.pods.front().is_some_and(|pod| pod.class.host_affinity().is_some())
    }

    pub(crate) fn may_buy(&self, ledger: &Ledger) -> bool {
        self.host_partners(ledger).is_none() || (self.is_seed && self.may_seed(ledger))
    }

    /// Whether it has affinity to itself by host, and no pod of its group has a place yet.
    pub(crate) fn may_seed(&self, ledger: &Ledger) -> bool {
        let tally = self.host_partners(ledger);
        let seeds =
            |all: &Vec<usize>| tally.is_some_and(|tally| all.contains(&tally)) && ledger.may_seed(&self.ties, all);
        self.ties.checks.iter().any(|check| matches!(check, Check::Join(all) if seeds(all)))
    }

    /// The ties on a new node, where a daemon that the pod has affinity to will run too.
    pub(crate) fn ties_on_new_node(&self) -> Ties {
        let mut ties = self.ties.clone();
        ties.checks.retain(|check| !matches!(check, Check::Join(_)) || self.shape.company.needs.is_empty());
        ties
    }

    pub(crate) fn grant(&mut self, wish: &Wish) {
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
pub(crate) fn reshape(lots: &mut [Lot], ledger: &Ledger, daemons: &[Resident], capped_on_hosts: &BTreeSet<usize>) {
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
