//! Gives random cases to the controller and the real kube-scheduler, and to `plan`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fleetwright_sim::cases::Case;
use serde_json::Value;

use super::Sandbox;
use crate::services::list;
use crate::{fleetwright, items, manifest, run};

const USUAL: std::ops::Range<u64> = 0..10;
/// Seeds that have shown a fault.
const KEPT: [u64; 5] = [78, 106, 124, 160, 197];
const CASES_IN_A_SANDBOX: usize = 20;
const KINDS: &str = "ec2nodeclasses,nodepools,nodes,csinodes,pods,daemonsets,namespaces,limitranges,runtimeclasses,\
                     priorityclasses,storageclasses,persistentvolumes,persistentvolumeclaims";

/// The pods that `plan` has a place for.
fn schedulable(manifests: &str) -> Vec<String> {
    let plan = run(fleetwright(&["plan", "-f", "-", "-o", "json"]), manifests).json();
    let hosts = items(&plan["launch"]).iter().chain(items(&plan["existing"]));
    hosts.flat_map(|host| items(&host["pods"])).map(|pod| pod.as_str().unwrap().to_owned()).collect()
}

/// By `NAMESPACE/APP`. Which of an app's pods get a place is arbitrary.
fn by_app(pods: impl IntoIterator<Item = String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    pods.into_iter().for_each(|pod| *counts.entry(pod.rsplit_once('-').unwrap().0.to_owned()).or_default() += 1);
    counts
}

/// Returns what went wrong.
fn try_cases(cases: &[Case]) -> Vec<String> {
    let sandbox = Sandbox::start_empty(&["--boot-time", "2s"]);
    sandbox.apply(manifest("base").split("---").next().unwrap());
    let objects = || cases.iter().flat_map(|case| case.objects.iter().cloned());
    for are_pods in [false, true] {
        sandbox
            .kubectl(&["create", "-f", "-"], &list(objects().filter(|object| (object["kind"] == "Pod") == are_pods)))
            .text();
    }

    // Whatever kube-scheduler has made of the cluster, no pod may stay pending that the engine has a place for.
    let started = Instant::now();
    let (dump, disputed) = loop {
        std::thread::sleep(Duration::from_secs(8));
        let dump = sandbox.kubectl(&["get", KINDS, "--all-namespaces", "-o", "json"], "").json();
        let is_settling = |object: &Value| match object["kind"].as_str() {
            Some("Node") => object["metadata"]["labels"]["karpenter.sh/initialized"].is_null(),
            Some("PersistentVolumeClaim") => {
                object["spec"]["volumeName"].is_string() && object["status"]["phase"] != "Bound"
            }
            _ => false,
        };
        let disputed = schedulable(&dump.to_string());
        if (disputed.is_empty() && !items(&dump["items"]).iter().any(is_settling))
            || started.elapsed() > super::PATIENCE
        {
            break (dump, disputed);
        }
    };
    let mut faults =
        Vec::from_iter(disputed.iter().map(|pod| format!("{pod} is called schedulable, and is not bound")));

    let bound = items(&dump["items"])
        .iter()
        .filter(|pod| pod["metadata"]["labels"]["app"].is_string() && pod["spec"]["nodeName"].is_string());
    // A daemon that comes late to a full node has a pod preempted, which had been bound and is not made again.
    let events = sandbox
        .kubectl(&["get", "events", "--all-namespaces", "--field-selector=reason=Preempted", "-o", "json"], "")
        .json();
    let pods =
        bound.map(|pod| &pod["metadata"]).chain(items(&events["items"]).iter().map(|event| &event["involvedObject"]));
    let bound = by_app(
        pods.map(|pod| ["namespace", "name"].map(|field| pod[field].as_str().unwrap()).join("/"))
            .collect::<BTreeSet<_>>(),
    );
    let (launched, mut planned, mut cornered) = (sandbox.launched(), 0, 0);
    for case in cases {
        for (app, count) in by_app(schedulable(&list(case.objects.clone()))) {
            let lacking = count.saturating_sub(bound.get(&app).copied().unwrap_or(0));
            (planned, cornered) = (planned + count, cornered + lacking);
            faults.extend(
                (lacking > 0 && case.is_order_free)
                    .then(|| format!("{app} lacks {lacking} of the {count} pods that were planned")),
            );
        }
        let own = launched
            .iter()
            .filter(|instance| instance["nodePool"].as_str().unwrap().starts_with(&format!("{}-", case.name)))
            .count();
        let pods = case.objects.iter().filter(|object| object["kind"] == "Pod").count();
        faults.extend((own > pods).then(|| format!("{} launched {own} nodes for {pods} pods", case.name)));
    }
    println!(
        "{} cases: {planned} pods planned, {} bound, {cornered} cornered, {} launches",
        cases.len(),
        bound.values().sum::<usize>(),
        launched.len()
    );
    assert!(planned > 0);
    // Where the order of binding matters, kube-scheduler may corner a few pods that the plan had a place for.
    faults.extend((cornered * 20 > planned).then(|| format!("{cornered} of {planned} planned pods are not bound")));
    if !faults.is_empty() {
        let kept = format!("{}/{}.json", env!("CARGO_TARGET_TMPDIR"), cases[0].name);
        std::fs::write(&kept, dump.to_string()).unwrap();
        println!("{faults:#?}\nThe cluster is in {kept}");
    }
    faults
}

#[test]
fn kube_scheduler_binds_every_pod_that_is_called_schedulable() {
    let cases = Vec::from_iter(crate::cases(USUAL.chain(KEPT)).into_iter().map(Case::generate));
    let faults = Vec::from_iter(cases.chunks(CASES_IN_A_SANDBOX).flat_map(try_cases));
    assert!(faults.is_empty(), "{faults:#?}");
}
