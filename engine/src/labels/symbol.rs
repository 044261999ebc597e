//! Interned strings.

use std::cmp::Ordering;
use std::fmt;

use internment::ArcIntern;

/// A string that is stored once and freed with its last user.
///
/// Equality compares pointers. Order follows the text, so that no result depends on allocation.
#[derive(Clone, PartialEq, Eq, Hash, Default, serde_with::SerializeDisplay, serde::Deserialize)]
#[serde(from = "String")]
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

impl From<&Symbol> for Symbol {
    fn from(symbol: &Symbol) -> Self {
        symbol.clone()
    }
}

impl std::ops::Deref for Symbol {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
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
