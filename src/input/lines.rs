//! Finds the line of a field. Files are read without positions, and read again only to report an error.

use fleetwright_actors::settings::yaml;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// A document's keys and items, each with its line.
#[derive(Default)]
struct Outline(Vec<(String, u64, Outline)>);

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {
        $(fn $visit<E>(self, _: $type) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("anything")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push((format!("[{}]", self.0.len()), item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, Self>()? {
            self.0.push((key.value, key.defined.line(), value));
        }
        Ok(self)
    }
}

impl Outline {
    /// The line of the field, or of the nearest that holds it.
    fn line_of(&self, path: &str) -> Option<u64> {
        let path = path.trim_start_matches('.');
        let matching = self.0.iter().filter_map(|(step, line, inner)| {
            let rest =
                path.strip_prefix(step.as_str()).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
            Some((rest, line, inner))
        });
        // A key can hold dots itself.
        let (rest, line, inner) = matching.min_by_key(|(rest, ..)| rest.len())?;
        inner.line_of(rest).or(Some(*line))
    }
}

/// `document` counts those that are not empty.
pub fn line_of(text: &str, document: usize, path: &str) -> Option<u64> {
    let outlines: Vec<Outline> = yaml::documents(text, yaml::Content::Manifests).ok()?;
    outlines.iter().filter(|outline| !outline.0.is_empty()).nth(document)?.line_of(path)
}
