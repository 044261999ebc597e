//! Runs the scheduler and the controllers, each when something that concerns it has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::duration::after;
use fleetwright_engine::model::NamespacedName;
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::workloads::controller_of;
use super::{Change, MemoryCluster, Store, Writer, nodes, scheduler, uid, workloads};

const REACTION_TIME: Duration = Duration::from_millis(50);
/// From a kubelet's last sign of life until its Node is marked.
const SILENCE_NOTICED_AFTER: Duration = Duration::from_secs(50);
/// From a Node's removal until that of its pods.
const ORPHANS_COLLECTED_AFTER: Duration = Duration::from_secs(40);

/// Work that is due together is done in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Silence(String),
    Node(String),
    Orphans(String),
    Dependents(String),
    Workload(Key),
    Bind,
    Schedule,
    /// Those of a namespace.
    Budgets(String),
}

pub struct Manager {
    cluster: MemoryCluster,
    changes: mpsc::UnboundedReceiver<Change>,
    silences: mpsc::UnboundedReceiver<String>,
    due: BTreeMap<Work, Timestamp>,
    unbound: BTreeSet<NamespacedName>,
    bind_delay: Duration,
}

impl Manager {
    /// The sender takes the names of nodes whose kubelet has fallen silent.
    pub fn new(cluster: MemoryCluster, bind_delay: Duration) -> (Self, mpsc::UnboundedSender<String>) {
        let (changes, (sender, silences)) = (cluster.store().subscribe(None), mpsc::unbounded_channel());
        (Self { cluster, changes, silences, due: BTreeMap::new(), unbound: BTreeSet::new(), bind_delay }, sender)
    }

    pub async fn run(mut self) {
        let clock = self.cluster.clock;
        loop {
            let next = self.due.values().min().map(|time| clock.until(*time));
            tokio::select! {
                biased;
                Some(change) = self.changes.recv() => self.notice(&change),
                Some(node) = self.silences.recv() => self.plan(Work::Silence(node), clock.after(SILENCE_NOTICED_AFTER)),
                () = tokio::time::sleep(next.unwrap_or_default()), if next.is_some() => self.work(clock.now()),
                else => return,
            }
        }
    }

    fn plan(&mut self, work: Work, at: Timestamp) {
        self.due.entry(work).and_modify(|due| *due = at.min(*due)).or_insert(at);
    }

    fn notice(&mut self, change: &Change) {
        let (key, soon) = (&change.key, after(change.at, REACTION_TIME));
        let Some(object) = change.new.as_ref().or(change.old.as_ref()) else { return };
        if change.new.is_none() && key.kind != Kind::Pod {
            self.plan(Work::Dependents(uid(object).to_owned()), soon);
        }
        match key.kind {
            Kind::Node => {
                self.plan(Work::Node(key.name.clone()), soon);
                self.plan(Work::Schedule, soon);
                if change.new.is_none() {
                    self.plan(Work::Orphans(key.name.clone()), after(change.at, ORPHANS_COLLECTED_AFTER));
                }
            }
            Kind::Pod => {
                let id = key.id();
                let is_unbound = change.new.is_some() && object["spec"]["nodeName"].is_null();
                _ = if is_unbound { self.unbound.insert(id) } else { self.unbound.remove(&id) };
                let was_bound = !is_unbound && change.old.as_ref().is_some_and(|old| old["spec"]["nodeName"].is_null());
                if was_bound
                    && let Some(node) = object["spec"]["nodeName"].as_str()
                    && self.cluster.store().get(&Key::new(Kind::Node, node)).is_err()
                {
                    self.plan(Work::Orphans(node.to_owned()), after(change.at, ORPHANS_COLLECTED_AFTER));
                }
                if change.old.is_none() || change.new.is_none() || was_bound || change.starts_deletion() {
                    self.plan(Work::Schedule, soon);
                }
                self.plan(Work::Budgets(key.namespace.clone()), soon);
                // A StatefulSet also waits for each pod to be Ready.
                let concerns =
                    |owner: &Key| change.new.is_none() || change.starts_deletion() || owner.kind == Kind::StatefulSet;
                if let Some(owner) = controller_of(key, object).filter(concerns) {
                    self.plan(Work::Workload(owner), soon);
                }
            }
            Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::DaemonSet => {
                self.plan(Work::Workload(key.clone()), soon);
            }
            Kind::PodDisruptionBudget => self.plan(Work::Budgets(key.namespace.clone()), soon),
            Kind::VolumeClaim | Kind::Volume | Kind::StorageClass | Kind::Namespace => self.plan(Work::Schedule, soon),
            // Its pool may have gone while the claim was on its way.
            Kind::NodeClaim if change.old.is_none() => {
                for owner in super::owner_uids(object) {
                    if self.cluster.store().list(Kind::NodePool).all(|(_, pool)| uid(pool) != owner) {
                        self.plan(Work::Dependents(owner.to_owned()), soon);
                    }
                }
            }
            _ => {}
        }
    }

    fn bind(&mut self, store: &mut Store) {
        store.bind_due();
        if let Some(time) = store.next_binding() {
            self.plan(Work::Bind, time);
        }
    }

    fn work(&mut self, now: Timestamp) {
        let cluster = self.cluster.clone();
        let store: &mut Store = &mut cluster.store();
        for (work, _) in self.due.extract_if(.., |_, due| *due <= now).collect::<Vec<_>>() {
            match &work {
                Work::Silence(node) => nodes::mark_unreachable(store, node),
                Work::Node(node) => {
                    nodes::reflect_readiness(store, node);
                    workloads::run_daemons_on(store, node);
                    if let Some(again) = nodes::evict_intolerant(store, node) {
                        self.plan(work.clone(), again);
                    }
                }
                Work::Orphans(node) => nodes::collect_orphans(store, node),
                Work::Dependents(owner) => {
                    store.dependents(owner).iter().for_each(|(key, _)| _ = store.delete(key, "", None, Writer::Other));
                }
                Work::Workload(key) => workloads::reconcile(store, key),
                Work::Budgets(namespace) => store.review_budgets(namespace),
                Work::Bind => self.bind(store),
                Work::Schedule => {
                    // What has changed may be a volume that a pod waits for, or end the wait.
                    store.bind_due();
                    scheduler::schedule(store, &self.unbound, self.bind_delay);
                    self.bind(store);
                }
            }
        }
    }
}
