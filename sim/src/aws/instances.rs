//! Instances, from launch to termination.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cloud::{CloudError, CloudResult, Filter, Instance, InstanceState, Page, Token};
use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::{CapacityType, InstanceType};
use fleetwright_engine::duration::{after, until};
use fleetwright_engine::price::Price;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::filters::{Filters, page};
use super::{Happening, SimulatedAws, State};
use crate::faults::Fault;

const PENDING_FOR: Duration = Duration::from_secs(1);
const UNLISTED_FOR: Duration = Duration::from_secs(2);
const SHUTTING_DOWN_FOR: Duration = Duration::from_secs(2);
const LINGERS_FOR: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: CapacityType,
}

/// What is fixed about an instance at its launch.
#[derive(Debug)]
pub struct Machine {
    pub id: String,
    pub place: Place,
    pub kind: InstanceType,
    pub zone_id: Option<String>,
    pub price: Price,
    pub launched_at: Timestamp,
    pub tags: Tags,
    pub image_id: String,
    /// The variant of its image: `standard`, `nvidia` or `neuron`.
    pub drivers: &'static str,
    pub user_data: String,
    pub root_gib: i64,
    /// The faults that covered its launch.
    pub faults: Vec<Fault>,
}

pub(super) struct Record {
    pub machine: Arc<Machine>,
    pub ends_at: Option<Timestamp>,
}

impl Record {
    pub fn state(&self, now: Timestamp) -> InstanceState {
        match self.ends_at.filter(|end| *end <= now) {
            Some(end) if now < after(end, SHUTTING_DOWN_FOR) => InstanceState::ShuttingDown,
            Some(_) => InstanceState::Terminated,
            None if now < after(self.machine.launched_at, PENDING_FOR) => InstanceState::Pending,
            None => InstanceState::Running,
        }
    }

    fn is_listed(&self, now: Timestamp) -> bool {
        now >= after(self.machine.launched_at, UNLISTED_FOR)
            && self.ends_at.is_none_or(|end| now < after(end, LINGERS_FOR))
    }
}

/// An entry of `sandbox instances`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceSummary {
    pub id: String,
    #[serde(flatten)]
    pub place: Place,
    pub state: InstanceState,
    pub launched_at: Timestamp,
    pub node_pool: Option<String>,
    /// Simulated.
    pub price_per_hour: Price,
}

impl State {
    pub(super) fn end_instance(&mut self, at: usize, end: Timestamp, was_asked: bool) {
        let record = &mut self.instances[at];
        if record.ends_at.is_none_or(|planned| end < planned) {
            record.ends_at = Some(end);
            let id = record.machine.id.clone();
            self.announce(&Happening::Ends { id, at: end, was_asked });
        }
    }

    pub(super) fn describe_instances(
        &self,
        filters: &[Filter],
        token: &Token,
        now: Timestamp,
    ) -> CloudResult<Page<Instance>> {
        let filters =
            Filters::new(filters, ["instance-id", "instance-state-name", "instance-type", "availability-zone"])?;
        let describe = |record: &Record| {
            let (Machine { id, place, tags, image_id, launched_at, .. }, state) = (&*record.machine, record.state(now));
            let is_shown =
                record.is_listed(now) && filters.pass([id, state.name(), &place.instance_type, &place.zone], tags);
            is_shown.then(|| Instance {
                id: id.clone(),
                instance_type: place.instance_type.clone(),
                zone: place.zone.clone(),
                capacity_type: place.capacity_type,
                image_id: image_id.clone(),
                state,
                launched_at: *launched_at,
                tags: tags.clone(),
            })
        };
        page(self.instances.iter().map(describe), token, 100)
    }

    pub(super) fn terminate(&mut self, ids: &[String], now: Timestamp) -> CloudResult<()> {
        let find = |id: &String| {
            let found = self.instances.iter().position(|record| record.machine.id == *id && record.is_listed(now));
            found.ok_or_else(|| CloudError::refused("InvalidInstanceID.NotFound", format!("There is no instance {id}")))
        };
        for at in ids.iter().map(find).collect::<Result<Vec<_>, _>>()? {
            if self.instances[at].state(now).is_alive() {
                self.queue.state_change(&self.instances[at].machine.id, "shutting-down", now);
                self.end_instance(at, now, true);
            }
        }
        Ok(())
    }
}

impl SimulatedAws {
    /// Every instance ever launched, oldest first.
    pub fn instances(&self) -> Vec<InstanceSummary> {
        let now = self.clock.now();
        let summary = |record: &Record| InstanceSummary {
            id: record.machine.id.clone(),
            place: record.machine.place.clone(),
            state: record.state(now),
            launched_at: record.machine.launched_at,
            node_pool: record.machine.tags.get(fleetwright_engine::names::NODE_POOL).cloned(),
            price_per_hour: record.machine.price,
        };
        self.state().instances.iter().map(summary).collect()
    }

    /// The dollars that all instances have cost so far.
    pub fn cost(&self) -> f64 {
        let now = self.clock.now();
        let cost = |record: &Record| {
            let ran = until(record.machine.launched_at, record.ends_at.map_or(now, |end| end.min(now)));
            record.machine.price.dollars() * ran.as_secs_f64() / 3600.0
        };
        self.state().instances.iter().map(cost).fold(0.0, |sum, cost| sum + cost)
    }
}
