//! Whether each pool could launch a node, and what a controller that runs has found out about that.

use fleetwright_actors::protocol::bulletin::Bulletin;
use fleetwright_actors::settings::Settings;
use fleetwright_engine::api::{ConditionStatus, NodeClass, NodePoolStatus};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{PoolEntry, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::offerings::Offerings;
use fleetwright_engine::offerings::learned::Learned;
use fleetwright_engine::offerings::overlays::OverlaySet;
use fleetwright_engine::offerings::places::ReservationCapacity;
use fleetwright_engine::schedule::{Bidder, BidderInputs, Planner, Verdict};

use super::check::{Check, listed, quoted};
use super::classes::Examined;

fn examined<'a>(classes: &'a [Examined], name: &str) -> Option<&'a Examined> {
    classes.iter().find(|own| own.class.name() == name)
}

pub fn planner(snapshot: &Snapshot, market: &Market, classes: &[Examined], settings: &Settings) -> Planner {
    let offerings_of = |class: &NodeClass, overlay_set: &OverlaySet| {
        let group = examined(classes, class.name()).and_then(|own| own.placement_group.as_ref());
        Offerings::resolved(market, class, settings.sizing(), &Learned::default(), overlay_set, group)
    };
    Planner::with(snapshot, market, offerings_of, |name, supply| {
        let (pool, offerings) = supply?;
        let own =
            snapshot.pools[name].object.annotation(names::POOL_CONFIG).and_then(|yaml| settings.for_pool(yaml).ok());
        let mut inputs = BidderInputs::new(jiff::Timestamp::now(), own.as_ref().unwrap_or(settings).flexibility());
        if let Some(class) = examined(classes, &pool.class_name) {
            inputs.reservations =
                ReservationCapacity::of(snapshot, &class.reservations, class.placement_group.as_ref());
        }
        Ok(Bidder::new(snapshot, pool, offerings, inputs))
    })
}

pub fn checks(snapshot: &Snapshot, planner: Option<&Planner>, classes: &[Examined]) -> Vec<Check> {
    if snapshot.pools.is_empty() {
        let detail = "there is no NodePool, so no node would be launched";
        return vec![Check::warning("pools", detail, "kubectl explain nodepool.spec")];
    }
    let of_pool = |(name, entry): (&Symbol, &PoolEntry)| {
        let class =
            entry.parsed.as_ref().ok().map(|pool| &pool.class_name).filter(|own| snapshot.classes.contains_key(*own));
        let unresolved = class.filter(|class| !examined(classes, class).is_some_and(|own| own.is_resolved));
        let (title, edit) = (format!("pool {name}: offerings"), format!("kubectl edit nodepool {}", quoted(name)));
        let offerings = match (unresolved, planner.and_then(|planner| planner.verdict_on_empty_node(name))) {
            (Some(class), _) => Check::warning(
                title,
                format!("cannot be checked until EC2NodeClass {class} resolves"),
                format!("kubectl describe ec2nodeclass {}", quoted(class)),
            ),
            (_, None) => Check::warning(title, "cannot be checked without the region's instance types", edit),
            (_, Some(Verdict::Offered { offering, .. })) => {
                Check::ok(title, format!("{offering} meets it, and holds the daemons"))
            }
            (_, Some(Verdict::Refused { refusal, .. })) if refusal.is_lasting => Check::failed(title, refusal, edit),
            (_, Some(Verdict::Refused { refusal, .. })) => Check::warning(title, refusal, edit),
            (_, Some(Verdict::Idle(why))) => Check::failed(title, why, edit),
        };
        [offerings].into_iter().chain(launches(name, entry))
    };
    snapshot.pools.iter().flat_map(of_pool).collect()
}

/// No dry run shows a lack of capacity or a boot that fails. It is left out until a controller has served the pool.
fn launches(name: &Symbol, entry: &PoolEntry) -> Option<Check> {
    let Bulletin { unavailable, notes, .. } = Bulletin::of(&entry.object)?;
    let health = entry.object.status.conditions.with_status(NodePoolStatus::LAUNCHES_HEALTHY, ConditionStatus::False);
    let mut troubles = Vec::from_iter(health.map(|own| own.message.clone()));
    troubles.extend(unavailable.into_iter().map(|own| own.reason).chain(notes));
    let title = format!("pool {name}: launches");
    Some(match &troubles[..] {
        [] => Check::ok(title, "the controller tells of no trouble"),
        _ => Check::warning(title, listed(troubles), format!("fleetwright explain nodepool {}", quoted(name))),
    })
}
