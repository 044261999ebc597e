//! The progress of a claim's start or of its retirement.

use fleetwright_actors::ports::cloud;
use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::model::{Claim, EndCause, Standing};
use fleetwright_engine::{duration, names};
use jiff::Timestamp;

use super::answer::{Answer, relative};
use crate::commands::world::World;

/// Its id, type, capacity type and zone.
fn instance(claim: &Claim) -> Option<String> {
    let id = cloud::instance_id(claim.provider_id()?)?;
    let [kind, capacity_type, zone] =
        [names::INSTANCE_TYPE, names::CAPACITY_TYPE, names::ZONE].map(|key| claim.labels.get(key));
    Some(format!("{id}, {} ({}) in {}", kind?, capacity_type?, zone?))
}

/// Adds each stage that it has passed and the one that it is at, and whether its node has stopped being healthy.
pub fn add_progress(answer: &mut Answer, world: &World, claim: &Claim) {
    let (settings, conditions) = (world.settings(claim.pool.as_ref()), &claim.object.status.conditions);
    let launched = instance(claim).map(|instance| format!(": {instance}"));
    let node_name = claim.object.status.node_name.as_ref().map(|node| format!(", as node {node}"));
    let mut began = claim.created();
    for (topic, stage, detail, timeout) in [
        ("launched", Status::LAUNCHED, launched, settings.claim.launch_timeout),
        ("registered", Status::REGISTERED, node_name, settings.claim.registration_timeout),
        ("initialized", Status::INITIALIZED, None, settings.claim.initialization_timeout),
    ] {
        let Some(since) = claim.since(stage) else {
            let why = conditions.get(stage).map(|found| format!(": {}", found.message)).unwrap_or_default();
            let due = match began {
                Some(began) if !claim.is_retiring() => {
                    format!(". It is given up {}", relative(duration::after(began, timeout)))
                }
                _ => String::new(),
            };
            answer.fact(topic, format!("not yet{why}{due}"));
            break;
        };
        answer.fact(topic, format!("{}{}", relative(since), detail.unwrap_or_default()));
        began = Some(since);
    }
    let node = world.snapshot.node_of(claim).map(AsRef::as_ref);
    let lapse = node.and_then(|node| claim.health(node)).map(|health| health.message).unwrap_or_default();
    match claim.standing(node, &settings.node_timeouts(), Timestamp::now()) {
        Standing::Excused { until, .. } => {
            let grace = "It keeps its pods, and no other node is bought for them, until claim.notReadyGrace ends";
            answer.fact("lapse", format!("{lapse}. {grace} {}", relative(until)));
        }
        Standing::Lost if !lapse.is_empty() && !claim.is_retiring() => {
            answer.fact("lapse", format!("{lapse}, and its grace is over"));
        }
        _ => {}
    }
}

/// Adds why a retiring claim goes, and what it waits for.
pub fn add_retirement(answer: &mut Answer, claim: &Claim) {
    let conditions = &claim.object.status.conditions;
    let why = match (conditions.get(Status::DISRUPTION_REASON), claim.end_cause(Timestamp::now())) {
        (_, EndCause::Expired) => format!("it has expired, after {}", claim.object.spec.expire_after),
        (Some(order), cause) => format!("{}: {}", cause.name(), order.message),
        (None, _) => "its NodeClaim was deleted".to_owned(),
    };
    answer.fact("retiring", why);
    match (claim.blocked_since(), conditions.get(Status::DRAINED)) {
        (Some(since), Some(drained)) => {
            answer.fact("drain", format!("blocked since {}: {}", relative(since), drained.message));
        }
        _ if claim.is(Status::INSTANCE_TERMINATING) => answer.fact("drain", "done; the instance is ending"),
        _ => answer.fact("drain", "under way"),
    }
    let is_blocked = claim.blocked_since().is_some();
    match claim.drain_deadline() {
        Some(at) => answer.fact("deadline", format!("the instance ends {}, whatever still runs on it", relative(at))),
        None if is_blocked => answer.fact("deadline", "none, as the claim has no terminationGracePeriod"),
        None => {}
    }
}

pub fn add_traces(answer: &mut Answer, claim: &Claim) {
    let retirement = claim.is_retiring().then_some(("retirement", names::RETIREMENT_TRACE));
    for (what, key) in [("purchase", names::TRACE)].into_iter().chain(retirement) {
        if let Some(id) = claim.object.annotation(key).and_then(|traceparent| traceparent.split('-').nth(1)) {
            answer.fact("trace", format!("{id}, of its {what}"));
        }
    }
}
