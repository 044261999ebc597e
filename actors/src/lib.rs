//! Fleetwright's actors, and the ports through which they reach Kubernetes and AWS.
//!
//! [`controller::Controller::start`] runs them on the current actix system. Time is tokio's and randomness is seeded,
//! so under paused time a run repeats exactly.
//!
//! The folders are layers, listed here from the lowest. Imports between them run one way.

// What knows nothing of actors. Settings and user data rest on the ports.
pub mod ports;
pub mod settings;
pub mod telemetry;
pub mod user_data;

// Hosting, mail and published values.
pub mod runtime;

// Calls to Kubernetes and AWS, and what actors say to each other.
pub mod clients;
pub mod protocol;

// The actors. None of these folders imports another.
pub mod cluster;
mod disruption;
mod interruptions;
mod leases;
mod lifecycle;
mod provisioning;
pub mod shadow;
pub mod supply;

// The only code that knows every actor.
pub mod controller;

#[cfg(test)]
mod tests;
