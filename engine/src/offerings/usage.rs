//! What claims count against limits. Until a claim has an instance, that depends on the offerings that it allows.

use std::sync::Arc;

use super::{NodeType, Offerings};
use crate::labels::Symbol;
use crate::model::{Claim, Snapshot, Usage};
use crate::names;
use crate::resources::Resources;

impl Claim {
    /// The instance types that EC2 may launch for the claim.
    pub fn possible_types<'a>(&self, offerings: &'a Offerings) -> Vec<&'a NodeType> {
        match self.requirements.listed(names::INSTANCE_TYPE) {
            Some(listed) => listed.iter().filter_map(|name| offerings.node_type(name)).collect(),
            None => offerings.matching(&self.requirements).ones().map(|at| offerings.type_of(at)).collect(),
        }
    }
}

impl Snapshot {
    /// What counts against the cluster's limits: all pools together.
    pub fn total_usage(&self, offerings_of: impl Fn(&Symbol) -> Option<Arc<Offerings>>) -> Usage {
        self.pool_names().iter().fold(Usage::default(), |total, pool| {
            let class = self.claims_of(pool).next().map(|claim| Symbol::from(claim.class_name()));
            let own = self.usage(pool, class.as_ref().and_then(&offerings_of).as_deref());
            Usage { resources: total.resources + own.resources, nodes: total.nodes + own.nodes }
        })
    }

    /// What counts against a pool's limits. A claim without an instance counts as the largest it may become.
    pub fn usage(&self, pool: &Symbol, offerings: Option<&Offerings>) -> Usage {
        let mut usage = Usage::default();
        for claim in self.claims_of(pool) {
            if claim.provider_id().is_none() {
                // It counts even while it is being deleted, as its launch may yet turn out to have succeeded.
                let types = offerings.map(|offerings| claim.possible_types(offerings)).unwrap_or_default();
                usage.add_node(types.iter().fold(Resources::default(), |most, kind| most.each_max(&kind.capacity)));
            } else if !claim.is_deleting() {
                let reported = self.node_of(claim).map_or(claim.capacity, |node| node.capacity);
                usage.add_node(reported.each_max(&claim.capacity));
            }
        }
        self.unclaimed_nodes_of(pool).for_each(|node| usage.add_node(node.capacity));
        usage
    }
}
