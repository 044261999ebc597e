//! Turns a packed node into its NodeClaim.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::launch_options::NewNode;
use crate::api::{ClaimResources, LabelRequirement, NodeClaim, NodeClaimSpec, NodePool, ResourceList};
use crate::model::{BoughtFor, hashes};
use crate::names;

impl NewNode {
    pub fn to_claim(&self, pool: &NodePool, name: &str, bought_for: &BoughtFor) -> NodeClaim {
        let template = &pool.spec.template;
        let mut annotations = template.metadata.annotations.clone();
        annotations.retain(|key, _| !names::OF_CLAIM_ONLY.contains(&key.as_str()));
        annotations.extend(hashes::POOL.annotations(&hashes::pool_hash(pool)));
        if let Some(choice) = &self.spot_choice {
            annotations.insert(names::SPOT_CHOICE.to_owned(), serde_json::json!(choice).to_string());
        }
        if template.spec.requirements.iter().any(|item| item.min_values.is_some()) {
            annotations.insert(names::MIN_VALUES_RELAXED.to_owned(), self.lacks_min_values.to_string());
        }
        annotations.insert(names::BOUGHT_FOR.to_owned(), bought_for.to_string());
        // A label such as beta.kubernetes.io/arch is judged under its current name, but still belongs on the node.
        let labels = self.labels.with(&template.metadata.labels);
        let metadata = ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(labels.to_map()),
            annotations: Some(annotations),
            finalizers: Some(vec![names::TERMINATION_FINALIZER.to_owned()]),
            owner_references: Some(vec![pool.as_owner()]),
            ..ObjectMeta::default()
        };
        let mut types = self.instance_types.clone();
        types.sort();
        let mut requirements = vec![
            LabelRequirement::one_of(names::INSTANCE_TYPE, types),
            LabelRequirement::one_of(names::ZONE, &self.zones),
            LabelRequirement::one_of(names::CAPACITY_TYPE, [self.capacity_type]),
        ];
        requirements.extend(self.pins.iter().map(|(key, value)| LabelRequirement::one_of(&key, [value])));
        let mut requests: ResourceList = self.requests.to_list();
        requests.extend(self.extended.iter().map(|(name, amount)| (name.to_string(), amount.to_string().into())));
        let spec = NodeClaimSpec {
            node_class_ref: template.spec.node_class_ref.clone(),
            requirements,
            resources: Some(ClaimResources { requests }),
            taints: template.spec.taints.clone(),
            startup_taints: template.spec.startup_taints.clone(),
            expire_after: template.spec.expire_after.clone(),
            termination_grace_period: template.spec.termination_grace_period.clone(),
        };
        NodeClaim::new(metadata, spec)
    }
}
