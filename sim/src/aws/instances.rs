//! Instances, from launch to termination.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cloud::{
    CloudError, CloudResult, Filter, Instance, InstanceHealth, InstanceState, Page, Token,
};
use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::{CapacityType, InstanceType};
use fleetwright_engine::duration::{after, until};
use fleetwright_engine::price::Price;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::authorization::ec2_arn;
use super::filters::{Filters, page};
use super::policy::Request;
use super::template::check_tags;
use super::{Behavior, Happening, Image, SimulatedAws, State, Template, limits};
use crate::faults::{Fault, FaultKind, Match};

/// In a range that is never routed. No Node reports its address, so nothing dials one.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
/// One node in so many is named for its instance, and the others for their address, as most are on EKS.
const NAMED_FOR_ID_ONE_IN: usize = 5;
const PENDING_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: CapacityType,
}

impl Match {
    pub fn covers(&self, place: &Place) -> bool {
        self.zone.as_ref().is_none_or(|zone| *zone == place.zone)
            && self.instance_type.as_ref().is_none_or(|kind| *kind == place.instance_type)
            && self.capacity_type.is_none_or(|terms| terms == place.capacity_type)
    }
}

/// What is fixed about an instance at its launch.
#[derive(Debug)]
pub struct Machine {
    pub id: String,
    /// The name that its kubelet registers under.
    pub node_name: String,
    pub place: Place,
    pub kind: InstanceType,
    pub zone_id: Option<String>,
    pub price: Price,
    pub launched_at: Timestamp,
    /// The tags that it was launched with.
    pub tags: Tags,
    pub subnet_id: String,
    pub image: Image,
    pub template: Arc<Template>,
    /// The faults that covered its launch.
    pub faults: Vec<Fault>,
}

impl Machine {
    pub fn pool(&self) -> &str {
        self.tags.get(fleetwright_engine::names::NODE_POOL).map_or("", String::as_str)
    }

    /// The faults that keep it from becoming the node that was ordered, or from doing so in time.
    pub fn spoilers(&self) -> impl Iterator<Item = FaultKind> {
        let spoils =
            |fault: &&Fault| fault.kind.spoils_boots() || (fault.kind.strikes_calls() && !fault.is_everywhere());
        self.faults.iter().filter(spoils).map(|fault| fault.kind)
    }

    pub fn is_spoilt(&self) -> bool {
        self.spoilers().next().is_some()
    }

    /// Whether its node shows at once that it is not the one that was ordered.
    pub fn is_not_as_ordered(&self) -> bool {
        self.spoilers()
            .any(|kind| matches!(kind, FaultKind::SmallerNode | FaultKind::UnknownTaint | FaultKind::UnknownDaemon))
    }
}

/// An instance, with what can change after its launch.
pub(super) struct Record {
    pub machine: Arc<Machine>,
    pub behavior: Behavior,
    pub ends_at: Option<Timestamp>,
    /// The code of its state reason.
    pub end_code: Option<String>,
    pub tags: Arc<Tags>,
    pub impaired_since: Option<Timestamp>,
    /// When it begins, and the code of its event.
    pub maintenance: Option<(Timestamp, String)>,
}

impl Record {
    fn cost(&self, now: Timestamp) -> f64 {
        let ran = until(self.machine.launched_at, self.ends_at.map_or(now, |end| end.min(now)));
        self.machine.price.dollars() * ran.as_secs_f64() / 3600.0
    }

    pub fn state(&self, now: Timestamp) -> InstanceState {
        match self.ends_at.filter(|end| *end <= now) {
            Some(end) if now < after(end, self.behavior.shutdown_time.0) => InstanceState::ShuttingDown,
            Some(_) => InstanceState::Terminated,
            None if now < after(self.machine.launched_at, PENDING_FOR) => InstanceState::Pending,
            None => InstanceState::Running,
        }
    }

    fn is_listed(&self, now: Timestamp) -> bool {
        let Behavior { fleet_time, listing_delay, forgets_after, .. } = self.behavior;
        now >= after(self.machine.launched_at, fleet_time.0.saturating_add(listing_delay.0))
            && self.ends_at.is_none_or(|end| now < after(end, forgets_after.0))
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
    /// The dollars that it has cost so far.
    #[serde(default)]
    pub cost: f64,
    #[serde(default)]
    pub tags: Arc<Tags>,
    /// The fields of its launch template's request, with the user data decoded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_template: Option<Arc<BTreeMap<String, String>>>,
}

/// The private address of the instance with this index in the order of launch.
fn address(at: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + at as u32)
}

pub(super) fn node_name(id: &str, at: usize) -> String {
    dns_name(id, (!at.is_multiple_of(NAMED_FOR_ID_ONE_IN)).then(|| address(at)))
}

/// EC2's private DNS name for an instance: by its address if that is given, or else by its id.
pub(crate) fn dns_name(id: &str, address: Option<Ipv4Addr>) -> String {
    let host = address.map_or(id.to_owned(), |address| format!("ip-{address}").replace('.', "-"));
    format!("{host}.ec2.internal")
}

pub(super) fn no_instance(id: &str) -> CloudError {
    CloudError::refused("InvalidInstanceID.NotFound", format!("There is no instance {id}"))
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
        let describe = |(at, record): (usize, &Record)| {
            let Machine { id, place, template, launched_at, .. } = &*record.machine;
            let (state, tags) = (record.state(now), &*record.tags);
            let is_shown =
                record.is_listed(now) && filters.pass([id, state.name(), &place.instance_type, &place.zone], tags);
            let is_spot = place.capacity_type == CapacityType::Spot;
            is_shown.then(|| Instance {
                id: id.clone(),
                instance_type: place.instance_type.clone(),
                zone: place.zone.clone(),
                capacity_type: if is_spot { CapacityType::Spot } else { CapacityType::OnDemand },
                image_id: template.image_id.clone(),
                subnet_id: record.machine.subnet_id.clone(),
                private_address: Some(address(at)),
                security_group_ids: template.security_group_ids.clone(),
                reservation: self.reservation(template.reservation.as_ref(), now).map(|own| own.status.id.clone()),
                state_reason: record.end_code.as_ref().map(|code| format!("{code}: A fault has ended the instance")),
                state,
                launched_at: *launched_at,
                tags: tags.clone(),
            })
        };
        let bystanders = self.bystanders.iter().map(|own| {
            filters.pass([&own.id, own.state.name(), &own.instance_type, &own.zone], &own.tags).then(|| own.clone())
        });
        page(self.instances.iter().enumerate().map(describe).chain(bystanders), token, 100)
    }

    /// Lists only running instances.
    pub(super) fn describe_health(
        &self,
        filters: &[Filter],
        token: &Token,
        now: Timestamp,
    ) -> CloudResult<Page<InstanceHealth>> {
        let filters = Filters::new(filters, ["instance-status.status", "system-status.status", "event.code"])?;
        let describe = |record: &Record| {
            let maintenance = record.maintenance.as_ref().filter(|(begins, _)| now <= *begins);
            let fields =
                [record.impaired_since.map_or("ok", |_| "impaired"), "ok", maintenance.map_or("", |(_, code)| code)];
            let is_shown = filters.pass(fields, &Tags::new()) && record.state(now) == InstanceState::Running;
            let (id, events) = (&record.machine.id, Vec::from_iter(maintenance.map(|(begins, _)| *begins)));
            is_shown.then(|| InstanceHealth { id: id.clone(), impaired_since: record.impaired_since, events })
        };
        let bystanders = self.bystanders.iter().map(|own| {
            let health =
                InstanceHealth { id: own.id.clone(), impaired_since: Some(own.launched_at), events: Vec::new() };
            filters.pass(["impaired", "ok", ""], &Tags::new()).then_some(health)
        });
        page(self.instances.iter().map(describe).chain(bystanders), token, 100)
    }

    pub(super) fn find(&self, id: &str, now: Timestamp) -> CloudResult<usize> {
        let found = self.instances.iter().position(|record| record.machine.id == id && record.is_listed(now));
        found.ok_or_else(|| no_instance(id))
    }

    /// The policy is asked first, and an instance that is not listed has no tags for it to go by.
    pub(super) fn may_change(
        &mut self,
        action: &'static str,
        id: &str,
        new_tags: &Tags,
        now: Timestamp,
    ) -> CloudResult<usize> {
        self.guard_bystanders(action, id)?;
        let found = self.find(id, now);
        let tags = found.as_ref().map(|at| self.instances[*at].tags.clone()).unwrap_or_default();
        self.authorize([Request::new(&format!("ec2:{action}"), ec2_arn("instance", id))
            .on_tagged(&tags)
            .adding(new_tags)])?;
        found
    }

    pub(super) fn add_tags(&mut self, id: &str, tags: &Tags, now: Timestamp) -> CloudResult<()> {
        let at = self.may_change("CreateTags", id, tags, now)?;
        let mut all = Tags::clone(&self.instances[at].tags);
        all.extend(tags.clone());
        check_tags(&all)?;
        self.instances[at].tags = Arc::new(all);
        Ok(())
    }

    pub(super) fn terminate(&mut self, ids: &[String], now: Timestamp) -> CloudResult<()> {
        // Each is looked at, so that an attempt on a bystander counts wherever it stands in the list.
        let found = Vec::from_iter(ids.iter().map(|id| self.may_change("TerminateInstances", id, &Tags::new(), now)));
        let found = found.into_iter().collect::<CloudResult<Vec<_>>>()?;
        self.buckets.draw(limits::TERMINATED, ids.len(), now)?;
        for at in found {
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
            cost: record.cost(now),
            tags: record.tags.clone(),
            launch_template: Some(record.machine.template.fields.clone()),
        };
        self.state().instances.iter().map(summary).collect()
    }

    pub(crate) fn is_impaired(&self, id: &str) -> bool {
        self.state().instances.iter().any(|record| record.impaired_since.is_some() && record.machine.id == id)
    }

    /// The dollars that all instances have cost so far, at their own prices.
    pub fn cost(&self) -> f64 {
        let now = self.clock.now();
        self.state().instances.iter().fold(0.0, |sum, record| sum + record.cost(now))
    }
}

#[cfg(test)]
impl SimulatedAws {
    /// One that is not in the account, for tests that play the controller by hand.
    pub(crate) fn bare_machine(&self, id: &str, place: Place) -> Machine {
        let kind = self.market.instance_type(&place.instance_type).unwrap().clone();
        Machine {
            id: id.to_owned(),
            node_name: dns_name(id, None),
            price: self.market.price(&kind, &place.zone, place.capacity_type).unwrap(),
            kind,
            place,
            zone_id: None,
            launched_at: self.clock.now(),
            tags: Tags::new(),
            subnet_id: String::new(),
            image: super::images::all(&self.cluster.version, 0).remove(0),
            template: Arc::default(),
            faults: Vec::new(),
        }
    }
}
