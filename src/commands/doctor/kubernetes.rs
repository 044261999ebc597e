//! The cluster: its version, its CRDs, and who else would launch its nodes.

use std::collections::BTreeSet;

use fleetwright_actors::controller::Election;
use fleetwright_actors::ports::cluster::{ClusterError, Kind};
use fleetwright_actors::settings::Settings;
use fleetwright_engine::model::Snapshot;
use serde_json::Value;

use super::check::{Check, Status, listed, quoted};
use super::{FIRST_ANSWER_WITHIN, Setup};
use crate::commands::remote::{Remote, Target};
use crate::commands::world::{Pods, World};
use crate::input::BadInput;

/// That of the chart's `kubeVersion`.
const OLDEST_MINOR: u32 = 31;

/// There is no cluster to go on with unless its API server answers.
pub async fn connect(target: Target) -> Result<(Check, Option<Remote>), BadInput> {
    const NAME: &str = "kubernetes";
    let reach = tokio::spawn(async move {
        let remote = target.connect().await?;
        anyhow::Ok((remote.server.version().await?, remote))
    });
    let error = match tokio::time::timeout(FIRST_ANSWER_WITHIN, reach).await {
        Ok(Ok(Ok((version, remote)))) => {
            let minor = version.strip_prefix("1.").and_then(|minor| minor.parse::<u32>().ok());
            let check = match minor {
                Some(minor) if minor < OLDEST_MINOR => Check::failed(
                    NAME,
                    format!("it has version {version}, and Fleetwright needs 1.{OLDEST_MINOR}"),
                    format!(
                        "aws eks update-cluster-version --name \"$CLUSTER_NAME\" --kubernetes-version 1.{}",
                        minor + 1
                    ),
                ),
                _ => Check::ok(NAME, format!("version {version} at {}", remote.server.own.url)),
            };
            return Ok((check, Some(remote)));
        }
        Ok(Ok(Err(error))) => match error.downcast::<BadInput>() {
            Ok(bad_input) => return Err(bad_input),
            Err(error) => format!("{error:#}"),
        },
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("there was no answer within {} s", FIRST_ANSWER_WITHIN.as_secs()),
    };
    let remedy = "aws eks update-kubeconfig --name \"$CLUSTER_NAME\"";
    Ok((Check::failed(NAME, format!("no cluster can be reached: {error}"), remedy), None))
}

/// Karpenter's kinds, as far as the settings have a use for them.
pub fn custom_kinds(settings: &Settings) -> impl Iterator<Item = Kind> {
    let gated = [
        (Kind::NodeOverlay, settings.features.node_overlay),
        (Kind::CapacityBuffer, settings.features.capacity_buffer),
    ];
    let gated = gated.into_iter().filter_map(|(kind, is_on)| is_on.then_some(kind));
    [Kind::NodePool, Kind::NodeClaim, Kind::NodeClass].into_iter().chain(gated)
}

pub async fn crds(remote: &Remote, settings: &Settings) -> Vec<Check> {
    let check = async |kind: Kind| {
        let (name, version) = (format!("crd {}", kind.name()), kind.api_version());
        match remote.server.serves(kind).await {
            Ok(true) => Check::ok(name, format!("{version} is served")),
            Ok(false) => Check::failed(
                name,
                format!("the cluster does not serve it in {version}"),
                "fleetwright crds | kubectl apply --server-side -f -",
            ),
            Err(error) => Check::warning(name, format!("cannot be checked: {error}"), "kubectl api-resources"),
        }
    };
    futures::future::join_all(custom_kinds(settings).map(check)).await
}

/// Without the pods.
pub async fn snapshot(remote: &Remote, settings: &Settings) -> Result<Snapshot, Check> {
    let loaded = World::load_for(remote, Pods::None, Some(settings)).await;
    let unread =
        |error| Check::warning("classes and pools", format!("cannot be checked: {error:#}"), "kubectl get nodepools");
    loaded.map(|world| world.snapshot).map_err(unread)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Autoscaler {
    Karpenter,
    ClusterAutoscaler,
}

/// Which it is, if the pod is of one, and the container that says so.
fn autoscaler_in(pod: &Value) -> Option<(Autoscaler, &Value)> {
    pod["spec"]["containers"].as_array()?.iter().find_map(|container| {
        let repository = container["image"].as_str()?.split('@').next()?;
        let mut parts = repository.rsplit('/').map(|part| part.split(':').next().unwrap_or(part));
        match (parts.next()?, parts.next()) {
            ("controller", Some("karpenter")) | ("karpenter", _) => Some((Autoscaler::Karpenter, container)),
            ("cluster-autoscaler", _) => Some((Autoscaler::ClusterAutoscaler, container)),
            _ => None,
        }
    })
}

/// Whether a Karpenter in this container asks for the same Lease, so that only one of the two acts.
fn shares_lease(container: &Value, namespace: &str, election: Option<&Election>) -> bool {
    let variable = |name: &str| {
        let own = container["env"].as_array()?.iter().find(|own| own["name"] == name)?;
        own["value"].as_str().filter(|value| !value.is_empty())
    };
    election.is_some_and(|own| {
        variable("DISABLE_LEADER_ELECTION") != Some("true")
            && own.namespace == variable("LEADER_ELECTION_NAMESPACE").unwrap_or(namespace)
            && own.lease == variable("LEADER_ELECTION_NAME").unwrap_or(Election::LEASE)
    })
}

pub async fn other_autoscalers(remote: &Remote, setup: &Setup, election: Option<&Election>) -> Check {
    const NAME: &str = "other autoscalers";
    let mut found = BTreeSet::new();
    let note = |pod: Value| {
        let Some((autoscaler, container)) = autoscaler_in(&pod) else { return };
        let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap_or_default());
        // A Deployment's pod has its name, a hash and a suffix.
        let deployment = name.rsplitn(3, '-').last().unwrap_or(name).to_owned();
        let is_apart = autoscaler == Autoscaler::Karpenter && !shares_lease(container, namespace, election);
        found.insert((is_apart && !setup.is_shadow, autoscaler, namespace.to_owned(), deployment));
    };
    let running = Some("status.phase!=Succeeded,status.phase!=Failed".to_owned());
    match remote.list(Kind::Pod, "", running, note).await {
        Ok(()) => {}
        Err(ClusterError::Refused { code: 403, .. }) => {
            return Check::warning(
                NAME,
                "cannot be checked without the permission to list pods",
                "kubectl auth can-i list pods -A",
            );
        }
        Err(error) => return Check::warning(NAME, format!("cannot be checked: {error}"), "kubectl get pods -A"),
    }
    let describe = |(is_apart, autoscaler, namespace, name): &(bool, Autoscaler, String, String)| match autoscaler {
        Autoscaler::Karpenter if setup.is_shadow => format!("Karpenter ({namespace}/{name}) is shadowed"),
        Autoscaler::Karpenter if *is_apart => {
            format!("Karpenter ({namespace}/{name}) shares no Lease, so both would act")
        }
        Autoscaler::Karpenter => format!("Karpenter ({namespace}/{name}) shares the Lease, and acts while it holds it"),
        Autoscaler::ClusterAutoscaler => format!("Cluster Autoscaler ({namespace}/{name}) may buy for the same pods"),
    };
    let Some((is_apart, _, namespace, name)) = found.last() else { return Check::ok(NAME, "none is running") };
    let detail = listed(found.iter().map(describe));
    if setup.is_shadow {
        return Check::ok(NAME, detail);
    }
    let remedy = format!("kubectl scale --namespace {} deployment {} --replicas=0", quoted(namespace), quoted(name));
    Check::new(NAME, if *is_apart { Status::Failed } else { Status::Warning }, detail, remedy)
}
