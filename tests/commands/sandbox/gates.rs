//! Static pools, overlays and buffers, with their CRDs on a real API server.

use serde_json::json;

use super::{Sandbox, condition};

#[test]
fn a_static_pool_is_scaled_by_its_subresource_and_overlays_and_buffers_take_effect() {
    let sandbox = Sandbox::start_set_to(
        "features: {staticCapacity: true, nodeOverlay: true, capacityBuffer: true}",
        &["-f", "manifests/gates.yaml"],
    );
    let types_in = |pool: &str| {
        Vec::from_iter(
            sandbox.alive().into_iter().filter(|own| own["nodePool"] == pool).map(|own| own["instanceType"].clone()),
        )
    };
    sandbox.until("the buffer has its room", || {
        condition(&sandbox.list("capacitybuffers")[0], "Provisioning")["status"] == "True"
    });
    assert_eq!(types_in("elastic"), [json!("m5.large"), json!("m5.large")]);
    assert_eq!(condition(&sandbox.list("nodeoverlays")[0], "Ready")["status"], "True");
    for replicas in [3, 1] {
        sandbox.kubectl(&["scale", "nodepool", "fixed", &format!("--replicas={replicas}")], "").text();
        sandbox.until(&format!("the static pool has {replicas} nodes"), || types_in("fixed").len() == replicas);
    }
    sandbox.until_nothing_leaks();
}

#[test]
#[ignore = "slow: waits for a round of status checks"]
fn a_reservation_is_used_first_and_instances_get_their_nodes_tags() {
    let sandbox = Sandbox::start(&["-f", "manifests/reserved.yaml"]);
    sandbox.until_running(5);
    assert_eq!(sandbox.launched().iter().filter(|instance| instance["capacityType"] == "reserved").count(), 3);
    sandbox.until("each instance is named", || {
        sandbox
            .launched()
            .iter()
            .all(|own| own["tags"]["Name"].is_string() && own["tags"]["karpenter.sh/nodeclaim"].is_string())
    });
    sandbox.fault("{kind: Maintenance, delay: 1h, count: 1, announced: false}");
    sandbox.until_event("NodeClaim", "InstanceUnhealthy", "maintenance");
}
