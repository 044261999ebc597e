//! What a pool has, what it cannot launch, and what it may retire.

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_actors::protocol::bulletin::Bulletin;
use fleetwright_engine::api::{ConditionStatus, Conditions, NodeClaimStatus, NodePoolStatus as Status};
use fleetwright_engine::catalog::Catalog;
use fleetwright_engine::disruption::DisruptionInput;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Cause, Claim, Headroom, Pool};
use fleetwright_engine::offerings::Offerings;
use fleetwright_engine::price::Price;
use fleetwright_engine::schedule::PlacementContext;
use jiff::Timestamp;

use super::answer::{Answer, relative};
use crate::commands::remote::Remote;
use crate::commands::world::{Pods, World};
use crate::input::BadInput;
use crate::output::{counted, unquoted};

const LINES_SHOWN: usize = 12;

pub async fn explain(remote: &Remote, catalog: &Catalog, name: &str) -> anyhow::Result<Answer> {
    let key = Key::new(Kind::NodePool, name);
    remote.get(&key).await?;
    let (world, name, mut answer) = (World::load(remote, Pods::None).await?, Symbol::from(name), Answer::default());
    let entry =
        world.snapshot.pools.get(&name).ok_or_else(|| BadInput::new(&key, "is not one that Fleetwright serves"))?;
    let (conditions, bulletin) = (&entry.object.status.conditions, world.bulletin(&name).unwrap_or_default());
    let pools = world.pools(catalog);
    let bidder = pools.as_ref().and_then(|pools| pools.bidder(&name));
    let has_nothing = bidder.is_some_and(|own| {
        own.offerings.without(own.offerings.matching(&own.pool.requirements), &own.exclusions).is_clear()
    });
    let state = match conditions.get(Conditions::READY) {
        None => "has no status; is the controller running?".to_owned(),
        Some(ready) if ready.status != ConditionStatus::True => format!("is not Ready: {}.", ready.message),
        Some(_) if bulletin.unavailable.is_empty() => "is Ready.".to_owned(),
        Some(_) if has_nothing => "is Ready, but can launch nothing for now. Its pods go to the next pool by weight.".to_owned(),
        Some(_) => "is Ready, but some of what it would launch is unavailable. Its pods go to its other offerings, or to the next pool by weight.".to_owned(),
    };
    answer.summary = format!("NodePool {name} {state}");
    answer.fact("weight", entry.object.spec.weight.unwrap_or(0));
    add_fleet(&mut answer, &world, &name);
    if let Ok(pool) = &entry.parsed {
        add_limits(&mut answer, &world, bidder.map(|own| &*own.offerings), pool);
    }
    let diversity = world.settings(Some(&name)).flexibility().spot;
    if let Some(mix) = conditions.get(Status::SPOT_DIVERSIFIED) {
        let [share, premium] = [diversity.max_type_share, diversity.max_premium].map(|part| 100.0 * part);
        answer.fact("spot mix", &mix.message);
        let rule = format!("no type over {share:.0}% of the vCPUs, while another costs at most {premium:.0}% more");
        answer.fact("spot rule", rule);
    }
    add_unavailable(&mut answer, &bulletin);
    bulletin.notes.iter().for_each(|note| answer.fact("note", note));
    add_budgets(&mut answer, &world, &name);
    for entry in bulletin.settings {
        answer.fact("setting", format!("{}: {} ({})", entry.key, unquoted(&entry.value), entry.origin));
    }
    if let Some(applied) = conditions.get(Status::ALL_SETTINGS_APPLIED)
        && !applied.message.is_empty()
    {
        answer.fact("setting", &applied.message);
    }
    answer.add_events(remote, "default", entry.object.metadata.uid.as_deref().unwrap_or_default()).await;
    Ok(answer)
}

fn add_fleet(answer: &mut Answer, world: &World, pool: &Symbol) {
    let claims = Vec::from_iter(world.snapshot.claims_of(pool));
    let count = |is: fn(&Claim) -> bool| claims.iter().filter(|claim| is(claim)).count();
    let starting = count(|claim| !claim.is(NodeClaimStatus::INITIALIZED) && !claim.is_retiring());
    let (drifted, retiring) = (count(|claim| claim.drift().is_some()), count(Claim::is_retiring));
    let states = format!("{starting} starting, {drifted} drifted and {retiring} retiring");
    answer.fact("nodes", format!("{}, of which {states}", claims.len()));
    let price: Price = claims.iter().filter_map(|claim| claim.launch_price()).sum();
    let unpriced = count(|claim| claim.provider_id().is_some() && claim.launch_price().is_none());
    let without =
        if unpriced > 0 { format!(", without {} of unknown price", counted(unpriced, "node")) } else { String::new() };
    answer.fact("cost", format!("{price} an hour at the prices of their launches{without}"));
    for (claim, since) in claims.iter().filter_map(|claim| Some((claim, claim.blocked_since()?))).take(LINES_SHOWN) {
        let blocker = claim.object.status.conditions.get(NodeClaimStatus::DRAINED).map_or("", |own| &own.message);
        answer.fact("blocked", format!("the drain of {}, since {}: {blocker}", claim.name, relative(since)));
    }
}

fn add_limits(answer: &mut Answer, world: &World, offerings: Option<&Offerings>, pool: &Pool) {
    let (usage, limits) = (world.snapshot.usage(&pool.name, offerings), pool.limits);
    let mut lines = Vec::from_iter(limits.limited().map(|own| {
        format!("{} {} of {}", own.name(), own.rounded(usage.resources[own]), own.rounded(limits.resources[own]))
    }));
    lines.extend(Headroom::is_limit(limits.nodes).then(|| format!("nodes {} of {}", usage.nodes, limits.nodes)));
    answer.fact("limits", if lines.is_empty() { "none".to_owned() } else { lines.join(", ") });
    if let Some(replicas) = pool.replicas {
        answer.fact("replicas", replicas);
    }
}

fn add_unavailable(answer: &mut Answer, Bulletin { unavailable, omitted, .. }: &Bulletin) {
    unavailable.iter().take(LINES_SHOWN).for_each(|own| answer.fact("unavailable", &own.reason));
    match unavailable.len().saturating_sub(LINES_SHOWN).saturating_add(omitted.unwrap_or(0)) {
        _ if unavailable.is_empty() => answer.fact("unavailable", "nothing"),
        0 => {}
        more => answer.fact("unavailable", format!("and {more} more")),
    }
}

fn add_budgets(answer: &mut Answer, world: &World, pool: &Symbol) {
    let input = DisruptionInput {
        impaired: Default::default(),
        snapshot: world.snapshot.clone(),
        placement_context: PlacementContext { now: Timestamp::now(), ..PlacementContext::default() },
        policy: Default::default(),
        pool_settings: [(pool.clone(), world.settings(Some(pool)).for_disruption())].into(),
        spared: Default::default(),
        ordered: Default::default(),
    };
    let Some(allowance) = input.allowances().remove(pool) else { return };
    let left = [Cause::Empty, Cause::Underutilized, Cause::Drifted].map(|cause| match allowance.left(cause) {
        left if left > u64::from(u32::MAX) => format!("any number as {}", cause.name()),
        left => format!("{left} as {}", cause.name()),
    });
    let (leaving, down) = allowance.spent();
    let spent = format!("{leaving} leaving and {down} not Ready count against it");
    answer.fact("budget", format!("may retire {} now; {spent}", left.join(", ")));
    if let Some(why) = allowance.pause {
        answer.fact("paused", why);
    }
}
