//! The JSON Schema and the manual's page of keys.

use std::fmt::Write;

use serde_json::{Map, Value, json};

use super::Sections;
use super::forms::{Key, Section, Shape};
use super::retired::RETIRED;

pub fn json_schema() -> Value {
    let mut schema = schema_of(Sections::default().keys());
    // Helm checks the chart's values by this schema, and must let those of an earlier release pass.
    for key in RETIRED {
        let place = key.split('.').fold(&mut schema, |section, name| &mut section["properties"][name]);
        *place = json!({"deprecated": true, "description": "It has a fixed value now."});
    }
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "Fleetwright's settings".into();
    schema
}

fn schema_of(keys: Vec<Key>) -> Value {
    let property = |key: Key| {
        let mut schema = match key.shape {
            Shape::Section(inner) => schema_of(inner),
            Shape::Value { value, schema } => {
                let mut schema = schema();
                schema["default"] = value;
                schema
            }
        };
        schema["description"] = key.meaning.into();
        (key.name, schema)
    };
    json!({"type": ["object", "null"], "additionalProperties": false, "properties": Map::from_iter(keys.into_iter().map(property))})
}

pub fn reference_page() -> String {
    let mut page = "# Settings reference\n\nEvery key of the [settings file](settings.md). `fleetwright config --reference` \
                    writes this page from the types.\nA back-off is `{first: …, longest: …}`: the wait doubles from one to \
                    the other.\n"
        .to_owned();
    for Key { name, meaning, shape } in Sections::default().keys() {
        _ = writeln!(page, "\n## {name}\n\n{meaning}\n\n| key | default | meaning |\n|---|---|---|");
        if let Shape::Section(keys) = shape {
            add_rows(&mut page, "", keys);
        }
    }
    page
}

fn add_rows(page: &mut String, prefix: &str, keys: Vec<Key>) {
    let text = |shape: &Shape| match shape {
        Shape::Value { value: Value::String(text), .. } => text.clone(),
        Shape::Value { value: Value::Null | Value::Object(_), .. } | Shape::Section(_) => "none".to_owned(),
        Shape::Value { value, .. } => value.to_string(),
    };
    for Key { name, meaning, shape } in keys {
        let default = match shape {
            Shape::Section(inner) if inner.iter().map(|key| &key.name).eq(["first", "longest"]) => {
                format!("back-off, {} to {}", text(&inner[0].shape), text(&inner[1].shape))
            }
            Shape::Section(inner) => {
                add_rows(page, &format!("{prefix}{name}."), inner);
                continue;
            }
            value => text(&value),
        };
        _ = writeln!(page, "| `{prefix}{name}` | {default} | {meaning} |");
    }
}
