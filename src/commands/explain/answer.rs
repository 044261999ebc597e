//! An explanation, and how it is printed.

use std::fmt;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::duration;
use fleetwright_engine::price::Price;
use fleetwright_engine::resources::Resources;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::commands::remote::Remote;
use crate::output;

const EVENTS_SHOWN: usize = 8;

#[derive(Default, Serialize)]
pub struct Answer {
    pub summary: String,
    facts: Vec<Fact>,
    pub pools: Vec<PoolLine>,
    /// The oldest first.
    pub events: Vec<Event>,
}

#[derive(Serialize)]
struct Fact {
    topic: &'static str,
    text: String,
}

/// What one pool offers a pod, or why it refuses it.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolLine {
    pub pool: String,
    pub weight: i32,
    pub offering: Option<String>,
    pub price_per_hour: Option<Price>,
    pub refusal: Option<String>,
    pub nearest_miss: Option<String>,
}

#[derive(Serialize)]
pub struct Event {
    pub at: Timestamp,
    pub reason: String,
    pub message: String,
    /// The name of the object in its `related` field.
    #[serde(skip)]
    pub related: Option<String>,
    #[serde(skip)]
    version: u128,
}

impl Answer {
    pub fn fact(&mut self, topic: &'static str, text: impl ToString) {
        self.facts.push(Fact { topic, text: text.to_string() });
    }

    /// Adds the latest of Fleetwright's Events about an object.
    pub async fn add_events(&mut self, remote: &Remote, namespace: &str, uid: &str) {
        let read = |event: Value| {
            let text = |value: &Value| value.as_str().map(str::to_owned);
            Some(Event {
                at: event["lastTimestamp"].as_str()?.parse().ok()?,
                reason: text(&event["reason"])?,
                message: text(&event["message"])?,
                related: text(&event["related"]["name"]),
                version: event["metadata"]["resourceVersion"].as_str()?.parse().ok()?,
            })
        };
        let fields = format!("involvedObject.uid={uid},source=fleetwright");
        let listed = remote.list(Kind::Event, namespace, Some(fields), |event| self.events.extend(read(event))).await;
        if let Err(error) = listed {
            output::tell(format_args!("notice: cannot list Events: {error}"));
        }
        self.events.sort_by_key(|event| (event.at, event.version));
        self.events.dedup_by(|later, earlier| {
            let is_repeat = later.message == earlier.message;
            earlier.at = if is_repeat { later.at } else { earlier.at };
            is_repeat
        });
        self.events.drain(..self.events.len().saturating_sub(EVENTS_SHOWN));
    }
}

/// As `5m 3s ago` or `in 20s`.
pub fn relative(time: Timestamp) -> String {
    let seconds = time.duration_since(Timestamp::now()).as_secs();
    let span = duration::display(std::time::Duration::from_secs(seconds.unsigned_abs()));
    if seconds > 0 { format!("in {span}") } else { format!("{span} ago") }
}

pub fn amounts(resources: &Resources) -> String {
    let all = Vec::from_iter(resources.present().map(|(resource, amount)| resource.describe_rounded(amount)));
    if all.is_empty() { "nothing".to_owned() } else { all.join(", ") }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        let width = self.facts.iter().map(|fact| fact.topic.len()).max().unwrap_or(0);
        for (at, Fact { topic, text }) in self.facts.iter().enumerate() {
            write!(f, "{}  {topic:width$}   {text}", if at == 0 { "\n\n" } else { "\n" })?;
        }
        let pool = |line: &PoolLine| {
            let verdict = match (&line.offering, line.price_per_hour) {
                (Some(offering), Some(price)) => format!("can launch {offering} for about {price} an hour"),
                _ => line.refusal.clone().unwrap_or_default(),
            };
            let miss = line.nearest_miss.as_ref().map(|miss| format!(". Nearest: {miss}")).unwrap_or_default();
            [line.pool.clone(), line.weight.to_string(), verdict + &miss]
        };
        if !self.pools.is_empty() {
            write!(f, "\n\n{}", output::table(["POOL", "WEIGHT", "VERDICT"], self.pools.iter().map(pool)))?;
        }
        let event = |event: &Event| [relative(event.at), event.reason.clone(), event.message.clone()];
        if !self.events.is_empty() {
            write!(f, "\n\n{}", output::table(["WHEN", "EVENT", "MESSAGE"], self.events.iter().map(event)))?;
        }
        Ok(())
    }
}
