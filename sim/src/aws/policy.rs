//! The conditions of Karpenter's stock IAM policy. Every call that the account serves is one that the policy names.

use fleetwright_actors::ports::cloud::{CloudError, CloudResult};
use fleetwright_engine::api::Tags;

use super::account::{CLUSTER_NAME, REGION};

const OWNER: &str = "kubernetes.io/cluster/sandbox";
const CLUSTER: &str = "eks:eks-cluster-name";

/// EC2 has its own code for a call that IAM denies. Only its calls have a token bucket here.
pub(super) fn denial(action: &str) -> CloudError {
    let is_ec2 = super::limits::bucket(action).is_some();
    let code = if is_ec2 { "UnauthorizedOperation" } else { "AccessDenied" };
    CloudError::refused(code, format!("No policy allows {action} on this resource"))
}

/// A value of `None` stands for any.
fn require(action: &str, tags: &Tags, wanted: &[(&str, Option<&str>)]) -> CloudResult<()> {
    let has =
        |(key, value): &(&str, Option<&str>)| tags.get(*key).is_some_and(|own| value.is_none_or(|value| own == value));
    if wanted.iter().all(has) { Ok(()) } else { Err(denial(action)) }
}

/// For the tags that a new EC2 resource is asked to have.
pub(super) fn may_create(action: &str, tags: &Tags) -> CloudResult<()> {
    require(action, tags, &[(CLUSTER, Some(CLUSTER_NAME))]).and(may_change(action, tags))
}

/// For the tags that an instance or a template has.
pub(super) fn may_change(action: &str, tags: &Tags) -> CloudResult<()> {
    require(action, tags, &[(OWNER, Some("owned")), ("karpenter.sh/nodepool", None)])
}

pub(super) fn may_add_tags(tags: &Tags) -> CloudResult<()> {
    let is_allowed = |(key, value): (&String, &String)| {
        ["Name", "karpenter.sh/nodeclaim"].contains(&key.as_str()) || (key == CLUSTER && value == CLUSTER_NAME)
    };
    if tags.iter().all(is_allowed) { Ok(()) } else { Err(denial("CreateTags")) }
}

pub(super) fn may_create_profile(tags: &Tags) -> CloudResult<()> {
    require("CreateInstanceProfile", tags, &[(CLUSTER, Some(CLUSTER_NAME))])
        .and(may_change_profile("CreateInstanceProfile", tags))
}

pub(super) fn may_change_profile(action: &str, tags: &Tags) -> CloudResult<()> {
    let region = ("topology.kubernetes.io/region", Some(REGION));
    require(action, tags, &[(OWNER, Some("owned")), region, ("karpenter.k8s.aws/ec2nodeclass", None)])
}
