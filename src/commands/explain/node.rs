//! Why a node was bought, what it costs, and what keeps it.

use fleetwright_actors::ports::cluster::{Key, Kind};
use fleetwright_engine::api::NodeClaimStatus as Status;
use fleetwright_engine::catalog::Catalog;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Node, Role};
use fleetwright_engine::names;
use fleetwright_engine::resources::{Resource, Resources};
use jiff::Timestamp;

use super::answer::{Answer, amounts, relative};
use super::claim;
use crate::commands::remote::Remote;
use crate::commands::world::{Pods, World};
use crate::input::BadInput;

const HOURS_A_MONTH: f64 = 730.0;
const BLOCKERS_SHOWN: usize = 10;

pub async fn explain(remote: &Remote, catalog: &Catalog, name: &str) -> anyhow::Result<Answer> {
    let named_claim = remote.find(&Key::new(Kind::NodeClaim, name)).await?;
    let node_name = named_claim.as_ref().and_then(|claim| claim["status"]["nodeName"].as_str()).unwrap_or(name);
    let (world, mut answer) = (World::load(remote, Pods::On(node_name)).await?, Answer::default());
    let snapshot = &world.snapshot;
    let node = snapshot.nodes().get(&Symbol::from(node_name));
    let claim = node.and_then(|node| snapshot.claim_of(node)).or(snapshot.claims().get(&Symbol::from(name)));
    let Some(claim) = claim else {
        let node = node.ok_or_else(|| BadInput::new(name, "there is no such Node or NodeClaim"))?;
        answer.summary = format!("Node {name} has no NodeClaim, so Fleetwright did not buy it and will not retire it.");
        add_fill(&mut answer, &world, node);
        return Ok(answer);
    };
    let state = match claim.is_retiring() {
        true if claim.blocked_since().is_some() => "is being retired, and its drain is blocked",
        true => "is being retired",
        false if claim.is(Status::INITIALIZED) => "is in service",
        false => "is starting",
    };
    let subject = match node {
        Some(node) => format!("Node {} (NodeClaim {})", node.name, claim.name),
        None => format!("NodeClaim {}", claim.name),
    };
    answer.summary = format!("{subject} of pool {} {state}.", claim.pool.as_deref().unwrap_or("none"));
    let when = claim.created().map(|created| format!("{}, ", relative(created))).unwrap_or_default();
    answer.fact("bought", when + claim.object.annotation(names::REASON).unwrap_or("not by Fleetwright, or by hand"));
    claim::add_progress(&mut answer, &world, claim);
    add_cost(&mut answer, &world, catalog, claim);
    if let Some(node) = node {
        add_fill(&mut answer, &world, node);
    }
    if claim.is_retiring() {
        claim::add_retirement(&mut answer, claim);
    } else {
        add_prospects(&mut answer, claim);
    }
    let pods = node.into_iter().flat_map(|node| snapshot.pods_on(&node.name)).filter(|pod| pod.occupies());
    let blocked = pods.filter_map(|pod| Some((pod, snapshot.blocker(pod, Timestamp::now())?)));
    for (pod, blocker) in blocked.take(BLOCKERS_SHOWN) {
        answer.fact("held by", format!("pod {}: {blocker}", pod.id));
    }
    claim::add_traces(&mut answer, claim);
    answer.add_events(remote, "default", claim.object.metadata.uid.as_deref().unwrap_or_default()).await;
    Ok(answer)
}

fn add_cost(answer: &mut Answer, world: &World, catalog: &Catalog, claim: &Claim) {
    let (snapshot, pools) = (&world.snapshot, world.pools(catalog));
    let estimate = || pools.as_ref()?.bidder(claim.pool.as_ref()?)?.offerings.price_of(&claim.labels);
    let paid = claim.launch_price().map(|price| (price, "at its launch"));
    if let Some((price, basis)) = paid.or_else(|| Some((estimate()?, "by the catalog"))) {
        answer.fact("cost", format!("{price} an hour {basis}, or ${:.2} a month", price.dollars() * HOURS_A_MONTH));
    }
    if let (Some(choice), Some(price)) = (&claim.spot_choice, claim.launch_price())
        && choice.cheapest < price
    {
        let premium = 100.0 * (price.dollars() / choice.cheapest.dollars() - 1.0);
        let why = "to spread the pool over types and zones";
        answer.fact("spot", format!("{premium:.0}% above the cheapest offering for its pods, {why}"));
    }
    let pods = Vec::from_iter(snapshot.occupants_of(claim).cloned());
    if let (Some(pools), Some(pool)) = (&pools, &claim.pool)
        && let Some(nearest) = pools.next_cheaper(snapshot, pool, &claim.labels, &pods)
    {
        answer.fact("cheaper", nearest);
    }
}

fn add_fill(answer: &mut Answer, world: &World, node: &Node) {
    let (mut pods, mut daemons) = (Resources::default(), Resources::default());
    for pod in world.snapshot.pods_on(&node.name) {
        let total = if pod.role == Role::Workload { &mut pods } else { &mut daemons };
        *total += pod.class.requests;
    }
    let share = |(resource, asked): (Resource, i64)| {
        let whole = node.allocatable[resource];
        format!("{:.0}% of {}", 100.0 * asked as f64 / whole.max(1) as f64, resource.describe_rounded(whole))
    };
    answer.fact("pods", amounts(&pods));
    answer.fact("daemons", amounts(&daemons));
    if pods + daemons != Resources::default() {
        answer.fact("fill", Vec::from_iter((pods + daemons).present().map(share)).join(", "));
    }
}

fn add_prospects(answer: &mut Answer, claim: &Claim) {
    match claim.object.status.conditions.get(Status::RETAINED) {
        Some(stay) => answer.fact("stays", format!("{} ({})", stay.message, stay.reason)),
        None if claim.is(Status::INITIALIZED) => answer.fact("stays", "it has not been considered yet"),
        None => {}
    }
    if let Some(drift) = claim.drift() {
        answer.fact("drifted", &drift.message);
    }
    answer.fact("expires", claim.expires_at().map_or("never".to_owned(), relative));
}
