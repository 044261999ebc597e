//! The actors' only ways out of the process. Each method is one call, with no retry and no deadline:
//! those sit above the ports, where the simulator exercises them.

pub mod buckets;
pub mod cloud;
pub mod cluster;
pub mod error_codes;
pub mod template;

use std::time::Duration;

pub use cloud::Cloud;
pub use cluster::Cluster;
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::Span;

/// Why a step of an actor's work has to be tried again.
#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error(transparent)]
    Cluster(#[from] cluster::ClusterError),
    #[error(transparent)]
    Cloud(#[from] cloud::CloudError),
    /// No call to either has failed, but something that the step rests on does not hold or is not known yet.
    #[error("{0}")]
    NotYet(String),
}

/// Where long computations run, so that they hold up no mailbox.
pub trait Compute: Send + Sync {
    fn run(&self, job: Box<dyn FnOnce() + Send>);
}

/// Runs each job on one of tokio's blocking threads.
pub struct Threads;

impl Compute for Threads {
    fn run(&self, job: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(job);
    }
}

/// Runs each job on the spot, which keeps a simulation repeatable.
pub struct Inline;

impl Compute for Inline {
    fn run(&self, job: Box<dyn FnOnce() + Send>) {
        job();
    }
}

/// Carries a span's context to another time or process, as a W3C `traceparent`.
pub trait Tracer: Send + Sync {
    fn traceparent(&self, span: &Span) -> Option<String>;

    /// For a span that has not been entered yet. Text that is no `traceparent` is passed over.
    fn set_parent(&self, span: &Span, traceparent: &str);

    fn link(&self, span: &Span, traceparent: &str);
}

pub struct NoTracer;

impl Tracer for NoTracer {
    fn traceparent(&self, _: &Span) -> Option<String> {
        None
    }

    fn set_parent(&self, _: &Span, _: &str) {}

    fn link(&self, _: &Span, _: &str) {}
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Clock {
    #[default]
    System,
    /// Counts tokio's time, which may be paused, from a chosen date.
    Virtual { epoch: Timestamp, started: Instant },
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Virtual { epoch, started } => fleetwright_engine::duration::after(*epoch, started.elapsed()),
        }
    }

    pub fn until(&self, deadline: Timestamp) -> Duration {
        fleetwright_engine::duration::until(self.now(), deadline)
    }

    pub fn since(&self, start: Timestamp) -> Duration {
        fleetwright_engine::duration::until(start, self.now())
    }

    pub fn after(&self, wait: Duration) -> Timestamp {
        fleetwright_engine::duration::after(self.now(), wait)
    }
}
