//! Turns a pool's packed nodes into NodeClaims.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::NodeClaim;
use fleetwright_engine::health::{Scope, Stage};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{BoughtFor, Claim, Headroom, NamespacedName, Pod, Replacement, Snapshot, hashes};
use fleetwright_engine::names;
use fleetwright_engine::schedule::{Demand, NewNode, Packing, Purchase};
use tracing::{Instrument, Span};

use super::{Handles, PoolActor};
use crate::clients::annotations_of;
use crate::ports::cluster::{ClusterError, Key, Kind};
use crate::protocol::shard::Shard;
use crate::protocol::{Accepted, Allowance, Change, NoBid, Planning};
use crate::runtime::{Backoff, Ctx};
use crate::settings::Retry;
use crate::telemetry::{meters, trace};

/// A claim that could not be created for this long is given up, since its pods may have gone or found room meanwhile.
const PLAN_HOLDS_FOR: Duration = Duration::from_secs(20);
/// How often a created claim that the watch has not shown is looked for.
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);

/// What the pool's limits and the cluster's leave. `None` if its claims cannot be sized.
fn headroom(
    planning: &Planning,
    mut snapshot: Snapshot,
    pool: &Symbol,
    replacement: Option<&Replacement>,
) -> Option<Headroom> {
    let pool = snapshot.pools.get(pool)?.parsed.clone().ok()?;
    let class_offerings = planning.offerings.of_pool(&pool.class_name, Some(&pool.name))?;
    // The nodes that a move replaces are being retired, and so count against no limit that their successors meet.
    if let Some(replacement) = replacement {
        let others = planning.disruption_input(snapshot.clone(), |_| None).being_replaced();
        for old in replacement.claims.iter().map(Symbol::from).chain(others) {
            snapshot.forget_node_of(&old);
        }
    }
    let usage = snapshot.usage(&pool.name, Some(&class_offerings.offerings));
    Some(pool.limits.less(&usage).each_min(&planning.cluster_headroom(&snapshot)))
}

impl PoolActor {
    /// The limits are counted on the cluster as it is when the pool's turn at the ledger has come.
    pub(super) fn allowance(&self, replacement: Option<Arc<Replacement>>) -> impl Future<Output = Allowance> + use<> {
        let (handles, name) = (self.handles.clone(), self.name.clone());
        async move {
            let count = async || {
                let (planning, snapshot) = (handles.planning.clone(), handles.planned.deferred_snapshot());
                let left = handles.compute.run(move || headroom(&planning, snapshot(), &name, replacement.as_deref()));
                left.await.unwrap_or(Headroom { nodes: 0, ..Headroom::UNLIMITED })
            };
            handles.ledger.allowance(count).await
        }
    }

    /// Keeps the nodes that the limits and suspensions allow as they are now, and plans a claim for each.
    pub(super) fn accept(
        &mut self,
        allowance: Allowance,
        mut packing: Packing,
        demands: &[Demand],
        examples: &[Option<NamespacedName>],
    ) -> Accepted {
        let bought_for = |node: &NewNode| {
            let real = node.pods.iter().filter(|(at, _)| !demands[*at].is_virtual());
            real.flat_map(|(at, count)| demands[*at].classes(*count)).collect()
        };
        let reason = |node: &NewNode| {
            let like = |(at, count): &(usize, u32)| Some(format!("{count} like {}", examples.get(*at)?.as_ref()?));
            match Vec::from_iter(node.pods.iter().filter_map(like)) {
                pods if pods.is_empty() => "as a replica of its static pool".to_owned(),
                pods => format!("for pods that had no node: {}", some_of(&pods)),
            }
        };
        let wanted: Vec<_> = packing.nodes.iter().map(|node| (node, bought_for(node), reason(node))).collect();
        match self.claim(allowance, &wanted, None) {
            Ok(names) => {
                let mut kept = names.iter();
                packing.nodes.retain(|_| kept.next().is_some_and(Option::is_some));
                Accepted { packing, claims: names.into_iter().flatten().collect() }
            }
            Err(no_bid) => Accepted::nothing(no_bid),
        }
    }

    pub(super) fn replace(
        &mut self,
        allowance: Allowance,
        purchases: &[Purchase],
        replacement: &Replacement,
    ) -> Vec<Symbol> {
        let reason = format!("to replace {} ({})", some_of(&replacement.claims), replacement.cause.name());
        let snapshot = self.handles.view.snapshot();
        // A trial may have given a pod further rules, and so another class.
        let class = |pod: &Arc<Pod>| (snapshot.pod(&pod.id).unwrap_or(pod).class.key(), 1);
        let bought_for = |own: &Purchase| own.pods.iter().filter(|pod| !pod.is_virtual()).map(class).collect();
        let wanted: Vec<_> = purchases.iter().map(|own| (&own.node, bought_for(own), reason.clone())).collect();
        self.claim(allowance, &wanted, Some(replacement)).unwrap_or_default().into_iter().flatten().collect()
    }

    /// Takes each node with why it is wanted. Returns the name of its claim, if it got one.
    fn claim(
        &mut self,
        mut allowance: Allowance,
        wanted: &[(&NewNode, BoughtFor, String)],
        replacement: Option<&Replacement>,
    ) -> Result<Vec<Option<Symbol>>, NoBid> {
        let (handles, snapshot, now) = (self.handles.clone(), self.handles.view.snapshot(), self.handles.clock.now());
        let (_, class_offerings) = self.supply(&snapshot)?;
        let scope_of = |node: &NewNode| Scope::of_node(node, &class_offerings.offerings);
        if replacement.is_some() {
            // A part of a move would be bought in vain, so it is allowed as a whole, and counts as one trial.
            let mut left = allowance.headroom();
            for (node, ..) in wanted {
                if !left.allows(&node.charge) || !self.health.allows(&scope_of(node), now) {
                    return Ok(Vec::new());
                }
                left.take(&node.charge);
            }
        }
        let max_batch = handles.settings.get().launcher.max_batch;
        let (shards, term) =
            handles.ownership.read(|own| (own.shards_for(wanted.len(), max_batch, now), own.leader_term));
        let mut booked = Vec::new();
        for ((node, bought_for, reason), shard) in wanted.iter().zip(shards) {
            let name = self.fresh_name(shard, &snapshot);
            booked.push(allowance.book(&node.charge, || {
                if !self.health.admit(&name, || scope_of(node), now) && replacement.is_none() {
                    return None;
                }
                let span = trace::child!(
                    "claim",
                    fleetwright.nodeclaim = name.as_str(),
                    fleetwright.nodepool = self.name.as_str(),
                    fleetwright.pods = bought_for.pods() as i64,
                    fleetwright.price_per_hour = node.price.dollars(),
                    "host.type" = node.instance_types[0].as_str(),
                );
                let mut claim = node.to_claim(&snapshot.pools[&self.name].object, &name, bought_for);
                let annotations = claim.metadata.annotations.get_or_insert_default();
                annotations.extend(hashes::CLASS.annotations(&class_offerings.hash));
                annotations.extend(annotations_of([
                    (names::REPLACES, replacement.map(|own| serde_json::json!(own).to_string())),
                    (names::LEADER_TERM, term.map(|term| term.to_string())),
                    (names::REASON, Some(reason.clone())),
                    (names::TRACE, handles.tracer.traceparent(&span)),
                ]));
                self.claim_spans.insert(name.clone(), span);
                Some(Claim::of(claim))
            }));
        }
        Span::current().record("fleetwright.nodes", booked.iter().flatten().count() as i64);
        Ok(booked)
    }

    fn fresh_name(&self, shard: Shard, snapshot: &Snapshot) -> Symbol {
        loop {
            let name = Symbol::from(format!("{}-{}", self.name, self.handles.random.name(5)));
            let is_taken = || snapshot.claims().contains_key(&name) || self.handles.ledger.get(&name).is_some();
            if Shard::of(&name) == shard && !is_taken() {
                return name;
            }
        }
    }

    /// Starts creating the planned claims, among them any that a panic left behind.
    pub(super) fn create_planned(&mut self, ctx: &mut Ctx<'_, Self>) {
        for claim in self.handles.ledger.claims() {
            let name = claim.name.clone();
            if !self.creating.insert(name.clone()) {
                continue;
            }
            let span = self.claim_spans.remove(&name).unwrap_or_else(Span::none);
            ctx.perform(create(self.handles.clone(), claim, span), move |pool, (), _| _ = pool.creating.remove(&name));
        }
    }
}

/// The first few, and the number of the others.
fn some_of(all: &[String]) -> String {
    const NAMED: usize = 5;
    let more = if all.len() > NAMED { format!(" and {} more", all.len() - NAMED) } else { String::new() };
    all[..all.len().min(NAMED)].join(", ") + &more
}

fn count_creation(claim: &Claim) {
    let reason =
        claim.replacement.as_ref().map_or("provisioned", |replacement| meters::reason_label(replacement.cause));
    let pool = claim.pool.clone().unwrap_or_default();
    let relaxed = claim.object.annotation(names::MIN_VALUES_RELAXED).unwrap_or("false");
    metrics::counter!(meters::CLAIMS_CREATED, "reason" => reason, "nodepool" => pool.to_string(), "min_values_relaxed" => relaxed.to_owned()).increment(1);
}

/// Ends when the claim is no longer planned: the index has it, or it is known not to exist.
async fn create(handles: Rc<Handles>, claim: Arc<Claim>, mut span: Span) {
    let (mut backoff, mut exists, planned_at) = (Backoff::default(), false, handles.clock.now());
    while handles.ledger.get(&claim.name).is_some() {
        let only_looks = exists || handles.clock.since(planned_at) > PLAN_HOLDS_FOR;
        let result = match only_looks {
            false => handles.kube.create(Kind::NodeClaim, &claim.object).instrument(span.clone()).await.map(drop),
            true => handles.kube.get::<NodeClaim>(&Key::new(Kind::NodeClaim, &claim.name)).await.map(drop),
        };
        let wait = match result {
            // The name is this pool's own, so a conflict is an earlier try whose answer was lost.
            Ok(()) | Err(ClusterError::Conflict(_)) => {
                if !std::mem::replace(&mut exists, true) {
                    count_creation(&claim);
                }
                span = Span::none();
                RECHECK_INTERVAL
            }
            Err(error) if error.is_transient() => backoff.next_delay(Retry::USUAL),
            Err(error) => {
                if !only_looks {
                    trace::fail(&span, &error.code());
                    let _in_its_trace = span.enter();
                    let message = format!("the API server refused the NodeClaim: {error}");
                    handles.reporter.failure(&claim, Stage::Launch, message);
                }
                handles.ledger.drop_plan(&claim.name);
                return handles.changes.announce(Change::PlanDropped);
            }
        };
        tokio::time::sleep(wait).await;
    }
}
