//! The flattened fields of a query request, such as `Filter.1.Value.2`.

use std::collections::BTreeMap;

use fleetwright_actors::ports::cloud::Filter;
use fleetwright_engine::api::Tags;

/// The fields under one prefix.
pub struct Form<'a> {
    fields: &'a BTreeMap<String, String>,
    prefix: String,
}

impl<'a> Form<'a> {
    pub fn new(fields: &'a BTreeMap<String, String>) -> Self {
        Self { fields, prefix: String::new() }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.fields.get(&format!("{}{name}", self.prefix)).cloned()
    }

    pub fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default()
    }

    pub fn part(&self, name: &str) -> Self {
        Self { fields: self.fields, prefix: format!("{}{name}.", self.prefix) }
    }

    pub fn fields(&self) -> BTreeMap<String, String> {
        self.fields
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix(&self.prefix)?.to_owned(), value.clone())))
            .collect()
    }

    /// A list of plain values.
    pub fn values(&self, name: &str) -> Vec<String> {
        (1..).map_while(|at| self.get(&format!("{name}.{at}"))).collect()
    }

    /// A list of structures.
    pub fn parts(&self, name: &str) -> Vec<Self> {
        let exists = |part: &Self| {
            self.fields.range(part.prefix.clone()..).next().is_some_and(|(key, _)| key.starts_with(&part.prefix))
        };
        (1..).map(|at| self.part(&format!("{name}.{at}"))).take_while(exists).collect()
    }

    /// The filters, with the ids under `by_id.0` as one more on the field `by_id.1`.
    pub fn filters(&self, by_id: (&str, &str)) -> Vec<Filter> {
        let ids = Some(self.values(by_id.0)).filter(|ids| !ids.is_empty()).map(|ids| Filter::new(by_id.1, ids));
        self.parts("Filter")
            .iter()
            .map(|filter| Filter::new(filter.text("Name"), filter.values("Value")))
            .chain(ids)
            .collect()
    }

    /// The tags to put on one type of resource.
    pub fn tags(&self, resource: &str) -> Tags {
        let wanted = self.parts("TagSpecification").into_iter().filter(|part| part.text("ResourceType") == resource);
        wanted.flat_map(|part| part.parts("Tag")).map(|tag| (tag.text("Key"), tag.text("Value"))).collect()
    }
}
