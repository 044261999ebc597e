//! Starts actors, and starts them again after a panic.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use actix::AsyncContext;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::shell::{Life, Shell};
use super::{Address, Backoff, Behavior};

const RESTART: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
/// An actor that lived this long before it panicked is not in a crash loop.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Supervisor(Arc<Mutex<Children>>);

#[derive(Default)]
struct Children {
    tasks: BTreeMap<u64, AbortHandle>,
    started: u64,
    halted: bool,
}

impl Supervisor {
    fn children(&self) -> MutexGuard<'_, Children> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs an actor at `address` until it finishes. After a panic, `create` makes it anew.
    pub fn start<B: Behavior>(&self, address: &Address<B>, name: &str, create: impl Fn() -> B + 'static) {
        let mut children = self.children();
        if children.halted {
            return;
        }
        children.started += 1;
        let (id, supervisor, address, name) = (children.started, self.clone(), address.clone(), Rc::<str>::from(name));
        // The first mailbox opens now, so that mail can follow at once.
        let mut context = open_mailbox(&address);
        let task = actix::spawn(async move {
            let mut backoff = RESTART;
            loop {
                let (born, life) = (Instant::now(), Rc::new(Cell::new(Life::Running)));
                if let Ok(behavior) = catch_unwind(AssertUnwindSafe(&create)) {
                    let mut actor =
                        context.into_future(Shell::new(behavior, address.clone(), name.clone(), life.clone()));
                    let _silenced_before_the_actor_drops = EndOnDrop(life.clone());
                    (&mut actor).await;
                }
                address.point_at(None);
                if life.get() == Life::Finished {
                    break;
                }
                if born.elapsed() >= HEALTHY_AFTER {
                    backoff.reset();
                }
                let delay = backoff.next_delay();
                tracing::error!(actor = B::KIND, name = &*name, ?delay, "actor panicked; restarting it");
                tokio::time::sleep(delay).await;
                context = open_mailbox(&address);
            }
            supervisor.children().tasks.remove(&id);
        });
        children.tasks.insert(id, task.abort_handle());
    }

    /// Stops every actor where it stands, as `kill -9` would.
    pub fn halt(&self) {
        let mut children = self.children();
        children.halted = true;
        std::mem::take(&mut children.tasks).into_values().for_each(|task| task.abort());
    }
}

fn open_mailbox<B: Behavior>(address: &Address<B>) -> actix::Context<Shell<B>> {
    let context = actix::Context::new();
    address.point_at(Some(context.address()));
    context
}

/// Keeps an aborted actor from acting in the last poll that actix gives it.
struct EndOnDrop(Rc<Cell<Life>>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        if self.0.get() == Life::Running {
            self.0.set(Life::Finished);
        }
    }
}
