//! Tells of what happens, as Kubernetes Events.

use fleetwright_engine::api::{Object, Spec};
use fleetwright_engine::model::Pod;

use crate::ports::cluster::{Key, Kind};
use crate::runtime::{Acting, Mailbox};

/// The object that an event is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub key: Key,
    pub uid: String,
}

impl<S: Spec> From<&Object<S>> for Subject {
    fn from(object: &Object<S>) -> Self {
        let key = Key::new(Kind::named(S::KIND).unwrap_or(Kind::NodeClaim), object.name());
        Self { key, uid: object.metadata.uid.clone().unwrap_or_default() }
    }
}

impl From<&Pod> for Subject {
    fn from(pod: &Pod) -> Self {
        Self { key: Key::pod(&pod.id), uid: pod.uid.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub subject: Subject,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
    /// A second object that the message names, for programs to read.
    pub related: Option<Key>,
}

impl Event {
    pub fn normal(subject: impl Into<Subject>, reason: &'static str, message: impl ToString) -> Self {
        Self { subject: subject.into(), is_warning: false, reason, message: message.to_string(), related: None }
    }
}

/// An Event with the actor that tells it, in whose name it is logged.
pub type Told = (Event, Option<Acting>);

/// Hands Events to the actor that writes them. In shadow mode there is none, and they are only logged.
#[derive(Clone)]
pub struct Events(pub Option<Mailbox<Told>>);

impl Events {
    pub fn note(&self, subject: impl Into<Subject>, reason: &'static str, message: impl ToString) {
        self.record(Event::normal(subject, reason, message));
    }

    /// Tells a pod where it should schedule. `claim` is that of the node, if it has one.
    pub fn nominate(&self, pod: &Pod, claim: Option<&str>, message: String) {
        let related = claim.map(|name| Key::new(Kind::NodeClaim, name));
        self.record(Event { related, ..Event::normal(pod, "Nominated", message) });
    }

    pub fn warn(&self, subject: impl Into<Subject>, reason: &'static str, message: impl ToString) {
        self.record(Event { is_warning: true, ..Event::normal(subject, reason, message) });
    }

    fn record(&self, event: Event) {
        let Some(recorder) = &self.0 else {
            return tracing::debug!(about = %event.subject.key, reason = event.reason, "{}", event.message);
        };
        if let Err(error) = recorder.tell((event, Acting::current())) {
            tracing::debug!(%error, "dropped an event");
        }
    }
}
