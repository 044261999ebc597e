//! Pacing, deadlines, retries and paging over the [`Cloud`] port.

mod overdue;
mod pace;
mod telemetry;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;

use self::overdue::Overdue;
use self::pace::Pace;
use crate::ports::Cloud;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudError, CloudResult, Page, Token};
use crate::runtime::{Backoff, lock};
use crate::settings::{LiveSettings, Retry};

#[derive(Clone)]
pub struct Aws {
    cloud: Arc<dyn Cloud>,
    settings: LiveSettings,
    pace: Arc<Mutex<Pace>>,
    is_read_only: bool,
}

impl Aws {
    pub fn new(cloud: Arc<dyn Cloud>, settings: LiveSettings, seed: u64) -> Self {
        Self { cloud, pace: Arc::new(Mutex::new(Pace::new(settings.clone(), seed))), settings, is_read_only: false }
    }

    /// One that refuses every call that might change something, whoever asks for it.
    pub(crate) fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Takes only one part in so many of the buckets that every replica draws on.
    pub(crate) fn share_among(&self, replicas: usize) {
        lock(&self.pace).replicas = replicas.max(1);
    }

    /// Waits until the bucket has so many tokens, and takes them.
    pub async fn take_turn(&self, bucket: Call, tokens: usize) {
        let wait = lock(&self.pace).take(bucket, tokens);
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }

    /// For tokens that were taken and not spent.
    pub fn give_back(&self, bucket: Call, tokens: usize) {
        lock(&self.pace).give_back(bucket, tokens);
    }

    /// When the last launch that has had to wait for its turn goes ahead, or went.
    pub fn launches_wait_until(&self, now: jiff::Timestamp) -> Option<jiff::Timestamp> {
        let (until, instant) = (lock(&self.pace).launches_wait_until?, tokio::time::Instant::now());
        let (ahead, behind) = (until.saturating_duration_since(instant), instant.saturating_duration_since(until));
        now.checked_add(ahead).ok()?.checked_sub(behind).ok()
    }

    pub async fn back_off(&self, backoff: &mut Backoff, bounds: Retry) {
        let delay = lock(&self.pace).jitter(backoff.next_delay(bounds));
        tokio::time::sleep(delay).await;
    }

    pub fn region(&self) -> &str {
        self.cloud.region()
    }

    /// What a launch gets beyond the usual deadlines, as EC2 has lately been that slow.
    pub fn extra_launch_time(&self) -> Duration {
        lock(&self.pace).extra_launch_time()
    }

    /// For a launch whose instances appeared only so long after the call.
    pub fn note_slow_launch(&self, took: Duration) {
        lock(&self.pace).note_slow_launch(took);
    }

    /// Makes a call once, and allows it `extra` time beyond the usual.
    pub async fn once<'a, T, F>(
        &'a self,
        bucket: Call,
        extra: Duration,
        call: impl FnOnce(&'a dyn Cloud) -> F,
    ) -> CloudResult<T>
    where
        F: Future<Output = CloudResult<T>>,
    {
        self.attempt(bucket, extra, &mut Overdue::default(), call).await
    }

    async fn attempt<'a, T, F>(
        &'a self,
        bucket: Call,
        extra: Duration,
        overdue: &mut Overdue<F>,
        call: impl FnOnce(&'a dyn Cloud) -> F,
    ) -> CloudResult<T>
    where
        F: Future<Output = CloudResult<T>>,
    {
        if self.is_read_only && !bucket.only_reads() {
            return Err(CloudError::refused("ShadowMode", "shadow mode changes nothing"));
        }
        self.take_turn(bucket, 1).await;
        let (span, began) = (bucket.span(self.region()), tokio::time::Instant::now());
        let timeout = self.settings.get().calls.aws_timeout.saturating_add(extra);
        let answer = overdue.race(call(&*self.cloud), timeout).await;
        let answer = answer.unwrap_or_else(|| Err(CloudError::Unknown("the call timed out".to_owned())));
        bucket.record(&span, began.elapsed(), answer.as_ref().err());
        answer
    }

    /// Makes a call that is safe to repeat, and repeats it a few times unless its error is a lasting one. A late answer to
    /// an earlier attempt serves too, so a service that is slower than the deadline still works.
    pub async fn call<'a, T, F>(&'a self, bucket: Call, call: impl Fn(&'a dyn Cloud) -> F) -> CloudResult<T>
    where
        F: Future<Output = CloudResult<T>>,
    {
        let (mut backoff, mut overdue) = (Backoff::default(), Overdue::default());
        for _ in 1..self.settings.get().calls.aws_attempts {
            match self.attempt(bucket, Duration::ZERO, &mut overdue, &call).await {
                Err(error) if !error.is_lasting() => self.back_off(&mut backoff, Retry::USUAL).await,
                answer => return answer,
            }
        }
        self.attempt(bucket, Duration::ZERO, &mut overdue, &call).await
    }

    /// As [`Self::call`], where a refusal with the code `already_done` counts as success.
    pub async fn ensure<'a, F>(
        &'a self,
        bucket: Call,
        already_done: &str,
        call: impl Fn(&'a dyn Cloud) -> F,
    ) -> CloudResult<()>
    where
        F: Future<Output = CloudResult<()>>,
    {
        let unless_done = |error: CloudError| if error.code() == Some(already_done) { Ok(()) } else { Err(error) };
        self.call(bucket, |cloud| call(cloud).map(move |answer| answer.or_else(unless_done))).await
    }

    /// Every page of a list, or an error: part of a list would read as things having gone.
    pub async fn list<'a, T, F>(&'a self, bucket: Call, call: impl Fn(&'a dyn Cloud, Token) -> F) -> CloudResult<Vec<T>>
    where
        F: Future<Output = CloudResult<Page<T>>>,
    {
        let (mut all, mut token) = (Vec::new(), None);
        loop {
            let page = self.call(bucket, |cloud| call(cloud, token.clone())).await?;
            all.extend(page.items);
            // Some calls end with an empty token rather than none.
            match page.next.filter(|next| !next.is_empty()) {
                None => return Ok(all),
                same if same == token => return Err(CloudError::Unknown("a list repeated its page token".to_owned())),
                next => token = next,
            }
        }
    }
}
