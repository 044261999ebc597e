//! A random scenario's steps.

use std::time::Duration;

use fleetwright_engine::{duration, names};
use rand::RngExt;
use serde_json::{Value, json};

use super::cluster::discovery;
use super::generate::{Maker, STORM_MINUTES, TYPES, pruned};
use crate::aws::{CLUSTER_NAME, ROLE, ZONES};
use crate::dice::Dice;
use crate::faults::ACTIONS;
use crate::fragments::merged;
use crate::scenario::ACTORS;

/// The calls that launch and end nodes. What is listed twice, here and below, is drawn twice as often.
const VITAL_ACTIONS: [&str; 4] = ["CreateFleet", "CreateFleet", "TerminateInstances", "DescribeInstances"];
const WATCHED_KINDS: [&str; 7] =
    ["Pod", "Node", "NodeClaim", "NodeClaim", "NodePool", "EC2NodeClass", "PodDisruptionBudget"];
const VITAL_ACTORS: [&str; 7] = ["claim", "disruption", "index", "instances", "launcher", "pool", "provisioner"];

impl Maker {
    /// Steps come in bursts, as trouble does most harm while the controller is busy with a change.
    pub(super) fn timeline(&mut self) -> Vec<Value> {
        let mut steps = Vec::new();
        for burst in 0..self.rng.random_range(3..=6) {
            let start = if burst == 0 { 0 } else { self.rng.random_range(0..(STORM_MINUTES - 1) * 60) };
            if burst > 0 {
                steps.push((start, self.change()));
            }
            for _ in 0..self.rng.random_range(1..=3) {
                let (trouble, delay) = (self.trouble(), self.one(&[0, 0, 0, 1, 3, 10, 30, 60]));
                let writes = self.chance(50).then(|| self.rng.random_range(1..=20));
                steps.push((start + delay, merged(trouble, json!({"afterWrites": writes}))));
            }
        }
        if self.chance(8) {
            // A new image whose nodes have less room, for good.
            let at = self.rng.random_range(60..STORM_MINUTES * 60);
            let kind = self.one(&["SmallerNode", "UnknownDaemon"]);
            steps.push((at, json!({"fault": {"kind": kind, "percent": self.one(&[5, 20])}})));
            steps.push((at, json!({"fault": {"kind": "NewImage"}})));
        }
        steps.sort_by_key(|(at, _)| *at);
        let timed =
            |(at, step): (u32, Value)| merged(step, json!({"at": duration::format(Duration::from_secs(at.into()))}));
        steps.into_iter().map(timed).collect()
    }

    fn span(&mut self) -> &'static str {
        self.one(&["5s", "20s", "1m", "2m", "5m"])
    }

    /// A step that acts on one of the objects that match, drawn by the seed when its time comes.
    fn on_one(action: &str, kind: &str, name: &str, rest: &Value) -> Value {
        json!({"optional": true, action: merged(json!({"kind": kind, "name": name, "count": 1}), rest)})
    }

    fn patch(kind: &str, name: &str, with: Value) -> Value {
        let mut step = Self::on_one("patch", kind, name, &json!({}));
        step["patch"]["with"] = with;
        step
    }

    /// What gives the controller work in the usual course.
    fn change(&mut self) -> Value {
        let mark = self.rng.random_range(0..1000).to_string();
        let pool = |spec: Value| Self::patch("NodePool", "pool*", json!({"spec": spec}));
        let released = json!({"template": {"metadata": {"labels": {"release": mark}}}});
        let class = |spec: Value| Self::patch("EC2NodeClass", "*", json!({"spec": spec}));
        match self.rng.random_range(0..26) {
            0..9 => Self::on_one("scale", "Deployment", "app*", &json!({"replicas": self.one(&[0, 1, 2, 4, 7, 10])})),
            9 => Self::patch("Deployment", "app*", json!({"spec": released})),
            10..13 => pool(released),
            13 => pool(json!({"template": {"spec": {"requirements": self.requirements()}}})),
            14 => pool(json!({"limits": self.chance(70).then(|| self.limits())})),
            15 => pool(json!({"disruption": self.disruption()})),
            16 if self.chance(30) => class(json!({"role": format!("{ROLE}-{mark}")})),
            16 => class(json!({"tags": {"release": mark}})),
            17 => {
                class(json!({"subnetSelectorTerms": discovery(self.one(&[CLUSTER_NAME, "sandbox-small", "nowhere"]))}))
            }
            18 if self.has_gates => {
                Self::patch("NodePool", "fixed", json!({"spec": {"replicas": self.one(&[0, 1, 3])}}))
            }
            18 | 19 => json!({"fault": {"kind": "NewImage"}}),
            20 | 21 => Self::patch("StatefulSet", "db", json!({"spec": released})),
            22 | 23 => Self::on_one("scale", "StatefulSet", "db", &json!({"replicas": self.one(&[0, 1, 3])})),
            _ => {
                let mut own = self.manifests.clone();
                own.retain(|object| object["kind"] == "NodePool" || object["kind"] == "EC2NodeClass");
                json!({"apply": own})
            }
        }
    }

    fn trouble(&mut self) -> Value {
        match self.rng.random_range(0..100) {
            0..38 => json!({"fault": self.fault()}),
            38..61 => self.mishap(),
            61..64 => json!({"throttledLists": {"percent": self.one(&[20, 60, 95]), "for": self.span()}}),
            64..68 => json!({"flakyApi": {"percent": self.one(&[10, 40, 100]), "for": self.span()}}),
            68..73 => {
                let kind = self.one(&WATCHED_KINDS);
                json!({"staleWatch": {"kind": kind, "for": self.one(&["5s", "20s", "1m", "2m"])}})
            }
            73..91 => self.meddling(),
            _ => {
                let kind = self.one(&[
                    "OtherCluster",
                    "Unmanaged",
                    "CopiesLabels",
                    "CopiesProviderId",
                    "CopiesProviderIdByAddress",
                    "NamesOtherCluster",
                ]);
                let lasts = (kind != "OtherCluster" && self.chance(70)).then(|| self.span());
                pruned(&json!({"optional": true, "bystander": {"kind": kind, "for": lasts}}))
            }
        }
    }

    fn mishap(&mut self) -> Value {
        let replica = self.has_replicas.then(|| self.one(&["all", "leader", "leader", "follower"]));
        let (action, own) = match self.one(&["crash", "crash", "crash", "stop", "cutOff", "panic", "panic", "panic"]) {
            "panic" => {
                ("panic", json!({"actor": if self.chance(60) { self.one(&VITAL_ACTORS) } else { self.one(&ACTORS) }}))
            }
            "cutOff" => ("cutOff", json!({"for": self.span()})),
            action => (action, json!({"for": if self.chance(40) { "0s" } else { self.span() }})),
        };
        pruned(&json!({"optional": replica.map(|_| true), action: merged(own, json!({"replica": replica}))}))
    }

    /// What people do by hand.
    fn meddling(&mut self) -> Value {
        let kind = self.one(&["NodeClaim", "NodeClaim", "NodeClaim", "Node", "Node", "NodePool", "EC2NodeClass"]);
        let machine = self.one(&["NodeClaim", "Node"]);
        match self.rng.random_range(0..12) {
            0..4 => Self::on_one("delete", kind, "*", &json!({})),
            4..7 => Self::on_one("delete", kind, "*", &json!({"force": true})),
            7 | 8 => Self::patch(kind, "*", json!({"metadata": {"finalizers": null}})),
            9 => Self::patch(machine, "*", json!({"metadata": {"annotations": {names::DO_NOT_DISRUPT: "true"}}})),
            10 => Self::patch("Node", "*", json!({"spec": {"unschedulable": true}})),
            _ => Self::on_one("delete", "Pod", "app*", &json!({})),
        }
    }

    fn scope(&mut self) -> Value {
        match self.rng.random_range(0..6) {
            0 => json!({"zone": self.one(&ZONES)}),
            1 => json!({"instanceType": self.one(&TYPES)}),
            2 => json!({"capacityType": self.one(&["spot", "on-demand"])}),
            _ => Value::Null,
        }
    }

    fn fault(&mut self) -> Value {
        let action = if self.chance(70) { self.one(&VITAL_ACTIONS) } else { self.one(&ACTIONS) };
        let some_action = self.chance(70).then_some(action);
        let (lasts, scope, count) = (self.span(), self.scope(), self.one(&[Some(1), Some(1), Some(2), None]));
        let (coin, delay) = (self.chance(50), self.one(&["10s", "1m", "2m"]));
        let code = self.one(&[
            "UnauthorizedOperation",
            "VcpuLimitExceeded",
            "InsufficientFreeAddressesInSubnet",
            "InternalError",
            "RequestLimitExceeded",
            "InvalidFleetConfiguration",
            "InvalidLaunchTemplateId.NotFound",
        ]);
        let of_any_call = self.one(&["AuthFailure", "InternalError", "RequestTimeout", "PendingVerification"]);
        let down = self.chance(80).then(|| self.one(&["5s", "1m", "3m"]));
        let faults = [
            json!({"kind": "NoCapacity", "match": scope, "for": lasts}),
            json!({"kind": "LaunchError", "code": code, "match": scope, "for": lasts}),
            json!({"kind": "CallError", "code": code, "action": "CreateFleet", "for": lasts}),
            json!({"kind": "CallError", "code": of_any_call, "action": some_action, "for": lasts}),
            json!({"kind": "SlowCalls", "delay": self.one(&["5s", "30s"]), "action": some_action, "for": lasts}),
            json!({"kind": "VcpuQuota", "count": self.one(&[0, 8, 32]), "for": lasts}),
            json!({"kind": self.one(&["NoSpotRole", "RuleDisabled"]), "for": lasts}),
            json!({"kind": "Throttle", "action": some_action, "for": lasts}),
            json!({"kind": "Outage", "action": some_action, "for": lasts}),
            json!({"kind": "LostReply", "action": some_action, "for": lasts}),
            json!({"kind": "LostReply", "action": "CreateFleet", "for": lasts}),
            json!({"kind": "EmptyLists", "action": coin.then_some("DescribeInstances"), "for": lasts}),
            json!({"kind": "Denied", "action": action, "for": lasts}),
            json!({"kind": "ExpiredCredentials", "for": lasts}),
            json!({"kind": "Terminate", "count": count, "announced": coin}),
            json!({"kind": "SpotInterruption", "count": count}),
            json!({"kind": "Maintenance", "delay": delay, "count": count, "announced": coin}),
            json!({"kind": "Maintenance", "delay": "336h", "count": count, "announced": coin}),
            json!({"kind": "RebalanceAdvice", "count": count}),
            json!({"kind": "FalseNotice", "count": count}),
            json!({"kind": "Impaired", "count": count}),
            json!({"kind": "KubeletRestart", "down": down, "delay": delay, "retaint": coin, "count": count}),
            // Twice, since it seldom finds an instance to strike.
            json!({"kind": "ReservationEnds"}),
            json!({"kind": "ReservationEnds"}),
            json!({"kind": "ZonalShift", "match": {"zone": self.one(&ZONES)}, "for": lasts}),
            json!({"kind": "Clear"}),
        ];
        let bad_boots = [
            json!({"kind": "NeverJoins", "match": scope, "for": lasts}),
            json!({"kind": "NoAccessEntry", "for": lasts}),
            json!({"kind": "SlowBoot", "delay": self.one(&["30s", "2m", "5m"]), "match": scope, "for": lasts}),
            json!({"kind": "SmallerNode", "percent": self.one(&[5, 40]), "match": scope, "for": lasts}),
            json!({"kind": "UnknownTaint", "match": scope, "for": lasts}),
            json!({"kind": "UnknownDaemon", "percent": self.one(&[10, 60]), "match": scope, "for": lasts}),
        ];
        let spoils_boots = self.chance(15);
        pruned(&self.one(if spoils_boots { &bad_boots[..] } else { &faults }))
    }
}
