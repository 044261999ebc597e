//! The whole auction in one call, with no actors.

use std::collections::BTreeMap;
use std::sync::Arc;

use internment::ArcIntern;
use jiff::Timestamp;

use super::{
    Auction, Batch, Bidder, BidderInputs, Demand, Flexibility, OfferingsByClass, Outcome, PendingClass,
    PlacementContext, Policy, Purchase, Refusal, RefusalReason, Verdict,
};
use crate::api::NodeClass;
use crate::catalog::Market;
use crate::labels::{Labels, Symbol};
use crate::model::{Claim, Headroom, Pod, Pool, PoolEntry, Snapshot};
use crate::offerings::Offerings;
use crate::offerings::capacity::Sizing;
use crate::offerings::overlays::{OverlaySet, Overlays};

/// Several times what a cluster can hold.
const MOST_STATIC_NODES: usize = 20_000;

#[derive(Clone)]
pub struct Planner {
    context: PlacementContext,
    pub overlays: Overlays,
    /// Each pool's bidder, or why it has none.
    bidders: BTreeMap<Symbol, Result<Bidder, RefusalReason>>,
}

impl Planner {
    /// With the classes' selectors taken to match.
    pub fn new(
        snapshot: &Snapshot,
        market: &Market,
        sizing: Sizing,
        now: Timestamp,
        flexibility: impl Fn(&PoolEntry) -> Flexibility,
    ) -> Self {
        let offerings_of = |class: &NodeClass, overlay_set: &OverlaySet| {
            Offerings::unresolved(market, &class.spec, sizing, overlay_set)
        };
        Self::with(snapshot, market, offerings_of, |name, supply| {
            let (pool, offerings) = supply?;
            let inputs = BidderInputs::new(now, flexibility(&snapshot.pools[name]));
            Ok(Bidder::new(snapshot, pool, offerings, inputs))
        })
    }

    /// `bidder_of` is given each pool's name, with the pool and its offerings or the reason why it is not Ready.
    pub fn with(
        snapshot: &Snapshot,
        market: &Market,
        offerings_of: impl Fn(&NodeClass, &OverlaySet) -> Offerings,
        bidder_of: impl Fn(&Symbol, Result<(Arc<Pool>, Arc<Offerings>), RefusalReason>) -> Result<Bidder, RefusalReason>,
    ) -> Self {
        let (mut by_class, overlays) = (OfferingsByClass::default(), Overlays::of(snapshot, market));
        let mut supply_of = |entry: &PoolEntry| -> Result<_, String> {
            let pool = entry.parsed.clone().map_err(|error| error.to_string())?;
            pool.unsupported.as_ref().map_or(Ok(()), |error| Err(error.to_string()))?;
            let name = &pool.class_name;
            let class = snapshot.classes.get(name).ok_or_else(|| format!("EC2NodeClass {name} does not exist"))?;
            let overlay_set = overlays.overlay_set(name, Some(&pool));
            let key = (name.clone(), (overlay_set != overlays.overlay_set(name, None)).then(|| pool.name.clone()));
            let build = || Arc::new(offerings_of(class, &overlay_set));
            let offerings = by_class.0.entry(key).or_insert_with(build).clone();
            Ok((pool, offerings))
        };
        let bidders = snapshot.pools.iter().map(|(name, entry)| {
            let supply = supply_of(entry).map_err(|why| RefusalReason::PoolNotReady { pool: name.clone(), why });
            (name.clone(), bidder_of(name, supply))
        });
        let bidders = bidders.collect();
        let extensions = overlays.extensions.clone();
        let context = PlacementContext { offerings: by_class, extensions, ..PlacementContext::default() };
        Self { context, overlays, bidders }
    }

    /// Why each pool that can launch nothing cannot.
    pub fn idle_pools(&self) -> impl Iterator<Item = &RefusalReason> {
        self.bidders.values().filter_map(|bidder| bidder.as_ref().err())
    }

    pub fn bidder(&self, pool: &Symbol) -> Option<&Bidder> {
        self.bidders.get(pool)?.as_ref().ok()
    }

    fn headroom(&self, snapshot: &Snapshot, policy: &Policy) -> Headroom {
        let offerings = &self.context.offerings.0;
        policy.headroom.less(&snapshot.total_usage(|class| offerings.get(&(class.clone(), None)).cloned()))
    }

    /// One demand for a node that holds all the pods, if any node could.
    fn demand_of(&self, snapshot: &Snapshot, pods: &[Arc<Pod>]) -> Option<Demand> {
        let batch = Batch::unplaced(snapshot, pods, &self.context);
        let as_one = |own: Demand| Demand { requests: own.requests.times(own.count), count: 1, ..own };
        let whole = batch.classes.iter().map(PendingClass::demand).map(as_one);
        whole.reduce(|all, own| Demand {
            requests: all.requests + own.requests,
            placement: ArcIntern::new(all.placement.within(&own.placement.terms)),
            ..all
        })
    }

    /// What each pool makes of the pod by itself. There are none for a pod that no node would do for.
    pub fn verdicts(&self, snapshot: &Snapshot, pod: &Arc<Pod>, policy: &Policy) -> BTreeMap<Symbol, Verdict> {
        let Some(demand) = self.demand_of(snapshot, std::slice::from_ref(pod)) else { return BTreeMap::new() };
        let headroom = self.headroom(snapshot, policy);
        let verdict = |pool: &Symbol, bidder: &Result<Bidder, RefusalReason>| match bidder {
            Err(why) => Verdict::Idle(why.clone()),
            Ok(bidder) if bidder.pool.replicas.is_some() => {
                Verdict::Idle(RefusalReason::StaticPool { pool: pool.clone() })
            }
            Ok(bidder) => Bidder { headroom: bidder.headroom.each_min(&headroom), ..bidder.clone() }.verdict(&demand),
        };
        self.bidders.iter().map(|(pool, bidder)| (pool.clone(), verdict(pool, bidder))).collect()
    }

    /// Whether the pool has an offering that holds the daemons, however much of its limits is used. `None` if there is no such pool.
    pub fn verdict_on_empty_node(&self, pool: &Symbol) -> Option<Verdict> {
        Some(match self.bidders.get(pool)? {
            Ok(bidder) => {
                Bidder { headroom: bidder.pool.limits, ..bidder.clone() }.verdict(&Demand::for_empty_nodes(1))
            }
            Err(why) => Verdict::Idle(why.clone()),
        })
    }

    /// Of the pool's offerings that are cheaper than a node, the one that comes nearest to holding these pods.
    pub fn next_cheaper(&self, snapshot: &Snapshot, pool: &Symbol, node: &Labels, pods: &[Arc<Pod>]) -> Option<String> {
        let bidder = self.bidder(pool)?;
        let (offering, lacks) =
            bidder.nearest(&self.demand_of(snapshot, pods)?, Some(bidder.offerings.price_of(node)?))?;
        Some(format!("{offering} {}", if lacks.is_empty() { "would hold its pods" } else { &lacks }))
    }

    /// Decides for every pod in the snapshot that needs a node. The policy's headroom is the cluster's whole limit.
    pub fn plan(mut self, snapshot: &Snapshot, mut policy: Policy, now: Timestamp) -> Outcome {
        policy.headroom = self.headroom(snapshot, &policy);
        let mut snapshot = snapshot.clone();
        let mut fixed = self.fill_static_pools(&mut snapshot, &mut policy);
        let context = PlacementContext { now, ..self.context };
        let batch = Batch::new(&snapshot, &Vec::from_iter(snapshot.homeless(now).cloned()), &context);
        let mut auction = Auction::new(batch, &snapshot, policy);
        let demands = auction.demands();
        for (pool, bidder) in self.bidders {
            let bid = |bidder: Bidder| match bidder.pool.replicas {
                Some(_) => Err(Refusal::lasting(RefusalReason::StaticPool { pool: pool.clone() })),
                None => Ok(Bidder { headroom: bidder.headroom.each_min(&policy.headroom), ..bidder }.bid(&demands)),
            };
            auction.record_bid(&pool, bidder.map_err(Refusal::lasting).and_then(bid));
        }
        auction.run_to_end();
        let mut outcome = auction.finish();
        outcome.existing.retain_mut(|placed| {
            let purchase = placed.host.claim.as_ref().and_then(|claim| fixed.get_mut(claim));
            purchase.map(|purchase| purchase.pods.append(&mut placed.pods)).is_none()
        });
        outcome.purchases.extend(fixed.into_values());
        outcome
    }

    /// Buys the nodes that static pools lack, and enters each as a claim, by which it is returned.
    fn fill_static_pools(&mut self, snapshot: &mut Snapshot, policy: &mut Policy) -> BTreeMap<Symbol, Purchase> {
        let mut bought = BTreeMap::new();
        for (pool, bidder) in self.bidders.iter_mut().filter_map(|(pool, bidder)| Some((pool, bidder.as_mut().ok()?))) {
            let Some(replicas) = bidder.pool.replicas else { continue };
            let lacking = replicas.saturating_sub(snapshot.usage(pool, None).nodes as usize).min(MOST_STATIC_NODES);
            bidder.headroom = bidder.headroom.each_min(&policy.headroom);
            for node in bidder.pack(&[Demand::for_empty_nodes(lacking as u32)]).nodes {
                let name = Symbol::from(format!("{pool} {}", bought.len()));
                let claim = Claim::of(node.to_claim(&snapshot.pools[pool].object, &name, &Default::default()));
                policy.headroom.take(&node.charge);
                snapshot.set_claim(&name, Some(Arc::new(claim)));
                bought.insert(name, Purchase { pool: pool.clone(), node, pods: Vec::new() });
            }
        }
        bought
    }
}
