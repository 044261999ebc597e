//! Evaluates IAM policies, as far as those of the stack need it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{bail, ensure};
use serde::Serialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::stack;

/// Those of the controller's role.
pub(super) static OWN: LazyLock<Policy> =
    LazyLock::new(|| Policy::of(stack::OWN.policies()).expect("a test reads them"));

/// One thing that a call needs to be allowed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Request {
    /// With its service, as in `ec2:CreateFleet`.
    pub action: String,
    pub resource: String,
    pub context: BTreeMap<String, Vec<String>>,
}

pub(super) struct Policy(Vec<Statement>);

struct Statement {
    actions: Vec<WildMatch>,
    resources: Vec<WildMatch>,
    conditions: Vec<Condition>,
}

struct Condition {
    key: String,
    test: Test,
    /// Whether it holds for a request that lacks the key.
    passes_if_absent: bool,
}

enum Test {
    Equals(Vec<String>),
    Like(Vec<WildMatch>),
    IsNull(bool),
}

fn texts(one_or_more: &Value) -> impl Iterator<Item = &str> {
    one_or_more.as_array().map_or(std::slice::from_ref(one_or_more), Vec::as_slice).iter().filter_map(Value::as_str)
}

fn patterns(one_or_more: &Value) -> Vec<WildMatch> {
    texts(one_or_more).map(WildMatch::new).collect()
}

impl Policy {
    /// Fails on whatever it would have to pass over.
    pub fn of<'a>(documents: impl Iterator<Item = &'a Value>) -> anyhow::Result<Self> {
        let statements = documents.flat_map(|document| document["Statement"].as_array().into_iter().flatten());
        statements.map(Statement::of).collect::<anyhow::Result<_>>().map(Self)
    }

    pub fn allows(&self, request: &Request) -> bool {
        self.0.iter().any(|statement| {
            statement.actions.iter().any(|action| action.matches(&request.action))
                && statement.resources.iter().any(|resource| resource.matches(&request.resource))
                && statement.conditions.iter().all(|condition| condition.holds(request))
        })
    }
}

impl Statement {
    fn of(given: &Value) -> anyhow::Result<Self> {
        let is_known = |name: &String| ["Sid", "Effect", "Action", "Resource", "Condition"].contains(&name.as_str());
        let is_plain = given["Effect"] == "Allow" && given.as_object().is_some_and(|own| own.keys().all(is_known));
        ensure!(is_plain, "a statement of this form is not simulated: {given}");
        let mut conditions = Vec::new();
        for (operator, keys) in given["Condition"].as_object().into_iter().flatten() {
            let plain = operator.trim_start_matches("ForAllValues:").trim_end_matches("IfExists");
            for (key, values) in keys.as_object().into_iter().flatten() {
                let test = match plain {
                    "StringEquals" => Test::Equals(texts(values).map(str::to_owned).collect()),
                    "StringLike" => Test::Like(patterns(values)),
                    "Null" => Test::IsNull(values == "true"),
                    _ => bail!("the operator {operator} is not simulated"),
                };
                conditions.push(Condition { key: key.clone(), test, passes_if_absent: plain != operator });
            }
        }
        Ok(Self { actions: patterns(&given["Action"]), resources: patterns(&given["Resource"]), conditions })
    }
}

impl Condition {
    fn holds(&self, request: &Request) -> bool {
        match (&self.test, request.context.get(&self.key)) {
            // IAM's guide leaves open whether an empty value is null, so here it is.
            (Test::IsNull(wanted), values) => values.into_iter().flatten().all(String::is_empty) == *wanted,
            (_, None) => self.passes_if_absent,
            (Test::Equals(allowed), Some(values)) => values.iter().all(|value| allowed.contains(value)),
            (Test::Like(allowed), Some(values)) => {
                values.iter().all(|value| allowed.iter().any(|own| own.matches(value)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::aws::stack::{Stack, TEMPLATE};

    fn request(action: &str, resource: &str, context: &[(&str, &str)]) -> Request {
        let context = context.iter().map(|(key, value)| ((*key).to_owned(), vec![(*value).to_owned()])).collect();
        Request { action: action.to_owned(), resource: resource.to_owned(), context }
    }

    #[test]
    fn the_stack_decides_what_is_allowed() {
        let instance = "arn:aws:ec2:us-east-1:123456789012:instance/i-1";
        let own =
            [("aws:ResourceTag/kubernetes.io/cluster/sandbox", "owned"), ("aws:ResourceTag/karpenter.sh/nodepool", "")];
        let ends = |tags| request("ec2:TerminateInstances", instance, tags);
        assert!(OWN.allows(&ends(&own)) && !OWN.allows(&ends(&own[..1])) && !OWN.allows(&ends(&[])));
        let passes = |role| request("iam:PassRole", role, &[("iam:PassedToService", "ec2.amazonaws.com")]);
        assert!(OWN.allows(&passes("arn:aws:iam::123456789012:role/sandbox-node")));
        assert!(!OWN.allows(&passes("arn:aws:iam::123456789012:role/admin")));

        let edited = Stack::deploy(&TEMPLATE.replace("ec2:TerminateInstances", "ec2:StopInstances")).unwrap();
        assert!(!Policy::of(edited.policies()).unwrap().allows(&ends(&own)));
    }

    #[test]
    fn what_is_not_simulated_is_an_error() {
        let deny = json!({"Statement": [{"Effect": "Deny", "Action": "*", "Resource": "*"}]});
        let dated =
            json!({"Statement": [{"Effect": "Allow", "Condition": {"DateLessThan": {"aws:CurrentTime": "2000"}}}]});
        assert!([deny, dated].iter().all(|document| Policy::of(std::iter::once(document)).is_err()));
    }
}
