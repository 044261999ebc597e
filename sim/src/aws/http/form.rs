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
        let own = |(key, value): (&String, &String)| Some((key.strip_prefix(&self.prefix)?.to_owned(), value.clone()));
        self.fields.iter().filter_map(own).collect()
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

    pub fn filters(&self) -> Vec<Filter> {
        self.parts("Filter").iter().map(|filter| Filter::new(filter.text("Name"), filter.values("Value"))).collect()
    }

    /// The filters, with the ids in the list `name` as one more on `field`.
    pub fn filters_and_ids(&self, name: &str, field: &str) -> Vec<Filter> {
        let (mut filters, ids) = (self.filters(), self.values(name));
        filters.extend((!ids.is_empty()).then(|| Filter::new(field, ids)));
        filters
    }

    /// A list of keys with values.
    pub fn tag_list(&self, name: &str) -> Tags {
        self.parts(name).iter().map(|tag| (tag.text("Key"), tag.text("Value"))).collect()
    }

    /// The tags to put on one type of resource.
    pub fn tags(&self, resource: &str) -> Tags {
        let wanted = self.parts("TagSpecification").into_iter().filter(|part| part.text("ResourceType") == resource);
        wanted.flat_map(|part| part.tag_list("Tag")).collect()
    }
}
