//! What the checks do not take on the controller's word, and whom an allowance leaves out.

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::names;
use serde_json::{Value, json};

use super::rig::{Rig, SETTLES_IN, claim_key, in_pool, replacing};
use crate::cluster::Writer;
use crate::promises::Promise;

#[tokio::test(start_paused = true)]
async fn a_promise_is_judged_only_once_things_have_been_settled_for_long_enough() {
    let mut rig = Rig::new();
    let unjudged =
        |rig: &Rig| Vec::from_iter(rig.observer.promises().iter().filter(|own| !own.judged).map(|own| own.name));
    rig.wait(SETTLES_IN - 5).await;
    assert_eq!(unjudged(&rig), [Promise::Progress, Promise::FixedPoint, Promise::NoLeftovers]);
    rig.wait(5).await;
    assert_eq!(unjudged(&rig), [Promise::FixedPoint, Promise::NoLeftovers]);
    rig.wait(8 * 60).await;
    assert_eq!(unjudged(&rig), []);
    rig.observer.conditions.disturb_until(rig.now());
    assert_eq!(unjudged(&rig).len(), 3);
}

#[tokio::test(start_paused = true)]
async fn progress_is_not_judged_for_a_pod_that_the_oracle_cannot_answer_for() {
    let mut rig = Rig::new();
    rig.patch(&Key::new(Kind::NodeClass, "default"), &json!({"spec": {"userData": "#!/bin/sh"}}), Writer::Other);
    rig.pod("web", "1");
    rig.explain("web");
    rig.settle().await;
    assert!(rig.result(Promise::Progress).not_judged_because.unwrap().ends_with("userData in a node class"));
}

#[tokio::test(start_paused = true)]
async fn progress_believes_no_refusal_and_no_status() {
    let mut rig = Rig::new();
    let refusal =
        json!({"type": "Ready", "status": "False", "reason": "No", "message": "", "lastTransitionTime": rig.now()});
    rig.patch(&Key::new(Kind::NodePool, "a"), &json!({"status": {"conditions": [refusal]}}), Writer::Controller);
    rig.pod("web", "1");
    rig.explain("web");
    rig.settle().await;
    rig.assert_broken(Promise::Progress, "a could launch c5.large (on-demand) in us-east-1a");
}

#[tokio::test(start_paused = true)]
async fn progress_holds_for_a_pod_that_no_offering_takes() {
    let requiring = |requirement: Value| json!({"template": {"spec": {"requirements": [requirement]}}});
    for (cpu, pod, pool) in [
        ("1950m", json!({}), json!({})),
        ("1", json!({"nodeSelector": {names::ZONE: "us-east-1f"}}), json!({})),
        ("1", json!({}), json!({"limits": {"memory": "3Gi"}})),
        ("1", json!({}), json!({"template": {"spec": {"taints": [{"key": "special", "effect": "NoSchedule"}]}}})),
        ("1", json!({}), requiring(json!({"key": names::INSTANCE_GENERATION, "operator": "Gt", "values": ["5"]}))),
        ("1", json!({}), requiring(json!({"key": names::INSTANCE_FAMILY, "operator": "Exists", "minValues": 3}))),
    ] {
        let mut rig = Rig::new();
        rig.patch_pool(&pool);
        rig.pod_with("web", cpu, &json!({"spec": pod}));
        rig.explain("web");
        rig.settle().await;
        let result = rig.result(Promise::Progress);
        assert!(result.held && result.judged, "{pod} in {pool}: {result:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn progress_reads_selectors_and_tolerations_from_the_pod_itself() {
    let terms = |terms: Value| {
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        json!({"affinity": {"nodeAffinity": required}, "tolerations": [{"operator": "Exists"}]})
    };
    let zone = |operator: &str| json!({"matchExpressions": [{"key": names::ZONE, "operator": operator, "values": ["us-east-1f"]}]});
    let tolerating = |toleration: Value| json!({"tolerations": [toleration]});
    for (pod, is_servable) in [
        (terms(json!([zone("In")])), false),
        (terms(json!([zone("In"), zone("NotIn")])), true),
        (tolerating(json!({"key": "special", "value": "yes"})), true),
        (tolerating(json!({"key": "special", "value": "no"})), false),
        (tolerating(json!({"key": "special", "operator": "Exists", "effect": "NoExecute"})), false),
    ] {
        let mut rig = Rig::new();
        let taint = json!({"key": "special", "value": "yes", "effect": "NoSchedule"});
        rig.patch_pool(&json!({"template": {"spec": {"taints": [taint]}}}));
        rig.pod_with("web", "1", &json!({"spec": pod}));
        rig.explain("web");
        rig.settle().await;
        assert_eq!(!rig.result(Promise::Progress).held, is_servable, "{pod}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_boot_hides_a_wrong_refusal_only_if_no_node_could_join_in_time() {
    for (delay, is_servable) in [("1m", true), ("1h", false)] {
        let mut rig = Rig::new();
        rig.start_fault(json!({"kind": "SlowBoot", "delay": delay}));
        rig.pod("web", "1");
        rig.explain("web");
        rig.settle().await;
        assert_eq!(!rig.result(Promise::Progress).held, is_servable, "{delay}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_boot_excuses_no_pod_that_comes_long_after_it() {
    let mut rig = Rig::new();
    rig.fault = Some(json!({"kind": "NeverJoins"}));
    rig.claim("spoilt", &json!({}));
    rig.launch("spoilt");
    rig.remove("spoilt");
    rig.wait(3 * 3600 + 5).await;
    rig.pod("web", "1");
    rig.settle().await;
    rig.assert_broken(Promise::Progress, "a pool could serve it");
}

#[tokio::test(start_paused = true)]
async fn progress_is_not_judged_while_a_servable_pod_that_came_late_is_kept_waiting() {
    let mut rig = Rig::new();
    rig.settle().await;
    rig.pod("web", "1");
    rig.wait(5 * 60).await;
    assert!(!rig.result(Promise::Progress).judged);
}

#[tokio::test(start_paused = true)]
async fn a_node_gets_three_unused_replacements_however_slowly_and_whatever_spoils_them() {
    let mut rig = Rig::new();
    rig.busy_node("old", "1", &json!({}));
    rig.add_condition("old", "Drifted", "AMIDrift");
    rig.fault = Some(json!({"kind": "UnknownDaemon", "percent": 20}));
    for name in ["first", "second", "third", "fourth"] {
        rig.assert_held(Promise::FixedPoint);
        rig.node(name, &replacing(name, "Drifted", &["old"]));
        rig.wait(3600).await;
        rig.retire(name, "Empty");
    }
    rig.assert_broken(Promise::FixedPoint, "which makes 4 times");
}

#[tokio::test(start_paused = true)]
async fn a_limit_is_overshot_by_no_more_moves_than_the_budget_lets_nodes_go() {
    for is_for_all_pools in [false, true] {
        let mut rig = Rig::new();
        rig.patch_pool(&json!({"disruption": {"budgets": [{"nodes": "50%"}]}}));
        match is_for_all_pools {
            true => rig.set("provisioner: {limits: {nodes: 4}}"),
            false => rig.patch_pool(&json!({"limits": {"nodes": 4}})),
        }
        let old = ["first", "second", "third", "fourth"];
        old.iter().for_each(|name| rig.node(name, &json!({})));
        rig.wait(310).await;
        for old in &old[..3] {
            rig.assert_held(Promise::Limits);
            let name = format!("for-{old}");
            rig.claim(&name, &replacing(&name, "Drifted", &[old]));
            rig.launch(&name);
        }
        rig.assert_broken(Promise::Limits, "pool a has 3 moves at once, where its budgets allow 2");
    }
}

#[tokio::test(start_paused = true)]
async fn an_expiry_excuses_nothing_in_another_pool() {
    let mut rig = Rig::new();
    rig.add_pool("b");
    rig.busy_node("old", "1", &json!({"spec": {"expireAfter": "30m"}}));
    rig.wait(1800).await;
    rig.remove("old");
    rig.busy_node("for-its-pod", "1", &in_pool("b"));
    rig.assert_held(Promise::FixedPoint);
    rig.busy_node("for-another-pod", "2", &in_pool("b"));
    rig.assert_broken(Promise::FixedPoint, "i-for-another-pod was launched");
}

#[tokio::test(start_paused = true)]
async fn an_interruption_must_be_a_real_one() {
    let mut rig = Rig::new();
    rig.busy_node("sound", "1", &json!({}));
    rig.settle().await;
    rig.order("sound", "Interrupted");
    let deadline = json!({"metadata": {"annotations": {names::TERMINATION_TIMESTAMP: rig.now()}}});
    rig.patch(&claim_key("sound"), &deadline, Writer::Controller);
    rig.delete(&claim_key("sound"), Writer::Controller);
    rig.delete_pod("sound", Writer::Controller);
    rig.assert_broken(Promise::FixedPoint, "began to be drained");
    rig.assert_broken(Promise::Consent, "deleted rather than evicted");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_down_uses_the_budget_up() {
    let mut rig = Rig::new();
    rig.patch_pool(&json!({"disruption": {"budgets": [{"nodes": "1"}]}}));
    ["down", "idle"].iter().for_each(|name| rig.node(name, &json!({})));
    rig.set_ready("down", "False");
    rig.wait(10).await;
    rig.order("idle", "Empty");
    rig.assert_broken(Promise::Consent, "2 nodes under disruption, and its budget allows 1");
}

#[tokio::test(start_paused = true)]
async fn a_node_gets_one_replacement_at_a_time() {
    for (second_move, words) in [("first", "one too many"), ("second", "are both replacements for old")] {
        let mut rig = Rig::new();
        rig.busy_node("old", "1", &json!({}));
        rig.claim("one", &replacing("first", "Drifted", &["old"]));
        rig.assert_held(Promise::OneHome);
        rig.claim("two", &replacing(second_move, "Drifted", &["old"]));
        rig.assert_broken(Promise::OneHome, words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_cannot_move_gets_no_node() {
    let mut rig = Rig::new();
    rig.busy_node("stuck", "1", &json!({}));
    rig.patch_pod("stuck", &json!({"metadata": {"annotations": {names::DO_NOT_DISRUPT: "true"}}}));
    rig.delete(&claim_key("stuck"), Writer::Other);
    rig.wait(10).await;
    rig.claim("new", &rig.bought_for(&["stuck"]));
    rig.assert_broken(Promise::OneHome, "1 places for 0 waiting pods");
}

#[tokio::test(start_paused = true)]
async fn a_move_that_has_lapsed_frees_no_room_under_a_limit() {
    let mut rig = Rig::new();
    rig.patch_pool(&json!({"limits": {"nodes": 2}}));
    ["first", "second"].iter().for_each(|name| rig.busy_node(name, "1", &json!({})));
    rig.node("unused", &replacing("lapsed", "Drifted", &["first"]));
    rig.wait(320).await;
    rig.assert_held(Promise::Limits);
    rig.node("new", &replacing("fresh", "Drifted", &["second"]));
    rig.assert_broken(Promise::Limits, "has 3 nodes, and its limit is 2 nodes");
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_is_made_after_an_edit_is_held_to_the_new_limit() {
    let mut rig = Rig::new();
    rig.node("first", &json!({}));
    rig.patch_pool(&json!({"limits": {"nodes": 1}}));
    rig.wait(10).await;
    rig.node("second", &json!({}));
    rig.assert_broken(Promise::Limits, "has 2 nodes, and its limit is 1 nodes");
}
