//! What is wrong with the nodes that there are already.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_actors::ports::buckets::Call;
use fleetwright_actors::ports::cloud::{self, Filter, Instance, InstanceHealth};
use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::model::{Claim, Snapshot};
use fleetwright_engine::{duration, names};
use jiff::Timestamp;

use super::account::Account;
use super::check::{Check, listed, quoted};
use crate::output::counted;

const NAME: &str = "nodes";
/// A launch and a boot seldom take longer.
const USUAL_START: Duration = Duration::from_mins(2);

/// It is left out while there are no claims.
pub async fn check(account: &Account, snapshot: &Snapshot) -> Option<Check> {
    if snapshot.claims().is_empty() {
        return None;
    }
    let (aws, own) = (&account.aws, [Filter::tag(names::CLUSTER_NAME_TAG, &account.cluster_name)]);
    let (instances, health) = tokio::join!(
        aws.list(Call::DescribeInstances, |cloud, page| cloud.describe_instances(&own, page)),
        aws.list(Call::DescribeInstanceStatus, |cloud, page| cloud.describe_instance_status(&[], page)),
    );
    let instances = match instances {
        Ok(instances) => BTreeMap::from_iter(instances.into_iter().map(|own| (own.id.clone(), own))),
        Err(error) => return Some(account.unchecked(NAME, "ec2:DescribeInstances", &error)),
    };
    let statuses = BTreeMap::from_iter(health.iter().flatten().map(|own| (own.id.as_str(), own)));
    let troubled = Vec::from_iter(snapshot.claims().values().filter_map(|claim| {
        let id = claim.provider_id().and_then(cloud::instance_id).unwrap_or_default();
        Some((&claim.name, trouble(claim, snapshot, instances.get(id), statuses.get(id).copied())?))
    }));
    Some(match (troubled.first(), &health) {
        (Some((first, _)), _) => Check::warning(
            NAME,
            listed(troubled.iter().map(|(name, trouble)| format!("{name} {trouble}"))),
            format!("fleetwright explain node {}", quoted(first)),
        ),
        (None, Err(error)) => account.unchecked(NAME, "ec2:DescribeInstanceStatus", error),
        (None, Ok(_)) => {
            Check::ok(NAME, format!("nothing is wrong with {}", counted(snapshot.claims().len(), "claim")))
        }
    })
}

fn trouble(
    claim: &Claim,
    snapshot: &Snapshot,
    instance: Option<&Instance>,
    health: Option<&InstanceHealth>,
) -> Option<String> {
    let is_new = claim.created().is_none_or(|at| duration::until(at, Timestamp::now()) < USUAL_START);
    let is_up = claim.is(Status::INITIALIZED);
    let unmet = [Status::LAUNCHED, Status::REGISTERED, Status::INITIALIZED].into_iter().find(|stage| !claim.is(stage));
    Some(match (instance, unmet) {
        _ if claim.is_interrupted() => "is being interrupted".to_owned(),
        _ if claim.is_deleting() => {
            return claim.blocked_since().map(|since| format!("has a drain that is blocked since {since}"));
        }
        (Some(own), _) if !own.state.is_alive() => format!("has an instance that is {}", own.state.name()),
        (None, _) if is_up => "has no instance that EC2 lists".to_owned(),
        _ if health.is_some_and(|own| own.impaired_since.is_some()) => "fails its status checks".to_owned(),
        _ if health.is_some_and(|own| !own.events.is_empty()) => "is due for maintenance".to_owned(),
        _ if is_up && !snapshot.has_ready_node(claim) => "has a node that is not Ready".to_owned(),
        _ if claim.object.annotation(names::AT_RISK).is_some() => "is at risk of an interruption".to_owned(),
        (_, Some(stage)) if !is_new => {
            let why = claim.object.status.conditions.get(stage).map_or("", |own| &own.message);
            format!("is not {} yet: {why}", stage.to_lowercase())
        }
        _ => format!("has drifted, as {}", claim.drift()?.message),
    })
}
