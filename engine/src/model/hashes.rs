//! The hashes of a pool and a class. A claim stores those that it was launched with, and has drifted once they differ.

use serde_json::{Value, json};

use super::Claim;
use crate::api::{NodeClass, NodePool};
use crate::duration;
use crate::hash::stable_hash;

/// Karpenter compares a claim's hash only if the hash version is its own, and otherwise overwrites it. If these hashes
/// carried Karpenter's version, a return to Karpenter would replace every node.
pub const HASH_VERSION: &str = "fleetwright-1";

/// The keys of the annotations for a hash and its version, and the reason of the Drifted condition when it differs.
#[derive(Clone, Copy)]
pub struct Stamp {
    hash: &'static str,
    version: &'static str,
    pub(crate) reason: &'static str,
}

pub const POOL: Stamp = Stamp {
    hash: "karpenter.sh/nodepool-hash",
    version: "karpenter.sh/nodepool-hash-version",
    reason: "NodePoolDrifted",
};
pub const CLASS: Stamp = Stamp {
    hash: "karpenter.k8s.aws/ec2nodeclass-hash",
    version: "karpenter.k8s.aws/ec2nodeclass-hash-version",
    reason: "NodeClassDrift",
};

impl Stamp {
    pub fn annotations(self, hash: &str) -> [(String, String); 2] {
        [(self.hash.to_owned(), hash.to_owned()), (self.version.to_owned(), HASH_VERSION.to_owned())]
    }

    /// The hash on the claim, if it is of this version.
    pub(crate) fn on(self, claim: &Claim) -> Option<&str> {
        let is_ours = claim.object.annotation(self.version) == Some(HASH_VERSION);
        if is_ours { claim.object.annotation(self.hash) } else { None }
    }

    /// New annotations for a claim whose hash is of another version, such as Karpenter's. The claim is taken to be up
    /// to date, unless it is already marked as drifted for this reason.
    pub fn adoption(self, claim: &Claim, hash: &str) -> Option<[(String, String); 2]> {
        let has_drifted = claim.drift().is_some_and(|found| found.reason == self.reason);
        self.on(claim).is_none().then(|| self.annotations(if has_drifted { "drifted" } else { hash }))
    }
}

/// Empty parts are left out, so that a field which a later release adds changes no hash.
fn pruned(value: Value) -> Value {
    let is_empty = |value: &Value| value.is_null() || *value == json!({}) || *value == json!([]) || value == "";
    match value {
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (key, pruned(value))).filter(|(_, value)| !is_empty(value)).collect()
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(pruned).collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        other => other,
    }
}

/// Hashes the template, without its requirements. Those are compared with each node's labels instead.
pub fn pool_hash(pool: &NodePool) -> String {
    let (meta, spec) = (&pool.spec.template.metadata, &pool.spec.template.spec);
    let seconds = |text: &str| duration::parse(text).ok().map(|length| length.as_secs());
    // As text, since a label with an empty value is still a label.
    let [labels, annotations] = [&meta.labels, &meta.annotations]
        .map(|all| Vec::from_iter(all.iter().map(|(key, value)| format!("{key}={value}"))));
    let shaping = json!({
        "labels": labels, "annotations": annotations,
        "class": spec.node_class_ref.name, "taints": spec.taints, "startupTaints": spec.startup_taints,
        "expireAfter": seconds(&spec.expire_after), "terminationGracePeriod": spec.termination_grace_period.as_deref().and_then(seconds),
    });
    stable_hash(&pruned(shaping).to_string()).to_string()
}

/// Hashes the spec, without its selectors. What those resolve to is compared with each node instead.
pub fn class_hash(class: &NodeClass) -> String {
    let mut shaping = json!(class.spec);
    for field in [
        "subnetSelectorTerms",
        "securityGroupSelectorTerms",
        "amiSelectorTerms",
        "capacityReservationSelectorTerms",
        "ipPrefixCount",
    ] {
        shaping[field] = Value::Null;
    }
    let named: Option<&str> = class.spec.ami_family.map(Into::into);
    shaping["amiFamily"] = json!(named.or_else(|| Some(class.spec.alias()?.0)));
    stable_hash(&pruned(shaping).to_string()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(extra: Value) -> String {
        let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
        let mut spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": []}}});
        json_patch::merge(&mut spec["template"], &extra);
        pool_hash(&NodePool::new(Default::default(), serde_json::from_value(spec).unwrap()))
    }

    /// Claims store these, so a release that finds others would replace every node.
    #[test]
    fn the_hash_follows_meaning_and_not_spelling() {
        let plain = stable_hash(r#"{"class":"default","expireAfter":2592000}"#).to_string();
        let requirement = json!([{"key": "a", "operator": "Exists"}]);
        for same in [json!({}), json!({"spec": {"expireAfter": "43200m", "taints": [], "requirements": requirement}})] {
            assert_eq!(hash(same), plain);
        }
        for other in [json!({"spec": {"expireAfter": "Never"}}), json!({"metadata": {"labels": {"a": ""}}})] {
            assert_ne!(hash(other), plain);
        }
        let labelled = |labels: Value| hash(json!({"metadata": {"labels": labels}}));
        assert_ne!(labelled(json!({"a": "b"})), labelled(json!({"b": "a"})));
    }
}
