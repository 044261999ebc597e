//! CustomResourceDefinitions, generated from the types.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::{CapacityBufferSpec, NodeClaimSpec, NodeClassSpec, NodeOverlaySpec, NodePoolSpec, Spec};

pub fn all() -> [Value; 5] {
    [
        definition::<NodePoolSpec>(),
        definition::<NodeClaimSpec>(),
        definition::<NodeClassSpec>(),
        definition::<NodeOverlaySpec>(),
        definition::<CapacityBufferSpec>(),
    ]
}

fn definition<S: Spec>() -> Value {
    let mut names = json!({
        "kind": S::KIND,
        "listKind": format!("{}List", S::KIND),
        "plural": S::PLURAL,
        "singular": S::KIND.to_lowercase(),
        "categories": [S::CATEGORY],
    });
    if !S::SHORT_NAMES.is_empty() {
        names["shortNames"] = json!(S::SHORT_NAMES);
    }
    let mut subresources = json!({"status": {}});
    if let Some((wanted, present)) = S::SCALE {
        subresources["scale"] = json!({"specReplicasPath": wanted, "statusReplicasPath": present});
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", S::PLURAL, S::GROUP)},
        "spec": {
            "group": S::GROUP,
            "names": names,
            "scope": S::SCOPE,
            "versions": [{
                "name": S::VERSION,
                "served": true,
                "storage": true,
                "additionalPrinterColumns": S::COLUMNS,
                "subresources": subresources,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": S::DESCRIPTION,
                    "required": ["spec"],
                    "properties": {
                        "apiVersion": {"type": "string"},
                        "kind": {"type": "string"},
                        "metadata": {"type": "object"},
                        "spec": schema::<S>(),
                        "status": schema::<S::Status>(),
                    },
                }},
            }],
        },
    })
}

/// The structural schema of `T`.
pub(super) fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    RecursiveTransform(make_structural).transform(&mut schema);
    schema.to_value()
}

/// Kubernetes drops a null where a field is optional, so its schemas never mention one.
fn make_structural(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| keyword != "title" && !value.is_null());
    if let Some(Value::Array(types)) = keywords.get("type")
        && let Some(kind) = types.iter().find(|kind| *kind != "null").cloned()
    {
        keywords.insert("type".to_owned(), kind);
    }
    if let Some(Value::Array(variants)) = keywords.get_mut("enum") {
        variants.retain(|variant| !variant.is_null());
    }
}
