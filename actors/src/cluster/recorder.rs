//! Writes Kubernetes Events. They only inform, so under load they are dropped rather than waited for.

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use crate::clients::{Event, Kube, Random, Told};
use crate::ports::Clock;
use crate::ports::cluster::{ClusterError, ClusterResult, Kind};
use crate::protocol::SettingsView;
use crate::runtime::{Backoff, Behavior, Ctx, LogLevelIn};
use crate::settings::Retry;

const MESSAGE_CHARS: usize = 1024;
const RETRY: Retry = Retry { first: Duration::from_millis(200), longest: Duration::from_secs(5) };
const TRIED_FOR: Duration = Duration::from_secs(600);
/// How long an identical Event is held back.
const REPEAT_AFTER: Duration = Duration::from_mins(2);
/// How many Events are being written at once.
const WRITES_IN_FLIGHT: usize = 4;

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: SettingsView,
    pub random: Random,
}

/// The Events of the last while, which are not repeated.
#[derive(Default)]
struct Recent {
    events: HashSet<Arc<Event>>,
    /// By pod uid. A pod's last Event tells how it stands, so only that one is held back.
    last_of_pod: HashMap<String, Arc<Event>>,
    /// In the order in which they lapse.
    lapsing: VecDeque<(Timestamp, Arc<Event>)>,
}

impl Recent {
    /// Returns whether the Event is news. If so, it is held back from now `until`.
    fn admit(&mut self, event: &Arc<Event>, now: Timestamp, until: Timestamp) -> bool {
        while let Some((_, old)) = self.lapsing.pop_front_if(|(lapses, _)| *lapses <= now) {
            self.events.remove(&old);
            if self.last_of_pod.get(&old.subject.uid).is_some_and(|last| Arc::ptr_eq(last, &old)) {
                self.last_of_pod.remove(&old.subject.uid);
            }
        }
        let is_news = if event.subject.key.kind == Kind::Pod {
            let is_news = self.last_of_pod.get(&event.subject.uid) != Some(event);
            self.last_of_pod.extend(is_news.then(|| (event.subject.uid.clone(), event.clone())));
            is_news
        } else {
            self.events.insert(event.clone())
        };
        if is_news {
            self.lapsing.push_back((until, event.clone()));
        }
        is_news
    }
}

pub struct Recorder {
    handles: Rc<Handles>,
    recent: Recent,
    queue: VecDeque<Value>,
    in_flight: usize,
}

impl Recorder {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, recent: Recent::default(), queue: VecDeque::new(), in_flight: 0 }
    }

    fn to_object(&self, event: &Event) -> Value {
        let (key, now) = (&event.subject.key, Time(self.handles.clock.now()));
        let prefix: String = key.name.chars().take(200).collect();
        let mut involved = json!({"apiVersion": key.kind.api_version(), "kind": key.kind.name(), "name": key.name, "uid": event.subject.uid});
        if key.kind.is_namespaced() {
            involved["namespace"] = json!(key.namespace);
        }
        let mut object = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": format!("{}.{}", prefix.trim_end_matches(['-', '.']), self.handles.random.name(12)),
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
        });
        if let Some(key) = &event.related {
            object["related"] =
                json!({"apiVersion": key.kind.api_version(), "kind": key.kind.name(), "name": key.name});
        }
        object
    }
}

/// A pod hears its refusal only once in a long while, so that must outlast a bad spell of the API server.
async fn write(handles: &Handles, event: &Value) -> ClusterResult<()> {
    let (mut backoff, gives_up_at) = (Backoff::default(), handles.clock.after(TRIED_FOR));
    loop {
        match handles.kube.create(Kind::Event, event).await {
            Err(error) if error.is_transient() && handles.clock.now() < gives_up_at => {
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
    const LOG_LEVEL: LogLevelIn = |settings| settings.events.log_level;
    type Message = Told;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        while self.in_flight < WRITES_IN_FLIGHT
            && let Some(event) = self.queue.pop_front()
        {
            self.in_flight += 1;
            let handles = self.handles.clone();
            ctx.perform(async move { write(&handles, &event).await }, |recorder, result, ctx| {
                if let Err(error) = result {
                    tracing::debug!(%error, "could not write an event");
                }
                recorder.in_flight -= 1;
                recorder.wake(ctx);
            });
        }
    }

    fn handle(&mut self, (event, teller): Self::Message, ctx: &mut Ctx<'_, Self>) {
        let (now, settings) = (self.handles.clock.now(), &self.handles.settings.get().events);
        let event = Arc::new(event);
        let is_about_pod = event.subject.key.kind == Kind::Pod;
        if (is_about_pod && self.queue.len() >= settings.mailbox)
            || !self.recent.admit(&event, now, self.handles.clock.after(REPEAT_AFTER))
        {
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
        self.wake(ctx);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::Subject;
    use crate::tests::objects::at;

    #[test]
    fn the_same_event_is_held_back_from_when_it_was_last_written() {
        let subject = Subject { key: crate::ports::cluster::Key::new(Kind::NodePool, "pool"), uid: String::new() };
        let event = |reason| Arc::new(Event::normal(subject.clone(), reason, ""));
        let mut recent = Recent::default();
        let admitted = [("A", 0), ("A", 119), ("B", 119), ("A", 120)]
            .map(|(reason, second)| recent.admit(&event(reason), at(second), at(second + 120)));
        assert_eq!(admitted, [true, false, true, true]);
    }

    #[test]
    fn a_pod_is_refused_again_once_it_has_been_told_something_else() {
        let subject = Subject { key: crate::ports::cluster::Key::namespaced(Kind::Pod, "a", "b"), uid: "uid".into() };
        let event = |reason| Arc::new(Event::normal(subject.clone(), reason, ""));
        let mut recent = Recent::default();
        let admitted = [("Refused", 0), ("Nominated", 5), ("Refused", 10), ("Refused", 129), ("Refused", 130)]
            .map(|(reason, second)| recent.admit(&event(reason), at(second), at(second + 120)));
        assert_eq!(admitted, [true, true, true, false, true]);
    }
}
