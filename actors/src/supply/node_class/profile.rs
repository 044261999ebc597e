//! The instance profiles that carry a class's role.

use std::collections::BTreeSet;
use std::sync::Arc;

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::hash::stable_hash;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;

use super::{Handles, claims_of};
use crate::ports::buckets::Call;
use crate::ports::cloud::CloudResult;

const NOT_FOUND: &str = "NoSuchEntity";
const ALREADY_EXISTS: &str = "EntityAlreadyExists";

fn path(handles: &Handles, class: &NodeClass) -> String {
    let uid = class.metadata.uid.as_deref().unwrap_or_default();
    format!("/karpenter/{}/{}/{uid}/", handles.aws.region(), handles.cluster_info.name())
}

/// Each role has a profile of its own, so that a change of role leaves running nodes their permissions.
fn name(handles: &Handles, class: &NodeClass, role: &str) -> String {
    format!("{}_{}", handles.cluster_info.name(), stable_hash(&format!("{}{role}", path(handles, class))))
}

/// The name of the profile to launch with, which is made if need be. Unless it `rechecks`, the status is believed.
pub async fn ensure(handles: &Handles, class: &NodeClass, rechecks: bool) -> CloudResult<String> {
    let Some(role) = &class.spec.role else { return Ok(class.spec.instance_profile.clone().unwrap_or_default()) };
    let name = name(handles, class, role);
    if !rechecks && class.status.instance_profile.as_ref() == Some(&name) {
        return Ok(name);
    }
    let aws = &handles.aws;
    let held = match aws.call(Call::Iam, |cloud| cloud.get_instance_profile(&name)).await {
        Err(error) if error.code() == Some(NOT_FOUND) => {
            let (mut tags, path) = (handles.cluster_info.tags(class), path(handles, class));
            tags.insert(names::REGION.to_owned(), aws.region().to_owned());
            aws.ensure(Call::Iam, ALREADY_EXISTS, |cloud| cloud.create_instance_profile(&name, &path, &tags)).await?;
            None
        }
        answer => answer?,
    };
    if held.is_none() {
        // IAM names a role without its path.
        let role = role.rsplit('/').next().unwrap_or(role);
        aws.ensure(Call::Iam, "LimitExceeded", |cloud| cloud.add_role_to_instance_profile(&name, role)).await?;
    }
    Ok(name)
}

/// Deletes the profiles of earlier roles, once no claim has one.
pub async fn delete_unused(handles: &Handles, class: &NodeClass) -> CloudResult<()> {
    if handles.settings.get().market.isolated_vpc {
        return Ok(());
    }
    let claims = claims_of(handles, class, |_| true).await;
    // A claim that does not say which it has may have any.
    let profile_of = |claim: &Arc<Claim>| claim.object.annotation(names::INSTANCE_PROFILE).map(str::to_owned);
    let used: Option<BTreeSet<_>> = handles.compute.run(move || claims.iter().map(profile_of).collect()).await;
    let (Some(mut used), Some(latest)) = (used, &class.status.instance_profile) else { return Ok(()) };
    used.insert(latest.clone());
    used.extend(class.spec.role.as_ref().map(|role| name(handles, class, role)));
    delete(handles, class, |name| !used.contains(name)).await
}

pub async fn delete_all(handles: &Handles, class: &NodeClass) -> CloudResult<()> {
    // A VPC without a route to IAM can only have used profiles of its own.
    if handles.settings.get().market.isolated_vpc && class.spec.role.is_none() {
        return Ok(());
    }
    delete(handles, class, |_| true).await
}

async fn delete(handles: &Handles, class: &NodeClass, is_due: impl Fn(&str) -> bool) -> CloudResult<()> {
    let path = path(handles, class);
    let aws = &handles.aws;
    let all = aws.list(Call::Iam, |cloud, page| cloud.list_instance_profiles(&path, page)).await?;
    for name in all.into_iter().filter(|name| is_due(name)) {
        if let Some(role) = aws.call(Call::Iam, |cloud| cloud.get_instance_profile(&name)).await? {
            aws.ensure(Call::Iam, NOT_FOUND, |cloud| cloud.remove_role_from_instance_profile(&name, &role)).await?;
        }
        aws.ensure(Call::Iam, NOT_FOUND, |cloud| cloud.delete_instance_profile(&name)).await?;
    }
    Ok(())
}
