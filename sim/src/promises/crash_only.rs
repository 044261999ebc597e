//! Whatever must last is stored before it matters, so that a crash at this very step would lose nothing.

use std::collections::{BTreeMap, BTreeSet};

use fleetwright_engine::names;
use serde_json::Value;

use super::records::annotation;
use super::{Allowance, Allowances, Check, Step, Verdict, World};
use crate::aws::{Happening, Machine};
use crate::cluster::{Writer, items};

#[derive(Default)]
pub struct CrashOnly {
    /// By batch, its members whose finalizer someone else has removed.
    stripped: BTreeMap<String, BTreeSet<String>>,
    /// By batch, its instances that no claim has led to.
    unrecorded: BTreeMap<String, u64>,
}

fn has_finalizer(claim: &Value) -> bool {
    items(&claim["metadata"]["finalizers"]).iter().any(|name| name == names::TERMINATION_FINALIZER)
}

impl Check for CrashOnly {
    fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        if let Step::Cloud(Happening::Launched(machine)) = step {
            return self.judge_launch(machine, world, allowances);
        }
        let Some((claim, change)) = step.claim(world) else { return Ok(()) };
        if change.by == Writer::Other {
            if change.new.as_deref().is_none_or(|new| !has_finalizer(new))
                && let Some(batch) = claim.launch.as_ref().and_then(|record| record["batch"].as_str())
            {
                self.stripped.entry(batch.to_owned()).or_default().insert(claim.name.clone());
            }
            return Ok(());
        }
        if change.old.is_none() && annotation(&claim.object, names::BOUGHT_FOR).is_none() {
            return Err(format!("{} does not record the pods that it is for", change.key));
        }
        match world.records.machine_of(claim) {
            Some(machine) if change.new.is_none() && has_finalizer(&claim.object) => {
                Err(format!("{} was let go while {} still ran", change.key, machine.id))
            }
            _ => Ok(()),
        }
    }
}

impl CrashOnly {
    fn judge_launch(&mut self, machine: &Machine, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        let tags = [names::CLUSTER_NAME_TAG, names::NODE_POOL, names::NODE_CLASS];
        if let Some(tag) = tags.into_iter().find(|tag| !machine.tags.contains_key(*tag)) {
            return Err(format!("{} was launched without the tag {tag}", machine.id));
        }
        if world.records.recorded_on(machine).any(|claim| has_finalizer(&claim.object)) {
            return Ok(());
        }
        let batch = machine.tags.get(names::LAUNCH).cloned().unwrap_or_default();
        let stripped = self.stripped.get(&batch).map_or(0, BTreeSet::len) as u64;
        let unrecorded = self.unrecorded.entry(batch).or_default();
        *unrecorded += 1;
        if allowances.covers(Allowance::StrippedFinalizer, &machine.id, *unrecorded, stripped) {
            return Ok(());
        }
        Err(format!("{} was launched, and no stored claim leads to it", machine.id))
    }
}
