//! A cluster in which a plan has been carried out, and its consolidation.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use fleetwright_engine::api::NodeClaimStatus;
use fleetwright_engine::catalog::Market;
use fleetwright_engine::disruption::{DisruptionInput, Findings, PoolSettings, RetainKind, Search, SearchLimits};
use fleetwright_engine::error::decode;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, NamespacedName, Node, Pod, Role};
use fleetwright_engine::schedule::{Bid, OfferingsByClass, PlacementContext, Policy, Purchase};
use jiff::Timestamp;
use serde_json::json;

use crate::cluster::{Cluster, NOW};
use crate::workloads::HOST;

const LONG_AGO: Timestamp = Timestamp::constant(1_799_900_000, 0);

impl Cluster {
    /// Launches the planned nodes, and binds their daemons and the pods to them as planned.
    pub fn launch(mut self, market: &Market) -> anyhow::Result<Self> {
        let pools = self.pools(market);
        for (at, Purchase { pool, node, pods }) in self.plan(pools.clone())?.purchases.into_iter().enumerate() {
            let (name, bidder) = (format!("node-{at}"), pools.bidder(&pool).context("a purchase has no pool")?);
            let offering = bidder.offerings.matching(&node.planned()).minimum().context("a node has no offering")?;
            let labels = node.labels.with(bidder.offerings.labels_of(offering).iter()).with([(HOST, &name)]).to_map();
            let (provider_id, size) = (format!("aws:///{name}"), node.allocatable.to_list::<String>());
            let holds = |kind: &str| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": LONG_AGO});

            let mut claim = node.to_claim(&self.snapshot.pools[&pool].object, &name, &Default::default());
            claim.metadata = decode(&json!({"name": name, "labels": labels, "creationTimestamp": LONG_AGO}))?;
            claim.status = decode(&json!({
                "nodeName": name, "providerID": provider_id, "capacity": size, "allocatable": size,
                "conditions": NodeClaimStatus::READY_WHEN.map(holds),
            }))?;
            self.snapshot.set_claim(&(&name).into(), Some(Arc::new(Claim::of(claim))));
            let object = json!({
                "metadata": {"name": name, "labels": labels}, "spec": {"providerID": provider_id},
                "status": {"capacity": size, "conditions": [holds("Ready")]},
            });
            self.snapshot.set_node(&(&name).into(), Some(Node::of(&decode(&object)?)?));

            let model = Pod::clone(pods.first().context("a node has no pod")?);
            let daemons = bidder.daemons.iter().map(|daemon| Pod {
                id: NamespacedName { name: format!("{}-{at}", daemon.id.name).into(), ..daemon.id.clone() },
                labels: daemon.labels.clone(),
                class: daemon.class.clone().into(),
                role: Role::Daemon(daemon.id.name.clone()),
                ..model.clone()
            });
            for pod in pods.iter().map(|pod| Pod::clone(pod)).chain(daemons) {
                let bound = Pod { node: Some((&name).into()), unschedulable: false, is_ready: true, ..pod };
                self.snapshot.set_pod(&bound.id.clone(), Some(bound), LONG_AGO);
            }
        }
        Ok(self)
    }

    /// Removes one in so many of the pods other than daemons.
    pub fn thinned(mut self, one_in: usize) -> Self {
        let is_workload = |id: &&NamespacedName| self.snapshot.pod(id).is_some_and(|pod| pod.role == Role::Workload);
        for id in Vec::from_iter(self.snapshot.pod_ids().filter(is_workload).step_by(one_in).cloned()) {
            self.snapshot.set_pod(&id, None, LONG_AGO);
        }
        self
    }
}

/// What the controller has at hand when it looks for nodes to retire from the pool `default`.
pub struct Pass {
    input: DisruptionInput,
    bids: BTreeMap<Symbol, Bid>,
}

impl Pass {
    pub fn over(cluster: &Cluster, market: &Market) -> anyhow::Result<Self> {
        let (pool, pools) = (Symbol::from("default"), cluster.pools(market));
        let bidder = pools.bidder(&pool).context("the pool is not Ready")?;
        let offerings = OfferingsByClass([((bidder.pool.class_name.clone(), None), bidder.offerings.clone())].into());
        let input = DisruptionInput {
            impaired: Default::default(),
            snapshot: cluster.snapshot.clone(),
            placement_context: PlacementContext { now: NOW, offerings, ..PlacementContext::default() },
            policy: Policy::default(),
            pool_settings: [(
                pool.clone(),
                PoolSettings {
                    min_savings: 0.05,
                    max_unhealthy: 0.2,
                    replaces_spot_with_spot: true,
                    ..PoolSettings::default()
                },
            )]
            .into(),
            spared: Default::default(),
            ordered: Default::default(),
        };
        Ok(Self { input, bids: [(pool, bidder.clone().bid(&[]))].into() })
    }

    /// A sweep, a survey and a search. Fails unless every node with pods is a candidate.
    pub fn run(&self) -> anyhow::Result<Findings> {
        std::hint::black_box(self.input.sweep());
        let group = self.input.survey().groups.pop().context("the survey has no group")?;
        let kept = group.retain_reasons.values().filter(|stay| stay.kind != RetainKind::Empty);
        anyhow::ensure!(kept.count() == 0, "some nodes are no candidates: {:?}", group.retain_reasons);
        Ok(Search::run(&self.input, &group, &self.bids, &SearchLimits::default()))
    }
}
