//! The mailboxes of the actors of which there is one for each object of a kind.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use fleetwright_engine::labels::Symbol;

use super::{Behavior, LeaseGuard, Mailbox, Supervisor, lock};

pub struct Directory<M: Send + 'static>(Arc<Mutex<BTreeMap<Symbol, Listing<M>>>>);

struct Listing<M: Send + 'static> {
    mailbox: Mailbox<M>,
    lease_guard: LeaseGuard,
}

impl<M: Send> Listing<M> {
    /// An actor's task ends a moment after the actor, and mail that came in between would be lost.
    fn open_mailbox(&self) -> Option<Mailbox<M>> {
        let is_open = self.lease_guard.holds() && !self.mailbox.stats().has_finished.load(Ordering::SeqCst);
        is_open.then(|| self.mailbox.clone())
    }
}

impl<M: Send> Default for Directory<M> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<M: Send> Clone for Directory<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Send> Directory<M> {
    pub fn get(&self, name: &Symbol) -> Option<Mailbox<M>> {
        lock(&self.0).get(name)?.open_mailbox()
    }

    /// In the order of their names.
    pub fn all(&self) -> Vec<Mailbox<M>> {
        lock(&self.0).values().filter_map(Listing::open_mailbox).collect()
    }

    /// Returns whether there is such an actor.
    pub fn wake(&self, name: &Symbol) -> bool {
        let Some(mailbox) = self.get(name) else { return false };
        mailbox.wake();
        true
    }

    pub fn wake_all(&self) {
        self.all().iter().for_each(Mailbox::wake);
    }

    /// Starts an object's actor, and lists it for as long as it lives.
    pub fn start<B: Behavior<Message = M>>(
        &self,
        supervisor: &Supervisor,
        name: &Symbol,
        mailbox: Mailbox<M>,
        lease_guard: LeaseGuard,
        create: impl Fn() -> B + 'static,
    ) {
        lock(&self.0).insert(name.clone(), Listing { mailbox: mailbox.clone(), lease_guard: lease_guard.clone() });
        let registration = Registration { directory: self.clone(), name: name.clone(), mailbox: mailbox.clone() };
        supervisor.start(&mailbox, name, lease_guard, move || {
            let _dropped_when_the_actor_ends = &registration;
            create()
        });
    }
}

struct Registration<M: Send + 'static> {
    directory: Directory<M>,
    name: Symbol,
    mailbox: Mailbox<M>,
}

impl<M: Send> Drop for Registration<M> {
    fn drop(&mut self) {
        let mut listings = lock(&self.directory.0);
        // Another actor may have the name by now.
        if listings.get(&self.name).is_some_and(|listing| listing.mailbox.is_same(&self.mailbox)) {
            listings.remove(&self.name);
        }
    }
}
