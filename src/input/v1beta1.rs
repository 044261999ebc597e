//! Rewrites v1beta1 pools and classes as v1, with the same meaning.

use std::collections::BTreeMap;

use fleetwright_engine::api::{self, NodeClassSpec, Spec};
use fleetwright_engine::error::{FieldError, decode};
use serde_json::{Value, json};

use super::{BadInput, Manifest};
use crate::output;

/// No account has these, so a class that was applied unedited is not Ready.
const PLACEHOLDER: &str = "REPLACE-ME";

fn is_pool(manifest: &Manifest) -> bool {
    (manifest.group(), manifest.kind()) == ("karpenter.sh", "NodePool")
}

fn is_class(manifest: &Manifest) -> bool {
    (manifest.group(), manifest.kind()) == (NodeClassSpec::GROUP, NodeClassSpec::KIND)
}

fn needs_upgrade(manifest: &Manifest) -> bool {
    let is_old = manifest.object["apiVersion"] == format!("{}/v1beta1", manifest.group());
    is_old && (is_pool(manifest) || is_class(manifest))
}

fn class_name(pool: &Manifest) -> String {
    pool.object["spec"]["template"]["spec"]["nodeClassRef"]["name"].as_str().unwrap_or_default().to_owned()
}

fn take(object: &mut Value, parent: &str, field: &str) -> Option<Value> {
    object.pointer_mut(parent)?.as_object_mut()?.remove(field).filter(|value| !value.is_null())
}

/// Leaves the name, and what users have put in the metadata.
fn strip_server_fields(object: &mut Value) {
    take(object, "", "status");
    for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers"] {
        take(object, "/metadata", field);
    }
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| {
            let is_hash = key.starts_with("karpenter.") && key.contains("-hash");
            !is_hash && key != "kubectl.kubernetes.io/last-applied-configuration"
        });
    }
}

/// Other objects are left as they are. A class is added where pools of one class differ in their kubelet settings.
pub fn upgrade(manifests: &mut Vec<Manifest>) -> Result<(), BadInput> {
    let (mut kubelets, mut old_classes) = (BTreeMap::new(), Vec::new());
    for (at, manifest) in manifests.iter_mut().enumerate().filter(|(_, manifest)| needs_upgrade(manifest)) {
        let mut object = manifest.object.clone();
        if is_pool(manifest) {
            kubelets.extend(pool(&mut object).map_err(|error| manifest.at_field(&error))?.map(|kubelet| (at, kubelet)));
        } else {
            class(&mut object).map_err(|error| manifest.at_field(&error))?;
            old_classes.push(at);
        }
        strip_server_fields(&mut object);
        object["apiVersion"] = json!(format!("{}/v1", manifest.group()));
        manifest.object = object;
    }
    let pools: BTreeMap<_, _> =
        manifests.iter().enumerate().filter(|(_, own)| is_pool(own)).map(|(at, pool)| (at, class_name(pool))).collect();
    for (&at, kubelet) in &kubelets {
        let name = class_name(&manifests[at]);
        let class = manifests.iter().position(|other| is_class(other) && other.name() == name);
        let all_agree = pools.iter().all(|(user, class)| *class != name || kubelets.get(user) == Some(kubelet));
        // A v1 class may serve pools that are not among these files.
        match class {
            Some(class) if all_agree && old_classes.contains(&class) => {
                json_patch::merge(&mut manifests[class].object, &json!({"spec": {"kubelet": kubelet}}));
            }
            _ => add_class(manifests, at, class, kubelet),
        }
    }
    Ok(())
}

fn add_class(manifests: &mut Vec<Manifest>, pool: usize, class: Option<usize>, kubelet: &Value) {
    let (old_name, pool_name) = (class_name(&manifests[pool]), manifests[pool].name().to_owned());
    let stem: String = format!("{old_name}-{pool_name}").chars().take(58).collect();
    let first = stem.trim_end_matches(['-', '.']).to_owned();
    let mut names = std::iter::once(first).chain((2..).map(|at| format!("{stem}-{at}")));
    let name = names.find(|name| !manifests.iter().any(|other| is_class(other) && other.name() == name));
    let mut own = manifests[class.unwrap_or(pool)].clone();
    if class.is_none() {
        let terms = json!([{"tags": {"karpenter.sh/discovery": PLACEHOLDER}}]);
        let spec = json!({
            "role": PLACEHOLDER, "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms,
        });
        own.object = json!({"apiVersion": NodeClassSpec::api_version(), "kind": NodeClassSpec::KIND, "spec": spec});
    }
    strip_server_fields(&mut own.object);
    take(&mut own.object, "/spec", "kubelet");
    json_patch::merge(&mut own.object, &json!({"metadata": {"name": name}, "spec": {"kubelet": kubelet}}));
    let origin = match class {
        Some(_) => format!("a copy of {old_name}"),
        None => format!("which is AL2023 with {PLACEHOLDER} for its role and selectors, as {old_name} is not given"),
    };
    let target = format!("EC2NodeClass {}, {origin}", own.name());
    output::tell(format_args!("notice: the kubelet settings of NodePool {pool_name} go to {target}"));
    let reference = json!({"spec": {"template": {"spec": {"nodeClassRef": {"name": name}}}}});
    json_patch::merge(&mut manifests[pool].object, &reference);
    manifests.push(own);
}

/// Returns its kubelet settings, which belong to the class in v1.
fn pool(object: &mut Value) -> Result<Option<Value>, FieldError> {
    const TEMPLATE: &str = "/spec/template/spec";
    if !object["spec"]["template"]["spec"]["nodeClassRef"].is_object() {
        return Err(FieldError::new("spec.template.spec.nodeClassRef", "is required, with the name of a class"));
    }
    let version = take(object, "/spec/template/spec/nodeClassRef", "apiVersion");
    let group = version.as_ref().and_then(Value::as_str).and_then(|version| version.split('/').next());
    let kind = take(object, "/spec/template/spec/nodeClassRef", "kind").filter(|kind| kind != "");
    let class = json!({"group": group.filter(|group| !group.is_empty()).unwrap_or(NodeClassSpec::GROUP), "kind": kind.unwrap_or(json!(NodeClassSpec::KIND))});
    json_patch::merge(object, &json!({"spec": {"template": {"spec": {"nodeClassRef": class}}}}));
    if take(object, TEMPLATE, "resources").is_some_and(|resources| resources != json!({})) {
        return Err(FieldError::new("spec.template.spec.resources", "must be empty in a pool"));
    }
    if let Some(age) = take(object, "/spec/disruption", "expireAfter") {
        json_patch::merge(object, &json!({"spec": {"template": {"spec": {"expireAfter": age}}}}));
    }
    if let Some(Value::Object(disruption)) = object.pointer_mut("/spec/disruption") {
        if disruption.get("consolidationPolicy").is_some_and(|policy| policy == "WhenUnderutilized") {
            disruption.insert("consolidationPolicy".to_owned(), json!("WhenEmptyOrUnderutilized"));
        }
        disruption.entry("consolidateAfter").or_insert(json!("0s"));
    }
    let Some(kubelet) = take(object, TEMPLATE, "kubelet").filter(|kubelet| *kubelet != json!({})) else {
        return Ok(None);
    };
    let mut probe = json!({"spec": {"kubelet": kubelet}});
    api::validate::check_schema::<NodeClassSpec>(&mut probe).map_err(|error| error.under("spec.template"))?;
    decode::<api::Kubelet>(&kubelet).map_err(|error| error.under("spec.kubelet").under("spec.template"))?;
    Ok(Some(kubelet))
}

fn class(object: &mut Value) -> Result<(), FieldError> {
    let spec =
        object.get_mut("spec").and_then(Value::as_object_mut).ok_or_else(|| FieldError::new("spec", "is required"))?;
    let family = spec.get("amiFamily").and_then(Value::as_str).map(str::to_lowercase);
    let has_terms = spec.get("amiSelectorTerms").is_some_and(|terms| !terms.is_null() && *terms != json!([]));
    match (family.as_deref(), has_terms) {
        (None, _) => return Err(FieldError::new("spec.amiFamily", "is required")),
        (Some("custom"), false) => {
            return Err(FieldError::new("spec.amiSelectorTerms", "is required for the family Custom"));
        }
        (Some("ubuntu"), false) => {
            let problem = "v1 has no Ubuntu family; name its images in amiSelectorTerms";
            return Err(FieldError::new("spec.amiFamily", problem));
        }
        // Ubuntu's images take AL2's user data.
        (Some("ubuntu"), true) => {
            spec.insert("amiFamily".to_owned(), json!("AL2"));
            let root = json!({"deviceName": "/dev/sda1", "rootVolume": true, "ebs": {"volumeSize": "20Gi", "volumeType": "gp3", "encrypted": true}});
            spec.entry("blockDeviceMappings").or_insert(json!([root]));
        }
        (Some(family), false) => {
            spec.insert("amiSelectorTerms".to_owned(), json!([{"alias": format!("{family}@latest")}]));
        }
        (Some(_), true) => {}
    }
    // v1 lowers this default to 1, which cuts pods off from the instance's metadata.
    let mut options = json!({"httpPutResponseHopLimit": 2});
    if let Some(own) = spec.get("metadataOptions").filter(|own| !own.is_null()) {
        json_patch::merge(&mut options, own);
    }
    spec.insert("metadataOptions".to_owned(), options);
    Ok(())
}
