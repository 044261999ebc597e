//! Runs many random scenarios, and shrinks those that fail.

mod cluster;
mod generate;
mod shrink;
mod timeline;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

#[cfg(feature = "testing")]
use fleetwright_actors::controller::Wiring;
use fleetwright_engine::catalog::Market;
use serde::Serialize;
use serde_json::Value;

pub use self::generate::scenario;
use crate::promises::AllowanceUse;
use crate::scenario::{Report, Scenario};

pub struct Campaign {
    market: Market,
    /// As in [`Scenario::run_rewired`].
    #[cfg(feature = "testing")]
    pub rewire: Option<Box<dyn Fn(Wiring) -> Wiring + Sync>>,
}

/// What a scenario got wrong first. A promise that was not judged is no pass.
#[derive(Clone, Debug, Serialize)]
pub struct Breach {
    /// A promise or an expectation, or `run` if the run itself broke down.
    pub check: String,
    pub found: String,
    /// Seconds into the run.
    pub at: f64,
}

/// All figures are simulated.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub seeds: u64,
    pub seconds: f64,
    pub launches: usize,
    pub terminations: usize,
    pub evictions: usize,
    /// By kind, the steps that found something to act on.
    pub steps: BTreeMap<String, usize>,
    pub allowances: Vec<AllowanceUse>,
    /// By seed.
    #[serde(skip)]
    pub breaches: BTreeMap<u64, Breach>,
}

impl Tally {
    fn add(&mut self, seed: u64, result: Result<Report, String>) {
        self.seeds += 1;
        self.breaches.extend(Breach::of(&result).map(|breach| (seed, breach)));
        let Ok(Report { summary, steps, allowances, .. }) = result else { return };
        self.seconds += summary.seconds;
        self.launches += summary.launches;
        self.terminations += summary.terminations;
        self.evictions += summary.evictions;
        steps.into_iter().for_each(|(kind, count)| *self.steps.entry(kind).or_default() += count);
        if self.allowances.is_empty() {
            self.allowances = allowances;
        } else {
            self.allowances.iter_mut().zip(&allowances).for_each(|(total, more)| total.add(more));
        }
    }
}

impl Breach {
    fn of(result: &Result<Report, String>) -> Option<Self> {
        let report = match result {
            Ok(report) => report,
            Err(problem) => return Some(Self { check: "run".to_owned(), found: problem.clone(), at: f64::INFINITY }),
        };
        if let Some(entry) = report.timeline.iter().find(|entry| entry.what == "PromiseBroken") {
            return Some(Self { check: entry.subject.clone(), found: entry.detail.clone(), at: entry.at });
        }
        if let Some(unmet) = report.expectations.iter().find(|result| !result.held) {
            let found = unmet.actual.map_or("nothing to measure".to_owned(), |value| value.to_string());
            return Some(Self { check: unmet.expected.clone(), found, at: unmet.at });
        }
        let unjudged = report.promises.iter().find(|promise| !promise.judged)?;
        let found = format!("not judged, as {}", unjudged.not_judged_because.as_ref()?);
        Some(Self { check: unjudged.name.to_string(), found, at: report.summary.seconds })
    }

    /// What two breaches of one sort have in common: the words, without the names and numbers.
    pub fn sort(&self) -> String {
        let words =
            self.found.split(' ').filter(|word| word.chars().all(|letter| letter.is_alphabetic() || letter == ','));
        words.fold(self.check.clone(), |sort, word| sort + " " + word)
    }
}

impl Campaign {
    pub fn new(market: Market) -> Self {
        Self {
            market,
            #[cfg(feature = "testing")]
            rewire: None,
        }
    }

    /// The result does not depend on `jobs`. `progress` hears of each seed that ends.
    pub fn run(&self, seeds: Range<u64>, jobs: NonZeroUsize, progress: &(dyn Fn(u64, &Tally) + Sync)) -> Tally {
        let (seeds, tally) = (Mutex::new(seeds), Mutex::new(Tally::default()));
        let next = || crate::lock(&seeds).next();
        let work = || {
            while let Some(seed) = next() {
                let result = self.play(&scenario(seed));
                let mut tally = crate::lock(&tally);
                tally.add(seed, result);
                progress(seed, &tally);
            }
        };
        std::thread::scope(|threads| {
            // A thread that cannot be had leaves more for the others.
            (1..jobs.get()).for_each(|_| _ = std::thread::Builder::new().spawn_scoped(threads, work));
            work();
        });
        std::mem::take(&mut crate::lock(&tally))
    }

    /// `None` if the scenario passes. Its manifests must be inline.
    pub fn breach(&self, document: &Value) -> Option<Breach> {
        Breach::of(&self.play(document))
    }

    fn play(&self, document: &Value) -> Result<Report, String> {
        let scenario = Scenario::parse(document, self.market.clone(), &|object| Ok(vec![object.clone()]));
        let scenario = scenario.map_err(|error| error.to_string())?;
        let ran = catch_unwind(AssertUnwindSafe(|| {
            #[cfg(feature = "testing")]
            if let Some(rewire) = &self.rewire {
                return scenario.run_rewired(scenario.seed, rewire);
            }
            scenario.run(scenario.seed)
        }));
        ran.map_err(|_| "the simulation panicked".to_owned())?.map_err(|error| error.to_string())
    }
}
