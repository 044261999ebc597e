//! A claim has at most one instance, and an instance without a claim is terminated.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::names;
use jiff::Timestamp;

use super::{Allowance, Allowances, Check, Step, Verdict, World};
use crate::aws::{Happening, Machine};

/// Some rounds of garbage collection at its default pace.
const COLLECTED_WITHIN: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct NoLeak {
    /// By batch, the instances that it has launched.
    launched: BTreeMap<String, usize>,
    /// By instance, the claim that has had it.
    owners: BTreeMap<String, String>,
    orphaned_at: BTreeMap<String, Timestamp>,
    /// No instance can have become an orphan since the last tick that looked for them.
    is_unchanged: bool,
}

impl Check for NoLeak {
    fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        if let Some((claim, _)) = step.claim(world) {
            self.is_unchanged = false;
            let (Some(new), name) = (&claim.instance, &claim.name) else { return Ok(()) };
            let old = world.records.claim_before.as_ref().and_then(|before| before.instance.as_ref());
            if let Some(old) = old.filter(|old| *old != new) {
                return Err(format!("{name} has had both {old} and {new}"));
            }
            let earlier = self.owners.insert(new.clone(), name.clone());
            if let Some(other) = earlier.filter(|other| other != name && world.records.claims.contains_key(other)) {
                return Err(format!("{other} and {name} both have {new}"));
            }
        }
        match step {
            Step::Cloud(Happening::Launched(machine)) => self.count_launch(machine, world),
            Step::Tick if !self.is_unchanged || !self.orphaned_at.is_empty() => {
                self.look_for_orphans(world, allowances)
            }
            _ => Ok(()),
        }
    }

    fn unjudged(&self, _: &World<'_>) -> Option<String> {
        let (id, _) = self.orphaned_at.first_key_value()?;
        Some(format!("{id} has no claim, and may yet be collected"))
    }
}

impl NoLeak {
    fn count_launch(&mut self, machine: &Machine, world: &World<'_>) -> Verdict {
        self.is_unchanged = false;
        let launched = self.launched.entry(machine.tags.get(names::LAUNCH).cloned().unwrap_or_default()).or_default();
        *launched += 1;
        let members =
            world.records.recorded_on(machine).find_map(|claim| claim.launch.as_ref()?["members"].as_object());
        match members.map(serde_json::Map::len) {
            Some(members) if *launched > members => {
                Err(format!("{} is instance {launched} of a launch for {members} claims", machine.id))
            }
            _ => Ok(()),
        }
    }

    fn look_for_orphans(&mut self, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let records = world.records;
        self.is_unchanged = true;
        let is_orphan =
            |machine: &Machine| records.claim_of(machine).is_none() && records.recorded_on(machine).next().is_none();
        let since = |id: &String| self.orphaned_at.get(id).copied().unwrap_or(world.now);
        let orphans = records.machines.iter().filter(|(_, machine)| is_orphan(machine));
        self.orphaned_at = orphans.map(|(id, _)| (id.clone(), since(id))).collect();
        for (id, since) in self.orphaned_at.iter().filter(|(_, since)| world.since(**since) > COLLECTED_WITHIN) {
            let collectable_for = world.since(world.conditions.cut_off_at.unwrap_or(*since).max(*since)).as_secs();
            if !allowances.covers(Allowance::Outage, id, collectable_for, COLLECTED_WITHIN.as_secs()) {
                return Err(format!("{id} has run without a claim for {} s", world.since(*since).as_secs()));
            }
        }
        Ok(())
    }
}
