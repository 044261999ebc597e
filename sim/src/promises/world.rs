//! What the checks see.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::ports::cloud;
use fleetwright_actors::ports::cluster::Kind;
use fleetwright_actors::settings::Settings;
use fleetwright_engine::duration::{after, until};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, PodId, Snapshot};
use fleetwright_engine::names;
use jiff::Timestamp;
use serde_json::Value;

use super::Step;
use crate::aws::{Machine, SimulatedAws};
use crate::cluster::Change;

/// What a scenario has put the controller through, which decides how much can be asked of it.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub settings: Settings,
    pub watch_delay: Duration,
    /// From when until when some watch showed no change.
    pub stale_watches: Vec<(Timestamp, Timestamp)>,
    /// The most that a replica's clock is ahead or behind.
    pub clock_skew: Duration,
    /// When the controller finished its first sync. `None` while it is down or starting.
    pub synced_at: Option<Timestamp>,
    /// The last moment at which the input changed, a fault began or ended, or the controller could not work.
    pub disturbed_at: Timestamp,
    /// The last moment at which the controller was down or a fault struck its calls.
    pub cut_off_at: Timestamp,
    /// When the actor that writes Events last panicked.
    pub events_lost_at: Option<Timestamp>,
    /// Whether some nodes were made to boot badly, so that their deadlines may have to run out.
    pub had_bad_boots: bool,
    /// Whether spot instances were given notice, so that their offerings are avoided for a while.
    pub had_interruptions: bool,
    /// The longest that a node was made to take over booting or restarting.
    pub longest_boot: Duration,
}

impl Conditions {
    pub fn is_stale(&self, now: Timestamp) -> bool {
        self.stale_watches.iter().any(|(_, end)| now < *end)
    }
}

pub struct World<'a> {
    pub now: Timestamp,
    pub model: &'a Snapshot,
    pub aws: &'a SimulatedAws,
    /// The instances that run, by id.
    pub machines: &'a BTreeMap<String, Arc<Machine>>,
    pub conditions: &'a Conditions,
}

impl World<'_> {
    /// The time by the fastest clock that a replica may have.
    pub fn latest(&self) -> Timestamp {
        after(self.now, self.conditions.clock_skew)
    }

    /// Whether what was said of a pod that has waited since then may have died with the actor that writes Events.
    pub fn may_have_lost_word(&self, waiting_since: Timestamp) -> bool {
        /// The actor is back by then.
        const RESTART: Duration = Duration::from_secs(5);
        self.conditions.events_lost_at.is_some_and(|time| waiting_since <= after(time, RESTART))
    }

    pub fn since(&self, time: Timestamp) -> Duration {
        until(time, self.now)
    }

    /// How old the controller's view of the cluster may be, in what it does now.
    pub fn lag(&self) -> Duration {
        /// What was decided on a stale view is carried out within this time.
        const AFTERMATH: Duration = Duration::from_secs(30);
        let stale = self.conditions.stale_watches.iter().filter(|(_, end)| self.since(*end) <= AFTERMATH);
        stale.map(|(from, _)| self.since(*from)).max().unwrap_or_default().saturating_add(self.conditions.watch_delay)
    }

    /// The longest from a change in the cluster until the last write that was decided without it.
    pub fn deciding_time(&self) -> Duration {
        self.lag().saturating_add(Duration::from_secs(5))
    }

    /// For how long things have been settled.
    pub fn settled_for(&self) -> Duration {
        self.since(self.conditions.disturbed_at).saturating_sub(self.settling_time())
    }

    pub fn settings_of(&self, pool: Option<&Symbol>) -> Cow<'_, Settings> {
        let own = pool.and_then(|pool| self.model.pools.get(pool)?.object.annotation(names::POOL_CONFIG));
        own.and_then(|yaml| self.conditions.settings.for_pool(yaml).ok())
            .map_or(Cow::Borrowed(&self.conditions.settings), Cow::Owned)
    }

    /// How long after a disturbance the controller's own deadlines and back-offs can keep it busy.
    pub fn settling_time(&self) -> Duration {
        /// Failures widen a suspension one label at a time, and each can take a whole deadline.
        const BAD_BOOTS: u32 = 6;
        const SLACK: Duration = Duration::from_secs(120);
        let of = |settings: Cow<'_, Settings>| {
            let claim = &settings.claim;
            let deadlines =
                claim.registration_timeout.max(claim.initialization_timeout).max(settings.pool.remember_surprises_for);
            [
                claim.not_ready_grace.saturating_mul(2),
                settings.pool.longest_backoff,
                settings.offerings.unavailable_for,
                deadlines.saturating_mul(if self.conditions.had_bad_boots { BAD_BOOTS } else { 0 }),
                self.conditions.longest_boot,
                self.conditions.clock_skew.saturating_mul(2),
            ]
            .into_iter()
            .fold(SLACK, Duration::saturating_add)
        };
        self.model.pools.keys().map(Some).chain([None]).map(|pool| of(self.settings_of(pool))).max().unwrap_or_default()
    }

    pub fn claim_of(&self, machine: &Machine) -> Option<&Arc<Claim>> {
        self.model.claim_with(&cloud::provider_id(&machine.place.zone, &machine.id).into())
    }

    /// The claims whose stored launch record leads to the instance, by its id or by a batch that is still open.
    pub fn recorded_on(&self, machine: &Machine) -> impl Iterator<Item = (&Arc<Claim>, Value)> {
        let records = self.model.claims().values().filter(|claim| claim.provider_id().is_none());
        // Reading every record for every instance would take minutes in a large launch.
        let may_lead =
            |text: &&str| machine.tags.get(names::LAUNCH).into_iter().chain([&machine.id]).any(|id| text.contains(id));
        let records = records.filter_map(move |claim| {
            Some((claim, serde_json::from_str::<Value>(claim.object.annotation(names::LAUNCH).filter(may_lead)?).ok()?))
        });
        records.filter(|(_, record)| {
            record["instanceId"] == machine.id.as_str()
                || (record["state"] == "open"
                    && record["batch"].as_str() == machine.tags.get(names::LAUNCH).map(String::as_str))
        })
    }
}

impl<'a> Step<'a> {
    pub(super) fn change_of(self, kind: Kind) -> Option<&'a Change> {
        if let Self::Cluster(change) = self { Some(change).filter(|change| change.key.kind == kind) } else { None }
    }

    pub(super) fn pod(self) -> Option<(PodId, &'a Change)> {
        let change = self.change_of(Kind::Pod)?;
        Some((PodId { namespace: (&change.key.namespace).into(), name: (&change.key.name).into() }, change))
    }

    /// The pod that an Event is about, and the Event's reason.
    pub(super) fn word_on_pod(self) -> Option<(PodId, &'a str)> {
        let event = self.change_of(Kind::Event)?.new.as_deref()?;
        let [kind, namespace, name] =
            ["kind", "namespace", "name"].map(|field| event["involvedObject"][field].as_str());
        let id = PodId { namespace: namespace?.into(), name: name?.into() };
        Some((id, event["reason"].as_str()?)).filter(|_| kind == Some("Pod"))
    }
}
