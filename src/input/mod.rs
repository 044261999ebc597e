//! Reads what users hand to the commands.

mod checks;
mod manifests;
mod prices;

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use fleetwright_actors::settings::Settings;
use fleetwright_engine::catalog::Catalog;
use serde_json::Value;

pub use self::checks::Typed;
pub use self::manifests::{Manifest, read_manifests};
pub use self::prices::apply_prices;
use crate::output;

/// A mistake in what the user gave, which ends the command with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(String);

impl BadInput {
    pub fn new(place: impl Display, problem: impl Display) -> Self {
        Self(format!("{place}: {problem}"))
    }

    pub fn in_file(path: &Path, problem: impl Display) -> Self {
        Self::new(name_of(path), problem)
    }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn name_of(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

/// UTF-8, or what a byte order mark says.
fn read_text(path: &Path) -> Result<String, BadInput> {
    let mut bytes = Vec::new();
    let read = if is_stdin(path) {
        std::io::stdin().read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes))
    };
    read.map_err(|error| BadInput::in_file(path, error))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(BadInput::in_file(path, format!("is not {} text", encoding.name()))),
    }
}

/// The YAML or JSON documents in a file, without the empty ones.
pub fn read_documents(path: &Path) -> Result<Vec<Value>, BadInput> {
    let text = read_text(path)?;
    // JSON is YAML too, but its own parser is much faster, and reads the streams that jq writes.
    let as_json = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<Vec<Value>, _>>();
    let documents = as_json.or_else(|_| {
        // A dump of a large cluster outgrows the default sizes. The limits on depth and on aliases stay.
        let budget = serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            max_total_scalar_bytes: text.len().saturating_add(64 << 20),
        };
        serde_saphyr::from_multiple_with_options(&text, serde_saphyr::options! { with_snippet: false, budget: budget })
    });
    let documents = documents.map_err(|error| BadInput::in_file(path, error))?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

pub fn read_settings(path: Option<&Path>) -> Result<Settings, BadInput> {
    let Some(path) = path else { return Ok(Settings::default()) };
    let settings = Settings::parse(&read_text(path)?).map_err(|error| BadInput::in_file(path, error))?;
    for key in &settings.idle_keys {
        output::tell(format_args!("notice: {}: {key} is not acted on yet", name_of(path)));
    }
    Ok(settings)
}

pub fn read_catalog(path: Option<&Path>) -> Result<Catalog, BadInput> {
    let Some(path) = path else { return Ok(Catalog::built_in()) };
    Catalog::parse(&read_text(path)?).map_err(|error| BadInput::in_file(path, error))
}
