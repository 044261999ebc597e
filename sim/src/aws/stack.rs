//! Reads a CloudFormation template, so that the account is set up by the very file that users deploy.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use anyhow::{Context, bail};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_json::{Map, Value, json};
use serde_saphyr::Tagged;

use super::account::{self, CLUSTER_NAME, REGION};

/// Fleetwright's own.
pub const TEMPLATE: &str = include_str!("stack.yaml");

pub(super) static OWN: LazyLock<Stack> = LazyLock::new(|| Stack::deploy(TEMPLATE).expect("a test deploys it"));

/// The properties of a template's resources, by their types.
pub struct Stack(Vec<(String, Value)>);

impl Stack {
    /// Deploys it for the simulated cluster. The names that Karpenter's template has for its resources are known too.
    pub fn deploy(template: &str) -> anyhow::Result<Self> {
        let LongForm(template) = serde_saphyr::from_str(template)?;
        let defaults = entries(&template["Parameters"]).map(|(name, own)| (name.clone(), own["Default"].clone()));
        let mut scope = Scope { values: defaults.collect(), conditions: &template["Conditions"] };
        let node_roles = account::role_arn(&format!("{}*", account::ROLE));
        scope.values.extend(
            [
                ("AWS::AccountId", account::ID),
                ("AWS::Partition", "aws"),
                ("AWS::Region", REGION),
                ("AWS::URLSuffix", "amazonaws.com"),
                ("ClusterName", CLUSTER_NAME),
                ("NodeRoleArns", &node_roles),
                ("ControllerRole", account::CONTROLLER_ROLE),
                ("ControllerRole.Arn", &account::role_arn(account::CONTROLLER_ROLE)),
                ("Notices.Arn", account::RULE_ARN),
                ("Queue.Arn", account::QUEUE_ARN),
                ("KarpenterInterruptionQueue.Arn", account::QUEUE_ARN),
                ("KarpenterNodeRole.Arn", &node_roles),
            ]
            .map(|(name, value)| (name.to_owned(), json!(value))),
        );
        let mut resources = Vec::new();
        for (name, resource) in entries(&template["Resources"]) {
            let is_made = resource.get("Condition").map_or(Ok(true), |condition| scope.holds(condition))?;
            let kind = resource["Type"].as_str().unwrap_or_default();
            let wanted = match kind {
                "AWS::IAM::ManagedPolicy" | "AWS::SQS::QueuePolicy" => "PolicyDocument",
                "AWS::Events::Rule" => "EventPattern",
                _ => continue,
            };
            if is_made {
                let document = match scope.value(&resource["Properties"][wanted]).with_context(|| name.clone())? {
                    Value::String(text) => serde_json::from_str(&text).with_context(|| name.clone())?,
                    document => document,
                };
                resources.push((kind.to_owned(), document));
            }
        }
        Ok(Self(resources))
    }

    fn documents(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |(own, _)| own == kind).map(|(_, document)| document)
    }

    /// Those of the controller's role.
    pub fn policies(&self) -> impl Iterator<Item = &Value> {
        self.documents("AWS::IAM::ManagedPolicy")
    }

    pub(super) fn queue_policy(&self) -> Option<&Value> {
        self.documents("AWS::SQS::QueuePolicy").next()
    }

    pub(super) fn event_pattern(&self) -> Option<&Value> {
        self.documents("AWS::Events::Rule").next()
    }
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

#[derive(Clone)]
struct Scope<'a> {
    values: BTreeMap<String, Value>,
    conditions: &'a Value,
}

impl Scope<'_> {
    fn holds(&self, condition: &Value) -> anyhow::Result<bool> {
        let condition = condition.as_str().and_then(|name| self.conditions.get(name)).context("no such condition")?;
        Ok(self.value(condition)? == true)
    }

    fn text(&self, name: &str) -> anyhow::Result<&str> {
        self.values.get(name).and_then(Value::as_str).with_context(|| format!("{name} has no value"))
    }

    fn value(&self, given: &Value) -> anyhow::Result<Value> {
        let fields = match given {
            Value::Array(items) => return items.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => fields,
            plain => return Ok(plain.clone()),
        };
        let only = fields.iter().next().filter(|_| fields.len() == 1);
        Ok(match only.map(|(name, argument)| (name.as_str(), argument)) {
            Some(("Fn::Ref" | "Fn::GetAtt", Value::String(name))) => self.text(name)?.into(),
            Some(("Fn::Condition", name)) => self.holds(name)?.into(),
            Some(("Fn::Equals", pair)) => (self.value(&pair[0])? == self.value(&pair[1])?).into(),
            Some(("Fn::And", all)) => self.value(all)?.as_array().into_iter().flatten().all(|own| own == true).into(),
            Some(("Fn::If", parts)) => self.value(&parts[if self.holds(&parts[0])? { 1 } else { 2 }])?,
            Some(("Fn::Split", parts)) => {
                let (sign, text) = (parts[0].as_str().unwrap_or_default(), self.value(&parts[1])?);
                text.as_str().unwrap_or_default().split(sign).collect()
            }
            Some(("Fn::Sub", Value::String(text))) => self.substitute(text)?.into(),
            Some(("Fn::Sub", parts)) => {
                let mut inner = self.clone();
                inner.values.extend(entries(&self.value(&parts[1])?).map(|(name, own)| (name.clone(), own.clone())));
                inner.substitute(parts[0].as_str().unwrap_or_default())?.into()
            }
            Some((name, _)) if name.starts_with("Fn::") => bail!("{name} is not simulated"),
            _ => {
                let fields = fields.iter().map(|(name, own)| Ok((name.clone(), self.value(own)?)));
                fields.collect::<anyhow::Result<Map<_, _>>>()?.into()
            }
        })
    }

    fn substitute(&self, text: &str) -> anyhow::Result<String> {
        let mut pieces = text.split("${");
        let mut whole = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once('}').context("a ${ is not closed")?;
            whole.extend([self.text(name)?, rest]);
        }
        Ok(whole)
    }
}

/// A node in which each tag such as `!Sub` has become a map such as `{"Fn::Sub": …}`.
struct LongForm(Value);
struct Untagged(Value);

impl<'de> Deserialize<'de> for LongForm {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Tagged(Untagged(value), tag) = Tagged::deserialize(from)?;
        Ok(Self(match tag {
            Some(tag) => json!({format!("Fn::{}", tag.trim_start_matches('!')): value}),
            None => value,
        }))
    }
}

impl<'de> Deserialize<'de> for Untagged {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(NodeVisitor).map(Self)
    }
}

struct NodeVisitor;

impl<'de> de::Visitor<'de> for NodeVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a part of a template")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|LongForm(own)| own)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let fields = std::iter::from_fn(|| fields.next_entry::<String, LongForm>().transpose());
        fields.map(|field| field.map(|(name, LongForm(own))| (name, own))).collect()
    }
}
