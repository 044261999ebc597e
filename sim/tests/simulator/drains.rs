//! Expiry, and drains that cannot end.

use fleetwright_sim::scenario::Report;
use serde_json::{Value, json};

use crate::building::{budget, conditions, deployment, equals, fleet_pool, manifests, merged, with_base};
use crate::passing_run;

pub fn times_of(report: &Report, what: &str) -> Vec<f64> {
    report.timeline.iter().filter(|entry| entry.what == what).map(|entry| entry.at).collect()
}

/// The case with `db` held by its budget, by two budgets that each would let it go, and by its annotation.
fn pinned_db() -> [Vec<Value>; 3] {
    let [pool, own, db, rest @ ..] = &manifests("blocked-expiry")[..] else { unreachable!() };
    let protected =
        json!({"spec": {"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}});
    let second = merged(budget("db", 1), json!({"metadata": {"name": "second"}}));
    [vec![own.clone(), db.clone()], vec![budget("db", 1), second, db.clone()], vec![merged(db.clone(), protected)]]
        .map(|own| [vec![pool.clone()], own, rest.to_vec()].concat())
}

#[test]
#[ignore = "slow: simulates a day"]
fn behind_a_drain_that_is_blocked_for_a_day_the_instances_stay_few() {
    for (variant, own) in pinned_db().into_iter().enumerate() {
        let minutes = if variant == 0 { 24 * 60 } else { 30 };
        let looks = (1..minutes)
            .map(|minute| json!({"at": format!("{minute}m"), "expect": [{"measure": "instances", "atMost": 3}]}));
        // A node lives for 90 s, and its replacement is launched in the last twentieth of that.
        let most_launches = minutes * 60 * 20 / (90 * 19) + 1;
        let expect = json!([{"measure": "runningPods", "where": {"app": "db"}, "equals": 1}, {"measure": "launches", "atLeast": minutes / 2, "atMost": most_launches}]);
        let document = merged(
            with_base(own, Vec::from_iter(looks), expect),
            json!({"duration": format!("{minutes}m"), "bootTime": "5s"}),
        );
        let report = passing_run(&document, 1);
        assert!(!report.timeline.iter().any(|entry| entry.what == "Evicted" && entry.subject.starts_with("Pod db")));
    }
}

#[test]
fn a_grace_period_forces_a_pinned_pod_out_to_a_node_that_was_bought_just_before() {
    for mut own in pinned_db() {
        own.retain(|object| !["api", "dns"].contains(&object["metadata"]["name"].as_str().unwrap()));
        own[0] = merged(
            own[0].clone(),
            json!({"spec": {"template": {"spec": {"expireAfter": "20m", "terminationGracePeriod": "10m"}}}}),
        );
        let timeline = json!([{"at": "27m", "expect": [equals("launches", 1), conditions("Drained", "Blocked", 1)]}]);
        let expect = json!([equals("launches", 2), equals("instances", 1), {"measure": "longestWaitSeconds", "since": "5m", "atMost": 2}]);
        let report = passing_run(&merged(with_base(own, timeline, expect), json!({"duration": "32m"})), 1);
        // The pod has its own 30 seconds before the deadline.
        let due = times_of(&report, "DisruptionTerminating")[0] + 570.0;
        assert!(matches!(times_of(&report, "Disrupted")[..], [at] if (at - due).abs() < 2.0));
    }
}

#[test]
fn daemons_leave_last_and_critical_pods_after_ordinary_ones() {
    let mut daemon = deployment("logs", 0, "10m", &json!({}));
    (daemon["kind"], daemon["spec"]["replicas"]) = (json!("DaemonSet"), Value::Null);
    let critical = deployment("dns", 1, "10m", &json!({"priorityClassName": "system-cluster-critical"}));
    let own = vec![fleet_pool(json!({})), daemon, critical, deployment("app", 1, "10m", &json!({}))];
    let report =
        passing_run(&with_base(own, json!([{"at": "3m", "delete": {"kind": "NodeClaim", "name": "*"}}]), json!([])), 1);
    let evicted = report.timeline.iter().filter(|entry| entry.what == "Evicted");
    assert_eq!(
        Vec::from_iter(evicted.map(|entry| entry.subject.split('-').next().unwrap())),
        ["Pod app", "Pod dns", "Pod logs"]
    );
}

#[test]
fn one_stalled_drain_does_not_use_up_a_small_pools_budget() {
    let pool = fleet_pool(json!({"disruption": {"budgets": null}}));
    let own = vec![pool, deployment("db", 1, "1500m", &json!({})), budget("db", 0)];
    let timeline = json!([
        {"at": "2m", "delete": {"kind": "NodeClaim", "name": "*"}},
        {"at": "2m", "apply": [deployment("app", 4, "1500m", &json!({}))]},
        {"at": "3m", "scale": {"name": "app", "replicas": 0}},
        {"at": "3m55s", "expect": [equals("instances", 5)]},
        {"at": "8m", "expect": [equals("instances", 1), conditions("Drained", "Blocked", 1)]},
    ]);
    passing_run(&with_base(own, timeline, json!([])), 1);
}

#[test]
fn two_hundred_blocked_drains_delay_neither_a_launch_nor_another_pools_consolidation() {
    let seconds = |is_blocked: bool| {
        let mut own = manifests("workers");
        (own[0]["spec"]["limits"], own[1]["spec"]["replicas"]) = (json!({}), json!(200));
        let types = json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large", "m5.2xlarge"]}, {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}]);
        own.extend([budget("worker", 0), fleet_pool(json!({"template": {"spec": {"requirements": types}}}))]);
        let block = json!({"at": "2m", "delete": {"kind": "NodeClaim", "name": "workers-*"}});
        let mut timeline = vec![
            json!({"at": "6m", "apply": [deployment("app", 7, "1", &json!({}))]}),
            json!({"at": "9m", "scale": {"name": "app", "replicas": 1}}),
        ];
        timeline.extend(is_blocked.then_some(block));
        let expect = json!([
            conditions("Drained", "Blocked", if is_blocked { 200 } else { 0 }),
            equals("launches", 202),
            equals("instances", 201)
        ]);
        let report =
            passing_run(&merged(with_base(own, timeline, expect), json!({"duration": "13m", "watchDelay": "0s"})), 1);
        let launches = times_of(&report, "InstanceLaunched");
        [launches[200] - 360.0, launches[201] - 540.0]
    };
    let (blocked, free) = (seconds(true), seconds(false));
    println!("simulated seconds to a launch and to a consolidation: {blocked:?} with blocked drains, {free:?} without");
    // The calls take random times, and surveys are two seconds apart.
    assert!(blocked[0] <= free[0] + 0.1 && blocked[1] <= free[1] + 2.1, "{blocked:?} against {free:?}");
}

#[test]
fn with_a_lead_nodes_that_were_born_together_are_replaced_in_turn_before_they_expire() {
    let pool = fleet_pool(json!({"template": {"spec": {"expireAfter": "1h"}}}));
    let expect = json!([equals("launches", 20), equals("instances", 10), {"measure": "longestWaitSeconds", "since": "5m", "atMost": 2}]);
    let timeline = json!([{"at": "39m", "expect": [equals("launches", 10)]}, {"at": "40m30s", "expect": [equals("launches", 13)]}]);
    let document = with_base(vec![pool, manifests("fleet").remove(1)], timeline, expect);
    passing_run(&merged(document, json!({"duration": "70m", "settings": {"disruption": {"expiryLead": "20m"}}})), 1);
}

#[test]
fn a_protected_pod_that_lands_at_the_last_moment_keeps_its_node() {
    let protected =
        json!({"spec": {"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}}});
    let own = vec![
        fleet_pool(json!({})),
        deployment("app", 1, "1", &json!({})),
        merged(deployment("late", 0, "1", &json!({})), protected),
    ];
    let run = |more: &[Value], expect: Value| {
        let timeline = [&[json!({"at": "3m", "scale": {"name": "app", "replicas": 0}})], more].concat();
        passing_run(&merged(with_base(own.clone(), timeline, expect), json!({"duration": "6m"})), 1)
    };
    let deleted_at = (times_of(&run(&[], json!([])), "DisruptionTerminating")[0] * 1000.0) as u64;
    let mut cancelled = 0;
    // Around the taint, which comes five seconds before the deletion. A pod is bound half a second after it is made.
    for at in (deleted_at - 5900..deleted_at - 4900).step_by(50) {
        let land = json!({"at": format!("{at}ms"), "scale": {"name": "late", "replicas": 1}});
        let expect = json!([
            equals("runningPods", 1),
            equals("instances", 1),
            equals("evictions", 0),
            equals("taintedNodes", 0)
        ]);
        cancelled += times_of(&run(&[land], expect), "DisruptionBlocked").len();
    }
    assert!(cancelled > 0);
}

#[test]
fn the_budget_of_a_pod_that_tolerates_every_taint_keeps_its_node() {
    let db = deployment("db", 1, "1", &json!({"tolerations": [{"operator": "Exists"}]}));
    let edited = fleet_pool(json!({"template": {"metadata": {"labels": {"edited": "yes"}}}}));
    let timeline = json!([
        {"at": "2m", "apply": [edited]},
        {"at": "10m", "expect": [equals("launches", 1), conditions("Retained", "Blocked", 1)]},
        {"at": "10m", "apply": [budget("db", 1)]},
    ]);
    let expect = json!([equals("launches", 2), equals("instances", 1), equals("runningPods", 1)]);
    passing_run(&with_base(vec![fleet_pool(json!({})), db, budget("db", 0)], timeline, expect), 1);
}

#[test]
fn a_workloads_last_ready_pod_waits_for_another_but_not_for_good() {
    // Only one of these finds a zone, so its sibling is never Ready.
    let term = json!({"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": {"app": "lame"}}});
    let lame = json!({"nodeSelector": {"topology.kubernetes.io/zone": "us-east-1a"}, "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let apps = [("pair", 2, json!({})), ("single", 1, json!({})), ("lame", 2, lame)];
    let own = apps.iter().map(|(name, replicas, extra)| deployment(name, *replicas, "100m", extra));
    let timeline = json!([{"at": "3m", "fault": {"kind": "NewImage"}}]);
    let report = passing_run(
        &with_base(own.chain([fleet_pool(json!({}))]).collect(), timeline, json!([equals("evictions", 4)])),
        1,
    );
    let evicted = |app: &str| {
        let own = report.timeline.iter().filter(|entry| entry.what == "Evicted" && entry.subject.starts_with(app));
        Vec::from_iter(own.map(|entry| entry.at - times_of(&report, "Evicted")[0]))
    };
    // Calls that go out together are answered within 20 ms, and a simulated pod is Ready 5.5 s after it is made.
    let (pair, single, lame) = (evicted("Pod pair"), evicted("Pod single"), evicted("Pod lame"));
    assert!(single[0] < 0.02 && pair[0] < 0.02 && (5.0..7.0).contains(&pair[1]), "{pair:?} {single:?}");
    assert!((119.0..121.0).contains(&lame[0]), "{lame:?}");
}

#[test]
fn unhealthy_nodes_are_replaced_unless_many_are() {
    for (repairs, count, dead_left, pauses) in [(true, 2, 0, 0), (false, 2, 2, 0), (true, 5, 5, 1)] {
        // Its pods stay on a node that is down, so that it never goes for being empty.
        let app = deployment(
            "app",
            10,
            "1500m",
            &json!({"tolerations": [{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}]}),
        );
        let timeline = json!([{"at": "3m", "fault": {"kind": "KubeletRestart", "count": count}}]);
        let paused =
            json!({"measure": "conditions", "where": {"type": "DisruptionPaused", "status": "True"}, "equals": pauses});
        let expect = json!([equals("runningPods", 10 - dead_left), equals("instances", 10), paused]);
        let document = with_base(vec![fleet_pool(json!({})), app], timeline, expect);
        passing_run(
            &merged(document, json!({"duration": "1h", "settings": {"disruption": {"nodeRepair": repairs}}})),
            1,
        );
    }
}

#[test]
fn a_node_is_not_repaired_for_as_long_as_it_has_the_annotation() {
    let stays = json!({"tolerations": [{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}]});
    let annotate = |at: &str, value: Value| {
        let with = json!({"metadata": {"annotations": {"karpenter.sh/do-not-repair": value}}});
        json!({"at": at, "patch": {"kind": "Node", "name": "*", "with": with}})
    };
    for kind in ["KubeletRestart", "Impaired"] {
        let timeline = json!([
            annotate("2m", "true".into()),
            {"at": "3m", "fault": {"kind": kind, "count": 1}},
            {"at": "50m", "expect": [equals("launches", 5), equals("instances", 5)]},
            annotate("50m", Value::Null),
        ]);
        let own = vec![fleet_pool(json!({})), deployment("app", 5, "1500m", &stays)];
        let document =
            with_base(own, timeline, json!([equals("launches", 6), equals("instances", 5), equals("runningPods", 5)]));
        passing_run(&merged(document, json!({"duration": "1h", "settings": {"disruption": {"nodeRepair": true}}})), 1);
    }
}

#[test]
fn a_repair_that_was_cut_short_costs_a_later_drain_none_of_its_time() {
    let stays = json!({"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]});
    let own = vec![fleet_pool(json!({})), deployment("app", 1, "1500m", &stays), budget("app", 0)];
    // The repair is due half an hour after the kubelet goes down, and the API server fails just then.
    for seed in 1..=6 {
        let timeline = json!([
            {"at": "3m", "fault": {"kind": "KubeletRestart", "down": "1802s"}},
            {"at": "32m55s", "flakyApi": {"percent": 100, "for": "30s"}},
            {"at": "36m", "delete": {"kind": "NodeClaim", "name": "*"}},
        ]);
        let document = with_base(own.clone(), timeline, json!([]));
        let report = passing_run(
            &merged(document, json!({"duration": "40m", "settings": {"disruption": {"nodeRepair": true}}})),
            seed,
        );
        assert!(times_of(&report, "InstanceTerminated").iter().all(|at| *at < 2160.0), "seed {seed}");
    }
}

#[test]
fn an_instance_outlasts_its_drain_until_its_volumes_detach_or_the_wait_is_over() {
    let own = vec![fleet_pool(json!({})), deployment("app", 1, "1", &json!({}))];
    let start = passing_run(&merged(with_base(own.clone(), json!([]), json!([])), json!({"duration": "2m"})), 1);
    let named = |what: &str| &start.timeline.iter().find(|entry| entry.what == what).unwrap().subject;
    let (node, claim) =
        (format!("{}.ec2.internal", named("InstanceLaunched")), named("Launched").replace("NodeClaim ", ""));
    let attachment = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "data"},
        "spec": {"attacher": "ebs.csi.aws.com", "nodeName": node, "source": {"persistentVolumeName": "data"}},
    });
    for (detached_at, ends_at) in [("6m", 360.0), ("20m", 780.0)] {
        let timeline = json!([
            {"at": "2m", "apply": [attachment]},
            {"at": "3m", "delete": {"kind": "NodeClaim", "name": claim}},
            {"at": detached_at, "delete": {"kind": "VolumeAttachment", "name": "data"}},
        ]);
        let report = passing_run(&with_base(own.clone(), timeline, json!([equals("runningPods", 1)])), 1);
        let ended = times_of(&report, "InstanceTerminated");
        assert!(ended.len() == 1 && (ends_at..ends_at + 60.0).contains(&ended[0]), "{ended:?}");
    }
}
