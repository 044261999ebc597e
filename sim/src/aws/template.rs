//! Launch templates.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_actors::ports::cloud::{CloudError, CloudResult};
use fleetwright_actors::ports::template::{InterfaceKind, LaunchTemplate, ReservationUse};
use fleetwright_engine::api::{BlockDeviceMapping, Tags};
use fleetwright_engine::quantity;
use jiff::Timestamp;

use super::{SimulatedAws, State};

const MOST_USER_DATA: usize = 16_384;
const MOST_TAGS: usize = 50;

/// The parts of a launch template that decide what an instance becomes.
#[derive(Clone, Debug, Default)]
pub struct Template {
    pub image_id: String,
    pub instance_profile: String,
    pub security_group_ids: Vec<String>,
    pub user_data: String,
    /// GiB by device.
    pub disks: BTreeMap<String, i64>,
    pub fabric_adapters: u32,
    pub reservation: Option<String>,
    pub placement_group: Option<String>,
    pub partition: Option<i32>,
    pub tags: Tags,
    /// Those that it has EC2 put on network interfaces.
    pub interface_tags: Tags,
    pub spot_request_tags: Tags,
    /// Before this, no launch finds it.
    pub known_from: Timestamp,
    /// Every field of `LaunchTemplateData` as it was sent, if that was over HTTP. The user data is decoded.
    pub fields: Arc<BTreeMap<String, String>>,
}

impl From<&LaunchTemplate> for Template {
    fn from(given: &LaunchTemplate) -> Self {
        let disk = |device: &BlockDeviceMapping| {
            let bytes = quantity::parse(device.ebs.as_ref()?.volume_size.as_ref()?, 0).ok()?;
            Some((device.device_name.clone()?, bytes.saturating_add((1 << 30) - 1) >> 30))
        };
        let adapters =
            given.interfaces.iter().filter(|own| matches!(own.kind, Some(InterfaceKind::Efa | InterfaceKind::EfaOnly)));
        Self {
            image_id: given.image_id.clone(),
            instance_profile: given.instance_profile.clone(),
            security_group_ids: given.security_group_ids.clone(),
            user_data: given.user_data.clone(),
            disks: given.block_devices.iter().filter_map(disk).collect(),
            fabric_adapters: adapters.count() as u32,
            reservation: if let ReservationUse::Only(id, _) = &given.reservation { Some(id.clone()) } else { None },
            placement_group: given.placement_group.clone(),
            partition: given.partition,
            tags: given.tags.clone(),
            interface_tags: given.tags.clone(),
            spot_request_tags: if given.is_spot { given.tags.clone() } else { Tags::new() },
            ..Self::default()
        }
    }
}

pub(super) fn no_template(name: &str) -> CloudError {
    CloudError::refused("InvalidLaunchTemplateName.NotFoundException", format!("There is no launch template {name}"))
}

/// For all the tags that one resource is to have.
pub(super) fn check_tags(tags: &Tags) -> CloudResult<()> {
    if tags.len() > MOST_TAGS {
        return Err(CloudError::refused("TagLimitExceeded", format!("A resource takes {MOST_TAGS} tags at most")));
    }
    let is_invalid = |(key, value): &(&String, &String)| {
        key.starts_with("aws:") || key.chars().count() > 128 || value.chars().count() > 256
    };
    let invalid =
        |(key, _)| CloudError::refused("InvalidParameterValue", format!("The tag {key} is reserved or too long"));
    tags.iter().find(is_invalid).map(invalid).map_or(Ok(()), Err)
}

impl State {
    pub(super) fn template(&self, name: &str) -> CloudResult<Arc<Template>> {
        self.templates.get(name).cloned().ok_or_else(|| no_template(name))
    }

    pub(super) fn template_to_launch(&self, name: &str, now: Timestamp) -> CloudResult<Arc<Template>> {
        Some(self.template(name)?).filter(|own| own.known_from <= now).ok_or_else(|| no_template(name))
    }

    pub(super) fn may_store_template(&mut self, name: &str, template: &Template) -> CloudResult<()> {
        self.authorize_new_template(template)?;
        if self.templates.contains_key(name) {
            return Err(CloudError::refused("InvalidLaunchTemplateName.AlreadyExistsException", "The name is in use"));
        }
        if template.user_data.len() > MOST_USER_DATA {
            return Err(CloudError::refused("InvalidUserData.Malformed", "The user data is over 16 KB"));
        }
        check_tags(&template.tags)
    }
}

impl SimulatedAws {
    pub(super) async fn store_template(&self, name: &str, template: Template) -> CloudResult<()> {
        self.answer("CreateLaunchTemplate", |state, now| {
            state.may_store_template(name, &template)?;
            let known_from = fleetwright_engine::duration::after(now, state.behavior.template_delay.0);
            state.templates.insert(name.to_owned(), Arc::new(Template { known_from, ..template }));
            Ok(())
        })
        .await
    }
}
