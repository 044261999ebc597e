//! The algebra of label requirements.
//!
//! A [`Requirement`] is the set of states that one label may be in: any of its values, or absent. Having
//! absence as a member makes intersection exact for every pair of operators.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use k8s_openapi::api::core::v1::NodeSelectorTerm;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{FieldError, FieldResult, parse_variant};
use crate::labels::{Labels, Symbol};
use crate::names;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requirement {
    #[serde(flatten)]
    values: Values,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    may_be_absent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Values {
    Only(BTreeSet<Symbol>),
    /// With a range, which is inclusive, only integers are members.
    AllBut(BTreeSet<Symbol>, Option<(i64, i64)>),
}

impl Requirement {
    pub fn new(operator: Operator, values: &[String]) -> Result<Self, FieldError> {
        let bound = || match values {
            [one] => one.parse::<i64>().map_err(|_| FieldError::new("values", format!("{one:?} is not an integer"))),
            _ => Err(FieldError::new("values", format!("{operator:?} takes exactly one integer"))),
        };
        let range = |low: Option<i64>, high: Option<i64>| match low.zip(high) {
            Some(range) => Self { values: Values::AllBut(BTreeSet::new(), Some(range)), may_be_absent: false },
            None => Self::one_of::<&str>([]),
        };
        Ok(match operator {
            Operator::In => Self::one_of(values),
            Operator::NotIn => Self::none_of(values),
            Operator::Exists => Self { may_be_absent: false, ..Self::none_of::<&str>([]) },
            Operator::DoesNotExist => Self { may_be_absent: true, ..Self::one_of::<&str>([]) },
            Operator::Gt => range(bound()?.checked_add(1), Some(i64::MAX)),
            Operator::Gte => range(Some(bound()?), Some(i64::MAX)),
            Operator::Lt => range(Some(i64::MIN), bound()?.checked_sub(1)),
            Operator::Lte => range(Some(i64::MIN), Some(bound()?)),
        })
    }

    /// As [`Self::new`], for the built-in kinds, whose operators are text.
    pub fn parse(operator: &str, values: Option<&[String]>) -> Result<Self, FieldError> {
        Self::new(parse_variant("operator", operator)?, values.unwrap_or_default())
    }

    pub fn one_of<V: Into<Symbol>>(values: impl IntoIterator<Item = V>) -> Self {
        Self { values: Values::Only(values.into_iter().map(Into::into).collect()), may_be_absent: false }
    }

    /// Allows exactly these values, where `None` allows the label to be absent.
    pub fn among(states: &BTreeSet<Option<Symbol>>) -> Self {
        Self { may_be_absent: states.contains(&None), ..Self::one_of(states.iter().flatten().cloned()) }
    }

    pub fn none_of<V: Into<Symbol>>(values: impl IntoIterator<Item = V>) -> Self {
        Self { values: Values::AllBut(values.into_iter().map(Into::into).collect(), None), may_be_absent: true }
    }

    pub fn allows(&self, value: Option<&Symbol>) -> bool {
        let Some(value) = value else { return self.may_be_absent };
        match &self.values {
            Values::Only(values) => values.contains(value),
            Values::AllBut(excluded, range) => {
                !excluded.contains(value)
                    && range.is_none_or(|(low, high)| value.parse().is_ok_and(|n: i64| (low..=high).contains(&n)))
            }
        }
    }

    pub fn intersect(&self, other: &Self) -> Self {
        let kept_by = |values: &BTreeSet<Symbol>, filter: &Self| {
            Values::Only(values.iter().filter(|value| filter.allows(Some(value))).cloned().collect())
        };
        let values = match (&self.values, &other.values) {
            (Values::Only(values), _) => kept_by(values, other),
            (_, Values::Only(values)) => kept_by(values, self),
            (Values::AllBut(ours, our_range), Values::AllBut(theirs, their_range)) => {
                let both = our_range.zip(*their_range).map(|(a, b)| (a.0.max(b.0), a.1.min(b.1)));
                Values::AllBut(ours | theirs, both.or(*our_range).or(*their_range))
            }
        };
        Self { values, may_be_absent: self.may_be_absent && other.may_be_absent }
    }

    /// The values allowed, if they are listed.
    pub fn listed(&self) -> Option<&BTreeSet<Symbol>> {
        match &self.values {
            Values::Only(values) => Some(values),
            Values::AllBut(..) => None,
        }
    }

    /// The first allowed value that a label can really hold. No label value starts with a minus.
    pub fn first_value(&self) -> Option<Symbol> {
        match &self.values {
            Values::Only(values) => values.first().cloned(),
            Values::AllBut(excluded, range) => {
                let (low, high) = range.unwrap_or((0, i64::MAX));
                (low.max(0)..=high).map(|n| Symbol::from(n.to_string())).find(|value| !excluded.contains(value))
            }
        }
    }

    pub fn is_satisfiable(&self) -> bool {
        self.may_be_absent || self.first_value().is_some()
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |values: &BTreeSet<Symbol>| values.iter().map(Symbol::as_str).collect::<Vec<_>>().join(", ");
        match &self.values {
            Values::Only(values) if values.is_empty() && self.may_be_absent => write!(f, "absent"),
            Values::Only(values) => write!(f, "in [{}]", list(values)),
            Values::AllBut(excluded, range) => {
                let parts = [
                    (!self.may_be_absent && range.is_none()).then(|| "present".to_owned()),
                    range.filter(|(low, _)| *low > i64::MIN).map(|(low, _)| format!("at least {low}")),
                    range.filter(|(_, high)| *high < i64::MAX).map(|(_, high)| format!("at most {high}")),
                    (!excluded.is_empty()).then(|| format!("not in [{}]", list(excluded))),
                ];
                write!(f, "{}", parts.into_iter().flatten().collect::<Vec<_>>().join(" and "))
            }
        }
    }
}

/// Requirements on several labels, all of which must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Requirements(BTreeMap<Symbol, Requirement>);

impl Requirements {
    /// What a label selector asks of an object's labels.
    pub fn of_selector(selector: &LabelSelector) -> Result<Self, FieldError> {
        let labels = selector.match_labels.iter().flatten();
        let mut all: Self = labels.map(|(key, value)| (key, Requirement::one_of([value]))).collect();
        for (at, term) in selector.match_expressions.iter().flatten().enumerate() {
            let requirement = Requirement::parse(&term.operator, term.values.as_deref());
            all.add(&term.key, &requirement.under(format_args!("matchExpressions[{at}]"))?);
        }
        Ok(all)
    }

    /// The requirements of a node selector term, or `None` for an empty term, which matches no node.
    pub fn of_term(term: &NodeSelectorTerm) -> Result<Option<Self>, FieldError> {
        let mut all = Self::default();
        for (field, list) in [("matchExpressions", &term.match_expressions), ("matchFields", &term.match_fields)] {
            for (at, expression) in list.iter().flatten().enumerate() {
                let key =
                    if field == "matchFields" { names::NODE_NAME_FIELD } else { names::canonical(&expression.key) };
                let requirement = Requirement::parse(&expression.operator, expression.values.as_deref());
                all.add(key, &requirement.under(format_args!("{field}[{at}]"))?);
            }
        }
        Ok((!all.is_empty()).then_some(all))
    }

    pub fn add(&mut self, key: impl Into<Symbol>, requirement: &Requirement) {
        let entry = self.0.entry(key.into());
        entry.and_modify(|held| *held = held.intersect(requirement)).or_insert_with(|| requirement.clone());
    }

    pub fn and(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    pub fn get(&self, key: &str) -> Option<&Requirement> {
        self.0.get(&Symbol::from(key))
    }

    /// The values allowed for a label, if they are listed.
    pub fn listed(&self, key: &str) -> Option<&BTreeSet<Symbol>> {
        self.get(key)?.listed()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Symbol, &Requirement)> {
        self.0.iter()
    }

    /// Those on the labels that the choice of instance type, zone and capacity type decides.
    pub fn on_offering_labels(&self) -> impl Iterator<Item = (&Symbol, &Requirement)> {
        self.iter().filter(|(key, _)| names::is_offering_label(key))
    }

    /// Those on all other labels.
    pub fn on_custom_labels(&self) -> impl Iterator<Item = (&Symbol, &Requirement)> {
        self.iter().filter(|(key, _)| !names::is_offering_label(key))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.iter().all(|(key, requirement)| requirement.allows(labels.get(key)))
    }

    pub fn is_satisfiable(&self) -> bool {
        self.0.values().all(Requirement::is_satisfiable)
    }

    /// The fewest labels that satisfy these requirements, if any do.
    pub fn witness(&self) -> Labels {
        let needed = self.iter().filter(|(_, requirement)| !requirement.may_be_absent);
        needed.filter_map(|(key, requirement)| Some((key.clone(), requirement.first_value()?))).collect()
    }
}

impl<K: Into<Symbol>, R: Borrow<Requirement>> FromIterator<(K, R)> for Requirements {
    fn from_iter<I: IntoIterator<Item = (K, R)>>(pairs: I) -> Self {
        let mut all = Self::default();
        for (key, requirement) in pairs {
            all.add(key, requirement.borrow());
        }
        all
    }
}

impl fmt::Display for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.iter().map(|(key, requirement)| format!("{key} {requirement}")).collect();
        f.write_str(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Operator::*;
    use super::*;

    /// What Kubernetes documents for one expression.
    fn holds(operator: Operator, values: &[String], label: Option<&str>) -> bool {
        let listed = label.is_some_and(|label| values.iter().any(|value| value == label));
        let order = label.and_then(|label| Some(label.parse::<i64>().ok()?.cmp(&values.first()?.parse().ok()?)));
        match operator {
            In => listed,
            NotIn => !listed,
            Exists => label.is_some(),
            DoesNotExist => label.is_none(),
            Gt => order.is_some_and(|order| order.is_gt()),
            Gte => order.is_some_and(|order| order.is_ge()),
            Lt => order.is_some_and(|order| order.is_lt()),
            Lte => order.is_some_and(|order| order.is_le()),
        }
    }

    fn expression() -> impl Strategy<Value = (Operator, Vec<String>)> {
        prop_oneof![
            (prop::sample::select(vec![In, NotIn, Exists, DoesNotExist]), prop::collection::vec("[0-4a]", 0..4)),
            (prop::sample::select(vec![Gt, Gte, Lt, Lte]), prop::collection::vec("[0-4]", 1)),
        ]
    }

    proptest! {
        #[test]
        fn an_intersection_allows_what_every_expression_allows(all in prop::collection::vec(expression(), 1..5)) {
            let merged = all.iter().map(|(operator, values)| Requirement::new(*operator, values).unwrap())
                .reduce(|a, b| a.intersect(&b)).unwrap();
            let mut satisfiable = false;
            for label in ["0", "1", "2", "3", "4", "5", "a", "b"].map(Some).into_iter().chain([None]) {
                let expected = all.iter().all(|(operator, values)| holds(*operator, values, label));
                prop_assert_eq!(merged.allows(label.map(Symbol::from).as_ref()), expected, "{:?}", label);
                satisfiable |= expected;
            }
            prop_assert_eq!(merged.is_satisfiable(), satisfiable);
            let requirements = Requirements::from_iter([(&Symbol::from("key"), &merged)]);
            prop_assert_eq!(requirements.matches(&requirements.witness()), satisfiable);
        }
    }

    #[test]
    fn a_bound_at_the_edge_of_the_integers_allows_nothing() {
        assert!(!Requirement::new(Gt, &[i64::MAX.to_string()]).unwrap().is_satisfiable());
        assert!(!Requirement::new(Lt, &[i64::MIN.to_string()]).unwrap().is_satisfiable());
    }
}
