//! How each kind of value is read, written and described.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use fleetwright_engine::api::ResourceList;
use fleetwright_engine::duration;
use fleetwright_engine::error::{FieldError, decode};
use fleetwright_engine::model::Headroom;
use fleetwright_engine::price::Price;
use fleetwright_engine::resources::Resource;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::ports::buckets::{Bucket, Call};

/// One key of a section, with the value that it has.
pub struct Key {
    pub name: String,
    pub meaning: String,
    pub shape: Shape,
}

pub enum Shape {
    Value { value: Value, schema: fn() -> Value },
    Section(Vec<Key>),
}

pub trait Section {
    /// Sets the keys that `fragment` has.
    fn apply(&mut self, fragment: &Value) -> Result<(), FieldError>;
    fn keys(&self) -> Vec<Key>;
}

pub trait Form<T> {
    /// An error's field is empty unless the fault lies further in.
    fn apply(held: &mut T, given: &Value) -> Result<(), FieldError>;
    fn shape(held: &T) -> Shape;
}

/// A form that is read whole.
pub trait Leaf<T> {
    fn read(given: &Value) -> Result<T, String>;
    fn show(held: &T) -> Value;
    fn schema() -> Value;
}

pub struct Nested;

impl<T: Section> Form<T> for Nested {
    fn apply(held: &mut T, given: &Value) -> Result<(), FieldError> {
        held.apply(given)
    }

    fn shape(held: &T) -> Shape {
        Shape::Section(held.keys())
    }
}

macro_rules! leaves {
    ($($form:ident),*) => {$(
        impl<T> Form<T> for $form where Self: Leaf<T> {
            fn apply(held: &mut T, given: &Value) -> Result<(), FieldError> {
                Self::read(given).map(|read| *held = read).map_err(|problem| FieldError::new("", problem))
            }

            fn shape(held: &T) -> Shape {
                Shape::Value { value: Self::show(held), schema: Self::schema }
            }
        }
    )*};
}

leaves!(Plain, Span, OptionalSpan, Period, Count, Percent, Share, Portion, Dollars, Limits, Buckets);

/// Declares a section. Each key has its meaning, its type, the form that it is written in, and its default.
macro_rules! section {
    ($(#[$attribute:meta])* $name:ident { $($(#[doc = $doc:literal])+ $field:ident: $type:ty as $form:ident = $default:expr;)* }) => {
        #[derive(Clone, Debug, PartialEq)]
        $(#[$attribute])*
        pub struct $name {
            $($(#[doc = $doc])+ pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl Section for $name {
            fn apply(&mut self, fragment: &Value) -> Result<(), FieldError> {
                for (key, given) in keys_in(fragment)? {
                    match key {
                        $(_ if *key == camel_case(stringify!($field)) => <$form as Form<$type>>::apply(&mut self.$field, given),)*
                        _ => Err(unknown(self)),
                    }
                    .map_err(|error| at(key, error))?;
                }
                Ok(())
            }

            fn keys(&self) -> Vec<Key> {
                vec![$(Key {
                    name: camel_case(stringify!($field)),
                    meaning: concat!($($doc),+).trim().to_owned(),
                    shape: <$form as Form<$type>>::shape(&self.$field),
                },)*]
            }
        }
    };
}
pub(super) use section;

/// A key with nothing after it sets nothing.
pub fn keys_in(fragment: &Value) -> Result<impl Iterator<Item = (&String, &Value)>, FieldError> {
    if !fragment.is_object() && !fragment.is_null() {
        return Err(FieldError::new("", format!("{fragment} is not a map of keys")));
    }
    Ok(fragment.as_object().into_iter().flatten().filter(|(_, given)| !given.is_null()))
}

pub fn unknown(section: &impl Section) -> FieldError {
    let known = Vec::from_iter(section.keys().into_iter().map(|key| key.name));
    FieldError::new("", format!("unknown field, expected one of {}", known.join(", ")))
}

pub fn at(key: &str, error: FieldError) -> FieldError {
    if error.field.is_empty() { FieldError::new(key, error.problem) } else { error.under(key) }
}

pub fn camel_case(name: &str) -> String {
    let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
    name.split('_').enumerate().map(|(at, word)| if at == 0 { word.to_owned() } else { capital(word) }).collect()
}

/// As serde has it.
pub struct Plain;

impl<T: Serialize + DeserializeOwned + JsonSchema> Leaf<T> for Plain {
    fn read(given: &Value) -> Result<T, String> {
        decode(given).map_err(|error| if error.field == "." { error.problem } else { error.to_string() })
    }

    fn show(held: &T) -> Value {
        json!(held)
    }

    fn schema() -> Value {
        let settings = schemars::generate::SchemaSettings::draft2020_12().with(|own| {
            (own.inline_subschemas, own.meta_schema) = (true, None);
        });
        let mut schema = settings.into_generator().into_root_schema_for::<T>();
        _ = (schema.remove("title"), schema.remove("format"));
        schema.into()
    }
}

/// A duration such as `90s`.
pub struct Span;

impl Leaf<Duration> for Span {
    fn read(given: &Value) -> Result<Duration, String> {
        duration::parse(&given.as_str().map_or_else(|| given.to_string(), str::to_owned))
            .map_err(|error| error.to_string())
    }

    fn show(held: &Duration) -> Value {
        duration::format(*held).into()
    }

    fn schema() -> Value {
        json!({"anyOf": [{"type": "string", "pattern": r"^(0|([0-9.]+(h|m|s|ms|us|µs|ns))+)$"}, {"const": 0}]})
    }
}

/// A duration that is worked out unless it is given.
pub struct OptionalSpan;

impl Leaf<Option<Duration>> for OptionalSpan {
    fn read(given: &Value) -> Result<Option<Duration>, String> {
        Span::read(given).map(Some)
    }

    fn show(held: &Option<Duration>) -> Value {
        held.as_ref().map_or(Value::Null, Span::show)
    }

    fn schema() -> Value {
        Span::schema()
    }
}

/// A duration that something repeats at or waits for, so that zero would spin.
pub struct Period;

impl Leaf<Duration> for Period {
    fn read(given: &Value) -> Result<Duration, String> {
        Some(Span::read(given)?)
            .filter(|period| period.as_millis() > 0)
            .ok_or_else(|| "must be at least 1ms".to_owned())
    }

    fn show(held: &Duration) -> Value {
        Span::show(held)
    }

    fn schema() -> Value {
        json!({"type": "string", "pattern": r"^([0-9.]+(h|m|s|ms|us|µs|ns))+$"})
    }
}

const LARGEST_COUNT: usize = 1_000_000_000;

pub struct Count;

impl Leaf<usize> for Count {
    fn read(given: &Value) -> Result<usize, String> {
        let count: NonZeroUsize = Plain::read(given)?;
        Some(count.get())
            .filter(|count| *count <= LARGEST_COUNT)
            .ok_or_else(|| format!("must be at most {LARGEST_COUNT}"))
    }

    fn show(held: &usize) -> Value {
        json!(held)
    }

    fn schema() -> Value {
        json!({"type": "integer", "minimum": 1, "maximum": LARGEST_COUNT})
    }
}

/// Any percentage, held as a fraction.
pub struct Percent;

impl Leaf<f64> for Percent {
    fn read(given: &Value) -> Result<f64, String> {
        let number = given.as_str().and_then(|text| text.strip_suffix('%')?.trim().parse::<f64>().ok());
        let number = number.filter(|number| (0.0..1e12).contains(number));
        number.map(|number| number / 100.0).ok_or_else(|| format!("{given} is not a percentage such as 25%"))
    }

    fn show(held: &f64) -> Value {
        format!("{}%", (held * 1e11).round() / 1e9).into()
    }

    fn schema() -> Value {
        json!({"type": "string", "pattern": r"^[0-9.]+ *%$"})
    }
}

macro_rules! percentage {
    ($form:ident, $range:expr, $problem:literal) => {
        pub struct $form;

        impl Leaf<f64> for $form {
            fn read(given: &Value) -> Result<f64, String> {
                Some(Percent::read(given)?).filter(|share| $range.contains(share)).ok_or_else(|| $problem.to_owned())
            }

            fn show(held: &f64) -> Value {
                Percent::show(held)
            }

            fn schema() -> Value {
                Percent::schema()
            }
        }
    };
}

percentage!(Share, 0.0..1.0, "must be under 100%");
percentage!(Portion, 0.01..=1.0, "must be from 1% to 100%");

/// Dollars an hour, or none.
pub struct Dollars;

impl Leaf<Price> for Dollars {
    fn read(given: &Value) -> Result<Price, String> {
        let dollars: f64 = Plain::read(given)?;
        if dollars == 0.0 { Ok(Price::default()) } else { Price::try_from(dollars).map_err(|error| error.to_string()) }
    }

    fn show(held: &Price) -> Value {
        json!(held.dollars())
    }

    fn schema() -> Value {
        json!({"type": "number", "minimum": 0, "maximum": 1_000_000})
    }
}

pub struct Limits;

impl Leaf<Headroom> for Limits {
    fn read(given: &Value) -> Result<Headroom, String> {
        let given: ResourceList = Plain::read(given)?;
        match given.keys().find(|name| *name != "nodes" && Resource::named(name).is_none()) {
            Some(name) => Err(format!("{name} is neither nodes nor a resource of an instance type")),
            None => Headroom::parse(&given).map_err(|error| error.to_string()),
        }
    }

    fn show(held: &Headroom) -> Value {
        let mut limits = BTreeMap::from_iter(held.limited().map(|own| (own.name(), own.format(held.resources[own]))));
        limits.extend(Headroom::is_limit(held.nodes).then(|| ("nodes", held.nodes.to_string())));
        json!(limits)
    }

    fn schema() -> Value {
        json!({"type": "object", "additionalProperties": {"type": ["string", "number"]}})
    }
}

pub struct Buckets;

impl Leaf<BTreeMap<Call, Bucket>> for Buckets {
    fn read(given: &Value) -> Result<BTreeMap<Call, Bucket>, String> {
        // By name first, so that an error has the name in its path.
        let by_name: BTreeMap<String, Bucket> = Plain::read(given)?;
        by_name.into_iter().map(|(name, bucket)| Ok((Plain::read(&name.into())?, bucket))).collect()
    }

    fn show(held: &BTreeMap<Call, Bucket>) -> Value {
        json!(held)
    }

    fn schema() -> Value {
        <Plain as Leaf<BTreeMap<Call, Bucket>>>::schema()
    }
}
