//! A claim has at most one instance, and an instance without a claim is terminated.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::names;
use jiff::Timestamp;

use super::{Check, Step, Verdict, World};
use crate::aws::Happening;

/// Some rounds of garbage collection at its default pace.
const COLLECTED_WITHIN: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct NoLeak {
    /// By batch, the instances that it has launched.
    launched: BTreeMap<String, usize>,
    /// By provider id, the claim that has had it.
    owners: BTreeMap<String, String>,
    orphaned_at: BTreeMap<String, Timestamp>,
    /// No instance can have become an orphan since the last tick that looked for them.
    is_unchanged: bool,
}

impl Check for NoLeak {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        self.is_unchanged &= !matches!(step, Step::Cloud(_))
            && !matches!(step, Step::Cluster(change) if change.key.kind == Kind::NodeClaim);
        match step {
            Step::Cloud(Happening::Launched(machine)) => {
                let batch = machine.tags.get(names::LAUNCH).cloned().unwrap_or_default();
                let launched = *self.launched.entry(batch).and_modify(|count| *count += 1).or_insert(1);
                let members =
                    world.recorded_on(machine).find_map(|(_, record)| Some(record["members"].as_object()?.len()));
                if let Some(members) = members.filter(|members| launched > *members) {
                    return Err(format!("{} is instance {launched} of a launch for {members} claims", machine.id));
                }
            }
            Step::Cluster(change) if change.key.kind == Kind::NodeClaim => {
                let [old, new] =
                    [&change.old, &change.new].map(|claim| claim.as_ref()?["status"]["providerID"].as_str());
                let (Some(new), name) = (new, &change.key.name) else { return Ok(()) };
                if let Some(old) = old.filter(|old| *old != new) {
                    return Err(format!("{name} has had both {old} and {new}"));
                }
                if let Some(other) = self.owners.insert(new.to_owned(), name.clone()).filter(|other| other != name) {
                    return Err(format!("{other} and {name} both have {new}"));
                }
            }
            Step::Tick if !self.is_unchanged || !self.orphaned_at.is_empty() => {
                self.is_unchanged = true;
                let orphans = world
                    .machines
                    .values()
                    .filter(|machine| world.claim_of(machine).is_none() && world.recorded_on(machine).next().is_none());
                let since = |id: &String| {
                    self.orphaned_at.get(id).copied().unwrap_or(world.now).max(world.conditions.cut_off_at)
                };
                self.orphaned_at = orphans.map(|machine| (machine.id.clone(), since(&machine.id))).collect();
                if let Some((id, since)) =
                    self.orphaned_at.iter().find(|(_, since)| world.since(**since) > COLLECTED_WITHIN)
                {
                    return Err(format!("{id} has run without a claim for {} s", world.since(*since).as_secs()));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
