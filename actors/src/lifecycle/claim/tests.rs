//! The state machine and the drain, on made-up facts.

use std::sync::Arc;

use fleetwright_engine::health::Stage;
use fleetwright_engine::model::Snapshot;
use fleetwright_engine::names;
use fleetwright_engine::schedule::PlacementContext;
use serde_json::{Value, json};

use super::drain::{Drain, Progress, Room};
use super::evictions::{Evicting, Evictions};
use super::step::{Facts, Memory, Next, Step, next};
use crate::protocol::shard::Shard;
use crate::tests::objects::{at, claim, condition, id, merged, node, pod};

/// A claim with its node, which is being drained for this reason.
fn add_draining(snapshot: &mut Snapshot, name: &str, reason: &str) {
    let conditions = ["Launched", "Registered", "Initialized"].map(|kind| condition(kind, kind));
    let conditions = [&conditions[..], &[condition("DisruptionReason", reason)]].concat();
    let claim = claim(
        name,
        json!({
            "metadata": {"deletionTimestamp": at(0), "finalizers": [names::TERMINATION_FINALIZER]},
            "status": {"providerID": format!("aws:///zone/i-{name}"), "nodeName": name, "conditions": conditions},
        }),
    );
    let taint = json!({"key": names::DISRUPTED_TAINT, "effect": "NoSchedule"});
    snapshot.set_claim(&name.into(), Some(Arc::new(claim)));
    snapshot.set_node(&name.into(), Some(node(name, json!({"spec": {"taints": [taint]}}))));
}

/// A Ready replica of the one workload.
fn add_replica(snapshot: &mut Snapshot, name: &str, node: &str) {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true});
    let replica = json!({
        "metadata": {"ownerReferences": [owner]},
        "spec": {"nodeName": node},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    snapshot.set_pod(&id(name), Some(pod(name, replica)), at(0));
}

fn facts(snapshot: &Snapshot, name: &str, second: i64) -> Facts {
    let claim = snapshot.claims().get(&fleetwright_engine::labels::Symbol::from(name)).unwrap().clone();
    let node = snapshot.node_of(&claim).cloned();
    Facts {
        bound_pods: node.as_ref().and_then(|node| snapshot.bound_pods(&node.name)).cloned().unwrap_or_default(),
        claim,
        node,
        is_orphan: false,
        class: None,
        evictions: Evictions { shards_served: Shard::all().collect(), ..Evictions::default() },
        launches_wait_until: None,
        extra_launch_time: Default::default(),
        snapshot: snapshot.clone(),
        is_view_stale: false,
        is_from_former_leader: false,
        settings: Arc::default(),
        now: at(second),
    }
}

fn facts_of(object: Value, second: i64) -> Facts {
    let mut snapshot = Snapshot::default();
    let object = merged(json!({"metadata": {"finalizers": [names::TERMINATION_FINALIZER]}}), object);
    snapshot.set_claim(&"a".into(), Some(Arc::new(claim("a", object))));
    facts(&snapshot, "a", second)
}

fn step(facts: &Facts) -> Next {
    next(facts, &mut Memory::new(at(0)))
}

#[test]
fn nothing_is_launched_before_the_claim_has_its_finalizer() {
    assert_eq!(step(&facts_of(json!({"metadata": {"finalizers": []}}), 0)), Next::Do(Step::AddFinalizer));
    assert_eq!(step(&facts_of(json!({}), 0)), Next::Do(Step::Launch(at(30))));
}

#[test]
fn a_launch_fails_at_its_deadline_unless_it_has_had_to_wait_for_its_turn() {
    let overdue = || facts_of(json!({}), 30);
    assert!(matches!(step(&overdue()), Next::Do(Step::Fail(Stage::Answer, _))));
    let held_back = Facts { launches_wait_until: Some(at(20)), ..overdue() };
    assert_eq!(step(&held_back), Next::Do(Step::Launch(at(50))));
}

#[test]
fn a_former_leaders_claim_is_withdrawn_and_not_launched() {
    assert_eq!(step(&Facts { is_from_former_leader: true, ..facts_of(json!({}), 0) }), Next::Do(Step::Withdraw));
}

#[test]
fn a_node_that_has_not_joined_is_not_given_up_on_a_stale_view() {
    let status = json!({"providerID": "aws:///zone/i-a", "conditions": [condition("Launched", "Launched")]});
    let overdue = || facts_of(json!({"status": status}), 900);
    assert!(matches!(step(&overdue()), Next::Do(Step::Fail(Stage::Boot, _))));
    assert_eq!(step(&Facts { is_view_stale: true, ..overdue() }), Next::Wait(Some(at(901))));
}

#[test]
fn a_drain_whose_plan_has_lapsed_evicts_only_pods_that_have_a_place() {
    let mut snapshot = Snapshot::default();
    add_draining(&mut snapshot, "a", "Drifted");
    add_replica(&mut snapshot, "web-a", "a");
    assert!(matches!(Drain::default().progress(&facts(&snapshot, "a", 1)), Progress::Evict(_)));

    let mut drain = Drain::default();
    let mut look = |snapshot: &Snapshot| {
        let facts = facts(snapshot, "a", 600);
        let Progress::FindRoom(pods) = drain.progress(&facts) else { panic!("it did not look for room") };
        drain.room = Some(Room::find(pods, snapshot, PlacementContext { now: facts.now, ..Default::default() }));
        drain.progress(&facts)
    };
    assert!(matches!(look(&snapshot), Progress::Waiting { blocker: Some(_), .. }));
    snapshot.set_node(&"spare".into(), Some(node("spare", json!({}))));
    assert!(matches!(look(&snapshot), Progress::Evict(_)));
}

#[test]
fn two_drains_do_not_both_count_on_the_others_replica() {
    let mut snapshot = Snapshot::default();
    for name in ["a", "b"] {
        add_draining(&mut snapshot, name, "Drifted");
        add_replica(&mut snapshot, &format!("web-{name}"), name);
    }
    let evicts = |name, evictions| {
        matches!(Drain::default().progress(&Facts { evictions, ..facts(&snapshot, name, 1) }), Progress::Evict(_))
    };
    let on_one_replica = |by_claim| Evictions { by_claim, shards_served: Shard::all().collect() };
    assert!(evicts("b", on_one_replica(imbl::OrdMap::new())));
    assert!(!evicts("b", on_one_replica(imbl::OrdMap::unit("a".into(), Evicting::unit("web-a".to_owned())))));

    let apart = |name| Evictions { shards_served: vec![Shard::of(name)], ..Evictions::default() };
    assert_eq!(["a", "b"].map(|name| evicts(name, apart(name))), [true, false]);
}

#[test]
fn a_forced_drain_evicts_only_once_it_is_known_to_be_its_turn() {
    let mut snapshot = Snapshot::default();
    add_draining(&mut snapshot, "a", "Expired");
    add_replica(&mut snapshot, "web-a", "a");
    snapshot.set_node(&"spare".into(), Some(node("spare", json!({}))));
    let (facts, mut drain) = (facts(&snapshot, "a", 600), Drain::default());
    let mut look = |before_search, after_search| {
        assert_eq!(drain.progress(&facts), Progress::FindTurn);
        drain.must_give_way = Some(before_search);
        let pods = match drain.progress(&facts) {
            Progress::FindRoom(pods) => pods,
            progress => return progress,
        };
        drain.room = Some(Room::find(pods, &snapshot, PlacementContext { now: facts.now, ..Default::default() }));
        assert_eq!(drain.progress(&facts), Progress::FindTurn);
        drain.must_give_way = Some(after_search);
        drain.progress(&facts)
    };
    assert!(matches!(look(true, true), Progress::Waiting { .. }));
    assert!(matches!(look(false, true), Progress::Waiting { .. }));
    assert!(matches!(look(false, false), Progress::Evict(_)));
}
