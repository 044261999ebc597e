//! Interned strings, label sets and label selectors.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use internment::ArcIntern;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::error::FieldError;
use crate::requirements::{Operator, Requirement, Requirements};

/// A string that is stored once and freed with its last user.
///
/// Equality compares pointers. Order follows the text, so that no result depends on allocation.
#[derive(Clone, PartialEq, Eq, Hash, Default)]
pub struct Symbol(ArcIntern<str>);

impl Symbol {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<T: AsRef<str>> From<T> for Symbol {
    fn from(text: T) -> Self {
        Self(ArcIntern::from(text.as_ref()))
    }
}

impl std::ops::Deref for Symbol {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl serde::Serialize for Symbol {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Symbol {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input).map(Self::from)
    }
}

impl Ord for Symbol {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.as_str().cmp(other.as_str()) }
    }
}

impl PartialOrd for Symbol {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// An immutable label set, sorted by key and cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Arc<[(Symbol, Symbol)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Symbol> {
        self.0.binary_search_by(|(k, _)| k.as_str().cmp(key)).ok().map(|at| &self.0[at].1)
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|found| found.as_str() == value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Symbol, Symbol)> + '_ {
        self.0.iter().cloned()
    }

    /// These labels and `more`, which win where a key repeats.
    pub fn with<K: Into<Symbol>, V: Into<Symbol>>(&self, more: impl IntoIterator<Item = (K, V)>) -> Self {
        self.iter().chain(more.into_iter().map(|(key, value)| (key.into(), value.into()))).collect()
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }
}

impl<K: Into<Symbol>, V: Into<Symbol>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut sorted = BTreeMap::new();
        for (key, value) in pairs {
            sorted.insert(key.into(), value.into());
        }
        Self(sorted.into_iter().collect())
    }
}

/// What a label selector asks of an object's labels.
pub fn selector(selector: &LabelSelector) -> Result<Requirements, FieldError> {
    let mut all = Requirements::default();
    for (key, value) in selector.match_labels.iter().flatten() {
        all.add(key, &Requirement::one_of([value]));
    }
    for (at, term) in selector.match_expressions.iter().flatten().enumerate() {
        let requirement = Operator::parse(&term.operator)
            .and_then(|operator| Requirement::new(operator, term.values.as_deref().unwrap_or_default()));
        all.add(&term.key, &requirement.map_err(|error| error.under(format_args!("matchExpressions[{at}]")))?);
    }
    Ok(all)
}

/// A hash that is the same in every process and release (64-bit FNV-1a), for names that are stored.
pub fn stable_hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_labels_win() {
        let labels = Labels::from_iter([("b", "1"), ("a", "2")]).with([("b", "3")]);
        assert_eq!(labels, Labels::from_iter([("a", "2"), ("b", "3")]));
        assert_eq!(labels.get("c"), None);
    }

    #[test]
    fn the_stable_hash_is_fnv_1a() {
        assert_eq!(stable_hash("foobar"), 0x8594_4171_f739_67e8);
    }
}
