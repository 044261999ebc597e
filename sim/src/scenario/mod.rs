//! Scenarios: the real actors in virtual time, against the cluster in memory and the simulated AWS.

mod actions;
mod bystanders;
mod expectation;
mod file;
mod history;
mod html;
mod observer;
mod replicas;
mod report;
mod run;
#[cfg(test)]
mod tests;

pub use self::file::{Loader, Scenario};
#[cfg(test)]
pub(crate) use self::observer::Observer;
pub(crate) use self::replicas::ACTORS;
pub use self::report::{Entry, Report, Summary, clock};
pub use self::run::RunError;
