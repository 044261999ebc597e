//! The cordon that keeps a new node for the pods that it was bought for. The claim sets it, and the usher lifts it.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use fleetwright_engine::model::{Claim, ClassKey, Node, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::taints::Taint;
use k8s_openapi::api::core::v1 as core;

use crate::clients::set_taint;

/// How long a node waits for its daemons, for other nodes that must open with it, and for its pods' nominations.
pub const USHER_PATIENCE: Duration = Duration::from_secs(15);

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
pub fn classes_to_spread(snapshot: &Snapshot) -> BTreeSet<ClassKey> {
    let with_preferences =
        snapshot.pending().values().map(|pod| &pod.class).filter(|class| !class.preferences.is_empty());
    let classes = HashSet::<_>::from_iter(with_preferences).into_iter();
    classes
        .filter(|class| class.soft_spreads().any(|own| own.key.as_str() != names::HOSTNAME))
        .map(|class| class.key())
        .collect()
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

/// A follower is a pod whose required affinity puts it on the host of another, its partner. kube-scheduler drops the
/// nomination of a follower that it tries before the partner. Pods that are not steered would then take its room, so a
/// soft taint sends them to the other nodes first. The claim removes it.
pub fn open_for_followers(node: &mut core::Node) {
    let was_held = node.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(names::HELD));
    open(node);
    set_taint(node, &Taint::reserved(), was_held);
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
