//! Which types are sensible: CPU credits, accelerators, bare metal, generations and spot markets.

use std::time::Duration;

use fleetwright_engine::catalog::{CapacityType, Market};
use fleetwright_engine::price::Price;
use serde_json::json;

use crate::cluster::{Cluster, MARKET, Planned, TYPE, ZONE, asking, is_in, requiring};

const FAMILY: &str = "karpenter.k8s.aws/instance-family";
const CATEGORY: &str = "karpenter.k8s.aws/instance-category";

fn with_spot_prices(prices: &[(&str, f64)]) -> Market {
    let regional_spot_prices =
        prices.iter().map(|(name, price)| ((*name).to_owned(), Some(Price::near(*price)))).collect();
    Market { regional_spot_prices, ..MARKET.clone() }
}

/// One in which accelerators and bare metal are the cheapest by far.
fn bargains() -> Market {
    with_spot_prices(&[("inf1.2xlarge", 0.03), ("g4dn.2xlarge", 0.04), ("c6a.metal", 0.5), ("g4dn.metal", 0.5)])
}

/// The accelerators and the bare metal that the claims list, as planned types or as alternatives.
fn special_types(plan: &Planned) -> Vec<&str> {
    assert_eq!(plan.refused(), 0, "{}", plan.reason());
    let listed = plan.0.purchases.iter().flat_map(|purchase| &purchase.node.instance_types);
    let kinds = listed.map(|name| MARKET.instance_type(name).unwrap());
    let mut names = Vec::from_iter(
        kinds.filter(|own| own.is_metal() || own.accelerators().count() > 0).map(|own| own.name.as_str()),
    );
    names.sort_unstable();
    names.dedup();
    names
}

#[test]
fn a_burstable_type_is_bought_only_where_it_is_cheaper_with_its_credits() {
    let plan = |cpu| {
        Cluster::new()
            .pool("p", &["t3.medium", "c5.large"], json!({}))
            .pods("web", 1, asking(cpu, "2Gi", json!({})))
            .plan()
    };
    // t3.medium costs $0.0416 with a baseline of 0.4 CPUs, and c5.large $0.085.
    for (cpu, nodes, cents) in
        [("300m", "1 p/t3.medium", 0.0), ("1", "1 p/t3.medium", 3.0), ("1500m", "1 p/c5.large", 0.0)]
    {
        let plan = plan(cpu);
        assert_eq!((plan.nodes().as_str(), (plan.0.purchases[0].node.surplus * 100.0).round()), (nodes, cents));
    }
    let open = Cluster::new().pool("p", &[], requiring(&[])).pods("web", 40, asking("1", "1Gi", json!({}))).plan();
    let listed = Vec::from_iter(open.0.purchases.iter().map(|purchase| &purchase.node.instance_types[0]));
    assert!(open.refused() == 0 && listed.iter().all(|name| !name.starts_with('t')), "{listed:?}");
}

#[test]
fn t2_offers_only_its_baseline() {
    let plan =
        |cpu| Cluster::new().pool("p", &["t2.xlarge"], json!({})).pods("web", 4, asking(cpu, "1Gi", json!({}))).plan();
    assert_eq!(plan("400m").nodes(), "2 p/t2.xlarge");
    assert!(plan("1").reason().contains("has 0.9 CPUs"), "{}", plan("1").reason());
}

#[test]
fn plain_pods_get_no_accelerator_and_no_bare_metal_however_cheap() {
    let general = [is_in(CATEGORY, &["c", "m", "r"])];
    for (count, cpu, more) in [(200, "1", &[][..]), (4, "180", &[]), (4, "180", &general)] {
        let cluster = Cluster::new().pool("p", &[], requiring(more)).pods("web", count, asking(cpu, "1Gi", json!({})));
        assert_eq!(special_types(&cluster.plan_in(&bargains())), [""; 0]);
    }
}

#[test]
fn a_requirement_of_the_pool_or_the_pod_can_name_them() {
    for (requirement, bought) in [
        (is_in(FAMILY, &["c5", "inf1"]), "inf1.2xlarge"),
        (is_in(CATEGORY, &["c", "g"]), "g4dn.2xlarge"),
        (is_in(TYPE, &["c6a.48xlarge", "c6a.metal"]), "c6a.metal"),
        (json!({"key": "karpenter.k8s.aws/instance-gpu-count", "operator": "Exists"}), "g4dn.2xlarge"),
    ] {
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [requirement]}]});
        let affinity = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}});
        for (pool, pod) in [(requiring(&[requirement]), json!({})), (requiring(&[]), affinity)] {
            let cluster = Cluster::new().pool("p", &[], pool).pods("web", 1, asking("7", "1Gi", pod));
            assert_eq!(cluster.plan_in(&bargains()).nodes(), format!("1 p/{bought}"));
        }
    }
}

#[test]
fn plain_pods_fill_a_node_that_is_bought_for_its_gpu_and_no_other() {
    let gpu = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": "1", "nvidia.com/gpu": "1"}}}]});
    let cluster = Cluster::new().pool("p", &[], requiring(&[])).pods("train", 1, gpu).pods(
        "web",
        100,
        asking("1", "1Gi", json!({})),
    );
    let plan = cluster.plan_in(&bargains());
    let has_gpu = |name: &str| MARKET.instance_type(name).unwrap().gpu.is_some();
    let with_gpu =
        Vec::from_iter(plan.0.purchases.iter().filter(|own| own.node.instance_types.iter().any(|name| has_gpu(name))));
    assert!(matches!(with_gpu[..], [only] if only.pods.len() > 1), "{}", plan.nodes());
    assert!(special_types(&plan).iter().all(|name| has_gpu(name)));
}

#[test]
fn they_are_bought_if_nothing_else_fits_or_min_values_needs_them() {
    // c5 ends at 96 vCPUs, as c5.24xlarge and as c5.metal.
    let all_but = |name| json!({"key": TYPE, "operator": "NotIn", "values": [name]});
    let plan = |more| {
        Cluster::new()
            .pool("p", &[], requiring(&[is_in(FAMILY, &["c5"]), more]))
            .pods("web", 1, asking("90", "1Gi", json!({})))
            .plan()
    };
    assert_eq!(special_types(&plan(all_but("c5.large"))), [""; 0]);
    assert_eq!(special_types(&plan(all_but("c5.24xlarge"))), ["c5.metal"]);
    assert_eq!(special_types(&plan(json!({"key": TYPE, "operator": "Exists", "minValues": 2}))), ["c5.metal"]);
}

#[test]
fn the_newer_generation_wins_at_nearly_the_same_price() {
    // m6a costs 0.5% more than m5a, m6i the same as m5, and m7i 5% more than m6i.
    for (types, bought) in
        [(["m5a.large", "m6a.large"], 1), (["m5.large", "m6i.large"], 1), (["m6i.large", "m7i.large"], 0)]
    {
        let plan = Cluster::new().pool("p", &types, json!({})).pods("web", 1, asking("1", "1Gi", json!({}))).plan();
        assert_eq!(plan.nodes(), format!("1 p/{}", types[bought]));
    }
}

#[test]
fn a_calm_spot_type_is_worth_a_little_more() {
    let pool = requiring(&[is_in(TYPE, &["m6a.large", "m6i.large"])]);
    let cluster = Cluster::new().pool("p", &[], pool).pods("web", 1, asking("1", "1Gi", json!({})));
    for (calm_price, hours, bought) in [(0.0310, 200, "m6i"), (0.0330, 200, "m6a"), (0.0310, 0, "m6a")] {
        let market = Market {
            interruption_rates: [("m6a.large".to_owned(), 0.25), ("m6i.large".to_owned(), 0.025)].into(),
            interruption_cost: Duration::from_hours(hours),
            ..with_spot_prices(&[("m6a.large", 0.03), ("m6i.large", calm_price)])
        };
        assert_eq!(cluster.plan_in(&market).nodes(), format!("1 p/{bought}.large"));
    }
}

#[test]
fn a_zone_without_a_spot_market_gets_no_spot_price() {
    let mut market = with_spot_prices(&[("m5.large", 0.03)]);
    market.zones.get_mut("us-east-1a").unwrap().spot_prices.insert("m5.large".to_owned(), Price::near(0.04));
    for (zone, capacity_type) in [("us-east-1a", CapacityType::Spot), ("us-east-1b", CapacityType::OnDemand)] {
        let pod = asking("1", "1Gi", json!({"nodeSelector": {ZONE: zone}}));
        let plan = Cluster::new().pool("p", &[], requiring(&[])).pods("web", 1, pod).plan_in(&market);
        assert_eq!(plan.0.purchases[0].node.capacity_type, capacity_type);
    }
}

#[test]
fn the_network_bandwidth_is_that_of_karpenters_label() {
    let label = |name| {
        let labels = MARKET.instance_type(name).unwrap().labels();
        labels.get("karpenter.k8s.aws/instance-network-bandwidth").map(ToString::to_string).unwrap_or_default()
    };
    let types = ["g6e.48xlarge", "c6in.32xlarge", "p5.48xlarge", "m5.large", "c4.large"];
    assert_eq!(types.map(label), ["400000", "200000", "3200000", "750", ""]);
}
