//! The attempts at one call that have passed their deadline, and may still be answered.

use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

pub(super) struct Overdue<F>(Vec<Pin<Box<F>>>);

impl<F> Default for Overdue<F> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<F: Future> Overdue<F> {
    /// The first answer to this attempt or to an earlier one. `None` if there is none in time.
    pub async fn race(&mut self, attempt: F, timeout: Duration) -> Option<F::Output> {
        self.0.push(Box::pin(attempt));
        let first = std::future::poll_fn(|context| {
            for at in 0..self.0.len() {
                if let Poll::Ready(answer) = self.0[at].as_mut().poll(context) {
                    drop(self.0.remove(at));
                    return Poll::Ready(answer);
                }
            }
            Poll::Pending
        });
        tokio::time::timeout(timeout, first).await.ok()
    }
}
