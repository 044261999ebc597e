//! Instance profiles, which IAM keeps and EC2 learns of later.

use std::collections::BTreeMap;

use fleetwright_actors::ports::cloud::{CloudError, CloudResult};
use fleetwright_engine::api::Tags;
use fleetwright_engine::duration::after;
use jiff::Timestamp;

use super::authorization::passing_role;
use super::policy::Request;
use super::{State, account};

pub(super) struct Profile {
    pub path: String,
    pub role: Option<String>,
    pub tags: Tags,
    /// When EC2 comes to know of the profile, and of its role.
    pub known_from: [Timestamp; 2],
}

/// One profile exists from the start, named as its role, for classes that set `instanceProfile`.
pub(super) fn initial() -> BTreeMap<String, Profile> {
    let role = account::ROLE.to_owned();
    let profile =
        Profile { path: "/".to_owned(), role: Some(role.clone()), tags: Tags::new(), known_from: [Timestamp::MIN; 2] };
    [(role, profile)].into()
}

pub(super) fn no_such(what: &str, name: &str) -> CloudError {
    CloudError::refused("NoSuchEntity", format!("The {what} with name {name} cannot be found"))
}

pub(super) fn arn(path: &str, name: &str) -> String {
    format!("arn:aws:iam::{}:instance-profile{path}{name}", account::ID)
}

impl State {
    /// A profile that does not exist has no tags either, so the policy may deny the call before it is found to be missing.
    fn profile(&mut self, action: &str, name: &str) -> CloudResult<&mut Profile> {
        let request = match self.profiles.get(name) {
            Some(profile) => Request::new(action, arn(&profile.path, name)).on_tagged(&profile.tags),
            None => Request::new(action, arn("/", name)),
        };
        self.authorize([request])?;
        self.profiles.get_mut(name).ok_or_else(|| no_such("instance profile", name))
    }

    pub(super) fn role_of_profile(&mut self, name: &str) -> CloudResult<Option<String>> {
        Ok(self.profile("iam:GetInstanceProfile", name)?.role.clone())
    }

    pub(super) fn create_profile(&mut self, name: &str, path: &str, tags: &Tags) -> CloudResult<()> {
        let on_new = |action| Request::new(action, arn(path, name)).adding(tags).on_tagged(tags);
        self.authorize(["iam:CreateInstanceProfile", "iam:TagInstanceProfile"].map(on_new))?;
        if self.profiles.contains_key(name) {
            return Err(CloudError::refused("EntityAlreadyExists", format!("The instance profile {name} exists")));
        }
        let profile =
            Profile { path: path.to_owned(), role: None, tags: tags.clone(), known_from: [Timestamp::MAX; 2] };
        self.profiles.insert(name.to_owned(), profile);
        Ok(())
    }

    pub(super) fn add_role(&mut self, name: &str, role: &str, now: Timestamp) -> CloudResult<()> {
        let delay = self.behavior.profile_delay.0;
        self.profile("iam:AddRoleToInstanceProfile", name)?;
        if !account::is_node_role(role) {
            return Err(no_such("role", role));
        }
        self.authorize([passing_role(role)])?;
        match self.profiles.get_mut(name).filter(|profile| profile.role.is_none()) {
            Some(profile) => {
                (profile.role, profile.known_from) =
                    (Some(role.to_owned()), [after(now, delay / 2), after(now, delay)]);
                Ok(())
            }
            None => Err(CloudError::refused("LimitExceeded", "An instance profile holds one role")),
        }
    }

    pub(super) fn remove_role(&mut self, name: &str, role: &str) -> CloudResult<()> {
        let profile = self.profile("iam:RemoveRoleFromInstanceProfile", name)?;
        profile.role.take_if(|held| held == role).map(drop).ok_or_else(|| no_such("role", role))
    }

    pub(super) fn delete_profile(&mut self, name: &str) -> CloudResult<()> {
        if self.profile("iam:DeleteInstanceProfile", name)?.role.is_some() {
            return Err(CloudError::refused("DeleteConflict", "The instance profile still holds a role"));
        }
        self.profiles.remove(name);
        Ok(())
    }

    /// EC2's words, if it would launch nothing with the profile.
    pub(super) fn profile_problem(&self, name: &str, now: Timestamp) -> Option<String> {
        match self.profiles.get(name).filter(|profile| profile.known_from[0] <= now) {
            None => Some(format!(
                "Value ({name}) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name"
            )),
            Some(profile) if profile.role.is_none() || now < profile.known_from[1] => {
                Some(format!("IAM Instance Profile \"{}\" has no associated IAM Roles", arn(&profile.path, name)))
            }
            Some(_) => None,
        }
    }
}
