//! Why a pod waits, or what it holds up.

use std::sync::Arc;

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::catalog::Catalog;
use fleetwright_engine::duration;
use fleetwright_engine::error::decode;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Pod, Role};
use fleetwright_engine::schedule::{Planner, Refusal, Verdict};
use jiff::Timestamp;
use serde_json::Value;

use super::answer::{Answer, PoolLine, amounts, relative};
use super::claim;
use crate::commands::remote::Remote;
use crate::commands::world::{Pods, World};

pub async fn explain(remote: &Remote, catalog: &Catalog, namespace: &str, name: &str) -> anyhow::Result<Answer> {
    let (object, mut answer) = (remote.get(&Key::namespaced(Kind::Pod, namespace, name)).await?, Answer::default());
    answer.add_events(remote, namespace, object["metadata"]["uid"].as_str().unwrap_or_default()).await;
    let state = match decode(&object).and_then(|pod| Pod::of(&pod)).map(|pod| pod.map(Arc::new)) {
        Err(error) => format!("cannot be read, so it gets no node: {error}"),
        Ok(None) => "has finished".to_owned(),
        Ok(Some(pod)) => {
            answer.fact("requests", amounts(&pod.class.requests));
            let world = World::load(remote, pod.node.as_deref().map_or(Pods::All, Pods::On)).await?;
            match &pod.node {
                Some(node) => bound(&mut answer, &world, &pod, node),
                None => unbound(&mut answer, &world, catalog, &pod, &object),
            }
        }
    };
    answer.summary = format!("Pod {namespace}/{name} {state}.");
    Ok(answer)
}

fn bound(answer: &mut Answer, world: &World, pod: &Pod, node: &Symbol) -> String {
    let snapshot = &world.snapshot;
    let state = format!("{} node {node}", if pod.is_ready { "runs on" } else { "is not Ready, on" });
    let Some(claim) = snapshot.nodes().get(node).and_then(|node| snapshot.claim_of(node)) else {
        return format!("{state}, which is not Fleetwright's");
    };
    answer.fact("claim", format!("{} of pool {}", claim.name, claim.pool.as_deref().unwrap_or("none")));
    claim::add_progress(answer, world, claim);
    if !claim.is_retiring() {
        return state;
    }
    claim::add_retirement(answer, claim);
    match snapshot.blocker(pod, Timestamp::now()) {
        Some(blocker) => format!(
            "{state}, and holds up its drain: {blocker}. It gets no new node until it can move, and delays nothing else"
        ),
        None => format!("{state}, which is being drained"),
    }
}

fn unbound(answer: &mut Answer, world: &World, catalog: &Catalog, pod: &Arc<Pod>, object: &Value) -> String {
    let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    for said in conditions.filter(|own| own["type"] == "PodScheduled").filter_map(|own| own["message"].as_str()) {
        answer.fact("kube-scheduler", said);
    }
    if !world.snapshot.pending().contains_key(&pod.id) {
        return format!("gets no node, as {}", why_left_alone(pod, object));
    }
    let age = pod.created.map(|created| format!(" (created {})", relative(created))).unwrap_or_default();
    if let Some(claim) = nominated_claim(answer, world) {
        return format!("{}{age}", waits_for(answer, world, claim));
    }
    let Some(pools) = world.pools(catalog) else { return format!("is pending{age}") };
    format!("{}{age}", auction(answer, world, pools, pod))
}

fn why_left_alone(pod: &Pod, object: &Value) -> String {
    let gates = object["spec"]["schedulingGates"].as_array().into_iter().flatten();
    let gates = Vec::from_iter(gates.filter_map(|gate| gate["name"].as_str()));
    let scheduler = object["spec"]["schedulerName"].as_str().unwrap_or_default();
    match &pod.nominated {
        _ if pod.deleted_by.is_some() => "it is being deleted".to_owned(),
        _ if pod.role != Role::Workload => "it is a daemon, and belongs to one node".to_owned(),
        _ if !gates.is_empty() => format!("it has the scheduling gates {}", gates.join(", ")),
        Some(node) => format!("kube-scheduler is making room for it on node {node}"),
        None => format!("its scheduler, {scheduler}, has not called it unschedulable"),
    }
}

/// The claim that the controller last named to the pod, unless that has failed or the pod was refused since.
fn nominated_claim<'a>(answer: &Answer, world: &'a World) -> Option<&'a Arc<Claim>> {
    let last = answer.events.last().filter(|event| event.reason == "Nominated")?;
    world.snapshot.claims().get(&Symbol::from(last.related.as_deref()?)).filter(|claim| !claim.is_retiring())
}

fn waits_for(answer: &mut Answer, world: &World, claim: &Claim) -> String {
    claim::add_progress(answer, world, claim);
    claim::add_traces(answer, claim);
    format!("waits for NodeClaim {} of pool {}", claim.name, claim.pool.as_deref().unwrap_or("none"))
}

/// Runs the auction for all pods that are pending, as they may take the room that this one would have.
fn auction(answer: &mut Answer, world: &World, pools: Planner, pod: &Arc<Pod>) -> String {
    let (snapshot, policy) = (&world.snapshot, world.settings(None).policy());
    let mut pool_reasons = Vec::new();
    for (pool, verdict) in pools.verdicts(snapshot, pod, &policy) {
        let weight = snapshot.pools[&pool].object.spec.weight.unwrap_or(0);
        let line = PoolLine { pool: pool.to_string(), weight, ..PoolLine::default() };
        answer.pools.push(match verdict {
            Verdict::Offered { offering, price } => {
                PoolLine { offering: Some(offering), price_per_hour: Some(price), ..line }
            }
            Verdict::Refused { refusal, nearest_miss } => {
                pool_reasons.extend_from_slice(refusal.reasons());
                PoolLine { refusal: Some(refusal.to_string()), nearest_miss, ..line }
            }
            Verdict::Idle(reason) => {
                let refusal = Some(reason.to_string());
                pool_reasons.push(reason);
                PoolLine { refusal, ..line }
            }
        });
    }
    answer.pools.sort_by_key(|line| std::cmp::Reverse(line.weight));
    let outcome = pools.plan(snapshot, policy, Timestamp::now());
    let has_it = |pods: &[Arc<Pod>]| pods.iter().any(|other| other.id == pod.id);
    if let Some(placed) = outcome.existing.iter().find(|placed| has_it(&placed.pods)) {
        answer.pools.clear();
        return match placed.host.claim.as_ref().and_then(|claim| snapshot.claims().get(claim)) {
            Some(claim) => waits_for(answer, world, claim),
            None => format!("fits on node {}, and waits for kube-scheduler", placed.host.name()),
        };
    }
    for (pool, bulletin) in snapshot.pools.keys().filter_map(|pool| Some((pool, world.bulletin(pool)?))) {
        if answer.pools.iter().any(|line| line.pool == pool.as_str() && line.offering.is_some()) {
            bulletin.notes.iter().for_each(|note| answer.fact("note", format!("pool {pool}: {note}")));
        }
    }
    if let Some((_, refusal)) = outcome.unschedulable.iter().find(|(other, _)| other.id == pod.id) {
        if answer.pools.is_empty() {
            return format!("is pending: {refusal}");
        }
        let rest = refusal.reasons().iter().filter(|reason| !pool_reasons.contains(reason)).cloned().collect();
        overrule(&mut answer.pools, Refusal::new(rest, refusal.is_lasting).text());
        return "is pending, as no pool can serve it".to_owned();
    }
    // The controller knows more than the objects tell, and may have refused a pod that this auction serves.
    if let Some(event) = answer.events.last().filter(|event| event.reason == "FailedScheduling") {
        overrule(&mut answer.pools, &event.message);
        return "is pending, as the controller has refused it".to_owned();
    }
    let settings = &world.settings(None).provisioner;
    let is_overdue = pod.created.is_some_and(|created| {
        duration::until(created, Timestamp::now()) > settings.batch_max + settings.retry_interval
    });
    match outcome.purchases.iter().find(|purchase| has_it(&purchase.pods)) {
        _ if is_overdue && answer.events.is_empty() => {
            "could get a node, but the controller has said nothing of it; see whether that is running".to_owned()
        }
        Some(purchase) => {
            format!("is pending, and pool {} should launch a node for it in the next batch", purchase.pool)
        }
        None => "is pending, and is in the next batch".to_owned(),
    }
}

/// Marks the pools that would take the pod alone as refusing it after all. `reason` is the controller's, or comes
/// from other pods: a topology rule, or what they have left of a limit.
fn overrule(pools: &mut [PoolLine], reason: &str) {
    if reason.is_empty() {
        return;
    }
    for line in pools {
        if let Some((offering, _)) = line.offering.take().zip(line.price_per_hour.take()) {
            line.refusal = Some(reason.to_owned());
            line.nearest_miss = Some(format!("{offering}, but for that"));
        }
    }
}
