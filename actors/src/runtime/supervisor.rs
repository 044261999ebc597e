//! Starts actors, and starts them again after a panic.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix::AsyncContext;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::host::{ActorHost, Life, Lifeline};
use super::{ActorStats, Backoff, Behavior, LeaseGuard, Mailbox, lock};
use crate::ports::Clock;
use crate::settings::{LiveSettings, Retry};
use crate::telemetry::meters;

/// Before an actor that has panicked starts again.
const RESTART: Retry = Retry::new(Duration::from_millis(100), Duration::from_secs(30));
/// An actor that lived this long before it panicked is not in a crash loop.
const HEALTHY_AFTER: Duration = Duration::from_mins(1);

#[derive(Clone, Default)]
pub struct Supervisor {
    children: Arc<Mutex<Children>>,
    settings: LiveSettings,
    clock: Clock,
}

#[derive(Default)]
struct Children {
    tasks: BTreeMap<u64, Child>,
    started: u64,
    halted: bool,
    /// Those that nobody injected.
    panics: usize,
}

struct Child {
    task: AbortHandle,
    lease_guard: LeaseGuard,
    stats: Arc<ActorStats>,
    wake: Box<dyn Fn() + Send>,
}

impl Supervisor {
    pub fn new(settings: LiveSettings, clock: Clock) -> Self {
        Self { children: Arc::default(), settings, clock }
    }

    /// Each actor that has not finished.
    pub fn actors(&self) -> Vec<Arc<ActorStats>> {
        lock(&self.children).tasks.values().map(|child| child.stats.clone()).collect()
    }

    /// Has each actor of a kind panic.
    pub fn inject_panic(&self, kind: &str) {
        for child in lock(&self.children).tasks.values().filter(|child| child.stats.kind == kind) {
            child.stats.panic_is_due.store(true, Ordering::SeqCst);
            (child.wake)();
        }
    }

    /// How many there have been that nobody injected.
    pub fn panics(&self) -> usize {
        lock(&self.children).panics
    }

    /// Runs an actor behind `mailbox` until it finishes or its Lease is lost. After a panic, `create` makes it anew.
    pub fn start<B: Behavior>(
        &self,
        mailbox: &Mailbox<B::Message>,
        name: &str,
        lease_guard: LeaseGuard,
        create: impl Fn() -> B + 'static,
    ) {
        let mut children = lock(&self.children);
        if children.halted {
            return;
        }
        children.started += 1;
        let (id, supervisor, mailbox, name) = (children.started, self.clone(), mailbox.clone(), Arc::<str>::from(name));
        let (own, stats, woken) = (lease_guard.clone(), mailbox.stats().clone(), mailbox.clone());
        *stats.ping() = None;
        // So that the first restart shows as an increase.
        let restarts = metrics::counter!(meters::RESTARTS, "actor" => B::KIND);
        // The first mailbox opens now, so that mail can follow at once.
        let mut context = open_mailbox::<B>(&mailbox);
        let task = actix::spawn(async move {
            let mut backoff = Backoff::default();
            loop {
                let (born, life) = (Instant::now(), Lifeline::under(own.clone()));
                if let Ok(behavior) = catch_unwind(AssertUnwindSafe(&create)) {
                    let (settings, clock) = (supervisor.settings.clone(), supervisor.clock);
                    let host = ActorHost::new(behavior, mailbox.clone(), name.clone(), settings, clock, life.clone());
                    let mut actor = context.into_future(host);
                    let _silenced_before_the_actor_drops = EndOnDrop(life.clone());
                    (&mut actor).await;
                }
                mailbox.point_at(None);
                if life.get() == Life::Finished {
                    break;
                }
                restarts.increment(1);
                mailbox.stats().restarts.fetch_add(1, Ordering::Relaxed);
                if born.elapsed() >= HEALTHY_AFTER {
                    backoff.reset();
                }
                let delay = backoff.next_delay(RESTART);
                if !mailbox.stats().panic_is_due.swap(false, Ordering::SeqCst) {
                    lock(&supervisor.children).panics += 1;
                    tracing::error!(actor = B::KIND, name = &*name, ?delay, "actor panicked; restarting it");
                }
                tokio::time::sleep(delay).await;
                context = open_mailbox::<B>(&mailbox);
            }
            lock(&supervisor.children).tasks.remove(&id);
        });
        let wake = Box::new(move || woken.wake());
        children.tasks.insert(id, Child { task: task.abort_handle(), lease_guard, stats, wake });
    }

    /// Frees the actors whose Lease is lost. They act no more in any case.
    pub fn dismiss_lapsed(&self) {
        let mut children = lock(&self.children);
        children.tasks.extract_if(.., |_, child| !child.lease_guard.holds()).for_each(|(_, child)| child.task.abort());
    }

    /// Stops every actor where it stands, as `kill -9` would.
    pub fn halt(&self) {
        let mut children = lock(&self.children);
        children.halted = true;
        std::mem::take(&mut children.tasks).into_values().for_each(|child| child.task.abort());
    }
}

fn open_mailbox<B: Behavior>(mailbox: &Mailbox<B::Message>) -> actix::Context<ActorHost<B>> {
    let context = actix::Context::<ActorHost<B>>::new();
    mailbox.point_at(Some(context.address().recipient()));
    context
}

/// Keeps an aborted actor from acting in the last poll that actix gives it.
struct EndOnDrop(Rc<Lifeline>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        if self.0.get() == Life::Running {
            self.0.set(Life::Finished);
        }
    }
}
