//! Whatever the cause, nodes that serve are drained, and go a few at a time.

use fleetwright_actors::clients::cluster_info::ApiServerIdentity;
use fleetwright_actors::controller::Wiring;
use fleetwright_sim::scenario::Report;
use serde_json::{Value, json};

use crate::building::{annotated, budget, conditions, deployment, equals, events, fleet_pool, merged, with_base};
use crate::drains::times_of;
use crate::{failures, passing_run, scenario};

/// Ten pods that each fill a node, in a pool whose budget lets none go by choice.
pub fn ten_nodes(pool: Value, timeline: Value, expect: Value) -> Value {
    let pool = fleet_pool(merged(json!({"disruption": {"budgets": [{"nodes": "0"}]}}), pool));
    merged(
        with_base(vec![pool, deployment("app", 10, "1500m", &json!({}))], timeline, expect),
        json!({"duration": "50m"}),
    )
}

/// Its pods may be neither evicted nor disrupted.
fn protected(mut document: Value) -> Value {
    let all = document["manifests"].as_array_mut().unwrap();
    let app = annotated(all.pop().unwrap(), "karpenter.sh/do-not-disrupt", "true");
    all.extend([app, budget("app", 0)]);
    document
}

fn untouched() -> Value {
    json!([equals("launches", 10), equals("instances", 10), equals("runningPods", 10), equals("evictions", 0)])
}

pub fn expiring() -> Value {
    json!({"template": {"spec": {"expireAfter": "30m"}}})
}

fn lose_claims() -> Value {
    json!([{"at": "5m", "delete": {"kind": "NodeClaim", "name": "*", "force": true}}])
}

/// Each pod takes 30 s to stop, and stored times are cut to the second.
#[track_caller]
fn assert_one_at_a_time(report: &Report) {
    let ends = times_of(report, "InstanceTerminated");
    assert!(ends.len() >= 10 && ends.windows(2).all(|pair| pair[1] - pair[0] > 29.0), "{ends:?}");
}

#[test]
fn nodes_that_expire_together_under_a_closed_budget_go_one_at_a_time_and_no_pod_waits() {
    let expect = json!([{"measure": "longestWaitSeconds", "since": "5m", "atMost": 5}, equals("evictions", 10)]);
    assert_one_at_a_time(&passing_run(
        &merged(ten_nodes(expiring(), json!([]), expect), json!({"duration": "55m"})),
        1,
    ));
}

#[test]
fn a_node_that_is_about_to_expire_is_replaced_before_its_pods_are_evicted() {
    let pool = fleet_pool(json!({"template": {"spec": {"expireAfter": "40m", "terminationGracePeriod": "15m"}}}));
    let own = vec![pool, deployment("api", 3, "500m", &json!({}))];
    let wait = json!({"measure": "longestWaitSeconds", "since": "10m", "atMost": 5});
    let expect = json!([equals("launches", 2), wait, equals("runningPods", 3)]);
    passing_run(&merged(with_base(own, json!([]), expect), json!({"duration": "55m"})), 1);
}

#[test]
fn a_pool_whose_nodes_expire_before_they_have_booted_says_so_and_does_not_launch_without_end() {
    for life in ["0s", "30s"] {
        let own = vec![
            fleet_pool(json!({"template": {"spec": {"expireAfter": life}}})),
            deployment("a", 3, "500m", &json!({})),
        ];
        let warned =
            json!({"measure": "events", "where": {"kind": "NodePool", "reason": "ExpiresTooSoon"}, "atLeast": 1});
        let expect = json!([{"measure": "launches", "atMost": 25}, warned]);
        passing_run(&merged(with_base(own, json!([]), expect), json!({"duration": "40m"})), 1);
    }
}

#[test]
fn nodes_whose_claims_are_lost_get_new_ones_and_keep_their_protected_pods() {
    let mut expect = untouched();
    expect.as_array_mut().unwrap().push(equals("claims", 10));
    passing_run(&protected(ten_nodes(json!({}), lose_claims(), expect)), 1);
}

#[test]
fn nodes_that_kubernetes_deletes_for_their_lost_claims_go_one_at_a_time() {
    let expect = json!([equals("evictions", 10), equals("runningPods", 10), equals("instances", 10)]);
    assert_one_at_a_time(&passing_run(&ten_nodes(json!({}), lose_claims(), expect), 1));
}

#[test]
fn status_checks_that_fail_everywhere_end_nothing() {
    let timeline = json!([{"at": "5m", "fault": {"kind": "Impaired"}}]);
    let mut expect = untouched();
    expect.as_array_mut().unwrap().push(conditions("DisruptionPaused", "ManyNodesUnhealthy", 1));
    passing_run(&ten_nodes(json!({}), timeline, expect), 1);
}

#[test]
fn a_ready_node_that_fails_its_status_checks_is_drained_as_far_as_its_pods_allow() {
    let timeline = json!([{"at": "5m", "fault": {"kind": "Impaired", "count": 2}}]);
    let replaced = json!([equals("launches", 12), equals("instances", 10), equals("evictions", 2)]);
    passing_run(&ten_nodes(json!({}), timeline.clone(), replaced), 1);
    passing_run(&protected(ten_nodes(json!({}), timeline, untouched())), 1);
}

#[test]
fn maintenance_that_is_weeks_away_is_drift() {
    for is_announced in [true, false] {
        let timeline =
            json!([{"at": "5m", "fault": {"kind": "Maintenance", "delay": "336h", "announced": is_announced}}]);
        let waiting = json!([equals("launches", 10), conditions("Drifted", "ScheduledMaintenance", 10)]);
        passing_run(&ten_nodes(json!({}), timeline.clone(), waiting), 1);
        let rolled = json!([equals("launches", 20), {"measure": "longestWaitSeconds", "since": "4m", "atMost": 5}]);
        passing_run(&ten_nodes(json!({"disruption": {"budgets": [{"nodes": "10%"}]}}), timeline, rolled), 1);
    }
}

#[test]
fn a_deadline_that_ec2_confirms_passes_the_cap() {
    let timeline = json!([
        {"at": "5m", "fault": {"kind": "Maintenance", "delay": "10m"}},
        {"at": "6m", "expect": [equals("evictions", 10)]},
    ]);
    passing_run(&ten_nodes(json!({}), timeline, json!([equals("runningPods", 10)])), 1);
}

#[test]
fn messages_that_ec2_does_not_bear_out_end_nothing() {
    passing_run(&ten_nodes(json!({}), json!([{"at": "5m", "fault": {"kind": "FalseNotice"}}]), untouched()), 1);
}

#[test]
fn a_controller_that_is_pointed_at_another_clusters_api_server_ends_and_launches_nothing() {
    let starts = std::cell::Cell::new(0);
    // It comes back to a cluster that has no trace of the instances, as another cluster would not.
    let misdirected = |mut wiring: Wiring| {
        if starts.replace(starts.get() + 1) > 0 {
            let (url, authorities) = ("https://other.invalid".to_owned(), vec![b"another".to_vec()]);
            wiring.identity.api_server = ApiServerIdentity { url, authorities };
        }
        wiring
    };
    let timeline = json!([
        {"at": "5m", "crash": {"for": "1m"}},
        {"at": "5m1s", "delete": {"kind": "NodeClaim", "name": "*", "force": true}},
        {"at": "5m2s", "delete": {"kind": "Node", "name": "*", "force": true}},
    ]);
    let document = ten_nodes(json!({}), timeline, json!([equals("launches", 10), equals("instances", 10)]));
    let report = scenario(&document).run_rewired(1, &misdirected).unwrap();
    assert!(report.expectations.iter().all(|own| own.held), "{:#?}", failures(&report));
    passing_run(&merged(document, json!({"expect": [equals("launches", 20), equals("instances", 10)]})), 1);
}

#[test]
fn no_node_is_retired_while_a_list_keeps_failing() {
    let own =
        vec![fleet_pool(json!({"disruption": {"consolidateAfter": "2m"}})), deployment("app", 1, "1", &json!({}))];
    let timeline = json!([
        {"at": "3m", "scale": {"name": "app", "replicas": 0}},
        {"at": "4m", "throttledLists": {"percent": 100, "for": "10m"}},
        {"at": "4m", "cutOff": {"for": "10s"}},
        {"at": "13m", "expect": [equals("instances", 1), equals("taintedNodes", 0)]},
    ]);
    passing_run(&with_base(own, timeline, json!([equals("instances", 0)])), 1);
}

#[test]
fn a_pool_with_a_bad_schedule_says_so_stops_disrupting_and_goes_on_launching() {
    let budgets = json!([{"nodes": "0", "schedule": "61 * * * *", "duration": "1h"}]);
    let own = vec![fleet_pool(json!({})), deployment("app", 1, "1500m", &json!({}))];
    let timeline = json!([
        {"at": "2m", "patch": {"kind": "NodePool", "name": "*", "with": {"spec": {"disruption": {"budgets": budgets}}}}},
        {"at": "3m", "scale": {"name": "app", "replicas": 3}},
        {"at": "5m", "expect": [equals("runningPods", 3), conditions("DisruptionPaused", "Invalid", 1)]},
        {"at": "6m", "scale": {"name": "app", "replicas": 1}},
        {"at": "15m", "expect": [equals("instances", 3), events("NodePool", "Invalid")]},
        {"at": "15m", "apply": [fleet_pool(json!({}))]},
    ]);
    passing_run(&with_base(own, timeline, json!([equals("instances", 1)])), 1);
}

#[test]
fn drains_that_one_budget_has_blocked_do_not_all_go_on_at_once() {
    let timeline = json!([
        {"at": "0s", "apply": [budget("app", 0)]},
        {"at": "54m", "expect": [equals("taintedNodes", 10)]},
        {"at": "55m", "delete": {"kind": "PodDisruptionBudget", "name": "app"}},
    ]);
    let document = ten_nodes(expiring(), timeline, json!([equals("runningPods", 10)]));
    assert_one_at_a_time(&passing_run(&merged(document, json!({"duration": "70m"})), 1));
}

#[test]
fn maintenance_within_the_hour_still_leaves_the_time_to_buy_room_first() {
    let timeline = json!([{"at": "5m", "fault": {"kind": "Maintenance", "delay": "40m"}}]);
    let expect = json!([equals("evictions", 10), {"measure": "longestWaitSeconds", "since": "4m", "atMost": 5}]);
    passing_run(&ten_nodes(json!({}), timeline, expect), 1);
}

#[test]
fn a_pod_that_waits_for_room_still_gets_its_grace_period_before_the_deadline() {
    let pool = fleet_pool(json!({"template": {"spec": {"expireAfter": "10m", "terminationGracePeriod": "3m"}}}));
    let timeline = json!([{"at": "5m", "fault": {"kind": "NoCapacity"}}]);
    let own = vec![pool, deployment("app", 1, "1", &json!({}))];
    let report = passing_run(&with_base(own, timeline, json!([equals("evictions", 1)])), 1);
    assert!(times_of(&report, "Evicted")[0] + 29.0 < times_of(&report, "InstanceTerminated")[0]);
}
