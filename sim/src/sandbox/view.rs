//! Shows nodes, pods and the price as they change.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::time::Duration;

use fleetwright_actors::ports::Cluster;
use fleetwright_actors::ports::cloud::{self, InstanceState};
use fleetwright_actors::ports::cluster::{Key, Kind, WatchEvent};
use fleetwright_engine::price::Price;
use futures::StreamExt;

use crate::aws::{InstanceSummary, SimulatedAws};

#[derive(Default)]
struct View {
    /// Whether each pod that has not finished runs.
    pods: BTreeMap<Key, bool>,
    /// The instances whose Node is Ready.
    ready: BTreeSet<String>,
    /// What was last said of each instance, and of the whole.
    said: BTreeMap<String, &'static str>,
    totals: String,
}

/// Prints a line for each change, at most once a second. It never ends.
pub async fn show(cluster: &dyn Cluster, aws: &SimulatedAws) {
    let (mut pods, mut nodes) = (cluster.watch(Kind::Pod), cluster.watch(Kind::Node));
    let (mut view, mut ticks) = (View::default(), tokio::time::interval(Duration::from_secs(1)));
    let started = tokio::time::Instant::now();
    loop {
        tokio::select! {
            Some(event) = pods.next() => view.take_pod(event),
            Some(event) = nodes.next() => view.take_node(event),
            _ = ticks.tick() => {
                let seconds = started.elapsed().as_secs();
                for line in view.news(&aws.instances()) {
                    _ = writeln!(std::io::stdout(), "{:3}:{:02}  {line}", seconds / 60, seconds % 60);
                }
            }
        }
    }
}

impl View {
    fn take_pod(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Listing => self.pods.clear(),
            WatchEvent::Listed => {}
            WatchEvent::Applied(pod) if pod["status"]["phase"] == "Pending" || pod["status"]["phase"] == "Running" => {
                self.pods.insert(Key::of(Kind::Pod, &pod), pod["status"]["phase"] == "Running");
            }
            WatchEvent::Applied(pod) | WatchEvent::Deleted(pod) => _ = self.pods.remove(&Key::of(Kind::Pod, &pod)),
        }
    }

    fn take_node(&mut self, event: WatchEvent) {
        let (is_ready, node) = match event {
            WatchEvent::Applied(node) => (crate::cluster::is_ready(&node), node),
            WatchEvent::Deleted(node) => (false, node),
            WatchEvent::Listing | WatchEvent::Listed => return,
        };
        if let Some(id) = node["spec"]["providerID"].as_str().and_then(cloud::instance_id) {
            _ = if is_ready { self.ready.insert(id.to_owned()) } else { self.ready.remove(id) };
        }
    }

    fn news(&mut self, instances: &[InstanceSummary]) -> Vec<String> {
        let mut lines = Vec::new();
        for InstanceSummary { id, place, state, price_per_hour, .. } in instances {
            let word = match self.said.get(id).copied() {
                _ if !state.is_alive() => InstanceState::Terminated.name(),
                _ if self.ready.contains(id) => "ready",
                None | Some("launched") => "launched",
                Some(_) => "not ready",
            };
            if self.said.insert(id.clone(), word) != Some(word) {
                let (kind, terms) = (&place.instance_type, place.capacity_type.name());
                lines.push(format!("{word:10} {id}  {kind:16} {terms:9}  {}  {price_per_hour}/h", place.zone));
            }
        }
        let alive = || instances.iter().filter(|instance| instance.state.is_alive());
        let running = self.pods.values().filter(|is_running| **is_running).count();
        let totals = format!(
            "nodes {}/{} ready, pods {running}/{} running, {} an hour (simulated prices)",
            alive().filter(|instance| self.ready.contains(&instance.id)).count(),
            alive().count(),
            self.pods.len(),
            alive().map(|instance| instance.price_per_hour).sum::<Price>(),
        );
        if totals != self.totals {
            self.totals.clone_from(&totals);
            lines.push(totals);
        }
        lines
    }
}
