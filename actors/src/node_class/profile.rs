//! The instance profiles that carry a class's role.

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::labels::stable_hash;
use fleetwright_engine::names;

use crate::aws::Call;
use crate::aws::unless;
use crate::env::Env;
use crate::ports::cloud::CloudResult;

const NOT_FOUND: &str = "NoSuchEntity";

fn path(env: &Env, class: &NodeClass) -> String {
    format!(
        "/karpenter/{}/{}/{}/",
        env.aws.region(),
        env.identity.name,
        class.metadata.uid.as_deref().unwrap_or_default()
    )
}

/// Each role has a profile of its own, so that a change of role leaves running nodes their permissions.
fn name(env: &Env, class: &NodeClass, role: &str) -> String {
    format!("{}_{}", env.identity.name, stable_hash(&format!("{}{role}", path(env, class))))
}

/// The name of the profile to launch with, which is made if need be.
pub async fn ensure(env: &Env, class: &NodeClass, doubts_status: bool) -> CloudResult<String> {
    let Some(role) = &class.spec.role else { return Ok(class.spec.instance_profile.clone().unwrap_or_default()) };
    let name = name(env, class, role);
    if !doubts_status && class.status.instance_profile.as_ref() == Some(&name) {
        return Ok(name);
    }
    let held = match env.aws.call(Call::Iam, |cloud| cloud.get_instance_profile(&name)).await {
        Err(error) if error.code() == Some(NOT_FOUND) => {
            let (mut tags, path) = (env.tags(class), path(env, class));
            tags.insert(names::REGION.to_owned(), env.aws.region().to_owned());
            unless(
                "EntityAlreadyExists",
                env.aws.call(Call::Iam, |cloud| cloud.create_instance_profile(&name, &path, &tags)).await,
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
            env.aws.call(Call::Iam, |cloud| cloud.add_role_to_instance_profile(&name, role)).await,
        )?;
    }
    Ok(name)
}

/// Deletes the profiles of earlier roles, once no claim has one.
pub async fn delete_unused(env: &Env, class: &NodeClass) -> CloudResult<()> {
    let snapshot = env.snapshot_with_planned();
    let claims = snapshot.claims().values().filter(|claim| claim.class_name() == class.name());
    // A claim that does not say which it has may have any.
    let used = claims
        .map(|claim| claim.object.annotation(names::INSTANCE_PROFILE))
        .chain([class.status.instance_profile.as_deref()]);
    let current = class.spec.role.as_ref().map(|role| name(env, class, role));
    match used.collect::<Option<Vec<_>>>().filter(|_| !env.settings().market.isolated_vpc) {
        Some(used) => delete(env, class, |name| !used.contains(&name) && current.as_deref() != Some(name)).await,
        None => Ok(()),
    }
}

pub async fn delete_all(env: &Env, class: &NodeClass) -> CloudResult<()> {
    // A VPC without a route to IAM can only have used profiles of its own.
    if env.settings().market.isolated_vpc && class.spec.role.is_none() {
        return Ok(());
    }
    delete(env, class, |_| true).await
}

async fn delete(env: &Env, class: &NodeClass, is_due: impl Fn(&str) -> bool) -> CloudResult<()> {
    let path = path(env, class);
    for name in env
        .aws
        .list(Call::Iam, |cloud, page| cloud.list_instance_profiles(&path, page))
        .await?
        .into_iter()
        .filter(|name| is_due(name))
    {
        if let Some(role) = env.aws.call(Call::Iam, |cloud| cloud.get_instance_profile(&name)).await? {
            unless(
                NOT_FOUND,
                env.aws.call(Call::Iam, |cloud| cloud.remove_role_from_instance_profile(&name, &role)).await,
            )?;
        }
        unless(NOT_FOUND, env.aws.call(Call::Iam, |cloud| cloud.delete_instance_profile(&name)).await)?;
    }
    Ok(())
}
