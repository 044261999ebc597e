//! Simulated kubelets: one for each instance, booted from its user data. They run no containers and have no address.

mod boot;
mod life;
mod pods;
pub mod user_data;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cloud::{self, EksCluster};
use fleetwright_actors::ports::cluster::{ClusterError, ClusterResult, Key, Kind, WatchEvent};
use fleetwright_actors::ports::{Clock, Cluster};
use futures::StreamExt;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::boot::Hardware;
pub(crate) use self::boot::Room;
use self::life::{Kubelet, Message};
use crate::aws::Happening;
use crate::cluster::{is_deleting, is_ready};

/// How the control plane learns that a kubelet lives.
pub enum Heartbeat {
    Lease,
    /// No Lease is renewed, which saves millions of calls in a simulated day. This is called when a kubelet falls silent.
    Implied(Box<dyn Fn(&str) + Send + Sync>),
}

/// How long things take on a node.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// From launch to Ready.
    pub boot: Duration,
    /// The same, on bare metal.
    pub metal_boot: Duration,
    /// From a pod's start until it is Ready.
    pub pod_start: Duration,
    /// A pod takes this long to stop, or its grace period if that is less.
    pub pod_stop: Duration,
    /// To make a volume.
    pub volume: Duration,
    /// From a pod's end until its volumes are detached.
    pub detach: Duration,
}

impl Timing {
    /// In proportion to the boot. Pods take their whole grace period to stop.
    pub fn with_boot(boot: Duration) -> Self {
        Self {
            boot,
            metal_boot: boot,
            pod_start: boot / 8,
            pod_stop: Duration::MAX,
            volume: boot.saturating_mul(3),
            detach: boot / 2,
        }
    }
}

/// What all kubelets share.
pub struct Kubelets {
    pub cluster: Arc<dyn Cluster>,
    pub eks: EksCluster,
    pub clock: Clock,
    pub timing: Timing,
    pub heartbeat: Heartbeat,
}

/// An object that is gone, or was made already, needs no more work.
fn settled<T>(result: ClusterResult<T>) -> ClusterResult<()> {
    match result {
        Ok(_) | Err(ClusterError::NotFound | ClusterError::Conflict(_) | ClusterError::Refused { code: 422, .. }) => {
            Ok(())
        }
        Err(error) => Err(error),
    }
}

impl Kubelets {
    /// Runs until it is dropped, and its kubelets with it.
    pub async fn run(self, mut happenings: mpsc::UnboundedReceiver<Happening>) {
        let shared = Arc::new(self);
        let (mut pods, mut claims) = (shared.cluster.watch(Kind::Pod), shared.cluster.watch(Kind::NodeClaim));
        // Each is here under its node's name, and under its instance's id.
        let mut kubelets = BTreeMap::<String, mpsc::UnboundedSender<Message>>::new();
        let mut tasks = JoinSet::new();
        let mut provisioner = JoinSet::new();
        provisioner.spawn(crate::cluster::volumes::provision_all(shared.cluster.clone(), shared.timing.volume));
        loop {
            let delivery = tokio::select! {
                biased;
                Some(happening) = happenings.recv() => match happening {
                    Happening::Launched(machine) => {
                        match Hardware::boot(&machine, &shared.eks) {
                            Ok(hardware) => {
                                let (sender, mail) = mpsc::unbounded_channel();
                                kubelets.extend([&machine.id, &machine.node_name].map(|name| (name.clone(), sender.clone())));
                                tasks.spawn(Kubelet::new(shared.clone(), &machine, hardware).live(mail));
                            }
                            Err(reason) => tracing::warn!(instance = machine.id, "the instance does not join: {reason}"),
                        }
                        None
                    }
                    Happening::Ends { id, at, .. } => Some((id, Message::Ends(at))),
                    Happening::KubeletRestart { id, fault } => Some((id, Message::Restart(fault))),
                },
                Some(Ok(names)) = tasks.join_next() => {
                    names.iter().for_each(|name| _ = kubelets.remove(name));
                    None
                }
                Some(event) = claims.next() => startup_taints(event),
                Some(event) = pods.next() => pod_to_act_on(event),
                else => return,
            };
            if let Some((node, message)) = delivery
                && let Some(kubelet) = kubelets.get(&node)
            {
                _ = kubelet.send(message);
            }
        }
    }
}

/// A kubelet reads nothing else from its claim. In a real cluster, the agents that lift these taints know them.
fn startup_taints(event: WatchEvent) -> Option<(String, Message)> {
    let WatchEvent::Applied(claim) = event else { return None };
    let instance = cloud::instance_id(claim["status"]["providerID"].as_str()?)?;
    Some((instance.to_owned(), Message::StartupTaints(claim["spec"]["startupTaints"].as_array()?.clone())))
}

fn pod_to_act_on(event: WatchEvent) -> Option<(String, Message)> {
    let node_of = |pod: &Value| pod["spec"]["nodeName"].as_str().map(str::to_owned);
    if let WatchEvent::Deleted(pod) = &event {
        return Some((node_of(pod)?, Message::PodGone(Key::of(Kind::Pod, pod))));
    }
    let WatchEvent::Applied(pod) = event else { return None };
    let should_run = matches!(pod["status"]["phase"].as_str(), Some("Pending" | "Running"));
    (is_deleting(&pod) || (should_run && !is_ready(&pod))).then_some((node_of(&pod)?, Message::Pod(pod)))
}
