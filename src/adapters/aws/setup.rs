//! The calls that tell how an account is set up, for `doctor`. None of them changes anything.

use std::collections::BTreeMap;

use aws_sdk_iam::types::{ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType};
use aws_sdk_sqs::types::QueueAttributeName;
use fleetwright_actors::ports::cloud::CloudResult;
use serde_json::Value;

use super::Sdk;
use super::errors::{failure, lacking};

pub struct Caller {
    /// Of a user, or of a role's session.
    pub arn: String,
    account: String,
}

impl Caller {
    pub fn role_name(&self) -> Option<&str> {
        self.arn.split_once(":assumed-role/")?.1.split('/').next()
    }

    /// Its user, or its role without a path.
    pub fn principal(&self) -> String {
        self.role_name().map_or(self.arn.clone(), |role| self.iam_arn(&format!("role/{role}")))
    }

    pub fn iam_arn(&self, resource: &str) -> String {
        self.arn_of("iam", "", resource)
    }

    /// In its partition and its account.
    pub fn arn_of(&self, service: &str, region: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{region}:{}:{resource}", self.partition(), self.account)
    }

    /// For the name of an SSM parameter, or its ARN. AWS's own are in no account.
    pub fn parameter_arn(&self, region: &str, name: &str) -> String {
        match name.trim_start_matches('/') {
            arn if arn.starts_with("arn:") => arn.to_owned(),
            name if name.starts_with("aws/") => format!("arn:{}:ssm:{region}::parameter/{name}", self.partition()),
            name => self.arn_of("ssm", region, &format!("parameter/{name}")),
        }
    }

    fn partition(&self) -> &str {
        self.arn.split(':').nth(1).unwrap_or("aws")
    }
}

/// What IAM's policy simulator says.
pub enum Decision {
    Allowed,
    Denied,
    /// The simulator is known to say this falsely where a service control policy has conditions.
    DeniedByOrganization,
}

impl From<&EvaluationResult> for Decision {
    fn from(result: &EvaluationResult) -> Self {
        match (&result.eval_decision, &result.organizations_decision_detail) {
            (PolicyEvaluationDecisionType::Allowed, _) => Self::Allowed,
            (_, Some(detail)) if !detail.allowed_by_organizations => Self::DeniedByOrganization,
            _ => Self::Denied,
        }
    }
}

pub struct QueueSetup {
    pub arn: String,
    /// Null if it has none.
    pub policy: Value,
}

/// Of EventBridge.
pub struct Rule {
    pub name: String,
    pub arn: String,
    pub is_enabled: bool,
    /// Null for one that runs on a schedule.
    pub pattern: Value,
}

fn document(text: Option<&String>) -> Value {
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn unless_absent<T>(code: &str, answer: CloudResult<Option<T>>) -> CloudResult<Option<T>> {
    answer.or_else(|error| if error.code() == Some(code) { Ok(None) } else { Err(error) })
}

impl Sdk {
    pub async fn caller(&self) -> CloudResult<Caller> {
        let answer = aws_sdk_sts::Client::new(&self.config).get_caller_identity().send().await.map_err(failure)?;
        let (arn, account) = answer.arn.zip(answer.account).ok_or_else(|| lacking("the caller"))?;
        Ok(Caller { arn, account })
    }

    /// `None` if there is no such role.
    pub async fn role_arn(&self, name: &str) -> CloudResult<Option<String>> {
        let answer = self.iam.get_role().role_name(name).send().await.map_err(failure);
        unless_absent("NoSuchEntity", answer.map(|answer| answer.role.map(|role| role.arn)))
    }

    pub async fn simulate(
        &self,
        principal: &str,
        action: &str,
        resource: &str,
        context: &BTreeMap<String, Vec<String>>,
    ) -> CloudResult<Decision> {
        let mut call = self.iam.simulate_principal_policy().policy_source_arn(principal);
        for (key, values) in context {
            let kind = if key == "aws:TagKeys" { ContextKeyTypeEnum::StringList } else { ContextKeyTypeEnum::String };
            let entry = ContextEntry::builder().context_key_name(key).context_key_type(kind);
            call = call.context_entries(entry.set_context_key_values(Some(values.clone())).build());
        }
        let answer = call.action_names(action).resource_arns(resource).send().await.map_err(failure)?;
        answer.evaluation_results().first().map(Decision::from).ok_or_else(|| lacking("a decision"))
    }

    /// `None` if the role has no access entry.
    pub async fn access_entry_type(&self, cluster: &str, role: &str) -> CloudResult<Option<String>> {
        let answer = self.eks.describe_access_entry().cluster_name(cluster).principal_arn(role).send().await;
        let kind = answer.map_err(failure).map(|answer| answer.access_entry.and_then(|entry| entry.r#type));
        unless_absent("ResourceNotFoundException", kind)
    }

    pub async fn authentication_mode(&self, cluster: &str) -> CloudResult<String> {
        let answer = self.eks.describe_cluster().name(cluster).send().await.map_err(failure)?;
        let mode = answer.cluster.and_then(|cluster| cluster.access_config?.authentication_mode);
        Ok(mode.map_or("CONFIG_MAP".to_owned(), |mode| mode.as_str().to_owned()))
    }

    pub async fn ec2_quota(&self, code: &str) -> CloudResult<i64> {
        let call = aws_sdk_servicequotas::Client::new(&self.config).get_service_quota().service_code("ec2");
        let answer = call.quota_code(code).send().await.map_err(failure)?;
        answer.quota.and_then(|quota| quota.value).map(|value| value as i64).ok_or_else(|| lacking("the quota's value"))
    }

    pub async fn queue_setup(&self, url: &str) -> CloudResult<QueueSetup> {
        let call = self.sqs.get_queue_attributes().queue_url(url);
        let call = call.attribute_names(QueueAttributeName::QueueArn).attribute_names(QueueAttributeName::Policy);
        let mut all = call.send().await.map_err(failure)?.attributes.unwrap_or_default();
        let arn = all.remove(&QueueAttributeName::QueueArn).ok_or_else(|| lacking("the queue's ARN"))?;
        Ok(QueueSetup { arn, policy: document(all.get(&QueueAttributeName::Policy)) })
    }

    /// The names of the rules on the default bus that send to the target.
    pub async fn rules_for(&self, target: &str) -> CloudResult<Vec<String>> {
        let call = aws_sdk_eventbridge::Client::new(&self.config).list_rule_names_by_target().target_arn(target);
        Ok(call.limit(100).send().await.map_err(failure)?.rule_names.unwrap_or_default())
    }

    pub async fn rule(&self, name: &str) -> CloudResult<Rule> {
        let answer =
            aws_sdk_eventbridge::Client::new(&self.config).describe_rule().name(name).send().await.map_err(failure)?;
        Ok(Rule {
            name: name.to_owned(),
            is_enabled: answer.state != Some(aws_sdk_eventbridge::types::RuleState::Disabled),
            pattern: document(answer.event_pattern.as_ref()),
            arn: answer.arn.unwrap_or_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_iam::types::OrganizationsDecisionDetail;

    use super::*;

    #[test]
    fn an_organizations_denial_is_told_from_the_roles_own() {
        let denial = |is_allowed| {
            let detail = OrganizationsDecisionDetail::builder().allowed_by_organizations(is_allowed).build();
            let result = EvaluationResult::builder().eval_action_name("a").organizations_decision_detail(detail);
            Decision::from(&result.eval_decision(PolicyEvaluationDecisionType::ImplicitDeny).build().unwrap())
        };
        assert!(matches!([true, false].map(denial), [Decision::Denied, Decision::DeniedByOrganization]));
    }
}
