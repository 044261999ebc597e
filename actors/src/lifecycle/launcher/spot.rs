//! Narrows what a spot claim allows to what keeps its pool's mix.

use fleetwright_engine::model::{Claim, SpotChoice};
use fleetwright_engine::offerings::OfferingSet;
use fleetwright_engine::resources::Resource;

use super::Handles;
use crate::protocol::offerings::ClassOfferings;

/// The claim's choice among the available offerings. If none of it is left, it chooses anew among the rest.
pub fn keep_to_mix(
    handles: &Handles,
    claim: &Claim,
    class_offerings: &ClassOfferings,
    available: OfferingSet,
) -> OfferingSet {
    let fallbacks = handles.spot_fallbacks.read(Clone::clone);
    let (Some(choice), Some(pool), offerings) = (fallbacks.choice_of(claim), &claim.pool, &class_offerings.offerings)
    else {
        return available;
    };
    let within = |choice: &SpotChoice| &offerings.matching(&choice.requirements()) & &available;
    if !within(&choice).is_clear() {
        return within(&choice);
    }
    let mut others = handles.leadership.with_planned(handles.view.snapshot());
    others.set_claim(&claim.name, None);
    let (mut mix, diversity) =
        (class_offerings.spot_mix(&others, pool, &fallbacks), handles.settings.of_pool(Some(pool)).flexibility().spot);
    let candidates: Vec<_> = available.ones().collect();
    let Some(&cheapest) = candidates.first() else { return available };
    mix.total += offerings.type_of(cheapest).capacity[Resource::Cpu];
    let chosen = mix.choose(offerings, &candidates, &diversity).unwrap_or(cheapest);
    let second = mix.offer(offerings, chosen, &candidates, offerings.get(cheapest).price, &diversity);
    let narrowed = within(&second);
    let current = fallbacks.0.into_iter().filter(|(name, _)| others.claims().contains_key(name));
    handles.spot_fallbacks.update(|all| all.0 = current.chain([(claim.name.clone(), second)]).collect());
    narrowed
}
