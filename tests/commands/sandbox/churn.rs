//! Rounds of churn, after each of which the cluster is as it was. So must the controller be.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Sandbox, client, sum_of};
use crate::{manifest, needed_variable};

/// An interruption can spoil a roll's move, and a round should not wait minutes for the next.
const SETTINGS: &str = "
    launcher: {keepTemplatesFor: 10s}
    disruption: {nominationWindow: 2s, moveLapsesAfter: 20s, halt: {first: 5s, longest: 10s}}";
const FEWEST_ROUNDS: usize = 12;
const STEADY_PODS: usize = 2;
const PASSING_APPS: usize = 6;

/// By name, an amount and by how much it may vary.
type Sample = BTreeMap<&'static str, (f64, f64)>;

fn templates(sandbox: &Sandbox) -> usize {
    let call =
        client().post(sandbox.variable("AWS_ENDPOINT_URL")).body("Action=DescribeLaunchTemplates&Version=2016-11-15");
    call.send().unwrap().error_for_status().unwrap().text().unwrap().matches("<launchTemplateName>").count()
}

fn mebibytes(sandbox: &Sandbox) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", sandbox.pid("controller"))).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    resident.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

fn median(amounts: &[f64]) -> f64 {
    let mut sorted = amounts.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

fn sample(sandbox: &Sandbox) -> Sample {
    let metrics = sandbox.metrics();
    // Counters and histograms appear as they first count, and have no label that names a pod, a node or a claim.
    let series = metrics.lines().filter(|line| !line.starts_with('#'));
    let (passing, lasting): (Vec<_>, Vec<_>) =
        series.partition(|line| line.contains("passing-") || line.contains("node_name="));
    Sample::from([
        ("actors", (sum_of(&metrics, "fleetwright_actors", &[]), 0.0)),
        ("tasks", (sum_of(&metrics, "fleetwright_actor_tasks", &[]), 4.0)),
        ("mail", (sum_of(&metrics, "fleetwright_actor_mailbox_depth", &[]), 4.0)),
        ("objects' series", (passing.len() as f64, 0.0)),
        // A call to AWS that is first made late brings a histogram of some forty.
        ("other series", (lasting.len() as f64, 200.0)),
        ("templates", (templates(sandbox) as f64, 1.0)),
    ])
}

/// Workloads come and go with their nodes, a spot node is taken away, and an edit to the class rolls the others.
fn churn(sandbox: &Sandbox, round: usize) {
    let edit = json!({"spec": {"tags": {"round": round.to_string()}}}).to_string();
    sandbox.kubectl(&["patch", "ec2nodeclass", "default", "--type=merge", "-p", &edit], "").text();
    let workload = manifest("workers").split("---").nth(1).unwrap().replace("replicas: 4", "replicas: 1");
    let app = |at: usize, cpu: &str| {
        let named = workload.replace("worker}", &format!("passing-{round}-{at}}}")).replace("1500m", cpu);
        named.replace("1Gi", &format!("{}Mi", 100 + round * PASSING_APPS + at))
    };
    let apps = Vec::from_iter((0..PASSING_APPS).map(|at| app(at, "1500m"))).join("---");
    sandbox.apply(&apps);
    sandbox.until_running(STEADY_PODS + PASSING_APPS);
    let refused = app(PASSING_APPS, "9000");
    sandbox.apply(&refused);
    sandbox.fault("{kind: SpotInterruption, count: 1}");
    let of_refused = format!("passing-{round}-{PASSING_APPS}-");
    sandbox.until("the pod that fits no node has been refused", || {
        sandbox.list("events").iter().any(|event| {
            event["involvedObject"]["name"].to_string().contains(&of_refused)
                && event["message"].to_string().contains("CPU")
        })
    });
    sandbox.kubectl(&["delete", "-f", "-"], &format!("{apps}---{refused}")).text();
    sandbox.until("only the steady pods' nodes are left, all of this round", || {
        let alive = sandbox.alive();
        alive.len() == STEADY_PODS
            && alive.iter().all(|instance| instance["tags"]["round"] == round.to_string().as_str())
            && sandbox.list("nodes,nodeclaims").len() == 2 * STEADY_PODS
    });
    sandbox.until_running(STEADY_PODS);
}

fn assert_level_under_churn(lasts: Duration) {
    let sandbox = Sandbox::start_set_to(SETTINGS, &["--boot-time=1s"]);
    let pool = manifest("workers")
        .replace("[on-demand]", "[spot, on-demand]")
        .replace("30s", "0s")
        .replace("cpu: 20", "cpu: 200");
    sandbox.apply(&pool.replace(r#""1""#, "100%").replace("replicas: 4", &format!("replicas: {STEADY_PODS}")));
    let began = Instant::now();
    let (mut samples, mut memory) = (Vec::new(), Vec::new());
    while samples.len() < FEWEST_ROUNDS || began.elapsed() < lasts {
        churn(&sandbox, samples.len());
        // Once a round and before the scrape, since the allocator keeps the megabytes of its answer for a while.
        let resident = mebibytes(&sandbox);
        let now = sample(&sandbox);
        let amounts = BTreeMap::from_iter(now.iter().map(|(name, (amount, _))| (name, amount)));
        println!("{:.0?}, {} launches, {resident:.1} MiB: {amounts:?}", began.elapsed(), sandbox.launched().len());
        samples.push(now);
        memory.push(resident);
    }
    let quarter = memory.len() / 4;
    // The allocator warms up in the first quarter.
    let most = median(&memory[quarter..2 * quarter]) * 1.1;
    assert!(median(&memory[memory.len() - quarter..]) <= most, "memory has grown: {memory:.1?}");
    // What is still in flight passes, and a leak does not.
    let early = &samples[quarter];
    sandbox.until(&format!("all is back to {early:?}"), || {
        let now = sample(&sandbox);
        let grown = early.iter().find(|(name, (amount, margin))| now[*name].0 > amount + margin);
        grown.inspect(|(name, _)| println!("{name}: still {}", now[*name].0)).is_none()
    });
    sandbox.assert_never_restarted();
}

#[test]
#[ignore = "slow: twelve rounds of churn"]
fn churn_leaves_the_controller_as_it_was() {
    assert_level_under_churn(Duration::ZERO);
}

#[test]
#[ignore = "needs FLEETWRIGHT_LONG: it takes half an hour"]
fn half_an_hour_of_churn_leaves_it_as_it_was_too() {
    needed_variable("FLEETWRIGHT_LONG");
    assert_level_under_churn(Duration::from_mins(30));
}
