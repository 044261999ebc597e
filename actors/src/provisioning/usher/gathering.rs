//! Decides which held nodes open together, and when.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::duration;
use fleetwright_engine::model::{Claim, ClassKey, Node, Snapshot};
use jiff::Timestamp;

use super::{RECHECK_AFTER, Wave};
use crate::protocol::hold::{USHER_PATIENCE, classes_to_spread};

/// Nodes are opened together until they hold this many pods.
const PODS_AT_ONCE: usize = 2000;

#[derive(Default)]
pub struct Gathering {
    /// Since when some node has been ready to open.
    since: Option<Timestamp>,
    /// The uids of the nodes that were opened, until the index shows that.
    pub opened: BTreeSet<String>,
    /// By the uid of a held node, since when it has been up.
    booted_at: BTreeMap<String, Timestamp>,
}

#[derive(Default)]
pub struct Look {
    /// The nodes to open now.
    pub wave: Wave,
    /// The classes of pods with which others must share a host.
    pub partners: BTreeSet<ClassKey>,
    pub again_at: Option<Timestamp>,
}

/// The claims whose nodes have yet to open.
#[derive(Default)]
struct Closed<'a> {
    ready: Vec<(&'a Arc<Claim>, &'a Arc<Node>)>,
    unready: Vec<&'a Arc<Claim>>,
    /// Some node is up, and waits only for its daemons.
    awaits_daemons: bool,
}

impl Gathering {
    pub fn look(&mut self, snapshot: &Snapshot, gather_for: Duration, now: Timestamp) -> Look {
        let Closed { ready, unready, awaits_daemons } = self.sort(snapshot, now);
        let again_at = awaits_daemons.then(|| duration::after(now, RECHECK_AFTER));
        if ready.is_empty() {
            self.since = None;
            return Look { again_at, ..Look::default() };
        }
        // Each node that opens has kube-scheduler try every pending pod again, which clears the others' nominations.
        let is_divided = classes_to_spread(snapshot).iter().any(|class| {
            let is_for = |claim: &Claim| claim.bought_for.0.contains_key(class);
            ready.iter().any(|(claim, _)| is_for(claim)) && unready.iter().any(|claim| is_for(claim))
        });
        // The pods of a node that opens later would take the room of followers, which no new node can then help.
        let partners = classes_with_followers(snapshot);
        let is_for_partners = |claim: &Claim| claim.bought_for.0.keys().any(|class| partners.contains(class));
        let has_followers = ready.iter().any(|(claim, _)| is_for_partners(claim));
        let wait = if is_divided || has_followers { USHER_PATIENCE } else { gather_for };
        let due = duration::after(*self.since.get_or_insert(now), wait);
        if !unready.is_empty() && now < due {
            return Look { again_at: Some(again_at.map_or(due, |time| time.min(due))), ..Look::default() };
        }
        let (mut wave, mut pods) = (Wave::new(), 0);
        for (claim, node) in ready {
            if pods < PODS_AT_ONCE {
                wave.insert(claim.name.clone(), node.clone());
                pods += claim.bought_for.pods();
            }
        }
        Look { wave, partners, again_at }
    }

    fn sort<'a>(&mut self, snapshot: &'a Snapshot, now: Timestamp) -> Closed<'a> {
        let (opened, booted_at) = (std::mem::take(&mut self.opened), std::mem::take(&mut self.booted_at));
        let booting = snapshot.claims().values().filter(|claim| !claim.is(NodeClaimStatus::INITIALIZED));
        let mut closed = Closed::default();
        for claim in booting.filter(|claim| !claim.is_retiring()) {
            match snapshot.node_of(claim) {
                Some(_) if !claim.is(NodeClaimStatus::REGISTERED) => closed.unready.push(claim),
                Some(node) if !node.is_held => {}
                Some(node) if opened.contains(&node.uid) => _ = self.opened.insert(node.uid.clone()),
                Some(node) if claim.unfinished_boot(node).is_none() => {
                    let since = booted_at.get(&node.uid).copied().unwrap_or(now);
                    self.booted_at.insert(node.uid.clone(), since);
                    let lacks_daemons =
                        snapshot.daemons_due_on(claim, node).any(|own| own.class.placement.tolerates(&node.taints));
                    if lacks_daemons && now < duration::after(since, USHER_PATIENCE) {
                        closed.awaits_daemons = true;
                        closed.unready.push(claim);
                    } else {
                        closed.ready.push((claim, node));
                    }
                }
                _ => closed.unready.push(claim),
            }
        }
        closed
    }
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

#[cfg(test)]
mod tests {
    use fleetwright_engine::names;
    use serde_json::json;

    use super::*;
    use crate::tests::objects::{at, claim, condition, node};

    #[test]
    fn a_node_waits_briefly_for_others_that_boot_and_is_opened_once() {
        let mut snapshot = Snapshot::default();
        let conditions = ["Launched", "Registered"].map(|kind| condition(kind, kind));
        let status = json!({"providerID": "aws:///zone/i-up", "nodeName": "up", "conditions": conditions});
        let held = json!({"metadata": {"annotations": {names::HELD: "true"}}, "spec": {"unschedulable": true}});
        snapshot.set_claim(&"up".into(), Some(Arc::new(claim("up", json!({"status": status})))));
        snapshot.set_node(&"up".into(), Some(node("up", held)));
        snapshot.set_claim(&"booting".into(), Some(Arc::new(claim("booting", json!({})))));
        let look = |gathering: &mut Gathering, second| {
            let look = gathering.look(&snapshot, Duration::from_secs(2), at(second));
            (look.wave.len(), look.again_at)
        };
        let mut gathering = Gathering::default();
        assert_eq!(
            [0, 1, 2].map(|second| look(&mut gathering, second)),
            [(0, Some(at(2))), (0, Some(at(2))), (1, None)]
        );
        gathering.opened.insert("up".to_owned());
        assert_eq!(look(&mut gathering, 3), (0, None));
    }
}
