//! The pods that need a node, and what each was last told.
//!
//! Pods that were refused are set aside, so that the work for a new pod does not grow with their number.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::duration;
use fleetwright_engine::labels::{Labels, Symbol};
use fleetwright_engine::model::{NamespacedName, Pod, PodClass, Snapshot};
use fleetwright_engine::schedule::Refusal;
use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use internment::ArcIntern;
use jiff::Timestamp;

use crate::protocol::provisioner::{WaitState, WaitingPods};

/// When a refusal is written as an Event again. The API server keeps one for an hour.
const RETELL_AFTER: Duration = Duration::from_mins(30);

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    New,
    /// This claim has room for it, so no other node is bought for it.
    Nominated(Symbol),
    /// It fits a node that is not Fleetwright's, or is about to be auctioned again.
    Waiting,
}

pub struct Entry {
    pub pod: Arc<Pod>,
    pub status: Status,
    /// The last refusal that it was told, and when.
    told: Option<(Arc<str>, Timestamp)>,
}

type Likeness = (ArcIntern<PodClass>, Symbol, Labels);

/// A pod with volumes is like no other.
fn likeness(pod: &Pod) -> Option<Likeness> {
    pod.volumes.is_empty().then(|| (pod.class.clone(), pod.id.namespace.clone(), pod.labels.clone()))
}

#[derive(Default)]
pub struct Waiting {
    seen: OrdMap<NamespacedName, Arc<Pod>>,
    pub active: BTreeMap<NamespacedName, Entry>,
    /// Refused for a reason that may pass at any time, such as a limit.
    blocked: BTreeMap<NamespacedName, Entry>,
    /// Refused until the pools, their offerings, the daemons or the volumes change.
    stuck: BTreeMap<NamespacedName, Entry>,
    /// The lasting refusals, which a new pod that is alike gets without a batch.
    hopeless: HashMap<Likeness, Refusal>,
    /// Refusals that have yet to be written as Events.
    untold: VecDeque<(NamespacedName, Arc<str>)>,
}

impl Waiting {
    /// Takes in what has changed, and returns whether a pod has come that needs a batch.
    pub fn update(&mut self, snapshot: &Snapshot, now: Timestamp) -> bool {
        let mut homeless = snapshot.pending().clone();
        let others = snapshot.displaced(now).chain(snapshot.virtual_pods.values());
        homeless.extend(others.map(|pod| (pod.id.clone(), pod.clone())));
        let (before, mut has_news) = (std::mem::replace(&mut self.seen, homeless.clone()), false);
        for change in before.diff(&homeless) {
            match change {
                DiffItem::Update { old: (_, old), new: (id, new) }
                    if old.uid == new.uid && old.class == new.class && old.labels == new.labels =>
                {
                    let lists = [&mut self.active, &mut self.blocked, &mut self.stuck];
                    if let Some(entry) = lists.into_iter().find_map(|list| list.get_mut(id)) {
                        entry.pod = new.clone();
                    }
                }
                DiffItem::Add(id, pod) | DiffItem::Update { new: (id, pod), .. } => {
                    self.remove(id);
                    self.active.insert(id.clone(), Entry { pod: pod.clone(), status: Status::New, told: None });
                    match likeness(pod).and_then(|likeness| self.hopeless.get(&likeness)).cloned() {
                        Some(refusal) => self.refuse(pod, &refusal, now),
                        None => has_news = true,
                    }
                }
                DiffItem::Remove(id, _) => self.remove(id),
            }
        }
        has_news
    }

    fn remove(&mut self, id: &NamespacedName) {
        _ = (self.active.remove(id), self.blocked.remove(id), self.stuck.remove(id));
    }

    /// Sets an active pod's status, and returns whether that is news.
    pub fn set_status(&mut self, pod: &Pod, status: Status) -> bool {
        let held = self.active.get_mut(&pod.id).filter(|held| held.pod.uid == pod.uid && held.status != status);
        held.map(|held| (held.status, held.told) = (status, None)).is_some()
    }

    pub fn refuse(&mut self, pod: &Pod, refusal: &Refusal, now: Timestamp) {
        let is_same = self.active.get(&pod.id).is_some_and(|held| held.pod.uid == pod.uid);
        let Some(mut entry) = is_same.then(|| self.active.remove(&pod.id)).flatten() else { return };
        let text = refusal.text();
        if entry.told.as_ref().is_none_or(|(told, at)| told != text || duration::until(*at, now) >= RETELL_AFTER) {
            entry.told = Some((text.clone(), now));
            self.untold.extend((!pod.is_virtual()).then(|| (pod.id.clone(), text.clone())));
        }
        entry.status = Status::Waiting;
        if refusal.is_lasting {
            self.hopeless.extend(likeness(pod).map(|likeness| (likeness, refusal.clone())));
            self.stuck.insert(pod.id.clone(), entry);
        } else {
            self.blocked.insert(pod.id.clone(), entry);
        }
    }

    /// Something has changed that may undo any refusal.
    pub fn doubt_refusals(&mut self) {
        self.hopeless.clear();
        self.blocked.append(&mut self.stuck);
    }

    pub fn blocked(&self) -> usize {
        self.blocked.len()
    }

    /// Whether a blocked pod must share a host with one that has just come.
    pub fn has_new_partner(&self, snapshot: &Snapshot) -> bool {
        let blocked = self.blocked.values().map(|entry| &entry.pod.class);
        let followers = HashSet::<_>::from_iter(blocked.filter(|class| class.host_affinity().is_some()));
        let mut seen = HashSet::new();
        let new = self.active.values().filter(|entry| entry.status == Status::New).map(|entry| &entry.pod);
        let mut unlike = new.filter(|pod| seen.insert((&pod.id.namespace, &pod.labels)));
        unlike.any(|pod| followers.iter().any(|class| snapshot.follows(class, pod)))
    }

    /// The pods that are nominated to these claims, each with its claim.
    pub fn nominees_of(&self, claims: &BTreeSet<Symbol>) -> Vec<(Symbol, Arc<Pod>)> {
        let nominees = self.active.values().filter_map(|entry| match &entry.status {
            Status::Nominated(claim) if claims.contains(claim) => Some((claim.clone(), entry.pod.clone())),
            _ => None,
        });
        nominees.collect()
    }

    /// Makes the blocked pods that `is_due` picks active again.
    pub fn recall(&mut self, is_due: impl Fn(&Pod) -> bool) {
        self.active.extend(self.blocked.extract_if(.., |_, entry| is_due(&entry.pod)));
    }

    /// The real pods, grouped by workload and by what they wait for, the refused and the largest first.
    pub fn groups(&self) -> Vec<WaitingPods> {
        let mut groups = BTreeMap::<_, (usize, &NamespacedName)>::new();
        let all = self.active.values().chain(self.blocked.values()).chain(self.stuck.values());
        for Entry { pod, status, told } in all.filter(|entry| !entry.pod.is_virtual()) {
            let (state, reason) = match (status, told) {
                (Status::Nominated(_), _) => (WaitState::Nominated, "a node has room for it, or is on its way"),
                (_, Some((reason, _))) => (WaitState::Refused, &**reason),
                (Status::New, _) => (WaitState::New, "it is in the next batch"),
                (Status::Waiting, _) => {
                    (WaitState::Waiting, "it fits a node that exists, or is about to be auctioned again")
                }
            };
            groups.entry((&pod.id.namespace, &pod.owner, state, reason)).or_insert((0, &pod.id)).0 += 1;
        }
        let group = |((_, _, state, reason), (count, example)): ((_, _, WaitState, &str), (_, &NamespacedName))| {
            WaitingPods { example: example.to_string(), count, state, reason: reason.to_owned() }
        };
        let mut groups = Vec::from_iter(groups.into_iter().map(group));
        groups.sort_by_key(|group| (group.state != WaitState::Refused, std::cmp::Reverse(group.count)));
        groups
    }

    /// Up to `most` pods that have yet to hear their refusal.
    pub fn take_untold(&mut self, most: usize) -> Vec<(Arc<Pod>, Arc<str>)> {
        let lists = [&self.active, &self.blocked, &self.stuck];
        let is_current = |(id, reason): (NamespacedName, Arc<str>)| {
            let entry = lists.iter().find_map(|list| list.get(&id))?;
            entry.told.as_ref().is_some_and(|(told, _)| *told == reason).then(|| (entry.pod.clone(), reason))
        };
        std::iter::from_fn(|| self.untold.pop_front()).filter_map(is_current).take(most).collect()
    }
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::schedule::RefusalReason;
    use serde_json::json;

    use super::*;
    use crate::tests::objects::{at, id, pod};

    fn add(waiting: &mut Waiting, snapshot: &mut Snapshot, name: &str) -> (Pod, bool) {
        let pod = pod(name, json!({}));
        snapshot.set_pod(&id(name), Some(pod.clone()), at(0));
        (pod, waiting.update(snapshot, at(0)))
    }

    #[test]
    fn a_pod_like_one_that_no_pool_can_serve_needs_no_batch_until_something_changes() {
        let (mut waiting, mut snapshot) = (Waiting::default(), Snapshot::default());
        let (first, needs_batch) = add(&mut waiting, &mut snapshot, "first");
        assert!(needs_batch);
        waiting.refuse(&first, &Refusal::lasting(RefusalReason::Reported("too large".to_owned())), at(0));
        assert!(!add(&mut waiting, &mut snapshot, "second").1);
        assert_eq!((waiting.take_untold(10).len(), waiting.blocked()), (2, 0));
        waiting.doubt_refusals();
        assert_eq!(waiting.blocked(), 2);
        assert!(add(&mut waiting, &mut snapshot, "third").1);
    }

    #[test]
    fn the_same_refusal_is_told_again_only_after_a_while() {
        let mut waiting = Waiting::default();
        let (pod, _) = add(&mut waiting, &mut Snapshot::default(), "pod");
        let told =
            [("a limit", 0), ("a limit", 1799), ("a limit", 1800), ("no capacity", 1801)].map(|(reason, second)| {
                waiting.recall(|_| true);
                waiting.refuse(&pod, &Refusal::for_now(RefusalReason::Reported(reason.to_owned())), at(second));
                waiting.take_untold(10).len()
            });
        assert_eq!(told, [1, 0, 1, 1]);
    }
}
