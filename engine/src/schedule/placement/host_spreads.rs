//! How many pods of a spread by host name one host may take, when no empty host is left.
//!
//! A spread is measured from its emptiest host. Planning takes that count as 0, as on a new node. Pods that only move
//! between running nodes can do better, provided that kube-scheduler leaves the nodes being drained out of the spread.
//! It does so under `nodeTaintsPolicy: Honor`.

use foldhash::HashSet;

use super::cluster_state::ClusterState;
use super::host_loader::{self, PlacementContext};
use super::pending_class::PendingClass;
use crate::api::NodeClaimStatus as Status;
use crate::model::{Claim, Snapshot};
use crate::names;
use crate::schedule::ids::GroupId;
use crate::schedule::topology::{Check, HostProfile, Purpose, TopologyGroup};
use crate::taints::Taint;

/// Lets the classes that have pods left go as far as their spreads allow now. Returns whether any may go further.
pub(super) fn raise_caps(
    cluster: &mut ClusterState,
    classes: &mut [PendingClass],
    snapshot: &Snapshot,
    context: &PlacementContext,
) -> bool {
    let mut has_risen = false;
    for class in classes.iter_mut().filter(|class| !class.pods.is_empty()) {
        for check in &class.membership.checks {
            if let Check::Spread { group, max_skew, min_domains } = *check
                && let Some(counts) = counts_by_host(group, cluster, snapshot, context)
                && counts.len() >= min_domains as usize
                && let Some(least) = counts.into_iter().min()
                && class.shape.counters.raise_cap(group, least.saturating_add(max_skew))
            {
                cluster.hosts.iter_mut().for_each(|host| _ = host.counters.raise_cap(group, u32::MAX));
                has_risen = true;
            }
        }
    }
    has_risen
}

/// For each host that will count in the spread, how many of its pods it has. `None` if the spread is not by host name, or
/// goes on counting the nodes that are being drained.
fn counts_by_host(
    group: GroupId,
    cluster: &ClusterState,
    snapshot: &Snapshot,
    context: &PlacementContext,
) -> Option<Vec<u32>> {
    let TopologyGroup::Pods { key, selectors, purpose: Purpose::Spread(reach) } = &cluster.topology.groups.all[group]
    else {
        return None;
    };
    if key.as_str() != names::HOSTNAME || reach.tolerated_by.as_ref()?.tolerates(&[Taint::disrupted()]) {
        return None;
    }
    let covered = cluster.hosts.iter().filter(|host| reach.covers(&host.info.profile));
    let mut counts = Vec::from_iter(covered.map(|host| host.counters.count(group)));
    // The hosts that take no pods count too.
    let known = HashSet::from_iter(cluster.hosts.iter().filter_map(|host| host.info.host.node.as_ref()));
    for (node, claim) in host_loader::all(snapshot) {
        // Of several nodes that are to go together, any may stay after all.
        let goes_alone = |claim: &Claim| context.leaving.len() == 1 && context.leaving.contains(&claim.name);
        if claim.is_some_and(|claim| claim.is_retiring() || goes_alone(claim)) {
            continue;
        }
        match node {
            Some(node) if known.contains(&node.name) => {}
            // One that is booting may lose its taints at any time.
            Some(node) if claim.is_none_or(|claim| claim.is(Status::INITIALIZED)) => {
                if reach.covers(&HostProfile::new(node.labels.clone(), node.taints.clone())) {
                    let own = snapshot.pods_on(&node.name).filter(|pod| pod.deleted_by.is_none());
                    let selected = own.filter(|pod| selectors.iter().all(|selector| snapshot.selects(selector, pod)));
                    counts.push(selected.count() as u32);
                }
            }
            _ => counts.push(0),
        }
    }
    Some(counts)
}
