//! No claim is bought for pods that other live claims are bought for, or that need no node. No node has two replacements.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::duration::after;
use fleetwright_engine::model::{ClassKey, NamespacedName};
use fleetwright_engine::names;
use fleetwright_engine::resources::{Resource, Resources};
use jiff::Timestamp;
use serde_json::Value;

use super::drains::ROUNDING;
use super::records::{Claim, Node, Pod, Replaces, amounts};
use super::world::BAD_BOOTS;
use super::{Allowance, Allowances, Check, Step, Verdict, World};
use crate::cluster::{is_deleting, items};

/// For each pod that waits, how often its place may be bought again after a node has come up without it.
const MOST_SECOND_PURCHASES: u64 = 2;
/// How long before a drain's deadline forces a pod out it may be bought a node.
const LEAD: Duration = Duration::from_secs(120);

/// A place is room for one pod of a class. These are the places that a claim was bought for, whose pods still wait.
struct Places {
    by_class: BTreeMap<ClassKey, u32>,
    /// Its node has booted, so it has taken its pods or never will.
    has_booted: bool,
    /// A fault has given its node less room than was planned, or a taint, so its places no longer count.
    is_spoilt: bool,
    /// How many spoilt nodes in a row were bought for the same pods before it.
    generation: u32,
}

/// A pod that has left its node, and has no successor yet.
struct Departure {
    at: Timestamp,
    class: ClassKey,
    claim: String,
}

#[derive(Default)]
pub struct OneHome {
    /// The pods that have no node.
    waiting: BTreeMap<ClassKey, BTreeSet<NamespacedName>>,
    stopped_waiting: VecDeque<(Timestamp, ClassKey)>,
    departures: Vec<Departure>,
    /// The pods that have left their node, and that a StatefulSet makes again only once those before them are Ready.
    awaiting_turn: BTreeMap<NamespacedName, ClassKey>,
    last_deletion: BTreeMap<ClassKey, Timestamp>,
    /// By claim.
    places: BTreeMap<String, Places>,
    /// By class, since none of its pods waited.
    second_purchases: BTreeMap<ClassKey, u64>,
}

impl Check for OneHome {
    fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let records = world.records;
        if let Some((id, change)) = step.pod() {
            if change.starts_deletion()
                && let Some(Pod { node: Some(node), class, .. }) = &records.pod_before
            {
                let departure = |claim: &Claim| Departure { at: world.now, class: *class, claim: claim.name.clone() };
                self.departures.extend(records.claim_of_node(node).map(departure));
                self.last_deletion.insert(*class, world.now);
            }
            self.follow_pod(&id, world);
        }
        if let Some(change) = step.change_of(Kind::Node) {
            let name = &change.key.name;
            if change.new.is_none() {
                self.note_loss(name, name, world);
            } else if let Some((claim, node)) = records.claim_of_node(name).zip(records.nodes.get(name))
                && let Some(places) = self.places.get_mut(&claim.name)
            {
                places.has_booted |= has_booted(node, claim);
            }
        }
        let Some((claim, change)) = step.claim(world) else { return Ok(()) };
        if let (None, Some(node)) = (&change.new, &claim.node) {
            self.note_loss(node, &claim.name, world);
        }
        match &claim.replaces {
            _ if change.old.is_some() => Ok(()),
            Some(replaces) => judge_replacement(claim, replaces, world),
            None => self.judge(claim, world, allowances),
        }
    }
}

impl OneHome {
    /// A Node or a claim is gone while it still has pods.
    fn note_loss(&mut self, node: &str, claim: &str, world: &World<'_>) {
        let departure = |pod: &Pod| Departure { at: world.now, class: pod.class, claim: claim.to_owned() };
        self.departures.extend(world.records.pods_on(node).map(departure));
    }

    fn follow_pod(&mut self, id: &NamespacedName, world: &World<'_>) {
        let (pod, before) = (world.records.pods.get(id), world.records.pod_before.as_ref());
        match before.filter(|before| pod.is_none() && before.node.is_some() && is_owed(id, world)) {
            Some(before) => self.awaiting_turn.insert(id.clone(), before.class),
            None => self.awaiting_turn.remove(id),
        };
        let waits = |pod: &&Pod| pod.node.is_none() && pod.is_wanted();
        match (before.filter(waits), pod.filter(waits)) {
            (None, Some(pod)) => {
                self.waiting.entry(pod.class).or_default().insert(id.clone());
                if let Some(at) = self.departures.iter().rposition(|own| own.class == pod.class) {
                    self.departures.remove(at);
                }
            }
            (Some(before), None) => {
                let node = pod.and_then(|pod| pod.node.as_ref());
                self.stop_waiting(before, node.and_then(|node| world.records.claim_of_node(node)), world.now);
            }
            _ => {}
        }
    }

    /// The pod frees a place: one on the claim that it went to, or else any that is now spare.
    fn stop_waiting(&mut self, pod: &Pod, went_to: Option<&Claim>, now: Timestamp) {
        let class = pod.class;
        self.stopped_waiting.push_back((now, class));
        let waiting = self.waiting.entry(class).or_default();
        waiting.remove(&pod.id);
        let still_waiting = waiting.len();
        if still_waiting == 0 {
            self.waiting.remove(&class);
            self.second_purchases.remove(&class);
            self.places.values_mut().filter(|own| own.is_spoilt).for_each(|own| _ = own.by_class.remove(&class));
        }
        let own = went_to.and_then(|claim| self.places.get_mut(&claim.name)?.by_class.get_mut(&class));
        if let Some(count) = own.filter(|count| **count > 0) {
            *count -= 1;
        } else if self.places_for(class) > still_waiting {
            let sound = self.places.values_mut().filter(|places| !places.is_spoilt);
            let mut counts = sound.filter_map(|places| places.by_class.get_mut(&class));
            if let Some(count) = counts.find(|count| **count > 0) {
                *count -= 1;
            }
        }
    }

    fn places_for(&self, class: ClassKey) -> usize {
        let sound = self.places.values().filter(|places| !places.is_spoilt);
        sound.filter_map(|places| places.by_class.get(&class)).sum::<u32>() as usize
    }

    /// Returns the new claim's generation.
    fn judge_after_spoilt(&self, new: &Claim, allowances: &mut Allowances) -> Result<u32, String> {
        let shares_pods = |own: &&Places| own.by_class.keys().any(|class| new.bought_for.contains_key(class));
        let spoilt = self.places.values().filter(|own| own.is_spoilt).filter(shares_pods);
        let earlier = BTreeSet::from_iter(spoilt.map(|own| own.generation));
        let Some(last) = earlier.last() else { return Ok(0) };
        let count = earlier.len() as u64;
        if !allowances.covers(Allowance::SpoiltPurchase, &new.name, count, BAD_BOOTS.into()) {
            let name = &new.name;
            return Err(format!("{name} was bought while the spoilt nodes of {count} earlier purchases still run"));
        }
        Ok(last + 1)
    }

    fn judge(&mut self, new: &Claim, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let records = world.records;
        self.places.retain(|name, places| {
            let claim = records.claims.get(name).filter(|claim| is_expected(claim, world));
            // A pod that tolerates every taint can reach the node before the claim knows of it.
            places.by_class.retain(|class, count| {
                let left = |own: &Claim| {
                    let present = records.workloads_of(own).filter(|pod| pod.class == *class).count();
                    own.bought_for.get(class).copied().unwrap_or(0).saturating_sub(present as u32)
                };
                *count = claim.map_or(0, left).min(*count);
                *count > 0
            });
            let joined = claim.filter(|claim| records.node_of(claim).is_some()).and_then(|own| records.machine_of(own));
            places.is_spoilt |= joined.is_some_and(|machine| machine.is_not_as_ordered());
            !places.by_class.is_empty() && claim.is_some()
        });
        let generation = self.judge_after_spoilt(new, allowances)?;
        let places = Places { by_class: new.bought_for.clone(), has_booted: false, is_spoilt: false, generation };
        self.places.insert(new.name.clone(), places);
        self.stopped_waiting.retain(|(at, _)| world.is_news(*at));
        self.departures.retain(|own| world.is_news(own.at));
        for class in new.bought_for.keys().copied() {
            let need = self.need(class, world);
            let mut excess = self.places_for(class).saturating_sub(need.certain);
            if excess == 0 {
                continue;
            }
            let lost = self.write_off(class, excess, new, world);
            excess -= lost;
            if excess > need.apparent {
                let holders =
                    self.places.iter().filter(|(_, own)| own.by_class.get(&class).is_some_and(|count| *count > 0));
                let holders = Vec::from_iter(holders.map(|(claim, _)| claim.as_str())).join(", ");
                let (places, pods) = (self.places_for(class), need.certain + need.apparent);
                return Err(format!("{holders} hold {places} places for {pods} waiting pods of one class"));
            }
            if excess > 0 {
                allowances.count(Allowance::LatePodWatch, &new.name);
            }
            if lost > 0 {
                let bought = self.second_purchases.entry(class).or_default();
                *bought += lost as u64;
                let pods = (need.certain + need.apparent) as u64;
                if !allowances.covers(Allowance::SecondPurchase, &new.name, *bought, MOST_SECOND_PURCHASES * pods) {
                    let name = &new.name;
                    return Err(format!("with {name}, {bought} places were bought again for {pods} waiting pods"));
                }
            }
        }
        Ok(())
    }

    fn need(&self, class: ClassKey, world: &World<'_>) -> Need {
        let records = world.records;
        let mut need = Need { certain: self.waiting.get(&class).map_or(0, BTreeSet::len), apparent: 0 };
        for claim in records.claims.values().filter(|claim| claim.is_doomed()) {
            for pod in records.pods_of(claim).filter(|pod| pod.class == class && pod.has_controller()) {
                match records.blocked_since(pod, world.latest()) {
                    Some(since) if !is_about_to_be_forced(pod, claim, world) => {
                        need.apparent += usize::from(world.is_news(since));
                    }
                    _ => need.certain += 1,
                }
            }
        }
        need.certain += self.awaiting_turn.iter().filter(|(id, own)| **own == class && is_owed(id, world)).count();
        // A Node that is being deleted is drained once it has a claim again.
        let deleting = records.nodes.iter().filter(|(_, node)| is_deleting(&node.object));
        let orphans = deleting.filter(|(name, _)| records.claim_of_node(name).is_none());
        let may_leave = |pod: &&Pod| {
            pod.class == class && pod.has_controller() && records.blocked_since(pod, world.latest()).is_none()
        };
        need.certain += orphans.flat_map(|(name, _)| records.pods_on(name)).filter(may_leave).count();
        let is_doomed = |claim: &String| records.claims.get(claim).is_none_or(Claim::is_doomed);
        need.apparent += self.departures.iter().filter(|own| own.class == class && is_doomed(&own.claim)).count();
        need.apparent += self.stopped_waiting.iter().filter(|(_, own)| *own == class).count();
        need
    }

    /// Takes up to `most` places off the claims that will not take their pods after all, and returns how many.
    fn write_off(&mut self, class: ClassKey, most: usize, new: &Claim, world: &World<'_>) -> usize {
        let is_lost = |claim: &Claim| {
            is_overdue(claim, world) || has_lost_room(claim, world) || self.may_have_gone_to_others(claim, world)
        };
        let mut lost = Vec::new();
        for (name, own) in &self.places {
            let holds = *name != new.name && !own.is_spoilt && own.by_class.contains_key(&class);
            if holds && (own.has_booted || world.records.claims.get(name).is_some_and(is_lost)) {
                lost.push(name.clone());
            }
        }
        let mut left = most;
        for name in lost {
            if let Some(count) = self.places.get_mut(&name).and_then(|own| own.by_class.get_mut(&class)) {
                let taken = left.min(*count as usize);
                *count -= taken as u32;
                left -= taken;
            }
        }
        most - left
    }

    /// Between a pod's deletion and its successor, its place is free for any pod that needs one and has none.
    fn may_have_gone_to_others(&self, claim: &Claim, world: &World<'_>) -> bool {
        let had_gap = |class| {
            self.last_deletion.get(class).is_some_and(|time| claim.created_at <= after(*time, world.deciding_time()))
        };
        let room = amounts(&claim.object["status"]["allocatable"]);
        let fits = |requests: &Resources| {
            Resource::BASIC.into_iter().all(|own| requests[own] <= room.get(own.name()).copied().unwrap_or(0))
        };
        let wants_it = |pod: &Pod| {
            !claim.bought_for.contains_key(&pod.class)
                && fits(&pod.requests)
                && self.places_for(pod.class) < self.need(pod.class, world).certain
        };
        let records = world.records;
        let waiting = self.waiting.values().filter_map(|pods| records.pods.get(pods.first()?));
        let draining = records.claims.values().filter(|own| own.is_doomed()).flat_map(|own| records.workloads_of(own));
        claim.bought_for.keys().any(had_gap) && waiting.chain(draining).any(wants_it)
    }
}

/// How many pods of a class need a node.
struct Need {
    certain: usize,
    /// Those that needed one a moment ago, which a late watch may still show.
    apparent: usize,
}

/// Whether a StatefulSet wants a pod of this name.
fn is_owed(id: &NamespacedName, world: &World<'_>) -> bool {
    let Some((set, ordinal)) = id.name.rsplit_once('-') else { return false };
    let Ok(set) = world.store.get(&Key::namespaced(Kind::StatefulSet, &id.namespace, set)) else { return false };
    ordinal.parse().is_ok_and(|ordinal: u64| ordinal < set["spec"]["replicas"].as_u64().unwrap_or(1))
}

fn is_about_to_be_forced(pod: &Pod, claim: &Claim, world: &World<'_>) -> bool {
    let horizon = after(world.latest(), pod.grace_period().saturating_add(LEAD));
    // An unhealthy node gets no time to drain.
    claim.order.as_deref() == Some("Unhealthy")
        || [claim.grace_ends_at(), claim.stated_deadline()].into_iter().flatten().any(|deadline| deadline <= horizon)
}

fn lists(taints: &Value, taint: &Value) -> bool {
    items(taints).iter().any(|own| own["key"] == taint["key"] && own["effect"] == taint["effect"])
}

/// Whether the node is Ready and open, with the devices that were asked for.
fn has_booted(node: &Node, claim: &Claim) -> bool {
    let (spec, has) = (&claim.object["spec"], amounts(&node.object["status"]["allocatable"]));
    let mut devices =
        amounts(&spec["resources"]["requests"]).into_iter().filter(|(name, amount)| name.contains('/') && *amount > 0);
    node.is_ready
        && node.object["spec"]["unschedulable"] != true
        && node.taints().iter().all(|taint| {
            [names::RESERVED_TAINT, names::EMPTYING_TAINT].iter().any(|key| taint["key"] == *key)
                || lists(&spec["taints"], taint)
        })
        && devices.all(|(name, _)| has.get(&name).is_some_and(|amount| *amount > 0))
}

/// Whether the claim's places still count.
fn is_expected(claim: &Claim, world: &World<'_>) -> bool {
    if claim.is_retiring() || !world.records.pools.contains_key(&claim.pool) {
        return false;
    }
    let Some(node) = world.records.node_of(claim) else { return claim.initialized_at.is_none() };
    // One replica stores the time, and another reads it.
    let slack = ROUNDING.saturating_add(world.conditions.clock_skew.saturating_mul(2));
    let grace = world.settings_of(&claim.pool).claim.not_ready_grace;
    let is_lost = node.down_since.is_some_and(|since| world.since(since).saturating_add(slack) >= grace);
    !is_lost && !is_deleting(&node.object)
}

/// kube-scheduler may give a node's room to other pods while its own still wait for a device, or someone may close it.
/// A claim that loses its class before it has an instance cannot be counted on to get one.
fn has_lost_room(claim: &Claim, world: &World<'_>) -> bool {
    let mut present = BTreeMap::<ClassKey, u32>::new();
    world.records.workloads_of(claim).for_each(|pod| *present.entry(pod.class).or_default() += 1);
    let has_other_pods =
        present.iter().any(|(class, count)| *count > claim.bought_for.get(class).copied().unwrap_or(0));
    let is_cordoned = world.records.node_of(claim).is_some_and(|node| {
        node.object["spec"]["unschedulable"] == true && node.object["metadata"]["annotations"][names::HELD].is_null()
    });
    let class = claim.object["spec"]["nodeClassRef"]["name"].as_str().unwrap_or_default();
    let has_lost_class = claim.instance.is_none() && world.store.get(&Key::new(Kind::NodeClass, class)).is_err();
    is_cordoned || has_lost_class || has_other_pods
}

/// A move has as many replacements as it says, and no other is booting for the same node.
fn judge_replacement(new: &Claim, replaces: &Replaces, world: &World<'_>) -> Verdict {
    let records = world.records;
    if records.moves.get(&replaces.id).is_some_and(|own| own.new.len() > replaces.count) {
        return Err(format!("{} is one too many for a move with {} replacements", new.name, replaces.count));
    }
    for other in records.moves.under_way_since(world.now).filter(|other| other.stated.id != replaces.id) {
        let Some(old) = other.stated.claims.iter().find(|old| replaces.claims.contains(old)) else { continue };
        let claims = Vec::from_iter(records.claims_named(&other.new));
        let is_whole = claims.len() == other.stated.count && claims.iter().all(|claim| !claim.is_retiring());
        if let Some(booting) = claims.iter().find(|claim| is_whole && claim.initialized_at.is_none()) {
            return Err(format!("{} and {} are both replacements for {old}", booting.name, new.name));
        }
    }
    Ok(())
}

/// Whether its node has had its time to boot. One that is in use stays, but no pod waits for it any longer.
fn is_overdue(claim: &Claim, world: &World<'_>) -> bool {
    let timeout = world.settings_of(&claim.pool).claim.initialization_timeout.saturating_sub(ROUNDING);
    world.records.node_of(claim).is_some_and(|node| after(node.joined_at, timeout) <= world.latest())
}
