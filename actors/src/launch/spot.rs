//! Narrows what a spot claim allows to what keeps its pool's mix.

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Snapshot};
use fleetwright_engine::offerings::OfferingSet;
use fleetwright_engine::resources::Resource;
use fleetwright_engine::spot::{Mix, SpotChoice};

use crate::env::Env;
use crate::offerings::ClassOfferings;

impl Env {
    fn spot_choice(&self, claim: &Claim) -> Option<SpotChoice> {
        self.second_choices.get(&claim.name).map(|choice| choice.clone()).or_else(|| claim.spot_choice.clone())
    }

    pub fn spot_mix(&self, snapshot: &Snapshot, pool: &Symbol, class_offerings: &ClassOfferings) -> Mix {
        let mut mix = Mix::of(snapshot, pool, &class_offerings.offerings, |claim| self.spot_choice(claim));
        mix.interrupted.clone_from(&class_offerings.interrupted);
        mix
    }

    /// The claim's choice among the available offerings. If none of it is left, it chooses anew among the rest.
    pub(super) fn keep_to_mix(
        &self,
        claim: &Claim,
        class_offerings: &ClassOfferings,
        available: OfferingSet,
    ) -> OfferingSet {
        let (Some(choice), Some(pool), offerings) = (self.spot_choice(claim), &claim.pool, &class_offerings.offerings)
        else {
            return available;
        };
        let within = |choice: &SpotChoice| &offerings.matching(&choice.requirements()) & &available;
        if !within(&choice).is_clear() {
            return within(&choice);
        }
        let mut others = self.snapshot_with_planned();
        others.set_claim(&claim.name, None);
        let (mut mix, diversity) =
            (self.spot_mix(&others, pool, class_offerings), self.settings_of(Some(pool)).flexibility().spot);
        let candidates: Vec<_> = available.ones().collect();
        let Some(&cheapest) = candidates.first() else { return available };
        mix.total += offerings.type_of(cheapest).capacity[Resource::Cpu];
        let chosen = mix.choose(offerings, &candidates, &diversity).unwrap_or(cheapest);
        let second = mix.offer(offerings, chosen, &candidates, offerings.get(cheapest).price, &diversity);
        let narrowed = within(&second);
        self.second_choices.insert(claim.name.clone(), second);
        narrowed
    }
}
