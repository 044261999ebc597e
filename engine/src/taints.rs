//! Taints and tolerations.

use std::fmt;

use k8s_openapi::api::core::v1 as core;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::error::{FieldError, parse_variant};
use crate::labels::Symbol;
use crate::names;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema, Display)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    pub key: Symbol,
    pub value: Symbol,
    pub effect: Effect,
}

impl Taint {
    pub fn bare(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), value: Symbol::default(), effect }
    }

    pub fn disrupted() -> Self {
        Self::bare(names::DISRUPTED_TAINT, Effect::NoSchedule)
    }

    /// The taint that Kubernetes adds for a Node's `spec.unschedulable`. Every DaemonSet pod tolerates it.
    pub fn cordon() -> Self {
        Self::bare("node.kubernetes.io/unschedulable", Effect::NoSchedule)
    }

    pub fn reserved() -> Self {
        Self::bare(names::RESERVED_TAINT, Effect::PreferNoSchedule)
    }

    pub fn emptying() -> Self {
        Self::bare(names::EMPTYING_TAINT, Effect::PreferNoSchedule)
    }

    pub fn unregistered() -> Self {
        Self::bare(names::UNREGISTERED_TAINT, Effect::NoExecute)
    }

    pub fn from_core(taint: &core::Taint) -> Result<Self, FieldError> {
        let value = taint.value.as_deref().unwrap_or_default().into();
        Ok(Self { key: (&taint.key).into(), value, effect: parse_variant("effect", &taint.effect)? })
    }

    pub fn to_core(&self) -> core::Taint {
        let value = (!self.value.is_empty()).then(|| self.value.to_string());
        core::Taint { key: self.key.to_string(), value, effect: self.effect.to_string(), time_added: None }
    }

    /// A node holds at most one taint for each key and effect.
    pub fn same_slot(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }

    /// Whether Kubernetes or Fleetwright puts this taint on a booting node, and removes it by itself.
    pub fn is_ephemeral(&self) -> bool {
        const KEYS: [&str; 4] = [
            "node.kubernetes.io/not-ready",
            "node.kubernetes.io/unreachable",
            "node.cloudprovider.kubernetes.io/uninitialized",
            names::UNREGISTERED_TAINT,
        ];
        KEYS.contains(&self.key.as_str()) || self.key.starts_with("readiness.k8s.io/")
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// `None` for a key or an effect matches any.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toleration {
    key: Option<Symbol>,
    value: ValueTest,
    effect: Option<Effect>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum ValueTest {
    Any,
    Equal(Symbol),
    Above(i64),
    Below(i64),
}

impl Toleration {
    pub fn from_core(toleration: &core::Toleration) -> Result<Self, FieldError> {
        fn given(text: &Option<String>) -> Option<&str> {
            text.as_deref().filter(|text| !text.is_empty())
        }
        let text = given(&toleration.value).unwrap_or_default();
        let number = || text.parse().map_err(|_| FieldError::new("value", format!("{text:?} is not an integer")));
        let value = match given(&toleration.operator) {
            Some("Exists") => ValueTest::Any,
            None | Some("Equal") => ValueTest::Equal(text.into()),
            Some("Gt") => ValueTest::Above(number()?),
            Some("Lt") => ValueTest::Below(number()?),
            Some(other) => {
                return Err(FieldError::new("operator", format!("{other:?} is not Exists, Equal, Gt or Lt")));
            }
        };
        let effect = given(&toleration.effect).map(|name| parse_variant("effect", name)).transpose()?;
        Ok(Self { key: given(&toleration.key).map(Symbol::from), value, effect })
    }

    pub fn everything() -> Self {
        Self { key: None, value: ValueTest::Any, effect: None }
    }

    pub fn any_value(key: &str, effect: Effect) -> Self {
        Self { key: Some(key.into()), value: ValueTest::Any, effect: Some(effect) }
    }

    /// Whether this tolerates every taint that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        (self.key.is_none() || self.key == other.key)
            && (self.effect.is_none() || self.effect == other.effect)
            && (self.value == ValueTest::Any || self.value == other.value)
    }

    /// Whether it tolerates the taint by its key, and not by matching every key.
    pub fn names(&self, taint: &Taint) -> bool {
        self.key.is_some() && self.tolerates(taint)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.effect.is_none_or(|effect| effect == taint.effect)
            && match &self.value {
                ValueTest::Any => true,
                ValueTest::Equal(value) => *value == taint.value,
                ValueTest::Above(bound) => taint.value.parse().is_ok_and(|value: i64| value > *bound),
                ValueTest::Below(bound) => taint.value.parse().is_ok_and(|value: i64| value < *bound),
            }
    }
}

impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key.as_deref().unwrap_or("*"))?;
        match &self.value {
            ValueTest::Any => {}
            ValueTest::Equal(value) => write!(f, "={value}")?,
            ValueTest::Above(bound) => write!(f, ">{bound}")?,
            ValueTest::Below(bound) => write!(f, "<{bound}")?,
        }
        self.effect.map_or(Ok(()), |effect| write!(f, ":{effect}"))
    }
}

/// The first taint that keeps a pod with these tolerations off a node. `PreferNoSchedule` never does.
pub fn blocking<'a>(taints: &'a [Taint], tolerations: &[Toleration]) -> Option<&'a Taint> {
    taints.iter().find(|taint| {
        taint.effect != Effect::PreferNoSchedule && !tolerations.iter().any(|toleration| toleration.tolerates(taint))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tolerations_follow_kubernetes() {
        let taint = Taint { key: "tier".into(), value: "5".into(), effect: Effect::NoExecute };
        for (toleration, tolerated) in [
            (json!({"operator": "Exists"}), true),
            (json!({"operator": "Exists", "effect": "NoSchedule"}), false),
            (json!({"key": "tier", "operator": "Exists", "effect": ""}), true),
            (json!({"key": "tier", "value": "5"}), true),
            (json!({"key": "tier"}), false),
            (json!({"key": "other", "operator": "Exists"}), false),
            (json!({"key": "tier", "operator": "Gt", "value": "4"}), true),
            (json!({"key": "tier", "operator": "Lt", "value": "5"}), false),
        ] {
            let parsed = Toleration::from_core(&serde_json::from_value(toleration.clone()).unwrap()).unwrap();
            assert_eq!(parsed.tolerates(&taint), tolerated, "{toleration}");
        }
    }

    #[test]
    fn a_preference_blocks_nothing() {
        assert_eq!(blocking(&[Taint::bare("a", Effect::PreferNoSchedule)], &[]), None);
    }
}
