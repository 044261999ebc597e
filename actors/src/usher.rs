//! Steers pods to the nodes that were bought for them.
//!
//! kube-scheduler spreads pods over whatever is open, and so strands some of a tight packing. It does try a pod's
//! nominated node first, and keeps room for the pod there, but each failed attempt clears the nomination. So a new node
//! is held with a cordon, which daemons tolerate, and opened right after its pods have been nominated.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, ClassKey, NamespacedName, Node, Pod, Snapshot};
use fleetwright_engine::taints::Taint;
use fleetwright_engine::{duration, names};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde_json::json;

use crate::env::Env;
use crate::kube::{ignore_not_found, set_taint};
use crate::ports::cluster::{ClusterError, ClusterResult, Key, Part};
use crate::provisioner::Message;
use crate::runtime::{Behavior, Ctx};
use crate::settings::LogLevel;

/// The nodes that are opened together, by their claims.
type Wave = BTreeMap<Symbol, Arc<Node>>;

/// Whether other pods could take the room of the node's daemons, or of those that the claim was bought for.
pub fn is_worth_holding(claim: &Claim, node: &Node, snapshot: &Snapshot) -> bool {
    // Such a daemon gets its pod only once the node has booted, just as the workloads get theirs.
    if snapshot.daemons_due_on(claim, node).any(|daemon| !daemon.class.placement.tolerates(&node.taints)) {
        return true;
    }
    // Pods of one class may swap freely, unless they would then share a zone.
    let mut classes = snapshot.pending().values().map(|pod| &pod.class);
    claim.replacement.is_none()
        && (1..snapshot.pending().len()).contains(&claim.bought_for.pods())
        && (classes.next().is_some_and(|first| classes.any(|class| class != first))
            || classes_to_spread(snapshot).iter().any(|class| claim.bought_for.0.contains_key(class)))
}

/// The pending pods' classes that prefer a spread over zones or the like. kube-scheduler would put them all on the
/// first node that opens.
fn classes_to_spread(snapshot: &Snapshot) -> BTreeSet<ClassKey> {
    let choosy = snapshot.pending().values().map(|pod| &pod.class).filter(|class| !class.preferences.is_empty());
    let classes = HashSet::<_>::from_iter(choosy).into_iter();
    classes
        .filter(|class| class.soft_spreads().any(|own| own.key.as_str() != names::HOSTNAME))
        .map(|class| class.key())
        .collect()
}

/// The classes of the pending pods with which others that are pending must share a host.
fn classes_with_followers(snapshot: &Snapshot) -> BTreeSet<ClassKey> {
    let pending = || snapshot.pending().values();
    let followers =
        HashSet::<_>::from_iter(pending().map(|pod| &pod.class).filter(|own| own.host_affinity().is_some()));
    let mut seen = HashSet::new();
    let unlike =
        pending().filter(|pod| !followers.is_empty() && seen.insert((&pod.class, &pod.id.namespace, &pod.labels)));
    let partners = unlike.filter(|pod| followers.iter().any(|class| snapshot.follows(class, pod)));
    partners.map(|pod| pod.class.key()).collect()
}

/// A node that someone else has cordoned is not Fleetwright's to open.
pub fn hold(node: &mut core::Node) {
    if node.spec.get_or_insert_default().unschedulable.replace(true) != Some(true) {
        node.metadata.annotations.get_or_insert_default().insert(names::HELD.to_owned(), "true".to_owned());
    }
}

pub fn open(node: &mut core::Node) {
    set_taint(node, &Taint::reserved(), false);
    if node.metadata.annotations.as_mut().and_then(|all| all.remove(names::HELD)).is_some() {
        node.spec.get_or_insert_default().unschedulable = None;
        set_taint(node, &Taint::cordon(), false);
    }
}

/// kube-scheduler drops the nomination of a follower that it tries before the partner. Pods that are not steered would
/// then take its room, so a soft taint sends them to the other nodes first. The claim removes it.
fn open_for_followers(node: &mut core::Node) {
    let was_held = node.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(names::HELD));
    open(node);
    set_taint(node, &Taint::reserved(), was_held);
}

pub struct Usher {
    env: Arc<Env>,
    is_busy: bool,
    /// Since when some node has been ready to open.
    gathering_since: Option<Timestamp>,
    /// The uids of the nodes that were dealt with, until the index shows them open.
    done: BTreeSet<String>,
    /// By the uid of a held node, since when it has been up.
    booted_at: BTreeMap<String, Timestamp>,
}

impl Usher {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, is_busy: false, gathering_since: None, done: BTreeSet::new(), booted_at: BTreeMap::new() }
    }
}

impl Behavior for Usher {
    const KIND: &'static str = "usher";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().usher.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, snapshot, settings) = (self.env.clone(), self.env.snapshot(), self.env.settings());
        if self.is_busy || !env.is_synced() {
            return;
        }
        let booting = snapshot.claims().values().filter(|claim| !claim.is(NodeClaimStatus::INITIALIZED));
        let (mut ready, mut done, mut unready) = (Vec::new(), BTreeSet::new(), Vec::new());
        let booted_at = std::mem::take(&mut self.booted_at);
        for claim in booting.filter(|claim| !claim.is_retiring()) {
            match snapshot.node_of(claim).filter(|_| claim.is(NodeClaimStatus::REGISTERED)) {
                Some(node) if !node.is_held => {}
                Some(node) if self.done.contains(&node.uid) => _ = done.insert(node.uid.clone()),
                Some(node) if claim.unfinished_boot(node).is_none() => {
                    let since = booted_at.get(&node.uid).copied().unwrap_or(env.now());
                    self.booted_at.insert(node.uid.clone(), since);
                    let lacks_daemons =
                        snapshot.daemons_due_on(claim, node).any(|own| own.class.placement.tolerates(&node.taints));
                    if lacks_daemons && env.clock.since(since) < settings.usher.patience {
                        ctx.wake_in(settings.usher.recheck_after);
                        unready.push(claim);
                    } else {
                        ready.push((claim, node));
                    }
                }
                _ => unready.push(claim),
            }
        }
        self.done = done;
        if ready.is_empty() {
            self.gathering_since = None;
            return;
        }
        // Each node that opens has kube-scheduler try every pending pod again, which clears the others' nominations.
        let is_divided = classes_to_spread(&snapshot).iter().any(|class| {
            let is_for = |claim: &Claim| claim.bought_for.0.contains_key(class);
            ready.iter().any(|(claim, _)| is_for(claim)) && unready.iter().any(|claim| is_for(claim))
        });
        // The pods of a node that opens later would take the room of followers, which no new node can then help.
        let partners = classes_with_followers(&snapshot);
        let is_for_partners = |claim: &Claim| claim.bought_for.0.keys().any(|class| partners.contains(class));
        let has_followers = ready.iter().any(|(claim, _)| is_for_partners(claim));
        let wait = if is_divided || has_followers { settings.usher.patience } else { settings.usher.gather_for };
        let due = duration::after(*self.gathering_since.get_or_insert(env.now()), wait);
        if !unready.is_empty() && env.now() < due {
            return ctx.wake_in(env.clock.until(due));
        }
        let mut pods = 0;
        let fitting = ready.into_iter().take_while(|(claim, _)| {
            let has_room = pods < settings.usher.pods_at_once;
            pods += claim.bought_for.pods();
            has_room
        });
        let wave = Wave::from_iter(fitting.map(|(claim, node)| (claim.name.clone(), node.clone())));
        self.is_busy = true;
        ctx.perform(async move { admit(&env, wave, partners).await }, |usher, opened, ctx| {
            usher.is_busy = false;
            match opened.is_empty() {
                true => ctx.wake_in(usher.env.settings().usher.recheck_after),
                false => {
                    usher.done.extend(opened);
                    usher.wake(ctx);
                }
            }
        });
    }
}

/// Opens the nodes whatever has come of the nominations, and returns the uids of those that it could.
async fn admit(env: &Env, wave: Wave, partners: BTreeSet<ClassKey>) -> Vec<String> {
    match tokio::time::timeout(env.settings().usher.patience, steer(env, &wave)).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!(%error, "cannot nominate pods, so kube-scheduler may strand some"),
        Err(_) => tracing::info!(nodes = wave.len(), "opening nodes before all their pods are nominated"),
    }
    let snapshot = env.snapshot();
    // The taint would send a partner that is not nominated elsewhere too.
    let has_its_partners = |claim: &Symbol, node: &Node| {
        let bought = snapshot.claims().get(claim).into_iter().flat_map(|claim| &claim.bought_for.0);
        let due: u32 = bought.filter(|(class, _)| partners.contains(class)).map(|(_, count)| count).sum();
        due > 0
            && snapshot.nominees_of(&node.name).filter(|pod| partners.contains(&pod.class.key())).count()
                >= due as usize
    };
    let openings = wave.iter().map(async |(claim, node)| {
        let open = if has_its_partners(claim, node) { open_for_followers } else { open };
        let opened = ignore_not_found(env.kube.edit_node(&node.name, &node.uid, open).await);
        opened.inspect_err(|error| tracing::debug!(%error, node = %node.name, "cannot open the node yet")).ok()?;
        Some(node.uid.clone())
    });
    futures::future::join_all(openings).await.into_iter().flatten().collect()
}

/// Nominates until the index shows every nomination standing.
///
/// kube-scheduler may be in the middle of a round of the pending pods, and then clears a few nominations between any two
/// looks. Nodes that opened before that round's end would be filled at random. So attempts are counted for each pod.
async fn steer(env: &Env, wave: &Wave) -> ClusterResult<()> {
    let settings = &env.settings().usher;
    let (mut attempts, mut looks) = (BTreeMap::<NamespacedName, usize>::new(), 0);
    loop {
        let ask = |reply| Message::Promised(wave.keys().cloned().collect(), reply);
        let promised = env.actors.provisioner.ask(settings.patience, ask).await.unwrap_or_default();
        // A new leader has made no promises yet.
        let (is_known, snapshot) = (!promised.is_empty(), env.snapshot());
        let lacks_nomination = |(claim, pod): (Symbol, Arc<Pod>)| {
            let (node, pod) = (wave.get(&claim)?, snapshot.pending().get(&pod.id).filter(|now| now.uid == pod.uid)?);
            // Another node may have been cleared for it.
            pod.nominated.as_ref().is_none_or(|held| !snapshot.nodes().contains_key(held)).then_some((node, pod))
        };
        let mut due = Vec::from_iter(steerable(promised, &snapshot).filter_map(lacks_nomination));
        due.retain(|(_, pod)| attempts.get(&pod.id).is_none_or(|count| *count < settings.attempts));
        looks += 1;
        if due.is_empty() && (is_known || looks > settings.attempts) {
            return Ok(());
        }
        for (_, pod) in &due {
            *attempts.entry(pod.id.clone()).or_default() += 1;
        }
        tracing::debug!(nodes = wave.len(), pods = due.len(), "nominating");
        // The largest are the hardest to place anew, so their nominations have the least time to be cleared.
        due.sort_by_key(|(_, pod)| pod.class.requests);
        let calls = futures::stream::iter(due).map(|(node, pod)| nominate(env, pod, node));
        calls.buffer_unordered(settings.calls_in_flight).try_collect::<()>().await?;
        tokio::time::sleep(settings.recheck_after).await;
    }
}

/// kube-scheduler counts a node's nominees against a spread before they are bound, so it would refuse two of one spread.
///
/// It also admits the pods of a spread over zones only as their turn comes, which matters only if several of them wait.
/// A follower is nominated all the same, as it has no other place.
fn steerable(promised: Vec<(Symbol, Arc<Pod>)>, snapshot: &Snapshot) -> impl Iterator<Item = (Symbol, Arc<Pod>)> {
    let mut waiting = BTreeMap::<_, usize>::new();
    for spread in snapshot.pending().values().flat_map(|pod| pod.class.spreads()) {
        *waiting.entry((&spread.key, &spread.pods)).or_default() += 1;
    }
    let mut counted = BTreeSet::new();
    promised.into_iter().filter(move |(claim, pod)| {
        let is_alone = || pod.class.spreads().all(|spread| waiting.get(&(&spread.key, &spread.pods)) == Some(&1));
        pod.steerable_version.is_some()
            && (!pod.class.has_wide_spread() || pod.class.host_affinity().is_some() || is_alone())
            && pod.class.spreads().all(|spread| counted.insert((claim.clone(), spread.pods.clone())))
    })
}

async fn nominate(env: &Env, pod: &Pod, node: &Node) -> ClusterResult<()> {
    let key = Key::pod(&pod.id);
    // kube-scheduler may have nominated it since.
    let version = pod.steerable_version.map(|version| version.to_string());
    let patch =
        json!({"metadata": {"uid": pod.uid, "resourceVersion": version}, "status": {"nominatedNodeName": node.name}});
    match env.kube.patch(&key, Part::Status, &patch).await {
        Err(error @ ClusterError::Refused { code: 403, .. }) => Err(error),
        // The pod may be gone or bound by now. If it still waits, the next attempt finds it.
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_cordon_of_a_hold_is_lifted() {
        for was_cordoned in [false, true] {
            let mut node = core::Node::default();
            node.spec.get_or_insert_default().unschedulable = was_cordoned.then_some(true);
            hold(&mut node);
            set_taint(&mut node, &Taint::cordon(), true);
            let held = Node::of(&node).unwrap();
            assert_eq!((held.is_held, held.taints.is_empty()), (!was_cordoned, !was_cordoned));
            open(&mut node);
            let opened = Node::of(&node).unwrap();
            assert_eq!((opened.is_held, opened.taints.is_empty()), (false, !was_cordoned));
        }
    }
}
