//! For each allowance, a story that uses it up to its cap, and the same story one step beyond.

use fleetwright_actors::ports::cloud::provider_id;
use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::names;
use serde_json::json;

use super::rig::{Rig, SETTLES_IN, claim_key, instance, replacing};
use crate::aws::Happening;
use crate::cluster::Writer;
use crate::promises::{Allowance, BYSTANDER};

const NO_DECISION: &str = "has had no decision";
const SERVABLE: &str = "a pool could serve it";
const OVERDRAWN: &str = "nodes under disruption";
const DRAINED: &str = "began to be drained";
const LAUNCHED: &str = "was launched";
/// Six boot deadlines.
const BAD_BOOTS_TAKE: u64 = 3 * 3600;

/// `beyond` is 0 or 1. Returns the words in which the check then complains.
async fn play(allowance: Allowance, rig: &mut Rig, beyond: u64) -> &'static str {
    match allowance {
        Allowance::QueuedEvent => queued_event(rig, beyond).await,
        Allowance::DroppedEvent => dropped_event(rig, beyond).await,
        Allowance::LostEvent => lost_event(rig, beyond).await,
        Allowance::UnknownAddress => unknown_address(rig, beyond).await,
        Allowance::LatePodWatch => late_pod_watch(rig, beyond).await,
        Allowance::SecondPurchase => second_purchase(rig, beyond),
        Allowance::SpoiltPurchase => spoilt_purchase(rig, beyond),
        Allowance::FullPartner => full_partner(rig, beyond).await,
        Allowance::NewRoom => new_room(rig, beyond).await,
        Allowance::BadBootWait => bad_boot_wait(rig, beyond).await,
        Allowance::LostRefusal => lost_refusal(rig, beyond).await,
        Allowance::Outage => outage(rig, beyond).await,
        Allowance::EarlierLimit => earlier_limit(rig, beyond).await,
        Allowance::Overshoot => overshoot(rig, beyond).await,
        Allowance::LateBudgetWatch => late_budget_watch(rig, beyond).await,
        Allowance::StalledDrain => stalled_drain(rig, beyond).await,
        Allowance::Expiry => expiry(rig, beyond).await,
        Allowance::Roll => roll(rig, beyond).await,
        Allowance::LostNode => lost_node(rig, beyond).await,
        Allowance::Saving => saving(rig, beyond).await,
        Allowance::SpotSpread => spot_spread(rig, beyond).await,
        Allowance::BadBoot => bad_boot(rig, beyond).await,
        Allowance::Trial => trial(rig, beyond).await,
        Allowance::VainReplacement => vain_replacement(rig, beyond).await,
        Allowance::StrippedFinalizer => stripped_finalizer(rig, beyond),
        Allowance::CopiedFinalizer => copied_finalizer(rig, beyond),
        Allowance::StalledEnding => stalled_ending(rig, beyond).await,
        Allowance::ReturnedPod => returned_pod(rig, beyond).await,
    }
}

#[tokio::test(start_paused = true)]
async fn every_allowance_is_counted_up_to_its_cap_and_its_check_fires_just_beyond() {
    let mut wrong = Vec::new();
    for (allowance, promise) in Allowance::ALL {
        let mut within = Rig::new();
        play(allowance, &mut within, 0).await;
        let violation = within.result(promise).violation;
        if violation.is_some() || within.uses(allowance) == 0 {
            wrong.push(format!("{allowance}, within its cap: {} uses, {violation:?}", within.uses(allowance)));
        }

        let mut beyond = Rig::new();
        let words = play(allowance, &mut beyond, 1).await;
        let violation = beyond.result(promise).violation;
        if !violation.as_ref().is_some_and(|how| how.contains(words)) {
            wrong.push(format!("{allowance}, beyond its cap: {violation:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// A decision is due within 36 s, and 500 pods add ten.
async fn queued_event(rig: &mut Rig, beyond: u64) -> &'static str {
    (0..500).for_each(|at| rig.pod(&format!("pod{at}"), "1"));
    for at in 0..9 + beyond {
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        rig.explain(&format!("pod{at}"));
        rig.observer.observe(crate::promises::Step::Tick);
    }
    NO_DECISION
}

async fn dropped_event(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.set("events: {mailbox: 2}");
    let pods = ["one", "two", "three"];
    pods.iter().for_each(|pod| rig.pod(pod, "100m"));
    rig.claim("new", &rig.bought_for(&pods[beyond as usize..]));
    rig.wait(40).await;
    NO_DECISION
}

async fn lost_event(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.observer.conditions.events_lost_at = Some(rig.now());
    rig.wait(5 + 5 * beyond).await;
    rig.pod("web", "1");
    rig.wait(40).await;
    NO_DECISION
}

async fn late_pod_watch(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.pod("web", "1");
    let places = rig.bought_for(&["web"]);
    rig.delete_pod("web", Writer::Other);
    rig.wait(5 + 5 * beyond).await;
    rig.claim("new", &places);
    "1 places for 0 waiting pods"
}

fn second_purchase(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.pod("web", "1");
    (0..3 + beyond).for_each(|at| rig.node(&format!("node{at}"), &rig.bought_for(&["web"])));
    "3 places were bought again for 1 waiting pods"
}

fn spoilt_purchase(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.pod("web", "1");
    rig.fault = Some(json!({"kind": "UnknownTaint"}));
    (0..7 + beyond).for_each(|at| rig.node(&format!("node{at}"), &rig.bought_for(&["web"])));
    "7 earlier purchases"
}

/// Beyond the cap, the follower was already waiting when its partner's node was bought.
async fn full_partner(rig: &mut Rig, beyond: u64) -> &'static str {
    let term = json!({"topologyKey": names::HOSTNAME, "labelSelector": {"matchLabels": {"name": "partner"}}});
    let follows =
        json!({"spec": {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}});
    if beyond > 0 {
        rig.pod_with("follower", "500m", &follows);
    }
    rig.busy_node("partner", "100m", &json!({}));
    rig.pod("filler", "1800m");
    rig.bind("filler", "partner");
    if beyond == 0 {
        rig.wait(5).await;
        rig.pod_with("follower", "500m", &follows);
    }
    rig.explain("follower");
    rig.settle().await;
    "that also holds its partner default/partner"
}

/// A new node is due within 160 s of the oracle's next look.
async fn new_room(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.patch_pool(&json!({"limits": {"nodes": 1}}));
    rig.node("old", &json!({}));
    rig.pod("web", "1");
    rig.explain("web");
    rig.settle().await;
    rig.retire("old", "Empty");
    rig.wait(165 + 5 * beyond).await;
    SERVABLE
}

async fn bad_boot_wait(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.pod("web", "1");
    rig.fault = Some(json!({"kind": "NeverJoins"}));
    rig.claim("new", &rig.bought_for(&["web"]));
    rig.launch("new");
    rig.wait(SETTLES_IN + BAD_BOOTS_TAKE + 5 * beyond).await;
    SERVABLE
}

async fn lost_refusal(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.pod("huge", "9000");
    rig.observer.conditions.events_lost_at = Some(rig.now());
    rig.wait(35 * 60 + 5 * beyond).await;
    "nothing says why"
}

async fn outage(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.start_instance("i-orphan", "gone");
    rig.wait(200).await;
    rig.observer.conditions.cut_off_at = Some(rig.now());
    rig.wait(300 + 5 * beyond).await;
    "has run without a claim"
}

async fn earlier_limit(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.node("first", &json!({}));
    rig.wait(10).await;
    rig.claim("second", &json!({}));
    rig.patch_pool(&json!({"limits": {"cpu": 2}}));
    rig.wait(300 + 5 * beyond).await;
    rig.launch("second");
    "has 4 CPUs, and its limit is 2 CPUs"
}

async fn overshoot(rig: &mut Rig, beyond: u64) -> &'static str {
    let old = &["first", "second"][..=beyond as usize];
    old.iter().for_each(|name| rig.node(name, &json!({})));
    rig.patch_pool(&json!({"limits": {"nodes": 1}}));
    rig.wait(10).await;
    rig.node("new", &replacing("move", "Drifted", old));
    "has 3 nodes, and its limit is 1 nodes, the nodes that are being replaced included"
}

async fn late_budget_watch(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.node("idle", &json!({}));
    rig.patch_pool(&json!({"disruption": {"budgets": [{"nodes": "0"}]}}));
    rig.wait(5 + 5 * beyond).await;
    rig.order("idle", "Empty");
    OVERDRAWN
}

async fn stalled_drain(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.patch_pool(&json!({"disruption": {"budgets": [{"nodes": "1"}]}}));
    rig.busy_node("stuck", "1", &json!({}));
    rig.node("idle", &json!({}));
    rig.patch_pod("stuck", &json!({"metadata": {"annotations": {names::DO_NOT_DISRUPT: "true"}}}));
    rig.delete(&claim_key("stuck"), Writer::Other);
    rig.wait(120 - 5 * beyond).await;
    rig.order("idle", "Empty");
    OVERDRAWN
}

/// It is expiring for the last twentieth of its life.
async fn expiry(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.busy_node("old", "1", &json!({"spec": {"expireAfter": "30m"}}));
    rig.wait(1710 - 5 * beyond).await;
    rig.remove("old");
    DRAINED
}

/// The class is looked at every minute, and a launch takes another.
async fn roll(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.wait(120 + 5 * beyond).await;
    rig.busy_node("old", "1", &json!({}));
    rig.settle().await;
    rig.add_condition("old", "Drifted", "AMIDrift");
    rig.retire("old", "Drifted");
    DRAINED
}

/// A node with one pod covers six launches.
async fn lost_node(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.busy_node("old", "1", &json!({}));
    rig.settle().await;
    rig.set_ready("old", "Unknown");
    (0..6 + beyond).for_each(|at| rig.node(&format!("new{at}"), &json!({})));
    LAUNCHED
}

/// Only the first round lowers the price. Each further one takes a launch and a drain of the six that it covers.
async fn saving(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.busy_node("node0", "1", &json!({}));
    rig.settle().await;
    rig.retire("node0", "Underutilized");
    for round in 1..=3 + beyond {
        rig.busy_node(&format!("node{round}"), "1", &json!({}));
        rig.retire(&format!("node{round}"), "Underutilized");
    }
    LAUNCHED
}

async fn spot_spread(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.set("pool: {spot: {maxTypeShare: 50%}}");
    rig.place.capacity_type = CapacityType::Spot;
    (0..2 - beyond).for_each(|at| rig.busy_node(&format!("m{at}"), "1", &json!({})));
    "c5.large".clone_into(&mut rig.place.instance_type);
    rig.busy_node("c0", "1", &json!({}));
    rig.settle().await;
    rig.retire("m0", "Concentrated");
    DRAINED
}

async fn bad_boot(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.pod("web", "1");
    rig.fault = Some(json!({"kind": "UnknownTaint"}));
    rig.node("spoilt", &rig.bought_for(&["web"]));
    rig.fault = None;
    rig.retire("spoilt", "Empty");
    rig.wait(SETTLES_IN + BAD_BOOTS_TAKE + 5 * beyond).await;
    rig.node("sound", &rig.bought_for(&["web"]));
    LAUNCHED
}

async fn trial(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.pod("web", "1");
    rig.settle().await;
    rig.fault = Some(json!({"kind": "NeverJoins"}));
    for name in (0..6 + beyond).map(|at| format!("trial{at}")) {
        rig.claim(&name, &rig.bought_for(&["web"]));
        rig.launch(&name);
        rig.wait(9 * 60).await;
        rig.remove(&name);
    }
    LAUNCHED
}

async fn vain_replacement(rig: &mut Rig, beyond: u64) -> &'static str {
    let old = Vec::from_iter((0..3 + beyond).map(|at| format!("old{at}")));
    for old in &old {
        rig.busy_node(old, "1", &json!({}));
        rig.add_condition(old, "Drifted", "AMIDrift");
    }
    for old in &old {
        let name = format!("for-{old}");
        rig.node(&name, &replacing(&name, "Drifted", &[old]));
        rig.wait(15 * 60).await;
        rig.retire(&name, "Empty");
    }
    "has done that 4 times within an hour"
}

fn stripped_finalizer(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.claim("new", &json!({}));
    rig.patch(&claim_key("new"), &json!({"metadata": {"finalizers": null}}), Writer::Other);
    (0..=beyond).for_each(|at| rig.start_instance(&format!("i-{at}"), "new"));
    "no stored claim leads to it"
}

fn copied_finalizer(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.node("ours", &json!({}));
    let copy = json!({
        "metadata": {"annotations": {BYSTANDER: "true"}, "finalizers": [names::TERMINATION_FINALIZER]},
        "spec": {"providerID": provider_id(&rig.place.zone, &instance("ours"))},
    });
    let key = Key::new(Kind::Node, "copy");
    rig.create(Kind::Node, &key.name, &copy, Writer::Other);
    rig.delete(&key, Writer::Other);
    if beyond == 0 {
        rig.happen(&Happening::Ends { id: instance("ours"), at: rig.now(), was_asked: false });
    }
    rig.patch(&key, &json!({"metadata": {"finalizers": []}}), Writer::Controller);
    "is a bystander, and was changed"
}

async fn stalled_ending(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.busy_node("first", "1", &json!({}));
    rig.busy_node("second", "500m", &json!({}));
    rig.patch_pod("first", &json!({"metadata": {"annotations": {names::DO_NOT_DISRUPT: "true"}}}));
    rig.wait(10).await;
    rig.order("first", "Expired");
    rig.delete(&claim_key("first"), Writer::Controller);
    rig.wait(120 - 5 * beyond).await;
    rig.order("second", "Expired");
    "ends 2 nodes that serve at once"
}

async fn returned_pod(rig: &mut Rig, beyond: u64) -> &'static str {
    rig.node("old", &json!({}));
    rig.delete(&claim_key("old"), Writer::Other);
    rig.wait(15).await;
    rig.pod_with("edge", "1", &json!({"spec": {"tolerations": [{"operator": "Exists"}]}}));
    rig.bind("edge", "old");
    rig.wait(5 * beyond).await;
    rig.happen(&Happening::Ends { id: instance("old"), at: rig.now(), was_asked: true });
    "was terminated under pod"
}

/// The last tick of the outage is at 55 s, and the cap is 80 s.
async fn unknown_address(rig: &mut Rig, beyond: u64) -> &'static str {
    const NODE: &str = "ip-198-18-0-1.ec2.internal";
    rig.start_fault(json!({"kind": "Outage", "action": "DescribeInstances", "for": "1m"}));
    rig.node_name = Some(NODE.to_owned());
    rig.claim("new", &json!({}));
    rig.launch("new");
    rig.create(Kind::Node, NODE, &json!({}), Writer::Other);
    rig.wait(135 + 5 * beyond).await;
    "has not been registered"
}
