//! EC2's filters and pages.

use fleetwright_actors::ports::cloud::{CloudError, CloudResult, Filter, Page, Token};
use fleetwright_engine::api::Tags;
use wildmatch::WildMatch;

const MOST_VALUES: usize = 200;

/// Filters that have been checked against the fields that a call knows.
pub struct Filters<'a, const N: usize> {
    fields: [&'static str; N],
    filters: Vec<(&'a str, Vec<Pattern<'a>>)>,
}

enum Pattern<'a> {
    Exact(&'a str),
    Wild(WildMatch),
}

impl<'a, const N: usize> Filters<'a, N> {
    pub fn new(filters: &'a [Filter], fields: [&'static str; N]) -> CloudResult<Self> {
        let pattern = |value: &'a String| match value.contains(['*', '?']) {
            true => Pattern::Wild(WildMatch::new(value)),
            false => Pattern::Exact(value),
        };
        let check = |Filter { name, values }: &'a Filter| {
            if !fields.contains(&name.as_str()) && name != "tag-key" && !name.starts_with("tag:") {
                return Err(CloudError::refused("InvalidParameterValue", format!("The filter '{name}' is invalid")));
            }
            if values.len() > MOST_VALUES {
                let message = format!("A filter takes {MOST_VALUES} values at most");
                return Err(CloudError::refused("FilterLimitExceeded", message));
            }
            Ok((name.as_str(), values.iter().map(pattern).collect()))
        };
        Ok(Self { fields, filters: filters.iter().map(check).collect::<Result<_, _>>()? })
    }

    /// `values` are those of the fields, in their order.
    pub fn pass(&self, values: [&str; N], tags: &Tags) -> bool {
        self.filters.iter().all(|(name, patterns)| {
            let matches = |value: &str| {
                patterns.iter().any(|pattern| match pattern {
                    Pattern::Exact(exact) => *exact == value,
                    Pattern::Wild(wild) => wild.matches(value),
                })
            };
            match (self.fields.iter().position(|field| field == name), name.strip_prefix("tag:")) {
                (Some(at), _) => matches(values[at]),
                (None, Some(key)) => tags.get(key).is_some_and(|value| matches(value)),
                (None, None) => tags.keys().any(|key| matches(key)),
            }
        })
    }
}

/// Pages a list in which every item keeps its place, as `None` if it is filtered out, so that no change between
/// two pages skips one.
pub fn page<T>(all: impl IntoIterator<Item = Option<T>>, token: &Token, size: usize) -> CloudResult<Page<T>> {
    let start = token.as_deref().map_or(Ok(0), str::parse::<usize>);
    let start = start.map_err(|_| CloudError::refused("InvalidNextToken", "The page token is not valid"))?;
    let mut rest = all.into_iter().enumerate().skip(start).filter_map(|(at, item)| Some((at, item?)));
    let items = rest.by_ref().take(size).map(|(_, item)| item).collect();
    Ok(Page { items, next: rest.next().map(|(at, _)| at.to_string()) })
}
