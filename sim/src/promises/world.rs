//! What the checks see, and the times that they reckon with.

use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_actors::settings::Settings;
use fleetwright_engine::duration::{self, after, until};
use fleetwright_engine::model::NamespacedName;
use jiff::Timestamp;

use super::records::{Claim, Records};
use super::{Conditions, Step};
use crate::aws::SimulatedAws;
use crate::cluster::{Change, Store};

/// How many boots may fail in a row. A pool rules out offerings one label at a time, and each try can take a whole deadline.
pub(super) const BAD_BOOTS: u32 = 6;

pub struct World<'a> {
    pub now: Timestamp,
    pub records: &'a Records,
    /// It may be some changes ahead of the records, except at a tick.
    pub store: &'a Store,
    pub aws: &'a SimulatedAws,
    pub conditions: &'a Conditions,
}

impl World<'_> {
    /// The time by the fastest clock that a replica may have.
    pub fn latest(&self) -> Timestamp {
        after(self.now, self.conditions.clock_skew)
    }

    pub fn since(&self, time: Timestamp) -> Duration {
        until(time, self.now)
    }

    pub fn ago(&self, span: Duration) -> Timestamp {
        self.now.checked_sub(span).unwrap_or(Timestamp::MIN)
    }

    /// When the actor that writes Events panicked, if it may have held one for a pod that has waited since then.
    pub fn event_lost_at(&self, waiting_since: Timestamp) -> Option<Timestamp> {
        /// The actor is back by then.
        const RESTART: Duration = Duration::from_secs(5);
        self.conditions.events_lost_at.filter(|time| waiting_since <= after(*time, RESTART))
    }

    pub fn lag(&self) -> Duration {
        self.conditions.lag(self.now)
    }

    pub fn deciding_time(&self) -> Duration {
        self.conditions.deciding_time(self.now)
    }

    /// Whether `time` is so recent that the controller may not yet have seen what happened then.
    pub fn is_news(&self, time: Timestamp) -> bool {
        self.since(time) <= self.deciding_time()
    }

    pub fn settings_of(&self, pool: &str) -> &Settings {
        self.records.pools.get(pool).and_then(|pool| pool.settings.as_deref()).unwrap_or(&self.conditions.settings)
    }

    /// How long after a disturbance the controller's own graces and back-offs can keep it busy.
    pub fn settling_time(&self) -> Duration {
        const SLACK: Duration = Duration::from_secs(120);
        let of_run = self.conditions.boot_time.saturating_add(self.conditions.clock_skew.saturating_mul(2));
        let of = |settings: &Settings| {
            let grace = settings.claim.not_ready_grace.saturating_mul(2);
            let waits = [of_run, grace, settings.pool.longest_backoff, settings.offerings.unavailable_for];
            waits.into_iter().fold(SLACK, Duration::saturating_add)
        };
        let of_pools = self.records.pools.values().filter_map(|pool| pool.settings.as_deref());
        of_pools.chain([&self.conditions.settings]).map(of).max().unwrap_or_default()
    }

    /// How long a pool can be busy with nodes that boot badly, before it has found out which ones do.
    pub fn bad_boots_time(&self, pool: &str) -> Duration {
        let settings = self.settings_of(pool);
        let deadline = settings.claim.registration_timeout.max(settings.claim.initialization_timeout);
        let deadline = deadline.max(settings.pool.remember_surprises_for);
        deadline.saturating_mul(BAD_BOOTS)
    }

    pub fn settles_at(&self) -> Timestamp {
        after(self.conditions.disturbed_at, self.settling_time())
    }

    pub fn is_settled(&self) -> bool {
        self.now > self.settles_at()
    }

    pub fn settled_for(&self) -> Duration {
        self.since(self.settles_at())
    }

    /// Says how much longer the run must last, unless things have been settled for so long.
    pub(super) fn too_short_for(&self, needed: Duration) -> Option<String> {
        let lacking = until(self.now, after(self.settles_at(), needed));
        if lacking.is_zero() {
            return None;
        }
        let minutes = Duration::from_secs(lacking.as_secs().saturating_add(1).div_ceil(60).saturating_mul(60));
        Some(format!("the run needs {} more without a change or an outage", duration::display(minutes)))
    }
}

impl<'a> Step<'a> {
    pub(super) fn change_of(self, kind: Kind) -> Option<&'a Change> {
        match self {
            Self::Cluster(change) if change.key.kind == kind => Some(change),
            _ => None,
        }
    }

    pub(super) fn pod(self) -> Option<(NamespacedName, &'a Change)> {
        self.change_of(Kind::Pod).map(|change| (change.key.id(), change))
    }

    /// The claim that the step changes, as it is now or was last.
    pub(super) fn claim<'w>(self, world: &World<'w>) -> Option<(&'w Claim, &'a Change)> {
        let change = self.change_of(Kind::NodeClaim)?;
        Some((world.records.claims.get(&change.key.name).or(world.records.claim_before.as_ref())?, change))
    }

    /// The pod that an Event is about, and the Event's reason.
    pub(super) fn event_on_pod(self) -> Option<(NamespacedName, &'a str)> {
        let event = self.change_of(Kind::Event)?.new.as_deref()?;
        let about = &event["involvedObject"];
        if about["kind"] != "Pod" {
            return None;
        }
        let (namespace, name) = (about["namespace"].as_str()?.into(), about["name"].as_str()?.into());
        Some((NamespacedName { namespace, name }, event["reason"].as_str()?))
    }
}
