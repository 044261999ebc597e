//! A NodePool with its fields parsed, and its limits.

use std::sync::Arc;
use std::time::Duration;

use crate::api::{self, NodePool};
use crate::budgets::Budget;
use crate::error::{FieldError, FieldResult};
use crate::labels::Symbol;
use crate::requirements::{Requirement, Requirements};
use crate::resources::{Resource, Resources};
use crate::taints::Taint;
use crate::{duration, names, quantity};

#[derive(Clone, Debug)]
pub struct PoolEntry {
    pub object: Arc<NodePool>,
    pub parsed: Result<Arc<Pool>, FieldError>,
}

impl PoolEntry {
    pub fn of(mut object: NodePool) -> Self {
        object.metadata.managed_fields = None;
        Self { parsed: Pool::of(&object).map(Arc::new), object: Arc::new(object) }
    }

    /// Marks a static pool as unsupported, unless the feature gate StaticCapacity is on.
    pub fn gated(mut self, allows_static: bool) -> Self {
        if let Ok(pool) = &mut self.parsed
            && pool.replicas.is_some()
            && !allows_static
        {
            Arc::make_mut(pool).unsupported =
                Some(FieldError::new("spec.replicas", "needs the feature gate StaticCapacity"));
        }
        self
    }
}

#[derive(Clone, Debug)]
pub struct Pool {
    pub name: Symbol,
    pub class_name: Symbol,
    pub weight: i32,
    /// The requirements, the template's labels, and the labels that name the pool and its class.
    pub requirements: Requirements,
    pub taints: Vec<Taint>,
    pub limits: Headroom,
    /// The number of nodes of a static pool.
    pub replicas: Option<usize>,
    /// Its `minValues`: by label, how many distinct values a claim must leave EC2 to choose from.
    pub min_values: Vec<(Symbol, usize)>,
    /// `None` is never.
    pub consolidate_after: Option<Duration>,
    pub policy: api::ConsolidationPolicy,
    pub budgets: Vec<Budget>,
    /// What is wrong with its `disruption` block. The pool then disrupts nothing, and goes on launching.
    pub disruption_problem: Option<FieldError>,
    /// The hash of its template.
    pub hash: String,
    /// What Fleetwright does not serve, such as a class of another kind. The pool then launches nothing.
    pub unsupported: Option<FieldError>,
}

impl Pool {
    pub fn of(object: &NodePool) -> Result<Self, FieldError> {
        api::validate::check_pool(object)?;
        let (spec, template) = (&object.spec, &object.spec.template);
        let class_name = &template.spec.node_class_ref.name;
        let mut requirements = api::merge(&template.spec.requirements).under("spec.template.spec")?;
        let own = [(names::NODE_POOL, object.name()), (names::NODE_CLASS, class_name)];
        for (key, value) in template.metadata.labels.iter().map(|(k, v)| (k.as_str(), v.as_str())).chain(own) {
            requirements.add(names::canonical(key), &Requirement::one_of([value]));
        }
        if let Some((key, _)) = requirements.iter().find(|(_, requirement)| !requirement.is_satisfiable()) {
            let problem = format!("the requirements and labels on {key} contradict each other");
            return Err(FieldError::new("spec.template.spec.requirements", problem));
        }
        let min_values = template.spec.requirements.iter().filter_map(|item| {
            let key = names::canonical(&item.key);
            let count = usize::try_from(item.min_values?).ok()?;
            (names::is_offering_label(key) && count > 1).then(|| (key.into(), count))
        });
        let disruption = parse_disruption(object);
        let (consolidate_after, budgets) = disruption.clone().unwrap_or_default();
        Ok(Self {
            name: object.name().into(),
            class_name: class_name.into(),
            weight: spec.weight.unwrap_or(0),
            requirements,
            taints: template.spec.taints.iter().map(Taint::from).collect(),
            limits: Headroom::parse(&spec.limits).under("spec.limits")?,
            replicas: spec.replicas.map(|count| count.try_into().unwrap_or(0)),
            min_values: min_values.collect(),
            consolidate_after,
            policy: spec.disruption.consolidation_policy,
            hash: super::hashes::pool_hash(object),
            budgets,
            disruption_problem: disruption.err(),
            unsupported: api::support::check_class_ref(&template.spec.node_class_ref).under("spec.template.spec").err(),
        })
    }
}

/// Its `consolidateAfter` and its budgets.
fn parse_disruption(pool: &NodePool) -> Result<(Option<Duration>, Vec<Budget>), FieldError> {
    let given = &pool.spec.disruption;
    let wait = duration::parse_or_never(&given.consolidate_after);
    let wait = wait.map_err(|error| FieldError::new("spec.disruption.consolidateAfter", error))?;
    let parse = |(at, budget)| Budget::parse(budget).under(format_args!("spec.disruption.budgets[{at}]"));
    Ok((wait, given.budgets.iter().enumerate().map(parse).collect::<Result<_, _>>()?))
}

/// The capacity that counts against a pool's limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub resources: Resources,
    pub nodes: i64,
}

impl Usage {
    pub fn add_node(&mut self, capacity: Resources) {
        self.resources += capacity;
        self.nodes += 1;
    }
}

/// The capacity that a pool may still launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Headroom {
    pub resources: Resources,
    pub nodes: i64,
}

impl Default for Headroom {
    fn default() -> Self {
        Self::UNLIMITED
    }
}

impl Headroom {
    pub const UNLIMITED: Self = Self { resources: Resources::UNLIMITED, nodes: i64::MAX };

    /// Reads limits, in which `nodes` caps the number of nodes.
    pub fn parse(limits: &api::ResourceList) -> Result<Self, FieldError> {
        let nodes = limits.get("nodes").map(|count| quantity::parse(&count.0, 0)).transpose();
        Ok(Self {
            resources: Resources::UNLIMITED.overlaid(api::amounts(limits))?,
            nodes: nodes.map_err(|error| FieldError::new("nodes", error))?.unwrap_or(i64::MAX),
        })
    }

    pub fn each_min(&self, other: &Self) -> Self {
        Self { resources: self.resources.each_min(&other.resources), nodes: self.nodes.min(other.nodes) }
    }

    pub fn is_limited(&self) -> bool {
        Self::is_limit(self.nodes) || self.limited().next().is_some()
    }

    /// The resources that have a limit.
    pub fn limited(&self) -> impl Iterator<Item = Resource> {
        Resource::ALL.into_iter().filter(|resource| Self::is_limit(self.resources[*resource]))
    }

    /// Subtracts the usage. A resource without a limit stays unlimited, however large a capacity some Node reports.
    pub fn less(&self, usage: &Usage) -> Self {
        let mut resources = self.resources;
        self.limited().for_each(|own| resources[own] = resources[own].saturating_sub(usage.resources[own]));
        Self { resources, nodes: self.nodes - usage.nodes }
    }

    pub fn more(&self, usage: &Usage) -> Self {
        Self { resources: self.resources + usage.resources, nodes: self.nodes.saturating_add(usage.nodes) }
    }

    /// The headroom for replacing nodes with this usage, which is credited back unless a limit is already exceeded.
    pub fn for_replacing(&self, old: &Usage) -> Self {
        let is_over = self.nodes < 0 || self.limited().any(|resource| self.resources[resource] < 0);
        if is_over { *self } else { self.more(old) }
    }

    pub fn allows(&self, capacity: &Resources) -> bool {
        self.nodes > 0 && capacity.fits_in(&self.resources)
    }

    /// Charges a node, if the limits allow it.
    pub fn take(&mut self, capacity: &Resources) -> bool {
        let allowed = self.allows(capacity);
        if allowed {
            *self = self.less(&Usage { resources: *capacity, nodes: 1 });
        }
        allowed
    }

    pub fn give_back(&mut self, capacity: &Resources) {
        *self = self.more(&Usage { resources: *capacity, nodes: 1 });
    }

    /// Whether an amount of headroom comes from a limit, rather than from the lack of one.
    pub fn is_limit(amount: i64) -> bool {
        amount < i64::MAX / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_usage_makes_a_limit_where_there_is_none() {
        let limits = Headroom { resources: Resources::UNLIMITED.with(Resource::Memory, 5), nodes: 3 };
        let left = limits.less(&Usage { resources: Resources::UNLIMITED, nodes: 1 });
        assert_eq!((Vec::from_iter(left.limited()), left.nodes), (vec![Resource::Memory], 2));
        assert!(left.resources[Resource::Memory] < 0);
    }
}
