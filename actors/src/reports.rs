//! What one replica tells the others, as an annotation on the claim that it concerns.

use fleetwright_engine::health::Stage;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::offerings::Shortage;

pub trait Topic: Serialize + DeserializeOwned {
    const ANNOTATION: &'static str;
}

impl Topic for Vec<Shortage> {
    const ANNOTATION: &'static str = names::SHORTAGES;
}

#[derive(Serialize, Deserialize)]
pub struct LaunchFailure {
    pub stage: Stage,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

impl Topic for LaunchFailure {
    const ANNOTATION: &'static str = names::FAILURE;
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Report<T> {
    /// The process that wrote it, whose own actors have been told directly.
    by: String,
    /// Tells it from an earlier one of the same content.
    at: jiff::Timestamp,
    pub what: T,
}

impl<T: Topic> Report<T> {
    pub fn annotation(env: &Env, what: T) -> (String, String) {
        let report = Self { by: env.process.clone(), at: env.now(), what };
        (T::ANNOTATION.to_owned(), serde_json::json!(report).to_string())
    }

    /// The report that another process has written between these two versions of a claim.
    pub fn news(env: &Env, old: Option<&Claim>, new: &Claim) -> Option<Self> {
        let text = new.object.annotation(T::ANNOTATION)?;
        let is_new = old.is_none_or(|old| old.object.annotation(T::ANNOTATION) != Some(text));
        is_new.then(|| serde_json::from_str::<Self>(text).ok()).flatten().filter(|report| report.by != env.process)
    }
}
