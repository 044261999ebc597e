//! Runs long computations off the actors' thread.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::time::Instant;
use tracing::Span;

use crate::ports::Compute;
use crate::runtime::{Acting, lock};

/// An actor's state that grows with the cluster. Only computations work on it, one at a time and in turn.
pub type Offloaded<S> = Arc<tokio::sync::Mutex<S>>;

#[derive(Clone)]
pub struct Computations {
    port: Arc<dyn Compute>,
    /// When each that is running began.
    running: Arc<Mutex<Vec<Weak<Instant>>>>,
}

impl Computations {
    pub fn new(port: Arc<dyn Compute>) -> Self {
        Self { port, running: Arc::default() }
    }

    /// The job starts when the result is first awaited. A panic in it becomes a panic of the actor that asked.
    pub fn run<T, F>(&self, job: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let own = self.clone();
        async move {
            let (done, result) = tokio::sync::oneshot::channel();
            let began = Arc::new(Instant::now());
            lock(&own.running).retain(|other| other.strong_count() > 0);
            lock(&own.running).push(Arc::downgrade(&began));
            let (acting, span) = (Acting::current(), Span::current());
            let job = move || span.in_scope(job);
            own.port.run(Box::new(move || {
                _ = done.send(match acting {
                    Some(acting) => acting.scope(job),
                    None => job(),
                });
                drop(began);
            }));
            result.await.expect("the computation panicked")
        }
    }

    /// Runs the job once those before it have let go of the state.
    pub fn run_on<S, T, F>(&self, state: &Offloaded<S>, job: F) -> impl Future<Output = T> + use<S, T, F>
    where
        S: Send + 'static,
        T: Send + 'static,
        F: FnOnce(&mut S) -> T + Send + 'static,
    {
        let (own, state) = (self.clone(), state.clone());
        async move {
            let mut state = state.lock_owned().await;
            own.run(move || job(&mut state)).await
        }
    }

    /// For how long the oldest of those that are running has run.
    pub fn longest(&self) -> Option<Duration> {
        lock(&self.running).iter().filter_map(|began| Some(began.upgrade()?.elapsed())).max()
    }
}
