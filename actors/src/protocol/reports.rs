//! How launches go. The actors of this replica are told by message, and other replicas by an annotation on the claim.

use std::sync::Arc;

use fleetwright_engine::health::{Failure, Scope, Stage};
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use fleetwright_engine::schedule::NodeMismatch;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ports::Clock;
use crate::protocol::{Leadership, OfferingsView, PoolMessage, Shortage};
use crate::runtime::Directory;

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

#[derive(Clone)]
pub struct Reporter {
    /// Tells this process's reports from those of other replicas.
    pub process: Arc<str>,
    pub clock: Clock,
    pub offerings: OfferingsView,
    pub offerings_actors: Directory<Arc<[Shortage]>>,
    pub leadership: Leadership,
}

impl Reporter {
    pub fn annotation<T: Topic>(&self, what: T) -> (String, String) {
        let report = Report { by: self.process.to_string(), at: self.clock.now(), what };
        (T::ANNOTATION.to_owned(), serde_json::json!(report).to_string())
    }

    /// The report that another process has written between these two versions of a claim.
    pub fn news<T: Topic>(&self, old: Option<&Claim>, new: &Claim) -> Option<Report<T>> {
        let text = new.object.annotation(T::ANNOTATION)?;
        if old.is_some_and(|old| old.object.annotation(T::ANNOTATION) == Some(text)) {
            return None;
        }
        serde_json::from_str::<Report<T>>(text).ok().filter(|report| *report.by != *self.process)
    }

    /// Shortages are the account's, so every class hears of them.
    pub fn shortages(&self, shortages: &[Shortage]) {
        if shortages.is_empty() {
            return;
        }
        let shortages: Arc<[_]> = shortages.into();
        for actor in self.offerings_actors.all() {
            if let Err(error) = actor.tell(shortages.clone()) {
                tracing::warn!(%error, "a shortage goes unrecorded");
            }
        }
    }

    pub fn failure(&self, claim: &Arc<Claim>, stage: Stage, message: String) {
        let (scope, claimed_at) = (self.scope_of(claim), self.claimed_at(claim));
        // Trying one type after another would cost a whole launchTimeout each.
        let scope = if stage == Stage::Answer { scope.of_any_type() } else { scope };
        self.tell_pool(claim, PoolMessage::Failed(claim.clone(), Failure { stage, scope, message, claimed_at }));
    }

    pub fn pass(&self, claim: &Claim, stage: Stage) {
        self.tell_pool(claim, PoolMessage::Passed(stage, self.scope_of(claim), self.claimed_at(claim)));
    }

    pub fn mismatches(&self, claim: &Arc<Claim>, mismatches: Vec<NodeMismatch>) {
        self.tell_pool(claim, PoolMessage::Mismatched(claim.clone(), mismatches));
    }

    fn claimed_at(&self, claim: &Claim) -> Timestamp {
        claim.created().unwrap_or_else(|| self.clock.now())
    }

    fn tell_pool(&self, claim: &Claim, message: PoolMessage) {
        if let Some(term) = self.leadership.term()
            && let Some(pool) = claim.pool.as_ref().and_then(|name| term.pools.get(name))
            && let Err(error) = pool.tell(message)
        {
            tracing::debug!(%error, "the pool did not hear how a launch went");
        }
    }

    /// The offering that the claim got, or those that it could have got.
    fn scope_of(&self, claim: &Claim) -> Scope {
        match self.offerings.of_claim(claim) {
            Some(own) if claim.provider_id().is_none() => {
                Scope::of(own.offerings.matching(&claim.requirements).ones().map(|at| own.offerings.labels_of(at)))
            }
            _ => Scope::of([claim.labels.clone()]),
        }
    }
}
