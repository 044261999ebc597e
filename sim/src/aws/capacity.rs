//! The resources that can be full: subnets, capacity reservations and placement groups.

use std::time::Duration;

use fleetwright_actors::ports::cloud::{CloudError, CloudResult, Filter, Page, Token};
use fleetwright_engine::api::{InstanceMatchCriteria, ReservationStatus, ReservationType, Tags};
use fleetwright_engine::catalog::PlacementStrategy;
use fleetwright_engine::duration::after;
use fleetwright_engine::offerings::places::PlacementGroup;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::account::{self, CLUSTER_NAME, ZONES, discovery_tags, id};
use super::filters::{Filters, page};
use super::{Machine, SimulatedAws, State};

const BLOCK_LASTS: Duration = Duration::from_secs(2 * 3600);
pub(super) const BLOCK_RECLAIMED_BEFORE: Duration = Duration::from_secs(1800);
pub(super) const SPREAD_IN_A_ZONE: usize = 7;

#[derive(Clone)]
pub(crate) struct Subnet {
    pub id: String,
    pub zone: &'static str,
    /// Without the five that AWS keeps.
    pub addresses: u32,
    pub tags: Tags,
}

/// A /16 in each zone, and two /28 in the first.
pub(super) fn subnets() -> Vec<Subnet> {
    let subnet =
        |name, zone, addresses, tag| Subnet { id: id("subnet", name), zone, addresses, tags: discovery_tags(tag) };
    let large = ZONES.map(|zone| subnet(zone, zone, 65_531, CLUSTER_NAME));
    let small = ["1", "2"].map(|name| subnet(name, ZONES[0], 11, "sandbox-small"));
    large.into_iter().chain(small).collect()
}

pub(super) struct Reservation {
    pub status: ReservationStatus,
    size: u32,
    tags: Tags,
    pub is_cancelled: bool,
}

pub(super) fn reservations(now: Timestamp) -> Vec<Reservation> {
    let make = |name: &str, instance_type: &str, size, reservation_type| Reservation {
        status: ReservationStatus {
            id: id("cr", name),
            availability_zone: ZONES[0].to_owned(),
            instance_type: instance_type.to_owned(),
            instance_match_criteria: InstanceMatchCriteria::Targeted,
            owner_id: account::ID.to_owned(),
            end_time: (reservation_type == ReservationType::CapacityBlock).then(|| Time(after(now, BLOCK_LASTS))),
            reservation_type,
            interruptible: Some(name.ends_with("interruptible")),
            state: Default::default(),
        },
        size,
        tags: discovery_tags(name),
        is_cancelled: false,
    };
    vec![
        make(CLUSTER_NAME, "m5.large", 3, ReservationType::Default),
        make("sandbox-block", "p4d.24xlarge", 1, ReservationType::CapacityBlock),
        make("sandbox-interruptible", "c5.large", 2, ReservationType::Default),
    ]
}

impl Reservation {
    pub fn is_active(&self, now: Timestamp) -> bool {
        !self.is_cancelled && self.status.end_time.as_ref().is_none_or(|end| now < end.0)
    }
}

pub(super) fn group_name(strategy: PlacementStrategy) -> String {
    format!("sandbox-{}", strategy.name())
}

pub(super) fn placement_groups() -> [PlacementGroup; 3] {
    PlacementStrategy::ALL.map(|strategy| {
        let partitions = if strategy == PlacementStrategy::Partition { 3 } else { 0 };
        PlacementGroup { id: id("pg", &group_name(strategy)), strategy, partitions }
    })
}

impl SimulatedAws {
    pub(crate) fn subnets_with_room(&self) -> Vec<Subnet> {
        let (state, now) = (self.state(), self.clock.now());
        state.subnets.iter().filter(|subnet| state.free_in(subnet, now) > 0).cloned().collect()
    }

    /// Only those which neither end nor can be taken back, each with its tags.
    pub(crate) fn reservations_with_room(&self) -> Vec<(ReservationStatus, Tags)> {
        let (state, now) = (self.state(), self.clock.now());
        let is_plain = |own: &&Reservation| own.status.end_time.is_none() && own.status.interruptible != Some(true);
        let open = state.reservations.iter().filter(|own| own.is_active(now) && state.left_in(own, now) > 0);
        open.filter(is_plain).map(|own| (own.status.clone(), own.tags.clone())).collect()
    }
}

impl State {
    pub(super) fn count_alive(&self, now: Timestamp, is_it: impl Fn(&Machine) -> bool) -> usize {
        self.instances.iter().filter(|record| is_it(&record.machine) && record.state(now).is_alive()).count()
    }

    /// Only instances take addresses here, not their pods.
    pub(super) fn free_in(&self, subnet: &Subnet, now: Timestamp) -> u32 {
        subnet.addresses.saturating_sub(self.count_alive(now, |machine| machine.subnet_id == subnet.id) as u32)
    }

    pub(super) fn reservation(&self, id: Option<&String>, now: Timestamp) -> Option<&Reservation> {
        self.reservations.iter().find(|own| Some(&own.status.id) == id && own.is_active(now))
    }

    pub(super) fn left_in(&self, reservation: &Reservation, now: Timestamp) -> u32 {
        let is_inside = |machine: &Machine| machine.template.reservation.as_ref() == Some(&reservation.status.id);
        reservation.size.saturating_sub(self.count_alive(now, is_inside) as u32)
    }

    pub(super) fn describe_reservations(
        &self,
        id: Option<&str>,
        filters: &[Filter],
        token: &Token,
        now: Timestamp,
    ) -> CloudResult<Page<(ReservationStatus, u32)>> {
        let filters = Filters::new(filters, ["state", "owner-id", "instance-match-criteria"])?;
        if let Some(id) = id.filter(|id| self.reservations.iter().all(|own| own.status.id != *id)) {
            let message = format!("There is no reservation {id}");
            return Err(CloudError::refused("InvalidCapacityReservationId.NotFound", message));
        }
        let describe = |own: &Reservation| {
            let fields = [if own.is_active(now) { "active" } else { "expired" }, account::ID, "targeted"];
            (id.is_none_or(|id| own.status.id == id) && filters.pass(fields, &own.tags))
                .then(|| (own.status.clone(), self.left_in(own, now)))
        };
        page(self.reservations.iter().map(describe), token, 2)
    }
}
