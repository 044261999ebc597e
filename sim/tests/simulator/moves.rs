//! Drift and consolidation.

use serde_json::{Value, json};

use crate::building::{budget, conditions, deployment, equals, fleet_pool, manifests, merged, with_base};
use crate::drains::times_of;
use crate::passing_run;

pub fn of_types(terms: &str, types: &[&str]) -> Value {
    let all = [("node.kubernetes.io/instance-type", types), ("karpenter.sh/capacity-type", &[terms])];
    json!({"template": {"spec": {"requirements": all.map(|(key, values)| json!({"key": key, "operator": "In", "values": values}))}}})
}

pub fn pool_of(types: &[&str]) -> Value {
    fleet_pool(of_types("on-demand", types))
}

pub fn app(replicas: u32) -> Value {
    deployment("app", replicas, "1500m", &json!({}))
}

#[test]
fn each_kind_of_change_drifts_the_nodes_and_no_other_does() {
    let class = |spec: Value| merged(manifests("base").remove(0), json!({"spec": spec}));
    for (change, reason) in [
        (fleet_pool(json!({"template": {"metadata": {"labels": {"a": "b"}}}})), "NodePoolDrifted"),
        (pool_of(&["m6i.large"]), "RequirementsDrifted"),
        (class(json!({"kubelet": {"maxPods": 20}})), "NodeClassDrift"),
        (merged(pool_of(&["m5.large", "m6i.large"]), json!({"spec": {"weight": 5, "limits": {"cpu": 100}}})), ""),
    ] {
        let drifted = if reason.is_empty() { 0 } else { 2 };
        let timeline = json!([{"at": "3m", "apply": [change]}, {"at": "3m20s", "expect": [conditions("Drifted", reason, drifted)]}]);
        let expect = json!([equals("launches", 2 + drifted), equals("instances", 2), conditions("Drifted", reason, 0)]);
        passing_run(&with_base(vec![fleet_pool(json!({})), app(2)], timeline, expect), 1);
    }
}

#[test]
fn a_roll_keeps_to_its_budgets_by_reason_and_schedule() {
    let budgets =
        json!([{"nodes": "0", "reasons": ["Drifted"], "schedule": "0 0 * * *", "duration": "30m"}, {"nodes": "20%"}]);
    let timeline = json!([
        {"at": "3m", "fault": {"kind": "NewImage"}},
        {"at": "10m", "scale": {"name": "app", "replicas": 9}},
        {"at": "29m", "expect": [equals("launches", 10), equals("instances", 9), conditions("Retained", "Budget", 9)]},
        {"at": "30m20s", "expect": [equals("launches", 12)]},
    ]);
    let document = with_base(
        vec![fleet_pool(json!({"disruption": {"budgets": budgets}})), app(10)],
        timeline,
        json!([equals("launches", 19), equals("instances", 9)]),
    );
    passing_run(&merged(document, json!({"duration": "1h"})), 1);
}

#[test]
fn a_roll_at_the_pools_limit_goes_through_and_costs_no_more_afterwards() {
    let pool = merged(
        pool_of(&["m5.large", "m5.xlarge", "m5.4xlarge"]),
        json!({"spec": {"limits": {"cpu": 48}, "disruption": {"consolidateAfter": "Never"}}}),
    );
    let own = vec![pool, deployment("app", 45, "1", &json!({}))];
    let timeline =
        json!([{"at": "3m", "expect": [equals("pricePerHour", 2.304)]}, {"at": "3m", "fault": {"kind": "NewImage"}}]);
    let expect = json!([
        equals("pricePerHour", 2.304),
        equals("evictions", 45),
        equals("runningPods", 45),
        conditions("Drifted", "AMIDrift", 0)
    ]);
    passing_run(&with_base(own, timeline, expect), 1);
}

#[test]
fn a_crash_at_any_step_of_a_replacement_leaves_no_stray_taint_and_no_orphan() {
    let own = vec![pool_of(&["m5.large", "m5.2xlarge"]), app(5)];
    for cause in [json!({"fault": {"kind": "NewImage"}}), json!({"scale": {"name": "app", "replicas": 1}})] {
        let pods = if cause["scale"].is_null() { 5 } else { 1 };
        let run = |crash: Option<Value>| {
            let timeline = Vec::from_iter([merged(cause.clone(), json!({"at": "3m"}))].into_iter().chain(crash));
            let price = equals("pricePerHour", if pods == 5 { 0.384 } else { 0.096 });
            let expect = json!([
                equals("taintedNodes", 0),
                equals("claims", 1),
                equals("nodes", 1),
                price,
                equals("runningPods", pods),
                conditions("Drifted", "AMIDrift", 0)
            ]);
            passing_run(&merged(with_base(own.clone(), timeline, expect), json!({"duration": "15m"})), 1)
        };
        let calm = run(None);
        let steps = ["DisruptionLaunching", "Initialized", "DisruptionTerminating", "Evicted", "InstanceTerminated"];
        for step in steps.map(|step| (*times_of(&calm, step).last().unwrap() * 1000.0) as u64) {
            for (turn, at) in (step - 60..step + 40).step_by(12).enumerate() {
                run(Some(json!({"at": format!("{at}ms"), "crash": {"for": if turn % 3 == 0 { "2m" } else { "0s" }}})));
            }
        }
    }
}

#[test]
fn several_small_nodes_are_replaced_with_fewer_large_ones() {
    let timeline = json!([{"at": "3m", "apply": [pool_of(&["m5.large", "m5.2xlarge"])]}]);
    let expect = json!([equals("instances", 2), equals("pricePerHour", 0.768), {"measure": "longestWaitSeconds", "since": "3m", "atMost": 2}]);
    passing_run(&with_base(vec![fleet_pool(json!({})), app(10)], timeline, expect), 1);
}

#[test]
fn a_node_stays_for_the_reason_that_it_records() {
    let roomy = || pool_of(&["m5.large", "m5.2xlarge"]);
    let with_policy = |disruption: Value| merged(roomy(), json!({"spec": {"disruption": disruption}}));
    let thrifty = json!({"metadata": {"annotations": {"fleetwright.io/config": "disruption: {minSavings: 80%}"}}});
    for (own, reason) in [
        (vec![with_policy(json!({"consolidationPolicy": "WhenEmpty"}))], "Policy"),
        (vec![with_policy(json!({"consolidateAfter": "1h"}))], "RecentlyChanged"),
        (vec![with_policy(json!({"budgets": [{"nodes": "0", "reasons": ["Underutilized"]}]}))], "Budget"),
        (
            vec![merged(
                roomy(),
                json!({"spec": {"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}}),
            )],
            "DoNotDisrupt",
        ),
        (vec![roomy(), budget("app", 0)], "Blocked"),
        (vec![merged(roomy(), thrifty)], "NotCheaper"),
    ] {
        let timeline = json!([{"at": "3m", "scale": {"name": "app", "replicas": 1}}]);
        let expect = json!([equals("launches", 1), conditions("Retained", reason, 1)]);
        passing_run(&with_base([own, vec![app(5)]].concat(), timeline, expect), 1);
    }
}

#[test]
fn the_policy_balanced_passes_over_a_small_saving() {
    for (policy, launches) in [("Balanced", 1), ("WhenEmptyOrUnderutilized", 2)] {
        let pool = |types| merged(pool_of(types), json!({"spec": {"disruption": {"consolidationPolicy": policy}}}));
        let timeline = json!([{"at": "3m", "apply": [pool(&["m5.large", "c5.large"])]}]);
        let expect = json!([equals("launches", launches), conditions("Retained", "NotBalanced", 2 - launches)]);
        passing_run(&with_base(vec![pool(&["m5.large"]), app(1)], timeline, expect), 1);
    }
}

#[test]
fn a_spot_fleet_on_one_type_is_spread_once_there_are_others_unless_the_gate_is_off() {
    let types = ["m5.large", "m5a.large", "m6i.large", "m6a.large", "c5.large"];
    let timeline = json!([{"at": "3m", "apply": [fleet_pool(of_types("spot", &types))]}]);
    let expect = json!([{"measure": "mostOfOneType", "atMost": 4}, equals("instances", 12), {"measure": "launches", "since": "40m", "equals": 0}]);
    let document = with_base(vec![fleet_pool(of_types("spot", &types[..1])), app(12)], timeline, expect);
    passing_run(&merged(document.clone(), json!({"duration": "2h"})), 1);
    let gate = json!({"features": {"spotToSpotConsolidation": false}});
    passing_run(
        &merged(document, json!({"settings": gate, "expect": [equals("evictions", 0), equals("launches", 12)]})),
        1,
    );
}

#[test]
fn consolidation_keeps_a_spread_over_zones() {
    let spread = json!({"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "app"}}});
    let own =
        vec![fleet_pool(json!({})), deployment("app", 3, "100m", &json!({"topologySpreadConstraints": [spread]}))];
    passing_run(&with_base(own, json!([]), json!([equals("launches", 3), equals("evictions", 0)])), 1);
}

/// Takes three seconds over each job.
struct Slow;

impl fleetwright_actors::ports::Compute for Slow {
    fn run(&self, job: Box<dyn FnOnce() + Send>) {
        tokio::spawn(async {
            tokio::time::sleep(std::time::Duration::from_secs(3)).await;
            job();
        });
    }
}

#[test]
fn a_move_is_dropped_when_its_room_was_taken_during_the_search() {
    use crate::building::{deployment, fleet_pool, with_base};

    let first_eviction = |refill_at: Option<u64>| {
        let apps = [("large", "1100m"), ("small", "500m")].map(|(name, cpu)| deployment(name, 2, cpu, &json!({})));
        let scale =
            |at: u64, replicas| json!({"at": format!("{at}s"), "scale": {"name": "large", "replicas": replicas}});
        let counts =
            (240..360).map(|at| json!({"at": format!("{at}s"), "expect": [{"measure": "evictions", "atLeast": 0}]}));
        let timeline = Vec::from_iter(counts.chain([scale(240, 0)]).chain(refill_at.map(|at| scale(at, 2))));
        let mut document = with_base([&[fleet_pool(json!({}))], &apps[..]].concat(), timeline, json!([]));
        (document["duration"], document["settings"]) = (json!("6m"), json!({"provisioner": {"bidDeadline": "10s"}}));
        let slow = |wiring| fleetwright_actors::controller::Wiring { compute: std::sync::Arc::new(Slow), ..wiring };
        let report = crate::scenario(&document).run_rewired(1, &slow).unwrap();
        report.expectations.iter().position(|count| count.actual > Some(0.0)).map(|at| 240 + at as u64)
    };
    let unhindered = first_eviction(None).unwrap();
    // From the search until the last look before the drain.
    for lead in 7..=20 {
        assert_eq!(first_eviction(Some(unhindered - lead)), None, "{lead} s before");
    }
}
