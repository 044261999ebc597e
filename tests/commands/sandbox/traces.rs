//! The span trees, as a collector receives them.

use nix::sys::signal::{Signal, kill};

use super::collector::{Collector, Span};
use super::{Sandbox, sum_of};
use crate::manifest;

const CLAIM: &str = "batch/auction/award/claim";
const SECRET: &str = "hunter2-in-user-data";

fn start(protocol: &'static str, more: &[(&str, &str)], arguments: &[&str]) -> (Collector, Sandbox) {
    let collector = Collector::start(protocol);
    let own = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
        ("OTEL_BSP_SCHEDULE_DELAY", "200"),
    ];
    let sandbox = Sandbox::start_in(&[&own, more].concat(), arguments);
    (collector, sandbox)
}

#[track_caller]
fn until_at(sandbox: &Sandbox, collector: &Collector, path: &str, is_wanted: impl Fn(&Span) -> bool) -> Span {
    sandbox.until(&format!("a span is at {path}"), || collector.at(path).iter().any(&is_wanted));
    collector.at(path).into_iter().find(is_wanted).unwrap()
}

fn a_fallback_a_scale_up_and_a_drain_are_traced(protocol: &'static str) {
    let (collector, sandbox) = start(protocol, &[("OTEL_RESOURCE_ATTRIBUTES", "team=platform")], &[]);
    let user_data = serde_json::json!({"spec": {"userData": format!("#!/bin/bash\necho {SECRET}")}}).to_string();
    sandbox.kubectl(&["patch", "ec2nodeclass", "default", "--type=merge", "-p", &user_data], "").text();
    sandbox.fault("{kind: LaunchError, code: UnauthorizedOperation, match: {zone: us-east-1a}}");
    sandbox.apply(&manifest("zone-fallback").replace("replicas: 2", "replicas: 1"));
    sandbox.until_running(1);
    let find = |path: &str, is_wanted: &dyn Fn(&Span) -> bool| until_at(&sandbox, &collector, path, is_wanted);

    let binding = find(&format!("{CLAIM}/binding"), &|span| span.get("fleetwright.nodepool") == "fallback");
    let in_trace = |path: &str| find(path, &|span| span.trace == binding.trace);
    assert!(binding.get("fleetwright.pod_names").starts_with("default/web-"));
    assert_eq!(
        ["service.name", "k8s.cluster.name", "team"].map(|key| binding.get(key)),
        ["fleetwright", "sandbox", "platform"]
    );
    let bid = |pool: &str| {
        find("batch/auction/bid", &|span| span.trace == binding.trace && span.get("fleetwright.nodepool") == pool)
    };
    assert!(bid("primary").get("fleetwright.refusal").contains("UnauthorizedOperation"));
    for key in ["fleetwright.price_per_hour", "fleetwright.mailbox.wait_seconds"] {
        assert!(bid("fallback").get(key).parse::<f64>().unwrap() > 0.0);
    }
    let call = in_trace(&format!("{CLAIM}/launch/enqueue/fleet/EC2.CreateFleet"));
    assert_eq!(
        ["rpc.system", "rpc.method", "cloud.region"].map(|key| call.get(key)),
        ["aws-api", "CreateFleet", "us-east-1"]
    );
    let stages = ["registration", "initialization"].map(|stage| in_trace(&format!("{CLAIM}/{stage}")));
    assert_eq!(stages[0].get("host.id"), sandbox.launched()[0]["id"]);
    // The simulated instance boots for five seconds, so the stages cover the wait and not only their writes.
    assert!(stages[0].seconds + stages[1].seconds > 1.0);

    let failure = find(&format!("{CLAIM}/launch"), &|span| {
        span.get("fleetwright.nodepool") == "primary" && span.get("error.type") == "LaunchRefused"
    });
    find(&format!("{CLAIM}/launch/enqueue/fleet"), &|span| {
        span.trace == failure.trace && span.get("error.type") == "UnauthorizedOperation"
    });
    find("batch", &|span| span.links.contains(&failure.id));

    sandbox.kubectl(&["delete", "nodeclaim", binding.get("fleetwright.nodeclaim"), "--wait=false"], "").text();
    let retirement =
        find("retirement", &|span| span.get("fleetwright.nodeclaim") == binding.get("fleetwright.nodeclaim"));
    assert_eq!((retirement.get("fleetwright.cause"), &retirement.links), ("Deleted", &vec![binding.parent.clone()]));
    let of_drain = |path: &str| find(&format!("retirement/{path}"), &|span| span.trace == retirement.trace);
    assert_eq!(
        format!("default/{}", of_drain("drain/evict").get("k8s.pod.name")),
        binding.get("fleetwright.pod_names")
    );
    ["cordon", "termination/enqueue/terminations/EC2.TerminateInstances", "release"]
        .into_iter()
        .for_each(|path| _ = of_drain(path));

    assert!(sandbox.log().iter().any(|line| line["trace_id"] == binding.trace
        && line["fields"]["reason"] == "Registered"
        && line["actor"] == "claim"));
    assert!(!format!("{:?}", collector.spans()).contains(SECRET));
}

#[test]
fn over_grpc() {
    a_fallback_a_scale_up_and_a_drain_are_traced("grpc");
}

#[test]
#[ignore = "slow: the same story in another encoding"]
fn over_http_as_protobuf() {
    a_fallback_a_scale_up_and_a_drain_are_traced("http/protobuf");
}

#[test]
#[ignore = "slow: the same story in another encoding"]
fn over_http_as_json() {
    a_fallback_a_scale_up_and_a_drain_are_traced("http/json");
}

#[test]
#[ignore = "slow: waits for a slow boot and a roll"]
fn a_trace_survives_a_crash_and_a_roll_is_one_trace_from_decision_to_termination() {
    let (collector, sandbox) = start("grpc", &[], &[]);
    sandbox.fault("{kind: SlowBoot, delay: 15s}");
    let bare = manifest("slow-gpu-boot");
    let (pool, pod) = bare.split_once("---").unwrap();
    let pod: serde_json::Value = serde_saphyr::from_str(pod).unwrap();
    let template = serde_json::json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
    let spec = serde_json::json!({"selector": {"matchLabels": pod["metadata"]["labels"]}, "template": template});
    sandbox.apply(pool);
    sandbox.apply(
        &serde_json::json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "cuda"}, "spec": spec})
            .to_string(),
    );
    let launch = until_at(&sandbox, &collector, &format!("{CLAIM}/launch"), |_| true);
    kill(sandbox.pid("controller"), Signal::SIGKILL).unwrap();
    sandbox.fault("{kind: Clear}");
    let later = until_at(&sandbox, &collector, &format!("{CLAIM}/initialization"), |span| span.trace == launch.trace);
    assert_ne!(later.get("service.instance.id"), launch.get("service.instance.id"));

    sandbox.until_running(1);
    sandbox
        .kubectl(
            &[
                "patch",
                "nodepool",
                "gpu",
                "--type=merge",
                "-p",
                r#"{"spec": {"template": {"metadata": {"labels": {"era": "2"}}}}}"#,
            ],
            "",
        )
        .text();
    let end = until_at(&sandbox, &collector, "disruption/retirement/release", |_| true);
    for path in ["", "/award/claim/initialization", "/retirement/confirmation", "/retirement/drain/evict"] {
        until_at(&sandbox, &collector, &format!("disruption{path}"), |span| span.trace == end.trace);
    }
    assert_eq!(collector.at("disruption")[0].get("fleetwright.cause"), "Drifted");
}

#[test]
#[ignore = "slow: a control plane of its own"]
fn a_trace_that_is_not_sampled_has_no_span_at_any_stage() {
    let (collector, mut sandbox) = start(
        "http/protobuf",
        &[("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0")],
        &[],
    );
    sandbox.apply_example("daemon-overhead");
    sandbox.until_running(1);
    assert!(
        sandbox.list("nodeclaims")[0]["metadata"]["annotations"]["fleetwright.io/traceparent"]
            .as_str()
            .unwrap()
            .ends_with("-00")
    );
    sandbox.stop();
    assert!(collector.spans().is_empty());
}

#[test]
#[ignore = "slow: waits for exports to time out"]
fn a_collector_that_never_answers_costs_only_spans_which_are_counted() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", mute.local_addr().unwrap());
    let sandbox = Sandbox::start_in(
        &[
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &url),
            ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "3000"),
        ],
        &[],
    );
    sandbox.apply_example("workers");
    sandbox.until_running(4);
    for reason in ["queue_full", "export_failed"] {
        sandbox.until(reason, || sum_of(&sandbox.metrics(), "fleetwright_spans_dropped_total", &[reason]) > 0.0);
    }
    assert_eq!(
        (sum_of(&sandbox.metrics(), "fleetwright_spans_exported_total", &[]), sandbox.launched().len()),
        (0.0, 4)
    );
}
