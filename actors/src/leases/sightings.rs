//! The Leases as one replica has seen them.
//!
//! No time that is written in a Lease is compared with this machine's clock. A renewal is dated by the two reads between
//! which it came: others wait from the later, and whoever relies on it counts from the earlier.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::error::decode;
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::Value;
use tokio::time::Instant;

pub struct Sighting {
    pub lease: Lease,
    /// `None` if it has not been seen to change.
    pub changed_after: Option<Instant>,
    pub changed_by: Instant,
    /// It is kept when it is deleted, since its holder may not know yet.
    pub exists: bool,
}

impl Sighting {
    pub fn holder(&self) -> Option<&str> {
        self.lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }

    pub fn duration(&self) -> Duration {
        let seconds = self.lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
        Duration::from_secs(seconds.unwrap_or(0).try_into().unwrap_or(0))
    }

    pub fn has_expired(&self) -> bool {
        self.changed_by.elapsed() >= self.duration()
    }

    /// Until when its holder may act. The last third is for calls in flight, and for clocks that run apart.
    pub fn holds_until(&self) -> Option<Instant> {
        self.exists.then_some(self.changed_after? + self.duration() * 2 / 3)
    }

    pub fn renewal_interval(&self) -> Duration {
        self.duration() / 7
    }
}

#[derive(Default)]
pub struct Sightings {
    by_name: BTreeMap<String, Sighting>,
    /// When the last list was asked for.
    listed_at: Option<Instant>,
}

impl Sightings {
    pub fn get(&self, name: &str) -> Option<&Sighting> {
        self.by_name.get(name)
    }

    pub fn existing(&self) -> impl Iterator<Item = (&String, &Sighting)> {
        self.by_name.iter().filter(|(_, seen)| seen.exists)
    }

    pub fn take_list(&mut self, leases: &[Value], asked_at: Instant) {
        self.by_name.values_mut().for_each(|seen| seen.exists = false);
        let earlier = self.listed_at.replace(asked_at);
        for lease in leases {
            let [name, version] = ["name", "resourceVersion"].map(|field| lease["metadata"][field].as_str());
            match name.and_then(|name| self.by_name.get_mut(name)) {
                Some(seen) if seen.lease.metadata.resource_version.as_deref() == version => seen.exists = true,
                _ if let Ok(lease) = decode(lease) => self.take(lease, earlier),
                _ => {}
            }
        }
        self.by_name.retain(|_, seen| seen.exists || !seen.has_expired());
    }

    /// Any change in it came after `since`.
    pub fn take(&mut self, lease: Lease, since: Option<Instant>) {
        let name = lease.metadata.name.clone().unwrap_or_default();
        let (changed_after, changed_by) = match self.get(&name) {
            Some(seen) if seen.lease.spec == lease.spec => (seen.changed_after, seen.changed_by),
            _ => (since, Instant::now()),
        };
        self.by_name.insert(name, Sighting { lease, changed_after, changed_by, exists: true });
    }

    pub fn forget(&mut self, name: &str) {
        self.by_name.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::runtime::in_virtual_time;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_holder_stops_before_the_others_count_its_lease_as_expired() {
        let lease = |version: u32| {
            let spec = json!({"holderIdentity": "a", "leaseDurationSeconds": 15, "leaseTransitions": version});
            json!({"metadata": {"name": "lease", "resourceVersion": version.to_string()}, "spec": spec})
        };
        in_virtual_time(async {
            let (mut sightings, began) = (Sightings::default(), Instant::now());
            sightings.take_list(&[lease(1)], began);
            assert_eq!(sightings.get("lease").unwrap().holds_until(), None);
            tokio::time::sleep(2 * SECOND).await;
            sightings.take_list(&[lease(2)], Instant::now());
            let seen = sightings.get("lease").unwrap();
            assert_eq!(seen.holds_until(), Some(began + 10 * SECOND));
            tokio::time::sleep(14 * SECOND).await;
            assert!(!seen.has_expired());
            tokio::time::sleep(SECOND).await;
            assert!(seen.has_expired());
        })
        .unwrap();
    }
}
