//! Instant fleets.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetwright_actors::ports::cloud::{CloudError, CloudResult, FleetError, FleetOverride, FleetRequest, FleetResult};
use fleetwright_actors::ports::template::ReservedMarket;
use fleetwright_engine::catalog::{CapacityType, InstanceType, PlacementStrategy, Zone};
use fleetwright_engine::price::Price;
use jiff::Timestamp;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::authorization::denial;
use super::behavior::{RepeatedFleet, SpotChoice};
use super::instances::{Machine, Place, Record};
use super::template::check_tags;
use super::{Happening, Image, SimulatedAws, State, Template, account, capacity, images, limits};
use crate::faults::FaultKind;

const MOST_INSTANCES: u32 = 1000;
const MOST_TEMPLATES: usize = 50;
/// AWS does not state it. A request with 360 is known to pass, and one with 600 to be too large.
const MOST_OVERRIDES: usize = 400;
const LARGEST_VOLUME_GIB: i64 = 65_536;
/// The first letters of the types that count against the standard vCPU quotas.
const STANDARD: &str = "acdhimrtz";
const INVALID_VALUE: &str = "InvalidParameterValue";

fn place(request: &FleetRequest, entry: &FleetOverride) -> Place {
    Place { instance_type: entry.instance_type.clone(), zone: entry.zone.clone(), capacity_type: request.capacity_type }
}

/// An override that can be launched.
struct Candidate<'a> {
    entry: &'a FleetOverride,
    kind: &'a InstanceType,
    price: Price,
    image: &'a Image,
}

/// An error's code and message.
type Refusal = (String, String);

fn error(code: &str, message: impl Into<String>) -> Refusal {
    (code.to_owned(), message.into())
}

impl SimulatedAws {
    pub(super) async fn launch_fleet(&self, request: &FleetRequest) -> CloudResult<FleetResult> {
        let places: Vec<_> = request.overrides.iter().map(|entry| place(request, entry)).collect();
        let effect = async {
            let result = self.fill(&mut self.state(), request, self.clock.now());
            // The instances exist before the caller hears of them.
            let delay = self.state().behavior.fleet_time.0;
            tokio::time::sleep(delay).await;
            result
        };
        self.serve("CreateFleet", &places, effect).await
    }

    /// A dry run of RunInstances for the first override. The call names a template, or states all that one would.
    pub(super) async fn try_instance(&self, request: &FleetRequest, stated: Option<Template>) -> CloudResult<()> {
        self.answer("RunInstances", |state, now| {
            let entry =
                request.overrides.first().ok_or_else(|| CloudError::refused(INVALID_VALUE, "It names no type"))?;
            let name = stated.is_none().then_some(entry.template.as_str());
            let template =
                stated.map_or_else(|| state.template_to_launch(&entry.template, now), |stated| Ok(Arc::new(stated)))?;
            state.authorize(state.launching(name, &template, request)).map_err(|_| denial("RunInstances"))?;
            check_tags(&request.tags)?;
            let (images, kind) =
                (images::all(&self.cluster.version, state.release), self.market.instance_type(&entry.instance_type));
            let kind = kind.ok_or_else(|| CloudError::refused(INVALID_VALUE, "There is no such type"))?;
            let checked = state.check_template(&template, kind, &images, now);
            checked.map(drop).map_err(|(code, message)| CloudError::refused(&code, message))
        })
        .await
    }

    fn fill(&self, state: &mut State, request: &FleetRequest, now: Timestamp) -> CloudResult<FleetResult> {
        if let Some((first, result)) = state.fleets.get(&request.client_token) {
            let mismatch = CloudError::refused("IdempotentParameterMismatch", "The token was used for another request");
            let is_whole = state.behavior.repeated_fleet == RepeatedFleet::Whole;
            let answer = if is_whole { result.clone() } else { FleetResult::default() };
            return if first == request { Ok(answer) } else { Err(mismatch) };
        }
        let is_count_valid = (1..=MOST_INSTANCES).contains(&request.count);
        if request.client_token.len() > 64 || request.overrides.is_empty() || !is_count_valid {
            return Err(CloudError::refused(INVALID_VALUE, "The token, the overrides or the capacity is not valid"));
        }
        state.check_fleet(request, now)?;
        state.buckets.draw(limits::LAUNCHED, request.count as usize, now)?;
        let images = images::all(&self.cluster.version, state.release);
        // It weighs how deep each spot market is, which no caller can see.
        let ignores_price =
            request.capacity_type == CapacityType::Spot && state.behavior.spot_choice == SpotChoice::Any;
        let rank = |entry: &FleetOverride| (entry.priority, self.price(request, entry).filter(|_| !ignores_price));
        let mut entries = Vec::from_iter(&request.overrides);
        entries.sort_by_cached_key(|entry| rank(entry));
        // EC2 goes by priority and then by price, and reports errors only for the overrides that it tried.
        let mut result = FleetResult::default();
        for tier in entries.chunk_by(|a, b| rank(a) == rank(b)) {
            let mut left = tier.to_vec();
            while result.instances.len() < request.count as usize {
                let mut candidates = Vec::new();
                for entry in std::mem::take(&mut left) {
                    match self.judge(state, request, entry, &images, now) {
                        Ok(candidate) => candidates.push(candidate),
                        Err((code, message)) => {
                            result.errors.push(FleetError { code, message, tried: Some(entry.clone()) });
                        }
                    }
                }
                left.extend(candidates.iter().map(|candidate| candidate.entry));
                let Some(chosen) = candidates.choose(&mut *crate::lock(&self.rng)) else { break };
                result.instances.push((self.launch(state, request, chosen, now), chosen.entry.clone()));
            }
        }
        if !request.client_token.is_empty() {
            state.fleets.insert(request.client_token.clone(), (request.clone(), result.clone()));
        }
        Ok(result)
    }

    fn price(&self, request: &FleetRequest, entry: &FleetOverride) -> Option<Price> {
        self.market.price(self.market.instance_type(&entry.instance_type)?, &entry.zone, request.capacity_type)
    }

    fn judge<'a>(
        &'a self,
        state: &State,
        request: &FleetRequest,
        entry: &'a FleetOverride,
        images: &'a [Image],
        now: Timestamp,
    ) -> Result<Candidate<'a>, Refusal> {
        let FleetOverride { template, instance_type, zone, .. } = entry;
        let template = &state.templates[template];
        let has_no_market = |own: &Zone| own.spot_prices.is_empty() && request.capacity_type == CapacityType::Spot;
        if self.market.zones.get(zone).is_some_and(has_no_market) {
            return Err(error("InvalidFleetConfiguration", format!("{zone} has no spot market")));
        }
        let offered = self.market.instance_type(instance_type).zip(self.price(request, entry));
        // EC2 has both codes for it.
        let code =
            if request.capacity_type == CapacityType::Spot { "InvalidFleetConfiguration" } else { "Unsupported" };
        let (kind, price) = offered.ok_or_else(|| error(code, format!("{zone} does not offer {instance_type}")))?;
        let image = state.check_template(template, kind, images, now)?;
        state.check_room(request, entry, now)?;
        let place = place(request, entry);
        for fault in state.faults(now).filter(|fault| fault.scope.covers(&place)) {
            match (fault.kind, &fault.code) {
                (FaultKind::NoCapacity, _) if template.reservation.is_none() => {
                    let message = format!("{zone} has no {instance_type} to spare");
                    return Err(error("InsufficientInstanceCapacity", message));
                }
                (FaultKind::LaunchError, Some(code)) => return Err(error(code, "A fault refuses the launch")),
                (FaultKind::NoSpotRole, _) if request.capacity_type == CapacityType::Spot => {
                    let code = "AuthFailure.ServiceLinkedRoleCreationNotPermitted";
                    return Err(error(code, "The account lacks the service-linked role for spot"));
                }
                (FaultKind::VcpuQuota, _)
                    if state.exceeds(fault.count.unwrap_or(0), kind, request.capacity_type, now) =>
                {
                    let is_spot = request.capacity_type == CapacityType::Spot;
                    let code = if is_spot { "MaxSpotInstanceCountExceeded" } else { "VcpuLimitExceeded" };
                    return Err(error(code, "The account's vCPU quota is used up"));
                }
                _ => {}
            }
        }
        Ok(Candidate { entry, kind, price, image })
    }

    fn launch(&self, state: &mut State, request: &FleetRequest, chosen: &Candidate<'_>, now: Timestamp) -> String {
        let id = format!("i-0{:016x}", crate::lock(&self.rng).random::<u64>());
        let place = place(request, chosen.entry);
        let template = &state.templates[&chosen.entry.template];
        let machine = Arc::new(Machine {
            id: id.clone(),
            node_name: super::instances::node_name(&id, state.instances.len()),
            kind: chosen.kind.clone(),
            zone_id: self.market.zones.get(&place.zone).and_then(|zone| zone.id.clone()),
            price: chosen.price,
            launched_at: now,
            tags: request.tags.clone(),
            subnet_id: chosen.entry.subnet_id.clone(),
            image: chosen.image.clone(),
            template: template.clone(),
            faults: state.faults(now).filter(|fault| fault.scope.covers(&place)).cloned().collect(),
            place,
        });
        let block_ends =
            state.reservation(machine.template.reservation.as_ref(), now).and_then(|own| own.status.end_time.clone());
        let tags = Arc::new(request.tags.clone());
        let record = Record {
            machine: machine.clone(),
            behavior: state.behavior,
            ends_at: None,
            end_code: None,
            tags,
            impaired_since: None,
            maintenance: None,
        };
        state.instances.push(record);
        state.announce(&Happening::Launched(machine));
        if let Some(end) = block_ends.and_then(|end| end.0.checked_sub(capacity::BLOCK_RECLAIMED_BEFORE).ok()) {
            state.end_instance(state.instances.len() - 1, end, false);
        }
        id
    }
}

impl State {
    /// What is wrong with a fleet as a whole. A dry run finds no more.
    pub(super) fn check_fleet(&mut self, request: &FleetRequest, now: Timestamp) -> CloudResult<()> {
        if request.overrides.len() > MOST_OVERRIDES {
            return Err(CloudError::refused("InvalidInput", "The body of the request is too large"));
        }
        if BTreeSet::from_iter(request.overrides.iter().map(|entry| &entry.template)).len() > MOST_TEMPLATES {
            return Err(CloudError::refused(
                INVALID_VALUE,
                format!("A fleet takes {MOST_TEMPLATES} templates at most"),
            ));
        }
        self.authorize_fleet(request, now).and_then(|()| check_tags(&request.tags))
    }

    /// Returns its image, if EC2 would launch the type from it.
    fn check_template<'a>(
        &self,
        template: &Template,
        kind: &InstanceType,
        images: &'a [Image],
        now: Timestamp,
    ) -> Result<&'a Image, Refusal> {
        let image = images.iter().find(|image| image.ami.id == template.image_id);
        let image =
            image.ok_or_else(|| error("InvalidAMIID.NotFound", format!("There is no image {}", template.image_id)))?;
        if image.ami.arch != kind.arch {
            return Err(error(INVALID_VALUE, format!("The image's architecture is not that of {}", kind.name)));
        }
        if template.fabric_adapters > kind.efa_interfaces {
            return Err(error(INVALID_VALUE, format!("{} does not take so many EFA interfaces", kind.name)));
        }
        if template.security_group_ids != [account::security_group().id] {
            return Err(error("InvalidGroup.NotFound", "A security group does not exist"));
        }
        for (device, size) in &template.disks {
            let least = image.snapshots().iter().find(|(own, _)| own == device).map_or(1, |(_, size)| *size);
            let name = device.trim_start_matches("/dev/");
            let problem = match name.strip_prefix("sd").or(name.strip_prefix("xvd")) {
                None | Some("") => "is no name for a device".to_owned(),
                Some(_) if (least..=LARGEST_VOLUME_GIB).contains(size) => continue,
                Some(_) => format!("must have from {least} to {LARGEST_VOLUME_GIB} GiB"),
            };
            return Err(error("InvalidBlockDeviceMapping", format!("{device} {problem}")));
        }
        let profile = Some(&template.instance_profile).filter(|name| !name.is_empty());
        profile.and_then(|name| self.profile_problem(name, now)).map_or(Ok(image), |why| Err(error(INVALID_VALUE, why)))
    }

    /// Whether one more instance would take the standard types over a quota. Spot has one of its own.
    fn exceeds(&self, quota: usize, kind: &InstanceType, terms: CapacityType, now: Timestamp) -> bool {
        let is_standard = |kind: &InstanceType| {
            kind.name.starts_with(|first| STANDARD.contains(first)) && kind.accelerators().next().is_none()
        };
        let shares_it = |record: &Record| {
            let is_spot = record.machine.place.capacity_type == CapacityType::Spot;
            is_standard(&record.machine.kind) && is_spot == (terms == CapacityType::Spot)
        };
        let used: u32 = self.alive(now, shares_it).into_iter().map(|at| self.instances[at].machine.kind.vcpus).sum();
        is_standard(kind) && (used + kind.vcpus) as usize > quota
    }

    /// Whether there is room in its subnet, its reservation and its placement group.
    fn check_room(&self, request: &FleetRequest, entry: &FleetOverride, now: Timestamp) -> Result<(), Refusal> {
        let FleetOverride { instance_type, zone, subnet_id, .. } = entry;
        let template = &self.templates[&entry.template];
        let subnet = self.subnets.iter().find(|subnet| subnet.id == *subnet_id && subnet.zone == zone);
        let subnet =
            subnet.ok_or_else(|| error("InvalidSubnetID.NotFound", format!("{zone} has no subnet {subnet_id}")))?;
        if subnet.addresses as usize <= self.instances.len() && self.free_in(subnet, now) == 0 {
            return Err(error("InsufficientFreeAddressesInSubnet", format!("{subnet_id} has no address left")));
        }
        if let Some(id) = &template.reservation {
            let own = self.reservation(Some(id), now).filter(|own| self.left_in(own, now) > 0);
            let status =
                &own.ok_or_else(|| error("ReservationCapacityExceeded", format!("{id} has no instance left")))?.status;
            let market = status.end_time.as_ref().map(|_| ReservedMarket::CapacityBlock);
            let market = market.or((status.interruptible == Some(true)).then_some(ReservedMarket::Interruptible));
            if (&status.instance_type, &status.availability_zone, market) != (instance_type, zone, request.market) {
                return Err(error(INVALID_VALUE, format!("{id} is for another type, zone or market")));
            }
        }
        let Some(id) = &template.placement_group else { return Ok(()) };
        let has_partition = |count| template.partition.is_none_or(|number| (1..=count).contains(&number));
        let mut groups = capacity::placement_groups().into_iter();
        let Some(group) = groups.find(|group| group.id == *id && has_partition(group.partitions as i32)) else {
            return Err(error("InvalidPlacementGroup.Unknown", format!("There is no group {id} with that partition")));
        };
        let members = |is_here: bool| {
            self.count_alive(now, |own| {
                own.template.placement_group.as_ref() == Some(id) && (own.place.zone == *zone) == is_here
            })
        };
        let problem = match group.strategy {
            PlacementStrategy::Spread if members(true) >= capacity::SPREAD_IN_A_ZONE => {
                format!("{zone} is at the limit of instances in this spread placement group")
            }
            PlacementStrategy::Cluster if members(false) > 0 => format!("The cluster placement group is not in {zone}"),
            _ => return Ok(()),
        };
        Err(error("UnfulfillableCapacity", problem))
    }
}
