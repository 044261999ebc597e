//! Lays the file, the environment, flags and a pool's annotation over the defaults, and remembers which set what.

use fleetwright_engine::error::FieldError;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::forms::{Key, Section, Shape};
use super::{Settings, retired, seconds, yaml};

const PER_POOL_SECTIONS: [&str; 3] = ["pool", "claim", "disruption"];
/// One actor works for all pools at once.
const NOT_PER_POOL: [&str; 2] = ["disruption.search", "disruption.logLevel"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase", tag = "source", content = "name")]
#[strum(serialize_all = "lowercase")]
pub enum Origin {
    #[default]
    Default,
    File,
    #[strum(to_string = "environment {0}")]
    Environment(String),
    #[strum(to_string = "flag {0}")]
    Flag(String),
    Annotation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Such as `pool.spot.maxPremium`.
    pub key: String,
    pub value: Value,
    #[serde(flatten)]
    pub origin: Origin,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("{0}")]
    Syntax(String),
    #[error(transparent)]
    Key(#[from] FieldError),
}

/// Each key that has a value, by its whole path.
pub(super) fn leaves(keys: Vec<Key>) -> Vec<(String, Value)> {
    let of = |key: Key| match key.shape {
        Shape::Value { value, .. } => vec![(key.name, value)],
        Shape::Section(inner) => {
            leaves(inner).into_iter().map(|(path, value)| (format!("{}.{path}", key.name), value)).collect()
        }
    };
    keys.into_iter().flat_map(of).collect()
}

fn is_given(fragment: &Value, path: &str) -> bool {
    !path.split('.').fold(fragment, |section, key| &section[key]).is_null()
}

impl Settings {
    pub fn parse(yaml: &str) -> Result<Self, SettingsError> {
        Self::default().overlaid(&parse_yaml(yaml)?, &Origin::File)
    }

    /// These settings with the keys of `fragment` in their place.
    pub fn overlaid(&self, fragment: &Value, origin: &Origin) -> Result<Self, SettingsError> {
        let (current, dropped) = retired::migrate(fragment);
        self.overlaid_with_current(&current, [&self.dropped[..], &dropped].concat(), origin)
    }

    /// `fragment` has no retired keys.
    fn overlaid_with_current(
        &self,
        fragment: &Value,
        dropped: Vec<&'static str>,
        origin: &Origin,
    ) -> Result<Self, SettingsError> {
        let mut new = Self { dropped, ..self.clone() };
        new.sections.apply(fragment).map_err(|error| match error.field.is_empty() {
            true => {
                SettingsError::Syntax("settings are a map of sections, such as claim: {launchTimeout: 30s}".to_owned())
            }
            false => error.into(),
        })?;
        new.check_ranges()?;
        let given = leaves(new.keys()).into_iter().filter(|(path, _)| is_given(fragment, path));
        new.origins.extend(given.map(|(path, _)| (path, origin.clone())));
        Ok(new)
    }

    /// The bounds that come from Kubernetes, from AWS or from another key.
    fn check_ranges(&self) -> Result<(), FieldError> {
        if !(seconds(1)..=seconds(290)).contains(&self.index.watch_timeout) {
            return Err(FieldError::new("index.watchTimeout", "must be from 1s to 290s"));
        }
        if !(seconds(5)..=seconds(600)).contains(&self.leases.duration) {
            return Err(FieldError::new("leases.duration", "must be from 5s to 600s"));
        }
        if self.leases.poll_interval > self.leases.duration / 10 {
            return Err(FieldError::new("leases.pollInterval", "must be at most a tenth of leases.duration"));
        }
        // A quiet watch is heard from only when it resumes.
        if self.probes.watch_stalls_after < 2 * self.index.watch_timeout {
            return Err(FieldError::new("probes.watchStallsAfter", "must be at least twice index.watchTimeout"));
        }
        Ok(())
    }

    /// The settings of a pool whose `fleetwright.io/config` annotation is `yaml`.
    pub fn for_pool(&self, yaml: &str) -> Result<Self, SettingsError> {
        let fragment = parse_yaml(yaml)?;
        let mut sections = fragment.as_object().into_iter().flat_map(|sections| sections.keys());
        if let Some(section) = sections.find(|section| !PER_POOL_SECTIONS.contains(&section.as_str())) {
            return Err(FieldError::new(section, "a pool can set only the sections pool, claim and disruption").into());
        }
        let (current, dropped) = retired::migrate(&fragment);
        if let Some(key) = NOT_PER_POOL.into_iter().find(|key| is_given(&current, key)) {
            return Err(FieldError::new(key, "is the same for all pools; set it in the file").into());
        }
        // What the file had is not the pool's to be told of.
        self.overlaid_with_current(&current, dropped, &Origin::Annotation)
    }

    /// A sentence that names the retired keys which were given, if any were.
    pub fn migration_notice(&self) -> Option<String> {
        let keys = self.dropped.join(", ");
        (!keys.is_empty()).then(|| format!("these settings have fixed values now, and can be removed: {keys}"))
    }

    /// Every key.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let entry = |(key, value)| Entry { origin: self.origins.get(&key).cloned().unwrap_or_default(), key, value };
        leaves(self.keys()).into_iter().map(entry)
    }

    /// The keys that were given.
    pub fn given(&self) -> Vec<Entry> {
        if self.origins.is_empty() {
            return Vec::new();
        }
        self.entries().filter(|entry| entry.origin != Origin::Default).collect()
    }

    /// These settings with those entries. One that this release cannot read, as it is another's, is passed over.
    pub fn with(&self, entries: impl IntoIterator<Item = Entry>) -> Self {
        let mut new = self.clone();
        for Entry { key, value, origin } in entries.into_iter().filter(|entry| entry.key.split('.').count() <= 4) {
            if new.sections.apply(&key.rsplit('.').fold(value, |inner, name| json!({name: inner}))).is_ok() {
                new.origins.insert(key, origin);
            }
        }
        new
    }
}

fn parse_yaml(text: &str) -> Result<Value, SettingsError> {
    let mut documents = yaml::documents(text, yaml::Content::Settings).map_err(SettingsError::Syntax)?;
    if documents.len() > 1 {
        return Err(SettingsError::Syntax("settings are one YAML document, and this has several".to_owned()));
    }
    Ok(documents.pop().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::super::{ClaimSettings, minutes};
    use super::*;

    #[test]
    fn a_pool_overrides_the_file_key_by_key() {
        let file =
            Settings::parse("claim: {launchTimeout: 1m, notReadyGrace: 2m}\ndisruption: {minSavings: 5%}").unwrap();
        let pool = file.for_pool("claim: {notReadyGrace: 9m}").unwrap();
        assert_eq!((pool.claim.launch_timeout, pool.claim.not_ready_grace), (minutes(1), minutes(9)));
        assert_eq!(pool.claim.registration_timeout, minutes(15));
        assert!(file.for_pool("garbage: {interval: 1s}").unwrap_err().to_string().starts_with("garbage: a pool can"));
    }

    #[test]
    fn entries_carry_every_value_and_its_origin() {
        let file = "{provisioner: {limits: {cpu: 1500m, nodes: 0}}, offerings: {vmMemoryOverhead: 7.25%}, \
                    calls: {awsBuckets: {Launches: {size: 5, refill: 1}}}, pool: {logLevel: debug, maxTypes: 9}}";
        let pool = Settings::parse(file)
            .unwrap()
            .for_pool("{pool: {maxTypes: 3}, claim: {evictionRetry: {longest: 90.5s}}}")
            .unwrap();
        let stored: Vec<Entry> = serde_json::from_value(json!(pool.given())).unwrap();
        assert_eq!(Settings::default().with(stored), pool);
        let said = |key: &str| {
            pool.entries().find(|entry| entry.key == key).map(|own| format!("{} {}", own.value, own.origin))
        };
        assert_eq!(Origin::Flag("--log-level".to_owned()).to_string(), "flag --log-level");
        assert_eq!(said("pool.maxTypes").unwrap(), "3 annotation");
        assert_eq!(said("claim.evictionRetry.longest").unwrap(), r#""1m30s500ms" annotation"#);
        assert_eq!(said("claim.evictionRetry.first").unwrap(), r#""500ms" default"#);
        assert_eq!(said("offerings.vmMemoryOverhead").unwrap(), r#""7.25%" file"#);
        assert_eq!(pool.with(Settings::default().entries()).claim, ClaimSettings::default());
    }

    #[test]
    fn a_pool_cannot_set_what_all_pools_share() {
        let error = Settings::default().for_pool("disruption: {search: {sweepInterval: 1s}}").unwrap_err();
        assert!(error.to_string().starts_with("disruption.search: is the same for all pools"));
    }

    #[test]
    fn a_retired_key_is_dropped_by_name_and_the_others_hold() {
        let file =
            Settings::parse("{view: {samples: 9}, supervisor: {}, claim: {roomPoll: 1s, youngFor: 9m}}").unwrap();
        assert_eq!(file.claim.young_for, minutes(9));
        assert!(file.migration_notice().unwrap().ends_with(": claim.roomPoll, view.samples"));
        assert_eq!(file.for_pool("pool: {maxTypes: 3}").unwrap().migration_notice(), None);
        let pool = file.for_pool("pool: {retry: {first: 1s}, maxTypes: 3}").unwrap();
        assert!(pool.pool.max_types == 3 && pool.migration_notice().unwrap().ends_with(": pool.retry"));
        assert_eq!(Settings::parse("view:\nreload:\n  interval:\n").unwrap(), Settings::default());
        assert!(Settings::parse("view: {samlpes: 9}").is_err());
    }

    #[test]
    fn an_empty_file_is_the_defaults() {
        assert_eq!(Settings::parse("# nothing\n").unwrap().claim, ClaimSettings::default());
    }

    #[test]
    fn aliases_that_multiply_are_refused_early() {
        let level = |at: usize| format!("a{at}: &a{at} {{<<: [{}]}}\n", vec![format!("*a{}", at - 1); 9].join(", "));
        let yaml = format!("a0: &a0 {{x: 1}}\n{}", String::from_iter((1..5).map(level)));
        let error = Settings::parse(&yaml).unwrap_err().to_string();
        assert!(error.contains("alias") && error.contains("10000"), "{error}");
    }

    #[test]
    fn a_bad_value_is_named_by_its_key() {
        for (yaml, start) in [
            ("claim: {launchTimeot: 1s}", "claim.launchTimeot: unknown field"),
            ("claim: {launchTimeout: 30}", "claim.launchTimeout: \"30\" is not a duration"),
            ("garbage: {interval: 0s}", "garbage.interval: must be at least"),
            ("offerings: {vmMemoryOverhead: 0.1}", "offerings.vmMemoryOverhead: 0.1 is not a percentage"),
            ("pool: {maxTypes: 0}", "pool.maxTypes: invalid value"),
            ("index: {watchTimeout: 10m}", "index.watchTimeout: must be from 1s to 290s"),
            ("probes: {watchStallsAfter: 20s}", "probes.watchStallsAfter: must be at least twice"),
            ("log: {}\n---\nlog: {}", "settings are one YAML document"),
            ("log: {}\nlog: {}", "has the key log twice, at line 2"),
            ("claim: 5", "claim: 5 is not a map"),
            ("claim: {evictionRetry: {first: 0s}}", "claim.evictionRetry.first: must be at least"),
            ("calls: {awsBuckets: {CreateFleet: {size: 0, refill: 1}}}", "calls.awsBuckets: CreateFleet.size: invalid"),
            ("pool: {logLevel: loud}", "pool.logLevel: unknown variant"),
            ("[1]", "settings are a map"),
        ] {
            let error = Settings::parse(yaml).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
