//! Pods that must share a host with others.

use std::collections::BTreeSet;

use fleetwright_engine::schedule::Purchase;
use serde_json::{Value, json};

use crate::cluster::{Cluster, HOST, Planned, ZONE, asking, merged};

fn rule(field: &str, app: &str) -> Value {
    let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {field: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn plain(millicores: usize) -> Value {
    asking(&format!("{millicores}m"), "256Mi", json!({}))
}

fn beside(app: &str, millicores: usize) -> Value {
    merged(plain(millicores), rule("podAffinity", app))
}

fn spread(app: &str) -> Value {
    let selector = json!({"matchLabels": {"app": app}});
    let rule =
        json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    json!({"topologySpreadConstraints": [rule]})
}

fn four_cores() -> Cluster {
    Cluster::new().pool("p", &["c5.xlarge", "m5.xlarge"], json!({}))
}

fn apps(purchase: &Purchase) -> BTreeSet<&str> {
    purchase.pods.iter().map(|pod| pod.labels.get("app").unwrap().as_str()).collect()
}

/// Every pod is planned on a node that holds it, and each follower has a partner there.
#[track_caller]
fn assert_all_placed(plan: &Planned, pods: usize) {
    assert_eq!(plan.refused(), 0, "{}", plan.reason());
    assert_eq!(plan.0.purchases.iter().map(|purchase| purchase.pods.len()).sum::<usize>(), pods);
    for Purchase { pods, node, .. } in &plan.0.purchases {
        let requests: fleetwright_engine::resources::Resources = pods.iter().map(|pod| pod.class.requests).sum();
        assert!(requests.fits_in(&node.allocatable));
        for selector in pods.iter().filter_map(|pod| pod.class.host_affinity()).flatten() {
            assert!(pods.iter().any(|pod| selector.labels.matches(&pod.labels)));
        }
    }
}

fn size(at: usize) -> usize {
    100 + 150 * (at % 6)
}

fn pairs(count: usize, replicas: usize) -> Cluster {
    (0..count).fold(four_cores(), |cluster, at| {
        let partner = format!("db{at}");
        let follower = beside(&partner, size(2 * at + 1));
        cluster.pods(&partner, replicas, plain(size(2 * at))).pods(&format!("web{at}"), replicas, follower)
    })
}

#[test]
fn no_follower_loses_its_room_to_those_of_another_partner() {
    for (count, replicas) in [(3, 2), (75, 2), (10, 15)] {
        assert_all_placed(&pairs(count, replicas).plan(), 2 * count * replicas);
    }
    assert_eq!(pairs(3, 2).plan().nodes(), "2 p/c5.xlarge");
}

#[test]
fn chains_and_several_followers_of_one_partner_are_spread_with_it() {
    let mut cluster = four_cores();
    for at in 0..20 {
        let [first, second, third] = ["a", "b", "c"].map(|name| format!("{name}{at}"));
        let last_partner = if at % 2 == 0 { &first } else { &second };
        cluster = cluster
            .pods(&first, 5, plain(size(at)))
            .pods(&second, 7, beside(&first, size(at + 1)))
            .pods(&third, 6, beside(last_partner, size(at + 3)))
            .pods(&format!("own{at}"), 4, beside(&format!("own{at}"), size(at)));
    }
    assert_all_placed(&cluster.plan(), 20 * 22);
}

#[test]
fn a_small_follower_does_not_keep_a_large_one_from_its_partners() {
    let cluster = four_cores().pods("db", 2, plain(100)).pods("large", 1, beside("db", 3000));
    assert_all_placed(&cluster.pods("small", 3, beside("db", 1000)).plan(), 6);
}

#[test]
fn a_group_on_several_nodes_shares_them_only_if_its_followers_cannot_stray() {
    for (followers_keep_apart, groups_on_a_node) in [(false, 1), (true, 2)] {
        let mut cluster = four_cores();
        for at in 0..2 {
            let [cache, web] = ["cache", "web"].map(|name| format!("{name}{at}"));
            let apart = if followers_keep_apart { rule("podAntiAffinity", &web) } else { json!({}) };
            cluster = cluster.pods(&cache, 3, merged(plain(500), rule("podAntiAffinity", &cache)));
            cluster = cluster.pods(&web, 3, merged(beside(&cache, 500), apart));
        }
        let plan = cluster.plan();
        assert_all_placed(&plan, 12);
        assert!(plan.0.purchases.iter().all(|purchase| apps(purchase).len() == 2 * groups_on_a_node));
    }
}

#[test]
fn followers_of_a_partner_on_a_full_node_go_with_its_next_replica_or_are_told_why_not() {
    let running = merged(plain(1500), json!({"nodeName": "old"}));
    let cluster = four_cores().node("old", "2", json!({})).pods("db", 1, running).pods("web", 2, beside("db", 1000));
    let plan = cluster.plan();
    assert_eq!((plan.nodes().as_str(), plan.refused()), ("", 2));
    assert!(plan.reason().contains("a new node would have no such pod"), "{}", plan.reason());
    assert_all_placed(&cluster.pods("db", 1, plain(1500)).plan(), 3);
}

#[test]
fn followers_with_a_spread_over_zones_have_their_partners_launched_in_each() {
    for partners_rule in [json!({}), rule("podAntiAffinity", "db"), spread("db")] {
        for (partners, followers) in [(5, 2), (3, 3), (3, 6), (6, 9)] {
            let cluster = four_cores().pods("db", partners, merged(plain(250), partners_rule.clone()));
            let plan = cluster.pods("web", followers, merged(beside("db", 1500), spread("web"))).plan();
            assert_all_placed(&plan, partners + followers);
        }
    }
}

#[test]
fn followers_with_a_spread_over_zones_go_to_the_one_zone_of_their_partners() {
    for zone in ["us-east-1a", "us-east-1b", "us-east-1c"] {
        let cluster = four_cores().pods("db", 2, merged(plain(250), json!({"nodeSelector": {ZONE: zone}})));
        assert_all_placed(&cluster.pods("web", 3, merged(beside("db", 1500), spread("web"))).plan(), 5);
    }
}
