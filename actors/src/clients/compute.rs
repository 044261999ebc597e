//! Runs long computations off the actors' thread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::time::Instant;

use crate::ports::Compute;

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

    fn running(&self) -> MutexGuard<'_, Vec<Weak<Instant>>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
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
            own.running().retain(|other| other.strong_count() > 0);
            own.running().push(Arc::downgrade(&began));
            own.port.run(Box::new(move || {
                _ = done.send(job());
                drop(began);
            }));
            result.await.expect("the computation panicked")
        }
    }

    /// For how long the oldest of those that are running has run.
    pub fn longest(&self) -> Option<Duration> {
        self.running().iter().filter_map(|began| Some(began.upgrade()?.elapsed())).max()
    }
}
