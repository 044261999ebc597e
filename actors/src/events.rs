//! Writes Kubernetes Events. They only inform, so under load they are dropped rather than waited for.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{Object, Spec};
use fleetwright_engine::model::Pod;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use crate::env::Env;
use crate::ports::cluster::{ClusterError, ClusterResult, Key, Kind};
use crate::runtime::{Acting, Backoff, Behavior, Ctx};
use crate::settings::{LogLevel, Retry};

const MESSAGE_CHARS: usize = 1024;
const RETRY: Retry = Retry { first: Duration::from_millis(200), longest: Duration::from_secs(5) };
const TRIED_FOR: Duration = Duration::from_secs(600);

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
    subject: Subject,
    is_warning: bool,
    reason: &'static str,
    message: String,
}

impl Env {
    pub fn note(&self, subject: impl Into<Subject>, reason: &'static str, message: impl ToString) {
        self.record(Event { subject: subject.into(), is_warning: false, reason, message: message.to_string() });
    }

    pub fn warn(&self, subject: impl Into<Subject>, reason: &'static str, message: impl ToString) {
        self.record(Event { subject: subject.into(), is_warning: true, reason, message: message.to_string() });
    }

    fn record(&self, event: Event) {
        if self.is_shadow() {
            return tracing::debug!(about = %event.subject.key, reason = event.reason, "{}", event.message);
        }
        if let Err(error) = self.actors.events.tell((event, Acting::current())) {
            tracing::debug!(%error, "dropped an event");
        }
    }
}

pub struct Recorder {
    env: Arc<Env>,
    /// The events of the last while, which are not repeated, and the order in which they lapse.
    recent: HashSet<Arc<Event>>,
    lapsing: VecDeque<(Timestamp, Arc<Event>)>,
    queue: VecDeque<Value>,
    in_flight: usize,
}

impl Recorder {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, recent: HashSet::new(), lapsing: VecDeque::new(), queue: VecDeque::new(), in_flight: 0 }
    }

    fn to_object(&self, event: &Event) -> Value {
        let (key, now) = (&event.subject.key, Time(self.env.now()));
        let prefix: String = key.name.chars().take(200).collect();
        let mut involved = json!({"apiVersion": key.kind.api_version(), "kind": key.kind.name(), "name": key.name, "uid": event.subject.uid});
        if key.kind.is_namespaced() {
            involved["namespace"] = json!(key.namespace);
        }
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": format!("{}.{}", prefix.trim_end_matches(['-', '.']), self.env.random_name(12)),
                "namespace": if key.kind.is_namespaced() { &key.namespace } else { "default" },
            },
            "involvedObject": involved,
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message.chars().take(MESSAGE_CHARS).collect::<String>(),
            "source": {"component": "fleetwright"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        })
    }
}

/// A pod hears its refusal only once in a long while, so that must outlast a bad spell of the API server.
async fn write(env: &Env, event: &Value) -> ClusterResult<()> {
    let (mut backoff, gives_up_at) = (Backoff::default(), env.clock.after(TRIED_FOR));
    loop {
        match env.kube.create(Kind::Event, event).await {
            Err(error) if error.is_transient() && env.now() < gives_up_at => {
                tokio::time::sleep(backoff.next_delay(RETRY)).await;
            }
            // The name is drawn at random, so a conflict is an earlier try whose answer was lost.
            Ok(_) | Err(ClusterError::Conflict(_)) => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

impl Behavior for Recorder {
    const KIND: &'static str = "events";
    /// With the actor that tells it, in whose name it is logged.
    type Message = (Event, Option<Acting>);

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().events.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        while self.in_flight < self.env.settings().events.writes_in_flight
            && let Some(event) = self.queue.pop_front()
        {
            self.in_flight += 1;
            let env = self.env.clone();
            ctx.perform(async move { write(&env, &event).await }, |recorder, result, ctx| {
                if let Err(error) = result {
                    tracing::debug!(%error, "could not write an event");
                }
                recorder.in_flight -= 1;
                recorder.wake(ctx);
            });
        }
    }

    fn handle(&mut self, (event, teller): Self::Message, ctx: &mut Ctx<'_, Self>) {
        let (now, settings) = (self.env.now(), &self.env.settings().events);
        while let Some((_, old)) = self.lapsing.pop_front_if(|(lapses, _)| *lapses <= now) {
            self.recent.remove(&old);
        }
        let event = Arc::new(event);
        let is_about_pod = event.subject.key.kind == Kind::Pod;
        if (is_about_pod && self.queue.len() >= settings.mailbox) || !self.recent.insert(event.clone()) {
            return;
        }
        let (object, reason, message) = (&event.subject.key, event.reason, &event.message);
        let log = || match (is_about_pod, event.is_warning) {
            (true, _) => tracing::debug!(about = %object, reason, "{message}"),
            (false, true) => tracing::warn!(about = %object, reason, "{message}"),
            (false, false) => tracing::info!(about = %object, reason, "{message}"),
        };
        teller.map_or_else(log, |teller| teller.scope(log));
        // Pods come by the thousand, and must not crowd out what is said of nodes and pools.
        if is_about_pod {
            self.queue.push_back(self.to_object(&event));
        } else {
            self.queue.push_front(self.to_object(&event));
            self.queue.truncate(settings.mailbox);
        }
        self.lapsing.push_back((self.env.clock.after(settings.repeat_after), event));
        self.wake(ctx);
    }
}
