//! Simulated kubelets: one for each instance, booted from its user data. They run no containers and have no address.

mod boot;
mod life;
pub mod user_data;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cloud::{self, EksCluster};
use fleetwright_actors::ports::cluster::{Kind, WatchEvent};
use fleetwright_actors::ports::{Clock, Cluster};
use futures::StreamExt;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::boot::Hardware;
pub(crate) use self::boot::Room;
use self::life::{Kubelet, Message};
use crate::aws::Happening;

/// How the control plane learns that a kubelet lives.
pub enum Heartbeat {
    Lease,
    /// It is told when one falls silent, which spares a simulated day some million renewals.
    Implied(Box<dyn Fn(&str) + Send + Sync>),
}

/// What all kubelets share.
pub struct Kubelets {
    pub cluster: Arc<dyn Cluster>,
    pub eks: EksCluster,
    pub clock: Clock,
    pub boot_time: Duration,
    pub heartbeat: Heartbeat,
}

pub fn node_name(instance_id: &str) -> String {
    format!("{instance_id}.ec2.internal")
}

impl Kubelets {
    /// Runs until it is dropped, and its kubelets with it.
    pub async fn run(self, mut happenings: mpsc::UnboundedReceiver<Happening>) {
        let shared = Arc::new(self);
        let (mut pods, mut claims) = (shared.cluster.watch(Kind::Pod), shared.cluster.watch(Kind::NodeClaim));
        let mut by_node = BTreeMap::<String, mpsc::UnboundedSender<Message>>::new();
        let mut tasks = JoinSet::new();
        let mut provisioner = JoinSet::new();
        provisioner.spawn(crate::volumes::provision_all(shared.cluster.clone()));
        loop {
            let delivery = tokio::select! {
                biased;
                Some(happening) = happenings.recv() => match happening {
                    Happening::Launched(machine) => {
                        match Hardware::boot(&machine, &shared.eks) {
                            Ok(hardware) => {
                                let (sender, mail) = mpsc::unbounded_channel();
                                by_node.insert(node_name(&machine.id), sender);
                                tasks.spawn(Kubelet::new(shared.clone(), &machine, hardware).live(mail));
                            }
                            Err(reason) => tracing::warn!(instance = machine.id, "the instance does not join: {reason}"),
                        }
                        None
                    }
                    Happening::Ends { id, at, .. } => Some((node_name(&id), Message::Ends(at))),
                    Happening::KubeletRestart { id, fault } => Some((node_name(&id), Message::Restart(fault))),
                },
                Some(Ok(name)) = tasks.join_next() => by_node.remove(&name).and(None),
                Some(event) = claims.next() => applied(event).and_then(|claim| startup_taints(&claim)),
                Some(event) = pods.next() => applied(event).and_then(pod_to_act_on),
                else => return,
            };
            if let Some((node, message)) = delivery
                && let Some(kubelet) = by_node.get(&node)
            {
                _ = kubelet.send(message);
            }
        }
    }
}

fn applied(event: WatchEvent) -> Option<Arc<Value>> {
    if let WatchEvent::Applied(object) = event { Some(object) } else { None }
}

/// All that is read from a claim: in a real cluster, the agents that lift these taints know them.
fn startup_taints(claim: &Value) -> Option<(String, Message)> {
    let instance = cloud::instance_id(claim["status"]["providerID"].as_str()?)?;
    Some((node_name(instance), Message::StartupTaints(claim["spec"]["startupTaints"].as_array()?.clone())))
}

fn pod_to_act_on(pod: Arc<Value>) -> Option<(String, Message)> {
    let node = pod["spec"]["nodeName"].as_str()?.to_owned();
    let is_ready = pod["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|c| c["type"] == "Ready" && c["status"] == "True");
    let should_run = matches!(pod["status"]["phase"].as_str(), Some("Pending" | "Running"));
    (pod["metadata"]["deletionTimestamp"].is_string() || (should_run && !is_ready)).then_some((node, Message::Pod(pod)))
}
