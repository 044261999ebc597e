//! Launch templates and instant fleets.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cloud::{CloudError, CloudResult, FleetError, FleetOverride, FleetRequest, FleetResult};
use fleetwright_engine::catalog::InstanceType;
use fleetwright_engine::price::Price;
use jiff::Timestamp;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::instances::{Machine, Place, Record};
use super::{Happening, SimulatedAws, State, Template, account};
use crate::faults::FaultKind;

/// The instances exist this long before the caller hears of them.
const REPLY_DELAY: Duration = Duration::from_secs(1);
const MOST_INSTANCES: u32 = 1000;
const MOST_USER_DATA: usize = 16_384;
pub(super) const NO_TEMPLATE: &str = "InvalidLaunchTemplateName.NotFoundException";

fn place(request: &FleetRequest, entry: &FleetOverride) -> Place {
    Place { instance_type: entry.instance_type.clone(), zone: entry.zone.clone(), capacity_type: request.capacity_type }
}

/// An override that can be launched.
struct Candidate<'a> {
    entry: &'a FleetOverride,
    kind: &'a InstanceType,
    price: Price,
    drivers: &'static str,
}

impl SimulatedAws {
    pub(super) async fn store_template(&self, name: &str, template: Template) -> CloudResult<()> {
        self.answer("CreateLaunchTemplate", |state, _| {
            if state.templates.contains_key(name) {
                return Err(CloudError::refused(
                    "InvalidLaunchTemplateName.AlreadyExistsException",
                    "The name is in use",
                ));
            }
            if template.user_data.len() > MOST_USER_DATA {
                return Err(CloudError::refused("InvalidUserData.Malformed", "The user data is over 16 KB"));
            }
            state.templates.insert(name.to_owned(), template);
            Ok(())
        })
        .await
    }

    pub(super) async fn launch_fleet(&self, request: &FleetRequest) -> CloudResult<FleetResult> {
        let places: Vec<_> = request.overrides.iter().map(|entry| place(request, entry)).collect();
        let effect = async {
            let result = self.fill(&mut self.state(), request, self.clock.now());
            tokio::time::sleep(REPLY_DELAY).await;
            result
        };
        self.serve("CreateFleet", &places, effect).await
    }

    fn fill(&self, state: &mut State, request: &FleetRequest, now: Timestamp) -> CloudResult<FleetResult> {
        match state.fleets.get(&request.client_token) {
            Some((first, result)) if first == request => return Ok(result.clone()),
            Some(_) => {
                return Err(CloudError::refused(
                    "IdempotentParameterMismatch",
                    "The token was used for another request",
                ));
            }
            None => {}
        }
        if request.client_token.len() > 64
            || request.overrides.is_empty()
            || !(1..=MOST_INSTANCES).contains(&request.count)
        {
            return Err(CloudError::refused(
                "InvalidParameterValue",
                "The token, the overrides or the capacity is not valid",
            ));
        }
        if let Some(entry) = request.overrides.iter().find(|entry| !state.templates.contains_key(&entry.template)) {
            return Err(CloudError::refused(NO_TEMPLATE, format!("There is no launch template {}", entry.template)));
        }
        let images = account::images(&self.cluster.version, state.release);
        let judged: Vec<_> =
            request.overrides.iter().map(|entry| (entry, self.judge(state, request, entry, &images, now))).collect();
        let lowest = judged.iter().filter_map(|(_, verdict)| Some(verdict.as_ref().ok()?.price)).min();
        let (mut result, mut cheapest) = (FleetResult::default(), Vec::new());
        for (entry, verdict) in judged {
            match verdict {
                Ok(candidate) => cheapest.extend(Some(candidate).filter(|candidate| Some(candidate.price) == lowest)),
                // EC2 tells only of what it tried, and it tries the cheaper ones first.
                Err(_) if lowest.is_some() && self.price(request, entry) > lowest => {}
                Err((code, message)) => result.errors.push(FleetError { code, message, tried: Some(entry.clone()) }),
            }
        }
        for _ in 0..request.count {
            let Some(chosen) = cheapest.choose(&mut state.rng) else { break };
            result.instances.push((self.launch(state, request, chosen, now), chosen.entry.clone()));
        }
        if !request.client_token.is_empty() {
            state.fleets.insert(request.client_token.clone(), (request.clone(), result.clone()));
        }
        Ok(result)
    }

    fn price(&self, request: &FleetRequest, entry: &FleetOverride) -> Option<Price> {
        self.market.price(self.market.instance_type(&entry.instance_type)?, &entry.zone, request.capacity_type)
    }

    /// The error's code and message, if the override cannot be launched.
    fn judge<'a>(
        &'a self,
        state: &State,
        request: &FleetRequest,
        entry: &'a FleetOverride,
        images: &[account::Image],
        now: Timestamp,
    ) -> Result<Candidate<'a>, (String, String)> {
        let FleetOverride { template, instance_type, zone, subnet_id } = entry;
        let error = |code: &str, message: String| (code.to_owned(), message);
        let template = &state.templates[template];
        if !account::ZONES.contains(&zone.as_str()) || account::subnet_id(zone) != *subnet_id {
            return Err(error("InvalidSubnetID.NotFound", format!("{zone} has no subnet {subnet_id}")));
        }
        let offered = self.market.instance_type(instance_type).zip(self.price(request, entry));
        let (kind, price) =
            offered.ok_or_else(|| error("Unsupported", format!("{zone} does not offer {instance_type}")))?;
        let image = images.iter().find(|image| image.ami.id == template.image_id);
        let image =
            image.ok_or_else(|| error("InvalidAMIID.NotFound", format!("There is no image {}", template.image_id)))?;
        if image.ami.arch != kind.arch {
            return Err(error(
                "InvalidParameterValue",
                format!("The image's architecture is not that of {instance_type}"),
            ));
        }
        if template.security_group_ids != [account::security_group().id] {
            return Err(error("InvalidGroup.NotFound", "A security group does not exist".to_owned()));
        }
        if state.profiles.get(&template.instance_profile).is_none_or(|profile| profile.role.is_none()) {
            let name = &template.instance_profile;
            return Err(error(
                "InvalidParameterValue",
                format!("Value ({name}) for parameter iamInstanceProfile.name is invalid"),
            ));
        }
        let place = place(request, entry);
        for fault in state.faults(now).filter(|fault| fault.scope.covers(&place)) {
            match (fault.kind, &fault.code) {
                (FaultKind::NoCapacity, _) => {
                    return Err(error(
                        "InsufficientInstanceCapacity",
                        format!("{zone} has no {instance_type} to spare"),
                    ));
                }
                (FaultKind::LaunchError, Some(code)) => {
                    return Err(error(code, "A fault refuses the launch".to_owned()));
                }
                _ => {}
            }
        }
        Ok(Candidate { entry, kind, price, drivers: image.drivers })
    }

    fn launch(&self, state: &mut State, request: &FleetRequest, chosen: &Candidate<'_>, now: Timestamp) -> String {
        let (id, place) = (format!("i-0{:016x}", state.rng.random::<u64>()), place(request, chosen.entry));
        let template = &state.templates[&chosen.entry.template];
        let machine = Arc::new(Machine {
            id: id.clone(),
            kind: chosen.kind.clone(),
            zone_id: self.market.zones.get(&place.zone).and_then(|zone| zone.id.clone()),
            price: chosen.price,
            launched_at: now,
            tags: request.tags.clone(),
            image_id: template.image_id.clone(),
            drivers: chosen.drivers,
            user_data: template.user_data.clone(),
            root_gib: template.root_gib,
            faults: state.faults(now).filter(|fault| fault.scope.covers(&place)).cloned().collect(),
            place,
        });
        state.instances.push(Record { machine: machine.clone(), ends_at: None });
        state.announce(&Happening::Launched(machine));
        id
    }
}
