//! The instance profiles that carry a class's role.

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::hash::stable_hash;
use fleetwright_engine::names;

use super::Handles;
use crate::clients::aws::unless;
use crate::ports::buckets::Call;
use crate::ports::cloud::CloudResult;

const NOT_FOUND: &str = "NoSuchEntity";

fn path(handles: &Handles, class: &NodeClass) -> String {
    format!(
        "/karpenter/{}/{}/{}/",
        handles.aws.region(),
        handles.cluster_info.name(),
        class.metadata.uid.as_deref().unwrap_or_default()
    )
}

/// Each role has a profile of its own, so that a change of role leaves running nodes their permissions.
fn name(handles: &Handles, class: &NodeClass, role: &str) -> String {
    format!("{}_{}", handles.cluster_info.name(), stable_hash(&format!("{}{role}", path(handles, class))))
}

/// The name of the profile to launch with, which is made if need be.
pub async fn ensure(handles: &Handles, class: &NodeClass, doubts_status: bool) -> CloudResult<String> {
    let Some(role) = &class.spec.role else { return Ok(class.spec.instance_profile.clone().unwrap_or_default()) };
    let name = name(handles, class, role);
    if !doubts_status && class.status.instance_profile.as_ref() == Some(&name) {
        return Ok(name);
    }
    let held = match handles.aws.call(Call::Iam, |cloud| cloud.get_instance_profile(&name)).await {
        Err(error) if error.code() == Some(NOT_FOUND) => {
            let (mut tags, path) = (handles.cluster_info.tags(class), path(handles, class));
            tags.insert(names::REGION.to_owned(), handles.aws.region().to_owned());
            unless(
                "EntityAlreadyExists",
                handles.aws.call(Call::Iam, |cloud| cloud.create_instance_profile(&name, &path, &tags)).await,
            )?;
            None
        }
        answer => answer?,
    };
    if held.is_none() {
        // IAM names a role without its path.
        let role = role.rsplit('/').next().unwrap_or(role);
        unless(
            "LimitExceeded",
            handles.aws.call(Call::Iam, |cloud| cloud.add_role_to_instance_profile(&name, role)).await,
        )?;
    }
    Ok(name)
}

/// Deletes the profiles of earlier roles, once no claim has one.
pub async fn delete_unused(handles: &Handles, class: &NodeClass) -> CloudResult<()> {
    let snapshot = handles.leadership.with_planned(handles.view.snapshot());
    let claims = snapshot.claims().values().filter(|claim| claim.class_name() == class.name());
    // A claim that does not say which it has may have any.
    let used = claims
        .map(|claim| claim.object.annotation(names::INSTANCE_PROFILE))
        .chain([class.status.instance_profile.as_deref()]);
    let current = class.spec.role.as_ref().map(|role| name(handles, class, role));
    match used.collect::<Option<Vec<_>>>().filter(|_| !handles.settings.get().market.isolated_vpc) {
        Some(used) => delete(handles, class, |name| !used.contains(&name) && current.as_deref() != Some(name)).await,
        None => Ok(()),
    }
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
    for name in handles
        .aws
        .list(Call::Iam, |cloud, page| cloud.list_instance_profiles(&path, page))
        .await?
        .into_iter()
        .filter(|name| is_due(name))
    {
        if let Some(role) = handles.aws.call(Call::Iam, |cloud| cloud.get_instance_profile(&name)).await? {
            unless(
                NOT_FOUND,
                handles.aws.call(Call::Iam, |cloud| cloud.remove_role_from_instance_profile(&name, &role)).await,
            )?;
        }
        unless(NOT_FOUND, handles.aws.call(Call::Iam, |cloud| cloud.delete_instance_profile(&name)).await)?;
    }
    Ok(())
}
