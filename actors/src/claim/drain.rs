//! Which pods to evict from a node next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::model::{Pod, Role};
use fleetwright_engine::{duration, names};
use jiff::Timestamp;

use crate::runtime::Backoff;

/// A pod that outlives its grace period by this much has a kubelet that will never confirm its end.
const STUCK_AFTER: Duration = Duration::from_secs(60);
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));

#[derive(Debug)]
enum Attempt {
    /// The eviction was accepted. The index will soon show the pod as terminating.
    Accepted,
    Refused {
        reason: String,
        retry_at: Timestamp,
        backoff: Backoff,
    },
}

/// By pod uid, what came of the last eviction.
#[derive(Debug, Default)]
pub struct Drain(BTreeMap<String, Attempt>);

#[derive(Debug, PartialEq)]
pub enum Progress {
    Evict(Vec<Arc<Pod>>),
    Waiting { until: Option<Timestamp>, blocker: Option<String> },
    Done,
}

/// Whether the drain must see the pod go.
pub fn must_leave(pod: &Pod, now: Timestamp) -> bool {
    pod.is_drainable() && pod.deleted_by.is_none_or(|deadline| now < duration::after(deadline, STUCK_AFTER))
}

/// Pods leave in this order, since each kind may need the later ones while it stops.
fn turn(pod: &Pod) -> (bool, bool) {
    (pod.role != Role::Workload, pod.critical)
}

impl Drain {
    pub fn accepted(&mut self, pod: &Pod) {
        self.0.insert(pod.uid.clone(), Attempt::Accepted);
    }

    pub fn refused(&mut self, pod: &Pod, reason: String, now: Timestamp) {
        let mut backoff = match self.0.get(&pod.uid) {
            Some(Attempt::Refused { backoff, .. }) => *backoff,
            _ => RETRY,
        };
        let retry_at = duration::after(now, backoff.next_delay());
        self.0.insert(pod.uid.clone(), Attempt::Refused { reason, retry_at, backoff });
    }

    /// A pod that cannot be evicted holds back only the daemons, which it may still need.
    pub fn progress<'a>(&self, pods: impl Iterator<Item = &'a Arc<Pod>>, now: Timestamp) -> Progress {
        let mut pods: Vec<_> = pods.filter(|pod| must_leave(pod, now)).collect();
        if pods.is_empty() {
            return Progress::Done;
        }
        pods.sort_by_key(|pod| turn(pod));
        let (mut due, mut times, mut blocker) = (Vec::new(), Vec::new(), None);
        let (mut leaving, daemons_wait) = (None, pods[0].role == Role::Workload);
        for pod in pods {
            if leaving.is_some_and(|earlier| earlier < turn(pod)) || (daemons_wait && pod.role != Role::Workload) {
                break;
            }
            match (pod.deleted_by, self.0.get(&pod.uid)) {
                (Some(deadline), _) => {
                    times.push(duration::after(deadline, STUCK_AFTER));
                    leaving = Some(turn(pod));
                }
                (None, Some(Attempt::Accepted)) => leaving = Some(turn(pod)),
                _ if pod.is_protected(now) => {
                    times.extend(pod.protected_until.filter(|until| *until < Timestamp::MAX));
                    blocker.get_or_insert_with(|| format!("pod {} has {}", pod.id, names::DO_NOT_DISRUPT));
                }
                (None, Some(Attempt::Refused { reason, retry_at, .. })) => {
                    if *retry_at <= now {
                        due.push(pod.clone());
                    } else {
                        times.push(*retry_at);
                    }
                    blocker.get_or_insert_with(|| format!("pod {} cannot be evicted: {reason}", pod.id));
                }
                (None, None) => {
                    due.push(pod.clone());
                    leaving = Some(turn(pod));
                }
            }
        }
        if due.is_empty() {
            Progress::Waiting { until: times.into_iter().min(), blocker }
        } else {
            Progress::Evict(due)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn pod(name: &str, extra: Value) -> Arc<Pod> {
        let mut object = json!({"metadata": {"name": name, "uid": name}, "spec": {"containers": [], "nodeName": "n"}});
        json_patch::merge(&mut object, &extra);
        Arc::new(Pod::of(&serde_json::from_value(object).unwrap()).unwrap().unwrap())
    }

    fn evicted(drain: &Drain, pods: &[Arc<Pod>]) -> Vec<String> {
        match drain.progress(pods.iter(), NOW) {
            Progress::Evict(pods) => pods.iter().map(|pod| pod.uid.clone()).collect(),
            _ => Vec::new(),
        }
    }

    #[test]
    fn ordinary_pods_go_first_and_a_blocked_one_holds_back_only_daemons() {
        let owner = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "u"}]);
        let pods = [
            pod("daemon", json!({"metadata": {"ownerReferences": owner}})),
            pod("dns", json!({"spec": {"priorityClassName": "system-cluster-critical"}})),
            pod("db", json!({})),
            pod("web", json!({})),
        ];
        let mut drain = Drain::default();
        assert_eq!(evicted(&drain, &pods), ["db", "web"]);
        drain.refused(&pods[2], "budget".into(), NOW);
        drain.accepted(&pods[3]);
        assert!(evicted(&drain, &pods).is_empty());
        assert_eq!(evicted(&drain, &pods[..3]), ["dns"]);
        let blocked = drain.progress([&pods[0], &pods[2]].into_iter(), NOW);
        assert!(
            matches!(blocked, Progress::Waiting { blocker: Some(text), .. } if text == "pod default/db cannot be evicted: budget")
        );
        assert_eq!(evicted(&drain, &pods[..1]), ["daemon"]);
    }

    #[test]
    fn a_protected_pod_stays_until_its_protection_ends() {
        let extra = json!({"metadata": {"annotations": {names::DO_NOT_DISRUPT: "1h"}}, "status": {"startTime": NOW}});
        let (pods, end) = ([pod("job", extra)], Timestamp::from_second(3600).unwrap());
        assert!(
            matches!(Drain::default().progress(pods.iter(), NOW), Progress::Waiting { until, .. } if until == Some(end))
        );
        assert_eq!(Drain::default().progress(pods.iter(), end), Progress::Evict(pods.to_vec()));
    }

    #[test]
    fn tolerant_and_stuck_pods_are_not_waited_for() {
        let pods = [
            pod("tolerant", json!({"spec": {"tolerations": [{"operator": "Exists"}]}})),
            pod("stuck", json!({"metadata": {"deletionTimestamp": "1969-12-31T23:58:00Z"}})),
        ];
        assert_eq!(Drain::default().progress(pods.iter(), NOW), Progress::Done);
    }
}
