//! The calls that tell how the account is set up. The controller makes none of them.

use fleetwright_actors::ports::cloud::{CloudError, CloudResult};
use serde_json::{Value, json};

use super::form::Form;
use super::iam::CREATED;
use crate::aws::policy::{self, Request};
use crate::aws::profiles::no_such;
use crate::aws::{REGION, SimulatedAws, account, stack};
use crate::faults::FaultKind;

const SPOT_ROLE: &str = "AWSServiceRoleForEC2Spot";
/// Of the quotas for the standard types, on demand and as spot.
const STANDARD_QUOTAS: [&str; 2] = ["L-1216C47A", "L-34B43A08"];
/// What a quota is said to be that no fault has lowered. No launch is held to it.
const USUAL_VCPUS: usize = 1_000_000;

pub async fn caller(aws: &SimulatedAws) -> CloudResult<Value> {
    let arn = format!("arn:aws:sts::{}:assumed-role/{}/sandbox", account::ID, account::CONTROLLER_ROLE);
    aws.answer("GetCallerIdentity", |_, _| Ok(json!({"Account": account::ID, "Arn": arn, "UserId": "sandbox"}))).await
}

pub async fn role(aws: &SimulatedAws, name: &str) -> CloudResult<Value> {
    aws.answer("GetRole", |state, now| {
        let arn = account::role_arn(name);
        state.authorize([Request::new("iam:GetRole", &arn)])?;
        let exists = match name {
            SPOT_ROLE => state.fault(FaultKind::NoSpotRole, now).is_none(),
            _ => name == account::CONTROLLER_ROLE || account::is_node_role(name),
        };
        let role = json!({"Role": {"RoleName": name, "RoleId": name, "Path": "/", "Arn": arn, "CreateDate": CREATED}});
        exists.then_some(role).ok_or_else(|| no_such("role", name))
    })
    .await
}

/// For one action on one resource.
pub async fn simulate_policy(aws: &SimulatedAws, form: &Form<'_>) -> CloudResult<Value> {
    aws.answer("SimulatePrincipalPolicy", |state, now| {
        state.authorize([Request::new("iam:SimulatePrincipalPolicy", form.text("PolicySourceArn"))])?;
        let (action, resource) = (form.text("ActionNames.member.1"), form.text("ResourceArns.member.1"));
        let entry = |own: &Form<'_>| (own.text("ContextKeyName"), own.values("ContextKeyValues.member"));
        let request = Request { action, resource, context: form.parts("ContextEntries.member").iter().map(entry).collect() };
        let is_denied = state.faults(now).any(|fault| {
            fault.kind == FaultKind::Denied && fault.action.as_deref() == request.action.rsplit(':').next()
        });
        // As in an organization that allows only some regions. IAM itself has none.
        let is_in_region = request.action.starts_with("iam:") || request.context.contains_key("aws:RequestedRegion");
        let organizations = json!({"AllowedByOrganizations": is_in_region});
        let decision = if policy::OWN.allows(&request) && is_in_region && !is_denied { "allowed" } else { "implicitDeny" };
        let result = json!({"EvalActionName": request.action, "EvalDecision": decision, "OrganizationsDecisionDetail": organizations});
        Ok(json!({"EvaluationResults": [result], "IsTruncated": false}))
    })
    .await
}

pub async fn access_entry(aws: &SimulatedAws, cluster: &str, principal: &str) -> CloudResult<Value> {
    aws.answer("DescribeAccessEntry", |state, now| {
        let role = principal.rsplit('/').next().unwrap_or_default();
        let entry = format!("arn:aws:eks:{REGION}:{0}:access-entry/{cluster}/role/{0}/{role}/1", account::ID);
        state.authorize([Request::new("eks:DescribeAccessEntry", entry)])?;
        if !account::is_node_role(role) || state.fault(FaultKind::NoAccessEntry, now).is_some() {
            return Err(CloudError::refused("ResourceNotFoundException", format!("{principal} has no access entry")));
        }
        let kind = if role.contains("windows") { "EC2_WINDOWS" } else { "EC2_LINUX" };
        Ok(json!({"accessEntry": {"clusterName": cluster, "principalArn": principal, "type": kind}}))
    })
    .await
}

pub async fn quota(aws: &SimulatedAws, code: &str) -> CloudResult<Value> {
    aws.answer("GetServiceQuota", |state, now| {
        let arn = format!("arn:aws:servicequotas:{REGION}:{}:ec2/{code}", account::ID);
        state.authorize([Request::new("servicequotas:GetServiceQuota", arn)])?;
        let lowered = state.fault(FaultKind::VcpuQuota, now).filter(|_| STANDARD_QUOTAS.contains(&code));
        Ok(json!({"Quota": {"QuotaCode": code, "Value": lowered.and_then(|fault| fault.count).unwrap_or(USUAL_VCPUS)}}))
    })
    .await
}

pub async fn queue_attributes(aws: &SimulatedAws) -> CloudResult<Value> {
    let policy = stack::OWN.queue_policy().map(Value::to_string);
    let attributes = json!({"Attributes": {"QueueArn": account::QUEUE_ARN, "Policy": policy}});
    aws.answer("GetQueueAttributes", |_, _| Ok(attributes)).await
}

pub async fn rule_names(aws: &SimulatedAws, target: &str) -> CloudResult<Value> {
    let names = Vec::from_iter(account::RULE_ARN.rsplit('/').next().filter(|_| target == account::QUEUE_ARN));
    aws.answer("ListRuleNamesByTarget", |_, _| Ok(json!({"RuleNames": names}))).await
}

pub async fn rule(aws: &SimulatedAws, name: &str) -> CloudResult<Value> {
    aws.answer("DescribeRule", |state, now| {
        let pattern = stack::OWN.event_pattern().map(Value::to_string);
        let status = if state.fault(FaultKind::RuleDisabled, now).is_some() { "DISABLED" } else { "ENABLED" };
        Ok(json!({"Name": name, "Arn": account::RULE_ARN, "EventPattern": pattern, "State": status}))
    })
    .await
}
