//! The whole auction in one call, for pools whose selectors are taken to match.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Auction, Batch, Bidder, Circumstances, Flexibility, OfferingsByClass, Outcome, Policy, Refusal};
use crate::api;
use crate::catalog::Market;
use crate::labels::Symbol;
use crate::model::{PoolEntry, Snapshot};
use crate::offerings::capacity::Sizing;
use crate::offerings::{Exclusion, Offerings};
use crate::spot::Mix;

pub struct Offline {
    offerings: OfferingsByClass,
    /// Each pool's bidder, or why it has none.
    bidders: BTreeMap<Symbol, Result<Bidder, String>>,
}

impl Offline {
    pub fn new(
        snapshot: &Snapshot,
        market: &Market,
        sizing: Sizing,
        flexibility: impl Fn(&PoolEntry) -> Flexibility,
    ) -> Self {
        let mut by_class = OfferingsByClass::new();
        let mut bidder = |entry: &PoolEntry| {
            let pool = entry.parsed.clone().map_err(|error| error.to_string())?;
            pool.unsupported.as_ref().map_or(Ok(()), |error| Err(error.to_string()))?;
            let name = &pool.class_name;
            let class = snapshot.classes.get(name).ok_or_else(|| format!("EC2NodeClass {name} does not exist"))?;
            api::support::check_class(&class.spec)
                .map_err(|error| format!("EC2NodeClass {name} is not Ready: {error}"))?;
            let build = || Arc::new(Offerings::offline(market, &class.spec, sizing));
            let offerings = by_class.entry(name.clone()).or_insert_with(build).clone();
            Ok(Bidder {
                headroom: pool.limits.less(&snapshot.usage(&pool.name, Some(&offerings))),
                daemons: snapshot.daemons().iter().cloned().collect(),
                exclusions: Vec::new(),
                flexibility: flexibility(entry),
                mix: Mix::of(snapshot, &pool.name, &offerings, |claim| claim.spot_choice.clone()),
                is_provisional: false,
                offerings,
                pool,
            })
        };
        let bidders = snapshot.pools.iter().map(|(name, entry)| {
            (name.clone(), bidder(entry).map_err(|why: String| format!("pool {name} is not Ready: {why}")))
        });
        Self { bidders: bidders.collect(), offerings: by_class }
    }

    /// Why each pool that can launch nothing cannot.
    pub fn idle_pools(&self) -> impl Iterator<Item = &String> {
        self.bidders.values().filter_map(|bidder| bidder.as_ref().err())
    }

    pub fn exclude(&mut self, exclusion: &Exclusion) {
        self.bidders.values_mut().flatten().for_each(|bidder| bidder.exclusions.push(exclusion.clone()));
    }

    /// Decides for every pod in the snapshot that needs a node. The policy's headroom is the cluster's whole limit.
    pub fn plan(self, snapshot: &Snapshot, mut policy: Policy, now: Timestamp) -> Outcome {
        policy.headroom = policy.headroom.less(&snapshot.total_usage(|class| self.offerings.get(class).cloned()));
        let circumstances = Circumstances { now, offerings: self.offerings, ..Circumstances::default() };
        let batch = Batch::new(snapshot, &Vec::from_iter(snapshot.homeless(now).cloned()), &circumstances);
        let mut auction = Auction::new(batch, snapshot, policy);
        let demands = auction.demands();
        for (pool, bidder) in self.bidders {
            let bid = |bidder: Bidder| {
                Bidder { headroom: bidder.headroom.each_min(&policy.headroom), ..bidder }.bid(&demands)
            };
            auction.record_bid(&pool, bidder.map(bid).map_err(Refusal::lasting));
        }
        auction.play_out();
        auction.finish()
    }
}
