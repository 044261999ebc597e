//! What the live view shows. Long lists are cut or paged here, so that its size hardly grows with the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_actors::controller::observer::{Observer, ReplicaNote};
use fleetwright_actors::protocol::digest::ActorKind;
use fleetwright_actors::protocol::provisioner::{AuctionNote, WaitingPods};
use fleetwright_actors::runtime::lock;
use fleetwright_engine::api::{ConditionStatus, Conditions, NodeClaimStatus, NodePoolStatus};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Node, PoolEntry, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::price::Price;
use fleetwright_engine::resources::{Resource, Resources};
use fleetwright_engine::spot::Holdings;
use jiff::Timestamp;
use serde::Serialize;

use super::Sources;

const PAGE_SIZE: usize = 50;
const LONGEST_LIST: usize = 50;

/// Which nodes to list.
pub struct Selection {
    filter: String,
    sort: String,
    page: usize,
}

impl Selection {
    pub fn parse(query: &str) -> Self {
        let given: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let text = |key: &str| given.get(key).map(|value| value.to_lowercase()).unwrap_or_default();
        Self { filter: text("filter"), sort: text("sort"), page: text("page").parse().unwrap_or(0) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    cluster: String,
    now: Timestamp,
    problems: Vec<String>,
    node_count: usize,
    pod_count: usize,
    pending_count: usize,
    price_per_hour: Price,
    prices: Vec<(Timestamp, Price)>,
    /// Each node's fuller resource, in percent, the fullest first.
    fills: Vec<u8>,
    pools: Vec<PoolRow>,
    waiting: Part<WaitingPods>,
    auctions: Vec<AuctionNote>,
    drains: Part<Drain>,
    actors: Vec<ActorKind>,
    replicas: Vec<ReplicaNote>,
    nodes: Part<NodeRow>,
}

#[derive(Serialize)]
struct Part<T> {
    rows: Vec<T>,
    total: usize,
    page: usize,
    pages: usize,
}

impl<T> Part<T> {
    fn of(all: Vec<T>, size: usize, page: usize) -> Self {
        let (total, pages) = (all.len(), all.len().div_ceil(size).max(1));
        let page = page.min(pages - 1);
        Self { rows: all.into_iter().skip(page * size).take(size).collect(), total, page, pages }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeRow {
    name: Symbol,
    pool: Symbol,
    offering: String,
    state: &'static str,
    pods: usize,
    /// Requests, as shares of what is allocatable.
    cpu: f64,
    memory: f64,
    price_per_hour: Option<Price>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PoolRow {
    name: String,
    nodes: usize,
    price_per_hour: Price,
    spot_shares: Vec<(Symbol, f64)>,
    problems: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Drain {
    node: Symbol,
    cause: String,
    since: Option<Timestamp>,
    pods_left: usize,
    blocker: Option<String>,
}

impl Overview {
    pub fn of(sources: &Sources, waiting: Option<Vec<WaitingPods>>, selection: &Selection) -> Self {
        let (controller, snapshot, now) = (&sources.controller, &sources.controller.snapshot(), Timestamp::now());
        let booting = snapshot.claims().values().filter(|claim| snapshot.node_of(claim).is_none());
        let row = |node, claim| NodeRow::of(controller, snapshot, node, claim);
        let joined = snapshot.nodes().values().map(|node| row(Some(&**node), snapshot.claim_of(node)));
        let mut nodes = Vec::from_iter(joined.chain(booting.map(|claim| row(None, Some(claim)))));
        let mut fills = Vec::from_iter(nodes.iter().map(|node| (100.0 * node.fill()).round() as u8));
        fills.sort_by(|a, b| b.cmp(a));
        let (node_count, price_per_hour) = (nodes.len(), nodes.iter().filter_map(|node| node.price_per_hour).sum());
        nodes.retain(|node| {
            let text = format!("{} {} {} {}", node.name, node.pool, node.offering, node.state).to_lowercase();
            selection.filter.split_whitespace().all(|word| text.contains(word))
        });
        match selection.sort.as_str() {
            "name" => nodes.sort_by(|a, b| a.name.cmp(&b.name)),
            "fill" => nodes.sort_by(|a, b| a.fill().total_cmp(&b.fill())),
            _ => nodes.sort_by_key(|node| std::cmp::Reverse(node.price_per_hour)),
        }
        let deleting = snapshot.deleting_claims().filter_map(|name| snapshot.claims().get(name));
        let mut drains = Vec::from_iter(deleting.filter_map(|claim| Drain::of(snapshot, claim, now)));
        drains.sort_by_key(|drain| (drain.blocker.is_none(), drain.since));
        let problems = [
            (!controller.is_ready()).then(|| "The controller has not synced yet.".to_owned()),
            waiting.is_none().then(|| match controller.rival() {
                _ if controller.is_shadow() => "This is shadow mode: another controller does the work.".to_owned(),
                Some(rival) => format!("Another controller has the leader Lease, so Fleetwright does not act: {rival}"),
                None if controller.is_leading() => "The provisioner does not answer.".to_owned(),
                None => "No leader has been heard from.".to_owned(),
            }),
            lock(&sources.settings_problem).as_ref().map(|why| format!("The settings file is not in force: {why}")),
        ];
        Self {
            cluster: controller.cluster_name().to_owned(),
            problems: problems.into_iter().flatten().chain(sources.stalls()).collect(),
            pod_count: snapshot.pod_count(),
            pending_count: snapshot.pending().len(),
            prices: lock(&sources.prices).iter().copied().chain([(now, price_per_hour)]).collect(),
            pools: snapshot.pools.iter().map(|(name, entry)| PoolRow::of(controller, snapshot, name, entry)).collect(),
            waiting: Part::of(waiting.unwrap_or_default(), LONGEST_LIST, 0),
            auctions: controller.auctions(),
            drains: Part::of(drains, LONGEST_LIST, 0),
            actors: controller.actors(),
            replicas: controller.replicas(),
            nodes: Part::of(nodes, PAGE_SIZE, selection.page),
            now,
            node_count,
            price_per_hour,
            fills,
        }
    }
}

impl NodeRow {
    fn of(controller: &Observer, snapshot: &Snapshot, node: Option<&Node>, claim: Option<&Arc<Claim>>) -> Self {
        let labels = node.map(|node| &node.labels).or(claim.map(|claim| &claim.labels));
        let label = |key| labels.and_then(|labels| labels.get(key));
        let pods = Vec::from_iter(node.into_iter().flat_map(|node| snapshot.pods_on(&node.name)));
        let requests: Resources = pods.iter().map(|pod| pod.class.requests).sum();
        let share =
            |resource| node.map_or(0.0, |node| requests[resource] as f64 / node.allocatable[resource].max(1) as f64);
        let state = match claim {
            None => "not managed",
            Some(claim) if claim.is_retiring() => "retiring",
            Some(claim) if claim.provider_id().is_none() => "launching",
            Some(claim) if !claim.is(NodeClaimStatus::INITIALIZED) => "booting",
            Some(_) if !node.is_some_and(Node::is_ready) => "not Ready",
            Some(claim) if claim.drift().is_some() => "drifted",
            Some(claim) if claim.is_empty() => "empty",
            Some(_) => "running",
        };
        let offering = [names::INSTANCE_TYPE, names::CAPACITY_TYPE, names::ZONE].into_iter().filter_map(label);
        Self {
            name: node.map(|node| &node.name).or(claim.map(|claim| &claim.name)).cloned().unwrap_or_default(),
            pool: label(names::NODE_POOL).cloned().unwrap_or_default(),
            offering: Vec::from_iter(offering.map(Symbol::as_str)).join(" · "),
            state,
            pods: pods.len(),
            cpu: share(Resource::Cpu),
            memory: share(Resource::Memory),
            price_per_hour: claim.and_then(|claim| controller.price_of(claim)),
        }
    }

    fn fill(&self) -> f64 {
        self.cpu.max(self.memory).min(1.0)
    }
}

impl PoolRow {
    fn of(controller: &Observer, snapshot: &Snapshot, name: &Symbol, entry: &PoolEntry) -> Self {
        let (pool, conditions) = (&entry.object, &entry.object.status.conditions);
        let offerings = controller.offerings(&pool.spec.template.spec.node_class_ref.name, Some(name));
        let holdings = offerings.map(|(offerings, _)| Holdings::of(snapshot, name, &offerings)).unwrap_or_default();
        let bad_when = [
            (Conditions::READY, ConditionStatus::False),
            (NodePoolStatus::LAUNCHES_HEALTHY, ConditionStatus::False),
            (NodePoolStatus::ALL_SETTINGS_APPLIED, ConditionStatus::False),
            (NodePoolStatus::SPOT_DIVERSIFIED, ConditionStatus::False),
            (NodePoolStatus::DISRUPTION_PAUSED, ConditionStatus::True),
        ];
        let problem =
            |(kind, bad)| conditions.get(kind).filter(|found| found.status == bad).map(|found| found.message.clone());
        Self {
            name: name.to_string(),
            nodes: snapshot.claims_of(name).count(),
            price_per_hour: snapshot.claims_of(name).filter_map(|claim| controller.price_of(claim)).sum(),
            spot_shares: holdings.shares().into_iter().map(|(kind, share)| (kind.clone(), share)).collect(),
            problems: bad_when.into_iter().filter_map(problem).collect(),
        }
    }
}

impl Drain {
    fn of(snapshot: &Snapshot, claim: &Claim, now: Timestamp) -> Option<Self> {
        let node = snapshot.node_of(claim)?;
        let blocker = claim.blocked_since().and(claim.object.status.conditions.get(NodeClaimStatus::DRAINED));
        Some(Self {
            node: node.name.clone(),
            cause: claim.end_cause(now).name().to_owned(),
            since: claim.deleted_at(),
            pods_left: snapshot.pods_on(&node.name).filter(|pod| pod.occupies()).count(),
            blocker: blocker.map(|found| found.message.clone()),
        })
    }
}
