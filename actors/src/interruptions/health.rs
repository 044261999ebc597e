//! What EC2 says of instances' status checks and of their maintenance.

use jiff::Timestamp;

use super::Responder;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudResult, Filter, InstanceHealth};

pub const EVENTS: [&str; 5] =
    ["instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"];
/// After the others the instance runs on, with its disks.
const FINAL_EVENTS: [&str; 2] = ["instance-retirement", "instance-stop"];

pub async fn list(responder: &Responder, filter: Filter) -> CloudResult<Vec<InstanceHealth>> {
    let filters = [filter];
    responder.aws.list(Call::DescribeInstanceStatus, |cloud, page| cloud.describe_instance_status(&filters, page)).await
}

/// When EC2 says that the instance's maintenance begins.
pub async fn maintenance_of(responder: &Responder, instance: &str) -> CloudResult<Option<Timestamp>> {
    let found = list(responder, Filter::new("event.code", EVENTS)).await?;
    Ok(found.into_iter().filter(|own| own.id == instance).flat_map(|own| own.events).min())
}

/// Whether the instance's maintenance will be its end.
pub async fn ends_in_maintenance(responder: &Responder, instance: &str) -> CloudResult<bool> {
    Ok(list(responder, Filter::new("event.code", FINAL_EVENTS)).await?.iter().any(|own| own.id == instance))
}
