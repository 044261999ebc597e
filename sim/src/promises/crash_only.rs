//! Whatever must last is stored before it matters, so that a crash at this very step would lose nothing.

use fleetwright_actors::ports::cluster::Kind;
use fleetwright_engine::names;

use super::{Check, Step, Verdict, World};
use crate::aws::Happening;
use crate::cluster::{Writer, items};

#[derive(Default)]
pub struct CrashOnly {
    /// The launch records of the claims whose finalizer someone else has removed.
    stripped: Vec<String>,
}

impl Check for CrashOnly {
    fn check(&mut self, step: Step<'_>, world: &World<'_>) -> Verdict {
        if let Some(change) = step.change_of(Kind::NodeClaim).filter(|change| change.by == Writer::Other)
            && change.new.as_ref().is_none_or(|claim| items(&claim["metadata"]["finalizers"]).is_empty())
        {
            let record = change.old.as_ref().and_then(|claim| claim["metadata"]["annotations"][names::LAUNCH].as_str());
            self.stripped.extend(record.map(str::to_owned));
        }
        if let Step::Cloud(Happening::Launched(machine)) = step {
            let tags = [names::CLUSTER_NAME_TAG, names::NODE_POOL, names::NODE_CLASS];
            if let Some(tag) = tags.into_iter().find(|tag| !machine.tags.contains_key(*tag)) {
                return Err(format!("{} was launched without the tag {tag}", machine.id));
            }
            let was_stripped = machine
                .tags
                .get(names::LAUNCH)
                .is_some_and(|batch| self.stripped.iter().any(|record| record.contains(batch)));
            if !was_stripped
                && !world
                    .recorded_on(machine)
                    .any(|(claim, _)| claim.object.has_finalizer(names::TERMINATION_FINALIZER))
            {
                return Err(format!("{} was launched, and no stored claim leads to it", machine.id));
            }
        }
        let Some(change) = step.change_of(Kind::NodeClaim).filter(|change| change.by == Writer::Controller) else {
            return Ok(());
        };
        match (&change.old, &change.new) {
            (None, Some(claim)) if claim["metadata"]["annotations"][names::BOUGHT_FOR].is_null() => {
                Err(format!("{} does not record the pods that it is for", change.key))
            }
            (Some(claim), None) if !items(&claim["metadata"]["finalizers"]).is_empty() => {
                let instance =
                    claim["status"]["providerID"].as_str().and_then(fleetwright_actors::ports::cloud::instance_id);
                match instance.filter(|id| world.machines.contains_key(*id)) {
                    Some(id) => Err(format!("{} was let go while {id} still ran", change.key)),
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }
}
