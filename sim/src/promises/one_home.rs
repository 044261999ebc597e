//! No claim is bought for pods that other live claims are bought for, or that need no node.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::duration::after;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, ClassKey, Node, Pod, PodId, Role};
use fleetwright_engine::resources::Resource;
use jiff::Timestamp;
use serde_json::Value;

use super::{Check, Step, Verdict, World};

/// The pods that a claim was bought for and that still wait.
struct Pledge {
    pods: BTreeMap<ClassKey, u32>,
    made_at: Timestamp,
    was_ready: bool,
    lapsed_at: Option<Timestamp>,
}

#[derive(Default)]
pub struct OneHome {
    unbound: BTreeMap<PodId, ClassKey>,
    /// With their nodes, since a pod that is deleted with no grace is out of the model at once.
    bound: BTreeMap<PodId, (ClassKey, Symbol)>,
    waiting: BTreeMap<ClassKey, u32>,
    left: VecDeque<(Timestamp, ClassKey)>,
    /// Bound pods that have been deleted or have lost their claim or Node, and have no successor yet: when, and whose they were.
    deleted: Vec<(Timestamp, ClassKey, Symbol)>,
    last_deletion: BTreeMap<ClassKey, Timestamp>,
    /// When a PodDisruptionBudget last allowed an eviction.
    budget_open_at: Timestamp,
    pledges: BTreeMap<Symbol, Pledge>,
}

impl Check for OneHome {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        if let Some((id, change)) = step.pod() {
            let now_bound = world.model.pod(&id).and_then(|pod| Some((pod.class.key(), pod.node.clone()?)));
            let was_bound = match now_bound {
                Some(place) => self.bound.insert(id.clone(), place),
                None => self.bound.remove(&id),
            };
            if let Some((class, node)) = was_bound.filter(|_| change.starts_deletion())
                && let Some(claim) = world.model.nodes().get(&node).and_then(|node| world.model.claim_of(node))
            {
                self.deleted.push((world.now, class, claim.name.clone()));
                self.last_deletion.insert(class, world.now);
            }
            self.follow_pod(id, world);
        }
        let budget =
            step.change_of(Kind::PodDisruptionBudget).and_then(|change| Some((change.old.as_ref()?, &change.new)));
        // A pod that is not Ready seems free to go while the watch of budgets still counts it as healthy, or already does.
        let healthy = |budget: &Value| budget["status"]["currentHealthy"].as_i64();
        if budget.is_some_and(|(old, new)| {
            old["status"]["disruptionsAllowed"] != 0 || new.as_ref().is_some_and(|new| healthy(new) != healthy(old))
        }) {
            self.budget_open_at = world.now;
        }
        if let Some(change) = step.change_of(Kind::Node) {
            let node = world.model.nodes().get(&Symbol::from(&change.key.name));
            if let Some((claim, node)) = node.and_then(|node| Some((world.model.claim_of(node)?, node))) {
                self.follow_node(claim, node, world);
            }
        }
        // The controller, too, removes what still has pods: a Node whose instance has ended, or a claim without its finalizer.
        let removed = step.change_of(Kind::NodeClaim).or(step.change_of(Kind::Node));
        if let Some(change) = removed.filter(|change| change.new.is_none()) {
            let name = Symbol::from(&change.key.name);
            let node = change
                .old
                .as_ref()
                .and_then(|claim| claim["status"]["nodeName"].as_str())
                .map_or(name.clone(), Symbol::from);
            self.deleted.extend(world.model.pods_on(&node).map(|pod| (world.now, pod.class.key(), name.clone())));
        }
        let created = step.change_of(Kind::NodeClaim).filter(|change| change.old.is_none());
        match created.and_then(|change| world.model.claims().get(&Symbol::from(&change.key.name))) {
            // A replacement is for pods that keep their node until it is ready.
            Some(claim) if claim.replacement.is_none() => self.judge(claim, world),
            _ => Ok(()),
        }
    }
}

impl OneHome {
    fn follow_pod(&mut self, id: PodId, world: &World<'_>) {
        let pod = world.model.pod(&id);
        match (pod.filter(|pod| pod.node.is_none() && pod.occupies()), self.unbound.get(&id).copied()) {
            (Some(pod), None) => {
                let class = pod.class.key();
                self.unbound.insert(id, class);
                if let Some(at) = self.deleted.iter().rposition(|(_, own, _)| *own == class) {
                    self.deleted.remove(at);
                }
                *self.waiting.entry(class).or_default() += 1;
            }
            (None, Some(class)) => {
                self.unbound.remove(&id);
                self.left.push_back((world.now, class));
                let waiting = *self.waiting.entry(class).and_modify(|count| *count -= 1).or_default();
                // A pod that found room elsewhere frees its place, whichever claim had it.
                let pledged: u32 = self.pledges.values().filter_map(|pledge| pledge.pods.get(&class)).sum();
                let mut places = self.pledges.values_mut().filter_map(|pledge| pledge.pods.get_mut(&class));
                if let Some(count) = places.find(|count| **count > 0 && pledged > waiting) {
                    *count -= 1;
                }
            }
            _ => {}
        }
    }

    fn follow_node(&mut self, claim: &Claim, node: &Node, world: &World<'_>) {
        if claim.shortcoming(node).is_none() {
            // It takes its pods now or never.
            self.pledges.remove(&claim.name);
        } else if let Some(pledge) = self.pledges.get_mut(&claim.name) {
            pledge.was_ready |= node.is_ready();
            if (pledge.was_ready || node.is_unreachable()) && !node.is_ready() {
                pledge.lapsed_at.get_or_insert(world.now);
            }
        }
    }

    /// Between a pod's deletion and its successor, its place is free for a waiting pod that has none.
    fn may_have_gone_to_others(&self, claim: &Symbol, pledge: &Pledge, world: &World<'_>) -> bool {
        let had_gap = |class| {
            self.last_deletion.get(class).is_some_and(|time| pledge.made_at <= after(*time, world.deciding_time()))
        };
        let lacks_places = |class| {
            let places: u32 = self.pledges.values().filter_map(|pledge| pledge.pods.get(class)).sum();
            !pledge.pods.contains_key(class) && self.waiting.get(class).is_some_and(|waiting| places < *waiting)
        };
        let fits = |id| {
            let both = world.model.pod(id).zip(world.model.claims().get(claim));
            both.is_some_and(|(pod, claim)| pod.class.requests.fits_in(&claim.allocatable))
        };
        pledge.pods.keys().any(had_gap) && self.unbound.iter().any(|(id, class)| lacks_places(class) && fits(id))
    }

    fn judge(&mut self, new: &Claim, world: &World<'_>) -> Verdict {
        self.pledges
            .retain(|name, pledge| world.model.claims().get(name).is_some_and(|claim| is_live(claim, pledge, world)));
        self.left.retain(|(at, _)| world.since(*at) <= world.deciding_time());
        self.deleted.retain(|(at, ..)| world.since(*at) <= world.deciding_time());
        let is_doomed = |claim: &Symbol| {
            world.model.claims().get(claim).is_none_or(|claim| claim.is_interrupted() || claim.is_deleting())
        };
        let pledge = Pledge { pods: new.bought_for.0.clone(), made_at: world.now, was_ready: false, lapsed_at: None };
        self.pledges.insert(new.name.clone(), pledge);
        let doomed = world.model.claims().values().filter(|claim| claim.is_interrupted() || claim.is_deleting());
        let tenants = doomed.filter_map(|claim| Some((claim, world.model.node_of(claim)?)));
        let tenants = tenants.flat_map(|(claim, node)| world.model.pods_on(&node.name).map(move |pod| (claim, pod)));
        let cannot_move = |claim: &Claim, pod: &Pod| {
            let is_known = claim
                .blocked_since()
                .is_some_and(|since| world.since(since.max(self.budget_open_at)) > world.deciding_time());
            is_known
                && world.model.blocker(pod, world.latest()).is_some()
                && claim.displaces_at(pod).is_none_or(|time| world.latest() < time)
        };
        let displaced: Vec<_> = tenants
            .filter(|(claim, pod)| pod.owner.is_some() && !cannot_move(claim, pod))
            .map(|(_, pod)| pod.class.key())
            .chain(self.deleted.iter().filter(|(.., claim)| is_doomed(claim)).map(|(_, class, _)| *class))
            .collect();
        for class in new.bought_for.0.keys() {
            let others =
                displaced.iter().chain(self.left.iter().map(|(_, class)| class)).filter(|other| *other == class);
            let need = self.waiting.get(class).copied().unwrap_or(0) as usize + others.count();
            let places = self
                .pledges
                .iter()
                .filter(|(claim, pledge)| **claim == new.name || !self.may_have_gone_to_others(claim, pledge, world))
                .filter_map(|(claim, pledge)| Some((claim.as_str(), *pledge.pods.get(class)? as usize)));
            let (claims, counts): (Vec<_>, Vec<_>) = places.filter(|(_, count)| *count > 0).unzip();
            let pledged: usize = counts.iter().sum();
            if pledged > need {
                return Err(format!(
                    "{} hold {pledged} places for {need} waiting pods of one class",
                    claims.join(", ")
                ));
            }
        }
        Ok(())
    }
}

/// Whether the claim can still be expected to take its pods.
fn is_live(claim: &Claim, pledge: &Pledge, world: &World<'_>) -> bool {
    // kube-scheduler may give its room to other pods while its own still wait for a device.
    let has_lost_room = |node: &Node| {
        let mut own = claim.bought_for.0.clone();
        let mut takes_a_place =
            |pod: &Pod| own.get_mut(&pod.class.key()).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
        world.model.pods_on(&node.name).any(|pod| pod.occupies() && !takes_a_place(pod))
    };
    let is_as_promised = |node: &Node| {
        !node.deleting
            && !has_lost_room(node)
            && node.allocatable[Resource::Memory] >= claim.allocatable[Resource::Memory]
            && node.taints.iter().all(|taint| claim.sheds(taint) || claim.taints.contains(taint))
            && world.model.pods_on(&node.name).all(|pod| pod.role != Role::Mirror)
    };
    // Stored times are cut to the second, so the controller's grace may end that much sooner. One replica
    // stores the time, and another reads it.
    let is_within_grace = |lapsed_at| {
        world.since(lapsed_at) + Duration::from_secs(1) + 2 * world.conditions.clock_skew
            < world.settings_of(claim.pool.as_ref()).claim.not_ready_grace
    };
    !claim.is_retiring()
        && claim.pool.as_ref().is_none_or(|pool| world.model.pools.contains_key(pool))
        && world.model.node_of(claim).is_none_or(|node| is_as_promised(node))
        && pledge.lapsed_at.is_none_or(is_within_grace)
}
