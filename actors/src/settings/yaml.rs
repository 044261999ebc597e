//! Reads the YAML of settings and of manifests, within limits and with errors in their terms.

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, alias_limits, budget, options};

/// As deep as the JSON parser goes.
const MOST_DEPTH: usize = 128;

/// What the text holds, which decides its limits.
#[derive(Clone, Copy)]
pub enum Content {
    Manifests,
    Settings,
}

/// The documents in `text`, without the empty ones.
pub fn documents<T: DeserializeOwned>(text: &str, content: Content) -> Result<Vec<T>, String> {
    let options = match content {
        // A dump of a large cluster outgrows the default sizes, so only depth and what aliases expand to are capped.
        Content::Manifests => {
            let budget = budget! {
                max_events: usize::MAX,
                max_nodes: usize::MAX,
                max_documents: usize::MAX,
                max_depth: MOST_DEPTH,
                max_total_scalar_bytes: text.len().saturating_add(64 << 20),
                enforce_alias_anchor_ratio: false,
            };
            // kubectl reads 0644 as octal.
            options! { with_snippet: false, legacy_octal_numbers: true, budget: budget }
        }
        // All the settings together are a tenth of this, and nested aliases multiply.
        Content::Settings => {
            let limits = alias_limits! { max_total_replayed_events: 10_000 };
            options! { with_snippet: false, alias_limits: limits }
        }
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| describe(&error))
}

/// The parser's own text, unless that speaks of its options.
fn describe(error: &Error) -> String {
    let mut cause = error;
    while let Error::AliasError { error, .. } = cause {
        cause = error;
    }
    let problem = match cause {
        Error::Budget { .. } => "is past the limit on nesting, or on what aliases may expand to".to_owned(),
        Error::AliasReplayLimitExceeded { max_total_replayed_events: most, .. } => {
            format!("has aliases that expand to more than {most} values")
        }
        Error::DuplicateMappingKey { key: Some(key), .. } => format!("has the key {key} twice"),
        Error::DuplicateMappingKey { key: None, .. } => "has a key twice".to_owned(),
        _ => return error.to_string(),
    };
    match error.location() {
        Some(place) => format!("{problem}, at line {}", place.line()),
        None => problem,
    }
}
