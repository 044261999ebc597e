//! What a notice does to its claim.
//!
//! Only an end that AWS has set a time for is ordered here. Any other notice marks the claim, and the disruption actor
//! retires such nodes a few at a time.

use std::sync::Arc;

use fleetwright_engine::api::{NodeClaim, NodeClaimStatus as Status};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::health::Stage;
use fleetwright_engine::model::{Claim, EndCause};
use fleetwright_engine::names;
use fleetwright_engine::offerings::capacity_error::CapacityError;
use jiff::Timestamp;
use serde_json::{Map, json};
use tracing::Instrument;

use super::checks;
use super::notice::Notice;
use crate::clients::aws::Aws;
use crate::clients::{Computations, Events, Kube};
use crate::ports::cloud::{self, CloudError};
use crate::ports::cluster::{ClusterError, ClusterResult, Key, Kind, Part};
use crate::ports::{Clock, StepError};
use crate::protocol::{ClusterView, InstancesClient, Order, Reporter, Retirements, SettingsView, Shortage};

const MAINTENANCE: &str = "EC2 has scheduled maintenance of the instance";

/// The handles that a notice needs, whether it comes from the queue or from a status check.
#[derive(Clone)]
pub struct Responder {
    pub kube: Kube,
    pub aws: Aws,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub compute: Computations,
    pub events: Events,
    pub instances: InstancesClient,
    pub reporter: Reporter,
    pub retirements: Retirements,
}

/// A notice does not name the zone, without which the snapshot cannot look the instance up.
pub async fn claim_of(responder: &Responder, instance: &str) -> Option<Arc<Claim>> {
    let (snapshot, instance) = (responder.view.snapshot(), instance.to_owned());
    let is_its_claim = move |claim: &&Arc<Claim>| claim.provider_id().and_then(cloud::instance_id) == Some(&instance);
    responder.compute.run(move || snapshot.claims().values().find(is_its_claim).cloned()).await
}

/// The instances that Fleetwright ends itself are announced too.
fn is_ending(claim: &Claim) -> bool {
    claim.is(Status::DRAINED) || claim.is(Status::INSTANCE_TERMINATING)
}

/// For a message from the queue.
pub async fn to_message(responder: &Responder, instance: &str, notice: &Notice) -> Result<(), StepError> {
    let Some(claim) = claim_of(responder, instance).await else { return Ok(()) };
    let is = |terms: CapacityType| claim.labels.is(names::CAPACITY_TYPE, terms.name());
    match notice {
        // It would leave no time for a drain, so it is believed only of an instance that has ended.
        Notice::Spot(ends) | Notice::Reclaimed(ends) if *ends <= responder.clock.now() && !is_ending(&claim) => {
            stopping(responder, claim, instance).await?;
        }
        Notice::Spot(ends) if is(CapacityType::Spot) => {
            let loss = report_loss(responder, &claim, CapacityError::Interruption, CapacityType::Spot);
            let message = "EC2 takes the spot instance back within two minutes";
            interrupt(responder, claim, ("SpotInterrupted", message), *ends, Some(loss)).await?;
        }
        // A node is relabelled as on-demand once its reservation has ended.
        Notice::Reclaimed(ends) if is(CapacityType::Reserved) || runs_in_reservation(responder, instance).await? => {
            let loss = report_loss(responder, &claim, CapacityError::Offering, CapacityType::Reserved);
            let event = ("CapacityReservationInstanceInterrupted", "the reservation's owner takes the instance back");
            interrupt(responder, claim, event, *ends, Some(loss)).await?;
        }
        Notice::Rebalance if is(CapacityType::Spot) => advise(responder, &claim).await?,
        Notice::Spot(_) | Notice::Reclaimed(_) | Notice::Rebalance => {
            let notice = notice.kind();
            tracing::warn!(instance, notice, "a notice cannot be true of this instance, and is ignored");
        }
        Notice::Stopping(_) if is_ending(&claim) => {}
        Notice::Stopping(_) => stopping(responder, claim, instance).await?,
        Notice::Maintenance(begins) => {
            let confirmed = match is_near(responder, *begins) {
                true => checks::maintenance_of(responder, instance).await.ok().flatten(),
                false => None,
            };
            maintenance(responder, claim, confirmed.or(*begins), confirmed.is_some()).await?;
        }
    }
    Ok(())
}

async fn runs_in_reservation(responder: &Responder, instance: &str) -> Result<bool, CloudError> {
    Ok(responder.instances.describe(instance).await?.is_some_and(|own| own.reservation.is_some()))
}

fn is_near(responder: &Responder, begins: Option<Timestamp>) -> bool {
    begins.is_none_or(|begins| responder.clock.until(begins) <= Claim::MAINTENANCE_LEAD)
}

/// Until it is near, maintenance counts as drift. A time that has passed may be that of the announcement.
pub async fn maintenance(
    responder: &Responder,
    claim: Arc<Claim>,
    begins: Option<Timestamp>,
    is_confirmed: bool,
) -> ClusterResult<()> {
    let ahead = begins.filter(|begins| *begins > responder.clock.now());
    if let Some(deadline) = ahead
        && is_confirmed
        && is_near(responder, ahead)
        && !keeps_data_through_maintenance(responder, &claim).await
    {
        return interrupt(responder, claim, ("InstanceUnhealthy", MAINTENANCE), deadline, None).await;
    }
    let is_rescheduled =
        |known: Timestamp| is_confirmed && ahead.is_some_and(|new| new.as_second() != known.as_second());
    if claim.maintenance_at().is_none_or(is_rescheduled) {
        let time = ahead.unwrap_or(responder.clock.now());
        mark(responder, &claim, vec![(names::MAINTENANCE.to_owned(), format!("{time:.0}"))]).await?;
        responder.events.warn(&claim.object, "InstanceUnhealthy", MAINTENANCE);
    }
    Ok(())
}

/// A drain would end the instance, and so lose what a reboot does not.
async fn keeps_data_through_maintenance(responder: &Responder, claim: &Claim) -> bool {
    let has_data = responder
        .view
        .read(|view| view.node_of(claim).is_some_and(|node| view.storage().claim_stored_on(node).is_some()));
    match claim.provider_id().and_then(cloud::instance_id) {
        Some(instance) if has_data => !checks::ends_in_maintenance(responder, instance).await.unwrap_or(false),
        _ => false,
    }
}

async fn advise(responder: &Responder, claim: &Claim) -> ClusterResult<()> {
    let (reason, message) = ("SpotRebalanceRecommendation", "EC2 advises that the spot instance is at risk");
    if !responder.settings.of_pool(claim.pool.as_ref()).disruption.drain_on_rebalance {
        responder.events.note(&claim.object, reason, message);
    } else if claim.object.annotation(names::AT_RISK).is_none() {
        let loss = report_loss(responder, claim, CapacityError::Interruption, CapacityType::Spot);
        mark(responder, claim, vec![(names::AT_RISK.to_owned(), message.to_owned()), loss]).await?;
        responder.events.warn(&claim.object, reason, message);
    }
    Ok(())
}

/// Its drain gets no time, so the message alone is not believed. It comes again while EC2 lags behind it.
async fn stopping(responder: &Responder, claim: Arc<Claim>, instance: &str) -> Result<(), StepError> {
    let state = responder.instances.describe(instance).await?.map(|own| own.state).filter(|state| !state.is_alive());
    let state = state.ok_or_else(|| StepError::NotYet("EC2 does not confirm that the instance is stopping".into()))?;
    let message = format!("the instance is {}", state.name());
    interrupt(responder, claim.clone(), ("InstanceTerminating", &message), responder.clock.now(), None).await?;
    if !claim.is_interrupted() && !claim.is(Status::INITIALIZED) && !claim.is_deleting() {
        let failure = format!("InstanceGone: {message} before its node was initialized");
        responder.reporter.failure(&claim, Stage::Boot, failure);
    }
    Ok(())
}

/// Keeps launches off the claim's offering, and returns the annotation that tells the other replicas.
fn report_loss(
    responder: &Responder,
    claim: &Claim,
    capacity_error: CapacityError,
    capacity_type: CapacityType,
) -> (String, String) {
    let label = |key| claim.labels.get(key).map(ToString::to_string).unwrap_or_default();
    let mut pins = claim.labels.to_map();
    pins.retain(|key, _| names::PINS.contains(&key.as_str()));
    let (types, zone, cause) = (vec![label(names::INSTANCE_TYPE)], label(names::ZONE), "an interruption".to_owned());
    let shortages = vec![Shortage { capacity_error, types, zone, subnet: String::new(), capacity_type, pins, cause }];
    responder.reporter.shortages(&shortages);
    responder.reporter.annotation(shortages)
}

async fn mark(responder: &Responder, claim: &Claim, annotations: Vec<(String, String)>) -> ClusterResult<()> {
    let annotations = Map::from_iter(annotations.into_iter().map(|(key, value)| (key, value.into())));
    let patch = json!({"metadata": {"uid": claim.object.metadata.uid, "annotations": annotations}});
    match responder.kube.patch(&Key::new(Kind::NodeClaim, &claim.name), Part::Main, &patch).await {
        Err(error) if error.is_failure() => Err(error),
        _ => Ok(()),
    }
}

/// Orders a drain that ends by the deadline. `reason` and `message` are also those of the Event.
async fn interrupt(
    responder: &Responder,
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
        let span = responder.retirements.span(&claim, reason, None);
        let order = Order::new(EndCause::Interrupted.name(), message, responder.clock.now());
        let order = Order { deadline: Some(deadline), report: report.clone(), ..order };
        match responder.retirements.order(&mut claim, order).instrument(span).await {
            Ok(()) => {
                responder.events.warn(&claim.object, reason, message);
                break;
            }
            Err(ClusterError::NotFound) => break,
            Err(ClusterError::Conflict(_)) => {
                let fresh = responder.kube.get::<NodeClaim>(&Key::new(Kind::NodeClaim, &claim.name)).await?;
                claim = Arc::new(Claim::of(fresh));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
