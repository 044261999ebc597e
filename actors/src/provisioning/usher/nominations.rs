//! Passes the provisioner's nominations on to kube-scheduler, as `nominatedNodeName`, for nodes that are about to open.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{NamespacedName, Node, Pod, Snapshot};
use futures::{StreamExt, TryStreamExt};
use serde_json::json;

use super::{Handles, RECHECK_AFTER, Wave};
use crate::ports::cluster::{ClusterError, ClusterResult, Key, Part};
use crate::protocol::hold::USHER_PATIENCE;
use crate::protocol::provisioner::ProvisionerMessage;

/// How many nominations are being written at once.
const CALLS_IN_FLIGHT: usize = 32;
/// How often pods are nominated while kube-scheduler keeps clearing that.
const ATTEMPTS: usize = 5;

/// Nominates until the index shows every nomination standing.
///
/// kube-scheduler may be in the middle of a round of the pending pods, and then clears a few nominations between any two
/// looks. Nodes that opened before that round's end would be filled at random. So attempts are counted for each pod.
pub async fn steer(handles: &Handles, wave: &Wave) -> ClusterResult<()> {
    let (mut attempts, mut looks) = (BTreeMap::<NamespacedName, usize>::new(), 0);
    loop {
        let ask = |reply| ProvisionerMessage::Nominees(wave.keys().cloned().collect(), reply);
        let nominees = handles.provisioner.ask(USHER_PATIENCE, ask).await.unwrap_or_default();
        // A new leader has nominated no pod yet.
        let (is_known, snapshot) = (!nominees.is_empty(), handles.view.snapshot());
        let (nominees, snapshot) =
            handles.compute.run(move || (Vec::from_iter(steerable(nominees, &snapshot)), snapshot)).await;
        let lacks_nomination = |(claim, pod): (Symbol, Arc<Pod>)| {
            let (node, pod) = (wave.get(&claim)?, snapshot.pending().get(&pod.id).filter(|now| now.uid == pod.uid)?);
            // Another node may have been cleared for it.
            pod.nominated.as_ref().is_none_or(|held| !snapshot.nodes().contains_key(held)).then_some((node, pod))
        };
        let mut due = Vec::from_iter(nominees.into_iter().filter_map(lacks_nomination));
        due.retain(|(_, pod)| attempts.get(&pod.id).is_none_or(|count| *count < ATTEMPTS));
        looks += 1;
        if due.is_empty() && (is_known || looks > ATTEMPTS) {
            return Ok(());
        }
        for (_, pod) in &due {
            *attempts.entry(pod.id.clone()).or_default() += 1;
        }
        tracing::debug!(nodes = wave.len(), pods = due.len(), "nominating");
        // The largest are the hardest to place anew, so their nominations have the least time to be cleared.
        due.sort_by_key(|(_, pod)| pod.class.requests);
        let calls = futures::stream::iter(due).map(|(node, pod)| nominate(handles, pod, node));
        calls.buffer_unordered(CALLS_IN_FLIGHT).try_collect::<()>().await?;
        tokio::time::sleep(RECHECK_AFTER).await;
    }
}

/// kube-scheduler counts a node's nominees against a spread before they are bound, so it would refuse two of one spread.
///
/// It also admits the pods of a spread over zones only as their turn comes, which matters only if several of them wait.
/// A follower is nominated all the same, as it has no other place.
fn steerable(nominees: Vec<(Symbol, Arc<Pod>)>, snapshot: &Snapshot) -> impl Iterator<Item = (Symbol, Arc<Pod>)> {
    let mut waiting = BTreeMap::<_, usize>::new();
    for spread in snapshot.pending().values().flat_map(|pod| pod.class.spreads()) {
        *waiting.entry((&spread.key, &spread.pods)).or_default() += 1;
    }
    let mut counted = BTreeSet::new();
    nominees.into_iter().filter(move |(claim, pod)| {
        let is_alone = || pod.class.spreads().all(|spread| waiting.get(&(&spread.key, &spread.pods)) == Some(&1));
        pod.steerable_version.is_some()
            && (!pod.class.has_wide_spread() || pod.class.host_affinity().is_some() || is_alone())
            && pod.class.spreads().all(|spread| counted.insert((claim.clone(), spread.pods.clone())))
    })
}

async fn nominate(handles: &Handles, pod: &Pod, node: &Node) -> ClusterResult<()> {
    let key = Key::pod(&pod.id);
    // kube-scheduler may have nominated it since.
    let version = pod.steerable_version.map(|version| version.to_string());
    let patch =
        json!({"metadata": {"uid": pod.uid, "resourceVersion": version}, "status": {"nominatedNodeName": node.name}});
    match handles.kube.patch(&key, Part::Status, &patch).await {
        Err(error @ ClusterError::Refused { code: 403, .. }) => Err(error),
        // The pod may be gone or bound by now. If it still waits, the next attempt finds it.
        _ => Ok(()),
    }
}
