//! Odd, huge and damaged manifests, under a cap on memory and CPU time. `plan` reads objects as the controller does, and
//! this build panics where a sum overflows.

use std::process::Command;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::{Ran, cases, fleetwright, items, manifest, run};

/// They tell a stall from slow work, and are no measure of speed.
const CAPS: &str = "ulimit -v 4194304 && ulimit -t 300";
const EXAMPLES: [&str; 8] = [
    "blocked-expiry",
    "gates",
    "instance-type-spread",
    "reserved",
    "slow-gpu-boot",
    "v1beta1",
    "volumes",
    "zone-fallback",
];

fn plan(text: &str) -> Ran {
    let (free, mut capped) = (fleetwright(&["plan", "-f", "-", "-o", "json"]), Command::new("sh"));
    capped.args(["-c", &format!(r#"{CAPS} && exec "$@""#), "sh"]).arg(free.get_program()).args(free.get_args());
    capped.envs(free.get_envs().filter_map(|(name, value)| Some((name, value?))));
    run(capped, text)
}

fn objects(example: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&format!("{}\n---\n{}", manifest("base"), manifest(example))).unwrap()
}

/// Something for every kind of rule and amount to act on.
fn neighbours() -> [Value; 3] {
    let (labels, amounts) = (json!({"app": "web"}), json!({"cpu": "2", "memory": "1Gi", "pods": "9"}));
    let term = json!({"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": labels}});
    let container = json!({"name": "a", "image": "pause", "resources": {"requests": {"cpu": "1", "memory": "1Gi"}}, "ports": [{"containerPort": 1, "hostPort": 1}]});
    let spec = json!({
        "containers": [container], "initContainers": [{"name": "b", "image": "pause", "resources": container["resources"]}],
        "runtimeClassName": "boxed", "overhead": {"cpu": "1m"}, "priority": 1,
        "affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}},
        "topologySpreadConstraints": [{"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "minDomains": 2, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": labels}}],
    });
    let pod = |name: &str, spec: Value| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec});
    let node = json!({"name": "old", "labels": {"topology.kubernetes.io/zone": "us-east-1a", "karpenter.sh/nodepool": "default"}});
    [
        json!({"apiVersion": "v1", "kind": "Node", "metadata": node, "status": {"capacity": amounts, "allocatable": amounts}}),
        pod("bound", json!({"nodeName": "old", "containers": [container]})),
        pod("waiting", spec),
    ]
}

fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    let members = value.as_object().into_iter().flatten().map(|(key, own)| (key.replace('/', "~1"), own));
    for (step, own) in members.chain(items(value).iter().enumerate().map(|(at, own)| (at.to_string(), own))) {
        all.push(format!("{at}/{step}"));
        pointers(own, &format!("{at}/{step}"), all);
    }
}

/// Mostly of the same type, so that it gets past the decoder.
fn odd_twin(value: &Value, random: &mut StdRng) -> Value {
    let choices = match value {
        _ if random.random_ratio(1, 12) => json!([null, {}, [], "", 0, true, "é\u{0}\"'{{"]),
        Value::String(text) if text.starts_with(|first: char| first.is_ascii_digit()) => {
            json!(["0", "1n", "-1", "9223372036854775807", "8Ei", "1e400", "2562047h", "0s", "100%", "4294967296"])
        }
        Value::String(text) => json!(["", "*", "0", "Never", "kubernetes.io/hostname", text.repeat(60)]),
        Value::Number(_) => json!([0, -1, 1, 100, i32::MAX, i32::MIN, i64::MAX, 1e30]),
        Value::Array(items) => json!([[], items.iter().cycle().take(40).collect::<Vec<_>>()]),
        other => json!([other, null]),
    };
    items(&choices).choose(random).unwrap().clone()
}

pub fn damaged(seed: u64) -> String {
    let random = &mut StdRng::seed_from_u64(seed);
    let mut all = json!([objects(EXAMPLES.choose(random).unwrap()), neighbours().into()].concat());
    for _ in 0..random.random_range(1..4) {
        let mut places = Vec::new();
        pointers(&all, "", &mut places);
        // Amounts are a small part of a manifest, and the likeliest to do harm.
        let has_digits = |place: &String| {
            all.pointer(place).unwrap().to_string().trim_start_matches('"').starts_with(char::is_numeric)
        };
        if random.random() {
            places.retain(has_digits);
        }
        let target = all.pointer_mut(places.choose(random).unwrap()).unwrap();
        *target = odd_twin(target, random);
    }
    let mut text = serde_saphyr::to_string(&all).unwrap();
    if random.random_ratio(1, 8) {
        let at = text.floor_char_boundary(random.random_range(..text.len()));
        text.insert_str(at, ["\n---\n", "&a [*a]", "\t", ": ", "\"", "!!binary ", "<<: "].choose(random).unwrap());
    }
    text
}

#[test]
fn a_damaged_manifest_gets_a_plan_or_an_error() {
    let mut plans = 0;
    for seed in cases(0..100) {
        let ran = plan(&damaged(seed));
        let is_refusal = ran.status == Some(2) && ran.errors.contains("error: ");
        assert!(ran.status == Some(0) || is_refusal, "seed {seed} ended with {:?}: {}", ran.status, ran.errors);
        plans += usize::from(!is_refusal);
    }
    assert!(plans > 0, "no case got as far as the scheduler");
}

/// The pool of `web.yaml`, and a Deployment of these pods.
fn plan_for(replicas: u64, spec: &Value) -> Ran {
    let mut all = objects("web");
    let app = all.iter_mut().find(|object| object["kind"] == "Deployment").unwrap();
    app["spec"]["replicas"] = json!(replicas);
    json_patch::merge(&mut app["spec"]["template"]["spec"], spec);
    plan(&json!(all).to_string())
}

fn placed(plan: &Value) -> usize {
    items(&plan["launch"]).iter().map(|node| items(&node["pods"]).len()).sum()
}

#[test]
fn a_million_replicas_are_planned_and_more_than_the_limit_are_refused() {
    let plan = plan_for(1_000_000, &json!({})).json();
    assert_eq!(placed(&plan) + items(&plan["unschedulable"]).len(), 1_000_000);
    plan_for(1_000_001, &json!({})).assert_bad_input(&["spec.replicas", "from 0 to 1000000"]);
}

#[test]
fn requests_whose_sum_overflows_fit_no_node() {
    let most = i64::MAX.to_string();
    let huge = |name| json!({"name": name, "resources": {"requests": {"cpu": most, "memory": "8Ei"}}});
    let spec =
        json!({"containers": [huge("a"), huge("b")], "initContainers": [huge("c")], "overhead": {"memory": most}});
    let plan = plan_for(3, &spec).json();
    assert_eq!((placed(&plan), items(&plan["unschedulable"]).len()), (0, 3));
}

/// An affinity of each kind that has terms.
pub fn thousands_of_terms() -> [Value; 4] {
    let many = |term: fn(usize) -> Value| Vec::from_iter((0..3000).map(term));
    let (required, preferred) =
        ("requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution");
    fn nodes(at: usize) -> Value {
        json!({"matchExpressions": [{"key": "karpenter.k8s.aws/instance-memory", "operator": "Gt", "values": [at.to_string()]}]})
    }
    fn pods(at: usize) -> Value {
        let key = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"][at % 2];
        json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": format!("other-{at}")}}})
    }
    [
        json!({"nodeAffinity": {required: {"nodeSelectorTerms": many(nodes)}}}),
        json!({"nodeAffinity": {preferred: many(|at| json!({"weight": 1, "preference": nodes(at)}))}}),
        json!({"podAntiAffinity": {required: many(pods)}}),
        json!({"podAntiAffinity": {preferred: many(|at| json!({"weight": 1, "podAffinityTerm": pods(at)}))}}),
    ]
}

#[test]
fn thousands_of_terms_are_planned() {
    for affinity in thousands_of_terms() {
        assert_eq!(placed(&plan_for(6, &json!({"affinity": affinity})).json()), 6);
    }
}
