//! A NodeClaim with its fields parsed.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ClassKey, EndCause, Node, Pod, Replacement};
use crate::api::{self, NodeClaim, NodeClaimStatus};
use crate::error::{FieldError, FieldResult};
use crate::extensions::{self, Extended};
use crate::labels::{Labels, Symbol};
use crate::price::Price;
use crate::requirements::{Requirement, Requirements};
use crate::resources::{Resource, Resources};
use crate::taints::Taint;
use crate::{duration, names};

/// How many pods of each class a claim was bought for. It is stored as `KEY=COUNT,…`, with keys in hex.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BoughtFor(pub BTreeMap<ClassKey, u32>);

impl FromIterator<(ClassKey, u32)> for BoughtFor {
    fn from_iter<I: IntoIterator<Item = (ClassKey, u32)>>(counts: I) -> Self {
        let mut all = Self::default();
        counts.into_iter().for_each(|(key, count)| *all.0.entry(key).or_default() += count);
        all
    }
}

impl BoughtFor {
    pub fn pods(&self) -> usize {
        self.0.values().map(|count| *count as usize).sum()
    }

    /// The annotation is only a hint for placement, so an entry that cannot be read is skipped.
    fn parse(text: &str) -> Self {
        let entry = |entry: &str| {
            let (key, count) = entry.split_once('=')?;
            Some((ClassKey::from_str_radix(key, 16).ok()?, count.parse().ok()?))
        };
        Self(text.split(',').filter_map(entry).collect())
    }
}

impl std::fmt::Display for BoughtFor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let entries: Vec<_> = self.0.iter().map(|(key, count)| format!("{key:x}={count}")).collect();
        f.write_str(&entries.join(","))
    }
}

/// The types and zones that a spot claim asks EC2 for first. Any of them keeps the pool's spot nodes diversified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpotChoice {
    pub types: Vec<String>,
    pub zones: Vec<String>,
    /// The price of the cheapest offering for the same pods.
    pub cheapest: Price,
}

impl SpotChoice {
    pub fn requirements(&self) -> Requirements {
        let lists = [(names::INSTANCE_TYPE, &self.types), (names::ZONE, &self.zones)];
        lists.into_iter().map(|(key, values)| (key, Requirement::one_of(values))).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub object: NodeClaim,
    pub name: Symbol,
    pub pool: Option<Symbol>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
    pub requirements: Requirements,
    pub requests: Resources,
    pub extended: Extended,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub bought_for: BoughtFor,
    pub spot_choice: Option<SpotChoice>,
    pub replacement: Option<Replacement>,
    pub expire_after: Option<Duration>,
    /// Its `terminationGracePeriod`.
    pub grace_period: Option<Duration>,
    /// Why the claim cannot be launched. It can still be deleted.
    pub problem: Option<FieldError>,
}

impl Claim {
    pub(super) const NOT_READY: &'static str = "NodeNotReady";
    const NO_RESOURCE: &'static str = "ResourceNotRegistered";

    pub fn of(mut object: NodeClaim) -> Self {
        object.metadata.managed_fields = None;
        let (spec, status) = (&object.spec, &object.status);
        let mut problem = api::support::check_class_ref(&spec.node_class_ref).under("spec").err();
        let requirements = api::merge(&spec.requirements).under("spec");
        let mut amounts = |list: Option<&api::ResourceList>, path: &str| {
            let parsed = Resources::parse(list.into_iter().flat_map(api::amounts));
            parsed.map_err(|error| problem = Some(error.under(path))).unwrap_or_default()
        };
        Self {
            name: object.name().into(),
            pool: object.label(names::NODE_POOL).map(Symbol::from),
            labels: object.metadata.labels.iter().flatten().collect(),
            taints: spec.taints.iter().map(Taint::from).collect(),
            startup_taints: spec.startup_taints.iter().map(Taint::from).collect(),
            requests: amounts(spec.resources.as_ref().map(|resources| &resources.requests), "spec.resources.requests"),
            capacity: amounts(Some(&status.capacity), "status.capacity"),
            allocatable: amounts(Some(&status.allocatable), "status.allocatable"),
            requirements: requirements.map_err(|error| problem = Some(error)).unwrap_or_default(),
            extended: extensions::extended(spec.resources.iter().flat_map(|own| api::amounts(&own.requests))),
            bought_for: object.annotation(names::BOUGHT_FOR).map(BoughtFor::parse).unwrap_or_default(),
            spot_choice: object.annotation(names::SPOT_CHOICE).and_then(|text| serde_json::from_str(text).ok()),
            replacement: object.annotation(names::REPLACES).and_then(|text| serde_json::from_str(text).ok()),
            expire_after: duration::parse(&spec.expire_after).ok(),
            grace_period: spec.termination_grace_period.as_deref().and_then(|text| duration::parse(text).ok()),
            problem,
            object,
        }
    }

    pub fn class_name(&self) -> &str {
        &self.object.spec.node_class_ref.name
    }

    pub fn provider_id(&self) -> Option<&str> {
        self.object.status.provider_id.as_deref().filter(|id| !id.is_empty())
    }

    /// What its instance cost when it was launched.
    pub fn launch_price(&self) -> Option<Price> {
        self.object.annotation(names::PRICE)?.parse::<f64>().ok()?.try_into().ok()
    }

    /// `None` until the API server has the claim.
    pub fn created(&self) -> Option<Timestamp> {
        self.object.metadata.creation_timestamp.as_ref().map(|time| time.0)
    }

    /// When its deletion began, and so its drain.
    pub fn deleted_at(&self) -> Option<Timestamp> {
        self.object.metadata.deletion_timestamp.as_ref().map(|time| time.0)
    }

    /// The reason of the order to retire the node, if there is one.
    pub fn order(&self) -> Option<EndCause<'_>> {
        let order = self.object.status.conditions.get(NodeClaimStatus::DISRUPTION_REASON)?;
        (order.status == api::ConditionStatus::True).then(|| EndCause::named(&order.reason))
    }

    /// Whether it is retired whatever its pods and the budgets say, because EC2 is taking the instance or the node is
    /// unhealthy.
    pub fn is_interrupted(&self) -> bool {
        matches!(self.order(), Some(EndCause::Interrupted | EndCause::Unhealthy))
    }

    /// Whether it is retired regardless of the pool's disruption budgets, for a reason other than an interruption by
    /// EC2.
    pub fn is_forced(&self) -> bool {
        matches!(self.order(), Some(EndCause::Unhealthy | EndCause::AtRisk | EndCause::Orphaned | EndCause::Expired))
    }

    pub fn is_recovered(&self) -> bool {
        self.object.annotation(names::RECOVERED).is_some()
    }

    pub fn last_pod_event(&self) -> Option<Timestamp> {
        self.object.status.last_pod_event_time.as_ref().map(|time| time.0)
    }

    pub fn is_deleting(&self) -> bool {
        self.object.is_deleting()
    }

    /// When the condition became true, if it is.
    pub fn since(&self, condition: &str) -> Option<Timestamp> {
        self.object.status.conditions.true_since(condition)
    }

    pub fn is(&self, condition: &str) -> bool {
        self.since(condition).is_some()
    }

    /// Whether the node is on its way out, by deletion or by an order that has yet to be carried out.
    pub fn is_retiring(&self) -> bool {
        self.is_deleting() || self.is(NodeClaimStatus::DISRUPTION_REASON)
    }

    /// Whether its requirements allow more types or zones than its [`SpotChoice`], so that a failed launch has a
    /// fallback.
    pub fn has_second_choice(&self) -> bool {
        let allowed = |key| self.requirements.listed(key).map_or(usize::MAX, |listed| listed.len());
        self.spot_choice.as_ref().is_some_and(|first| {
            first.types.len() < allowed(names::INSTANCE_TYPE) || first.zones.len() < allowed(names::ZONE)
        })
    }

    /// Whether the taint is expected to be removed while the node starts.
    pub fn sheds(&self, taint: &Taint) -> bool {
        taint.is_ephemeral() || self.startup_taints.iter().any(|startup| startup.same_slot(taint))
    }

    /// Whether the node reports none of some device that its type has.
    pub fn lacks_devices(&self, node: &Node) -> bool {
        Resource::DEVICES.into_iter().any(|device| self.allocatable[device] > 0 && node.allocatable[device] <= 0)
    }

    /// Why the node is not initialized, as a condition's reason and message.
    pub fn shortcoming(&self, node: &Node) -> Option<(&'static str, String)> {
        let hold = || node.is_held.then(|| ("Held", "the node waits for its pods to be nominated".to_owned()));
        self.unfinished_boot(node).or_else(hold)
    }

    /// As [`Self::shortcoming`], but ignoring Fleetwright's own cordon.
    pub fn unfinished_boot(&self, node: &Node) -> Option<(&'static str, String)> {
        if !node.is_ready() {
            return Some((Self::NOT_READY, "the node is not Ready".to_owned()));
        }
        if let Some(taint) = node.taints.iter().find(|taint| self.sheds(taint)) {
            return Some(("StartupTaintsExist", format!("the node has the taint {taint}")));
        }
        self.lacking_resources(node).next().map(|name| (Self::NO_RESOURCE, format!("the node reports no {name}")))
    }

    /// Whether the node's only shortcoming is resources that it does not report, although pods that request them have
    /// started on it. That happens when a DRA driver provides them.
    pub fn serves_without_resources<'a>(&self, node: &Node, pods: impl Iterator<Item = &'a Pod> + Clone) -> bool {
        let has = |pod: &Pod, name: &str| {
            let is_known = Resource::named(name).is_some_and(|resource| pod.class.requests[resource] > 0);
            pod.has_started && (is_known || pod.class.extended.keys().any(|own| own.as_str() == name))
        };
        self.shortcoming(node).is_some_and(|(reason, _)| reason == Self::NO_RESOURCE)
            && self.lacking_resources(node).all(|name| pods.clone().any(|pod| has(pod, name)))
    }

    fn lacking_resources<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a str> {
        let late = Resource::DEVICES.into_iter().chain(Resource::OPTIONAL);
        let known = late.filter(|own| self.requests[*own] > 0 && node.allocatable[*own] <= 0).map(Resource::name);
        let extended = self.extended.keys().filter(|name| !node.extended.contains_key(*name)).map(Symbol::as_str);
        known.map(|name| -> &str { name }).chain(extended)
    }

    /// The label's value once the claim has an instance. Before that, the one value that its requirements allow, if
    /// there is only one.
    pub fn pin(&self, key: &str) -> Option<&Symbol> {
        let required = || self.requirements.listed(key).filter(|values| values.len() == 1)?.first();
        if self.provider_id().is_some() { self.labels.get(key) } else { required() }
    }
}
