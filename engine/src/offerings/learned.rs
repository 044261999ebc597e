//! What real nodes have reported, in place of the estimates.

use std::collections::BTreeMap;

use super::capacity::Sizing;
use crate::api::NodeClassSpec;
use crate::catalog::{InstanceType, Market};
use crate::labels::Symbol;
use crate::model::{Claim, Node, Storage};
use crate::names;
use crate::resources::{Resource, Resources};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Report {
    memory: i64,
    allocatable: Resources,
}

/// By instance type, the least that its nodes have reported.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Learned(BTreeMap<Symbol, Report>);

impl Learned {
    /// Replaces what is known of each type that has a node now. Other types keep their last report.
    ///
    /// Returns the types that have one.
    pub fn observe<'a>(
        &mut self,
        nodes: impl Iterator<Item = (&'a Claim, &'a Node)>,
        storage: &Storage,
    ) -> Vec<Symbol> {
        let driver = Symbol::from(names::EBS_DRIVER);
        let mut fresh = BTreeMap::<Symbol, Report>::new();
        for (claim, node) in nodes.filter(|(_, node)| node.capacity[Resource::Memory] > 0) {
            let Some(kind) = claim.labels.get(names::INSTANCE_TYPE) else { continue };
            let attachments = storage.limits.get(&node.name).and_then(|limits| limits.get(&driver));
            let allocatable =
                node.allocatable.with(Resource::EbsVolumes, attachments.map_or(i64::MAX, |limit| (*limit).into()));
            let seen = Report { memory: node.capacity[Resource::Memory], allocatable };
            let least = fresh.entry(kind.clone()).or_insert(seen);
            *least = Report {
                memory: least.memory.min(seen.memory),
                allocatable: least.allocatable.each_min(&seen.allocatable),
            };
        }
        let seen = fresh.keys().cloned().collect();
        self.0.extend(fresh);
        seen
    }

    /// Drops a type's report, and returns whether there was one.
    pub fn forget(&mut self, kind: &Symbol) -> bool {
        self.0.remove(kind).is_some()
    }

    /// Whether a node has less to give than `expected`.
    pub fn falls_short(node: &Node, expected: &Resources) -> bool {
        node.capacity[Resource::Memory] > 0
            && Resource::BASIC.iter().any(|r| (1..expected[*r]).contains(&node.allocatable[*r]))
    }

    /// A type's capacity and its allocatable part.
    pub(super) fn size(
        &self,
        kind: &InstanceType,
        class: &NodeClassSpec,
        sizing: &Sizing,
        market: &Market,
    ) -> (Resources, Resources) {
        let Some(report) = self.0.get(&Symbol::from(&kind.name)) else {
            return sizing.of(
                kind,
                class,
                Some(sizing.estimated_memory(kind) - self.likely_shortfall(kind, sizing, market)),
            );
        };
        let (capacity, mut allocatable) = sizing.of(kind, class, Some(report.memory));
        for resource in Resource::BASIC.into_iter().filter(|resource| report.allocatable[*resource] > 0) {
            allocatable[resource] = allocatable[resource].min(report.allocatable[resource]);
        }
        if report.allocatable[Resource::EbsVolumes] < i64::MAX {
            allocatable[Resource::EbsVolumes] = report.allocatable[Resource::EbsVolumes];
        }
        (capacity, allocatable)
    }

    /// If the seen type of the nearest size had less memory than estimated, this one is expected to as well.
    ///
    /// The shortfall scales up to twice that size only, so that a tiny node's fixed costs do not shrink huge ones.
    /// It is at most half, so that one broken node rules out no other type.
    fn likely_shortfall(&self, kind: &InstanceType, sizing: &Sizing, market: &Market) -> i64 {
        let seen = self.0.iter().filter_map(|(name, report)| {
            let other = market.instance_type(name)?;
            Some((
                f64::from(kind.memory_mib) / f64::from(other.memory_mib.max(1)),
                sizing.estimated_memory(other) - report.memory,
            ))
        });
        let nearest = seen.min_by(|a, b| a.0.ln().abs().total_cmp(&b.0.ln().abs()).then(b.1.cmp(&a.1)));
        let scaled = nearest.map_or(0, |(ratio, shortfall)| (shortfall.max(0) as f64 * ratio.min(2.0)).ceil() as i64);
        scaled.min(sizing.estimated_memory(kind) / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Catalog;

    #[test]
    fn a_node_that_reports_next_to_no_memory_leaves_other_types_half_of_theirs() {
        let (market, sizing) = (Catalog::built_in().market("us-east-1").unwrap(), Sizing::default());
        let learned = Learned([("m5.large".into(), Report { memory: 1, allocatable: Resources::default() })].into());
        let other = market.instance_type("m6i.large").unwrap();
        assert_eq!(learned.likely_shortfall(other, &sizing, &market), sizing.estimated_memory(other) / 2);
    }
}
