//! Label sets, and the interned strings that they are made of.

mod symbol;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::symbol::Symbol;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_labels_win() {
        let labels = Labels::from_iter([("b", "1"), ("a", "2")]).with([("b", "3")]);
        assert_eq!(labels, Labels::from_iter([("a", "2"), ("b", "3")]));
        assert_eq!(labels.get("c"), None);
    }
}
