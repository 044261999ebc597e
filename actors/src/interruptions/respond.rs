//! What a notice does to its claim.
//!
//! Only an end that AWS has set a time for is ordered here. Any other notice marks the claim, and the disruption actor
//! retires such nodes a few at a time.

use std::sync::Arc;

use fleetwright_engine::api::{NodeClaim, NodeClaimStatus as Status};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::health::Stage;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use fleetwright_engine::offerings::capacity_error::CapacityError;
use jiff::Timestamp;
use serde_json::{Map, json};
use tracing::Instrument;

use super::checks;
use super::notice::Notice;
use crate::env::Env;
use crate::offerings::Shortage;
use crate::ports::cloud::{self, CloudError};
use crate::ports::cluster::{ClusterError, ClusterResult, Key, Kind, Part};
use crate::reports::Report;

const MAINTENANCE: &str = "EC2 has scheduled maintenance of the instance";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("EC2 does not confirm that the instance is stopping")]
    Unconfirmed,
}

pub fn claim_of(env: &Env, instance: &str) -> Option<Arc<Claim>> {
    let is_its_claim = |claim: &&Arc<Claim>| claim.provider_id().and_then(cloud::instance_id) == Some(instance);
    env.snapshot().claims().values().find(is_its_claim).cloned()
}

/// The instances that Fleetwright ends itself are announced too.
fn is_ending(claim: &Claim) -> bool {
    claim.is(Status::DRAINED) || claim.is(Status::INSTANCE_TERMINATING)
}

/// For a message from the queue.
pub async fn to_message(env: &Env, instance: &str, notice: &Notice) -> Result<(), Error> {
    let Some(claim) = claim_of(env, instance) else { return Ok(()) };
    let is = |terms: CapacityType| claim.labels.is(names::CAPACITY_TYPE, terms.name());
    match notice {
        // It would leave no time for a drain, so it is believed only of an instance that has ended.
        Notice::Spot(ends) | Notice::Reclaimed(ends) if *ends <= env.now() && !is_ending(&claim) => {
            stopping(env, claim, instance).await?;
        }
        Notice::Spot(ends) if is(CapacityType::Spot) => {
            let loss = report_loss(env, &claim, CapacityError::Interruption, CapacityType::Spot);
            let message = "EC2 takes the spot instance back within two minutes";
            interrupt(env, claim, ("SpotInterrupted", message), *ends, Some(loss)).await?;
        }
        // A node is relabelled as on-demand once its reservation has ended.
        Notice::Reclaimed(ends) if is(CapacityType::Reserved) || runs_in_reservation(env, instance).await? => {
            let loss = report_loss(env, &claim, CapacityError::Offering, CapacityType::Reserved);
            let event = ("CapacityReservationInstanceInterrupted", "the reservation's owner takes the instance back");
            interrupt(env, claim, event, *ends, Some(loss)).await?;
        }
        Notice::Rebalance if is(CapacityType::Spot) => advise(env, &claim).await?,
        Notice::Spot(_) | Notice::Reclaimed(_) | Notice::Rebalance => {
            tracing::warn!(
                instance,
                notice = notice.kind(),
                "a notice cannot be true of this instance, and is ignored"
            );
        }
        Notice::Stopping(_) if is_ending(&claim) => {}
        Notice::Stopping(_) => stopping(env, claim, instance).await?,
        Notice::Maintenance(begins) => {
            let confirmed = match is_near(env, *begins) {
                true => checks::maintenance_of(env, instance).await.ok().flatten(),
                false => None,
            };
            maintenance(env, claim, confirmed.or(*begins), confirmed.is_some()).await?;
        }
    }
    Ok(())
}

async fn runs_in_reservation(env: &Env, instance: &str) -> Result<bool, CloudError> {
    Ok(env.instance(instance).await?.is_some_and(|own| own.reservation.is_some()))
}

fn is_near(env: &Env, begins: Option<Timestamp>) -> bool {
    begins.is_none_or(|begins| env.clock.until(begins) <= Claim::MAINTENANCE_LEAD)
}

/// Until it is near, maintenance counts as drift. A time that has passed may be that of the announcement.
pub async fn maintenance(
    env: &Env,
    claim: Arc<Claim>,
    begins: Option<Timestamp>,
    is_confirmed: bool,
) -> ClusterResult<()> {
    let ahead = begins.filter(|begins| *begins > env.now());
    if let Some(deadline) = ahead.filter(|_| is_confirmed && is_near(env, ahead))
        && !keeps_data_through_maintenance(env, &claim).await
    {
        return interrupt(env, claim, ("InstanceUnhealthy", MAINTENANCE), deadline, None).await;
    }
    let is_rescheduled =
        |known: Timestamp| is_confirmed && ahead.is_some_and(|new| new.as_second() != known.as_second());
    if claim.maintenance_at().is_none_or(is_rescheduled) {
        mark(env, &claim, [(names::MAINTENANCE.to_owned(), format!("{:.0}", ahead.unwrap_or(env.now())))]).await?;
        env.warn(&claim.object, "InstanceUnhealthy", MAINTENANCE);
    }
    Ok(())
}

/// A drain would end the instance, and so lose what a reboot does not.
async fn keeps_data_through_maintenance(env: &Env, claim: &Claim) -> bool {
    let has_data =
        env.view.read(|view| view.node_of(claim).is_some_and(|node| view.storage().claim_stored_on(node).is_some()));
    match claim.provider_id().and_then(cloud::instance_id).filter(|_| has_data) {
        Some(instance) => !checks::ends_in_maintenance(env, instance).await.unwrap_or(false),
        None => false,
    }
}

async fn advise(env: &Env, claim: &Claim) -> ClusterResult<()> {
    let (reason, message) = ("SpotRebalanceRecommendation", "EC2 advises that the spot instance is at risk");
    if !env.settings_of(claim.pool.as_ref()).disruption.drain_on_rebalance {
        env.note(&claim.object, reason, message);
    } else if claim.object.annotation(names::AT_RISK).is_none() {
        let loss = report_loss(env, claim, CapacityError::Interruption, CapacityType::Spot);
        mark(env, claim, [(names::AT_RISK.to_owned(), message.to_owned()), loss]).await?;
        env.warn(&claim.object, reason, message);
    }
    Ok(())
}

/// Its drain gets no time, so the message alone is not believed. It comes again while EC2 lags behind it.
async fn stopping(env: &Env, claim: Arc<Claim>, instance: &str) -> Result<(), Error> {
    let state = env.instance(instance).await?.map(|own| own.state).filter(|state| !state.is_alive());
    let message = format!("the instance is {}", state.ok_or(Error::Unconfirmed)?.name());
    interrupt(env, claim.clone(), ("InstanceTerminating", &message), env.now(), None).await?;
    if !claim.is_interrupted() && !claim.is(Status::INITIALIZED) && !claim.is_deleting() {
        env.report_failure(&claim, Stage::Boot, format!("InstanceGone: {message} before its node was initialized"));
    }
    Ok(())
}

/// Keeps launches off the claim's offering, and returns the annotation that tells the other replicas.
fn report_loss(
    env: &Env,
    claim: &Claim,
    capacity_error: CapacityError,
    capacity_type: CapacityType,
) -> (String, String) {
    let label = |key| claim.labels.get(key).map(ToString::to_string).unwrap_or_default();
    let mut pins = claim.labels.to_map();
    pins.retain(|key, _| names::PINS.contains(&key.as_str()));
    let (types, zone, cause) = (vec![label(names::INSTANCE_TYPE)], label(names::ZONE), "an interruption".to_owned());
    let shortages = vec![Shortage { capacity_error, types, zone, subnet: String::new(), capacity_type, pins, cause }];
    env.report_shortages(&shortages);
    Report::annotation(env, shortages)
}

async fn mark<const N: usize>(env: &Env, claim: &Claim, annotations: [(String, String); N]) -> ClusterResult<()> {
    let annotations = Map::from_iter(annotations.map(|(key, value)| (key, value.into())));
    let patch = json!({"metadata": {"uid": claim.object.metadata.uid, "annotations": annotations}});
    match env.kube.patch(&Key::new(Kind::NodeClaim, &claim.name), Part::Main, &patch).await {
        Err(error) if error.is_failure() => Err(error),
        _ => Ok(()),
    }
}

/// Orders a drain that ends by the deadline. `reason` and `message` are also those of the Event.
async fn interrupt(
    env: &Env,
    mut claim: Arc<Claim>,
    (reason, message): (&'static str, &str),
    deadline: Timestamp,
    report: Option<(String, String)>,
) -> ClusterResult<()> {
    let uid = claim.object.metadata.uid.clone();
    let is_news = |claim: &Claim| {
        !claim.is_interrupted() || claim.drain_deadline().is_none_or(|old| deadline.as_second() < old.as_second())
    };
    while claim.object.metadata.uid == uid && is_news(&claim) && !is_ending(&claim) {
        let span = env.retirement_span(&claim, reason, None);
        let order = env.order_retirement(&mut claim, Status::INTERRUPTED, message, Some(deadline), report.clone());
        match order.instrument(span).await {
            Ok(()) => {
                env.warn(&claim.object, reason, message);
                break;
            }
            Err(ClusterError::NotFound) => break,
            Err(ClusterError::Conflict(_)) => {
                claim = Arc::new(Claim::of(env.kube.get::<NodeClaim>(&Key::new(Kind::NodeClaim, &claim.name)).await?));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
