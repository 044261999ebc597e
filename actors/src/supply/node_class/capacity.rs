//! A class's capacity reservations and placement group, and what becomes of nodes when a reservation ends.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::api::{NodeClass, ReservationState, ReservationType};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::model::{Claim, EndCause};
use fleetwright_engine::offerings::places::{PlacementGroup, Reservation};
use fleetwright_engine::{duration, names};
use jiff::Timestamp;

use super::selectors::filters;
use super::{Handles, claims_of};
use crate::clients::aws::Aws;
use crate::clients::ignore_not_found;
use crate::ports::StepError;
use crate::ports::buckets::Call;
use crate::ports::cloud::{self, CloudResult, Filter};
use crate::ports::cluster::Part;
use crate::protocol::{Capacity, Change, Order};
use crate::settings::Settings;

/// EC2 begins to end a block's instances half an hour before the block's own end.
const BLOCK_RECLAIMED_BEFORE: Duration = Duration::from_secs(30 * 60);
const BLOCK_DRAINED_BEFORE: Duration = Duration::from_secs(40 * 60);

pub(super) fn publish(
    handles: &Handles,
    class: &NodeClass,
    reservations: Vec<Reservation>,
    placement_group: Option<PlacementGroup>,
) {
    let capacity = Capacity { generation: class.metadata.generation, reservations, placement_group };
    handles.details.update(|details| details.capacity = Some(capacity));
    handles.changes.announce(Change::ClassCapacity(class.name().into()));
}

pub async fn reservations(
    aws: &Aws,
    class: &NodeClass,
    settings: &Settings,
    as_of: Timestamp,
) -> CloudResult<Vec<Reservation>> {
    if !settings.features.reserved_capacity {
        return Ok(Vec::new());
    }
    let mut by_id = BTreeMap::new();
    for term in class.spec.capacity_reservation_selector_terms.iter().flatten() {
        let criteria = term.instance_match_criteria.map(|criteria| format!("{criteria:?}").to_lowercase());
        let mut filters = filters(&term.tags, &[("owner-id", &term.owner_id), ("instance-match-criteria", &criteria)]);
        filters.push(Filter::new("state", ["active"]));
        let list = aws.list(Call::DescribeCapacityReservations, |cloud, page| {
            cloud.describe_capacity_reservations(term.id.as_deref(), &filters, page)
        });
        let found = match list.await {
            Err(error) if error.code() == Some("InvalidCapacityReservationId.NotFound") => Vec::new(),
            found => found?,
        };
        for (mut status, available) in found {
            let is_ending =
                status.end_time.as_ref().is_some_and(|end| end.0 <= duration::after(as_of, BLOCK_DRAINED_BEFORE));
            if is_ending && status.reservation_type == ReservationType::CapacityBlock {
                status.state = ReservationState::Expiring;
            }
            by_id.insert(status.id.clone(), Reservation { status, available, as_of });
        }
    }
    Ok(by_id.into_values().collect())
}

pub async fn placement_group(aws: &Aws, class: &NodeClass) -> CloudResult<Option<PlacementGroup>> {
    let Some(selector) = &class.spec.placement_group_selector else { return Ok(None) };
    match aws.call(Call::DescribePlacementGroups, |cloud| cloud.describe_placement_group(selector)).await {
        Err(error) if error.code() == Some("InvalidPlacementGroup.Unknown") => Ok(None),
        found => found,
    }
}

/// Drains the nodes of blocks that are about to end. Those whose reservation has ended run on, as on-demand nodes.
pub(super) async fn follow_reservations(
    handles: &Handles,
    class: &NodeClass,
    current: &[Reservation],
) -> Result<(), StepError> {
    let is_reserved = |claim: &Claim| claim.labels.get(names::RESERVATION).is_some() && !claim.is_interrupted();
    for claim in &claims_of(handles, class, is_reserved).await {
        let Some(id) = claim.labels.get(names::RESERVATION) else { continue };
        let Some(instance) = claim.provider_id().and_then(cloud::instance_id) else { continue };
        match current.iter().map(|own| &own.status).find(|own| own.id == id.as_str()) {
            Some(block) if block.state == ReservationState::Expiring => {
                let deadline = block.end_time.as_ref().and_then(|end| end.0.checked_sub(BLOCK_RECLAIMED_BEFORE).ok());
                let order =
                    Order::new(EndCause::Interrupted.name(), "its capacity block is about to end", handles.clock.now());
                handles.retirements.order(&mut claim.clone(), Order { deadline, ..order }).await?;
            }
            Some(_) => {}
            None => {
                let found = handles.instances.describe(instance).await?;
                if found.is_some_and(|instance| instance.state.is_alive() && instance.reservation.is_none()) {
                    relabel(handles, claim).await?;
                }
            }
        }
    }
    Ok(())
}

/// The claim comes last, as it is what tells that there is work left.
async fn relabel(handles: &Handles, claim: &Claim) -> Result<(), StepError> {
    let change = |labels: &mut Option<BTreeMap<String, String>>| {
        let labels = labels.get_or_insert_default();
        let of_reservation = [names::RESERVATION, names::RESERVATION_TYPE, names::RESERVATION_INTERRUPTIBLE];
        labels.retain(|key, _| !of_reservation.contains(&key.as_str()));
        labels.insert(names::CAPACITY_TYPE.to_owned(), CapacityType::OnDemand.to_string());
    };
    if let Some(node) = handles.view.snapshot().node_of(claim) {
        let edit = handles.kube.edit_node(&node.name, &node.uid, |node| change(&mut node.metadata.labels));
        ignore_not_found(edit.await)?;
    }
    handles.kube.update(&claim.object, Part::Main, |claim| change(&mut claim.metadata.labels)).await?;
    handles.events.note(&claim.object, "ReservationEnded", "The instance runs on as an on-demand one");
    Ok(())
}
