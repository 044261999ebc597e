//! Reads a watched object without its bulk.
//!
//! Most of a Pod or a Node is of no use to an autoscaler. Skipping it in the parser saves building it, for each of the
//! hundreds of objects in a page.

use std::borrow::Cow;
use std::fmt;

use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// What to do with a field. A list's items are each treated as the list is.
#[derive(Clone, Copy)]
enum Cut {
    Skip,
    /// Fields that are not named are kept whole.
    Within(&'static [(&'static str, Cut)]),
}

use Cut::{Skip, Within};

const CONTAINER: Cut = Within(&[
    ("args", Skip),
    ("command", Skip),
    ("env", Skip),
    ("envFrom", Skip),
    ("lifecycle", Skip),
    ("livenessProbe", Skip),
    ("readinessProbe", Skip),
    ("securityContext", Skip),
    ("startupProbe", Skip),
    ("volumeMounts", Skip),
]);
const CONTAINER_STATUS: Cut =
    Within(&[("containerID", Skip), ("imageID", Skip), ("lastState", Skip), ("state", Skip), ("volumeMounts", Skip)]);
const VOLUME: Cut = Within(&[("configMap", Skip), ("downwardAPI", Skip), ("projected", Skip), ("secret", Skip)]);

/// A workload's template lies deeper than these, and so stays whole for the dry runs of its pods.
const OBJECT: Cut = Within(&[
    ("metadata", Within(&[("managedFields", Skip)])),
    ("spec", Within(&[("containers", CONTAINER), ("initContainers", CONTAINER), ("volumes", VOLUME)])),
    (
        "status",
        Within(&[
            ("containerStatuses", CONTAINER_STATUS),
            ("initContainerStatuses", CONTAINER_STATUS),
            ("images", Skip),
        ]),
    ),
]);

impl<'de> DeserializeSeed<'de> for Cut {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

/// A value of another type than expected is passed on, so that only its own object fails to decode, and not its list.
macro_rules! pass_on {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E: Error>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> Visitor<'de> for Cut {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    pass_on!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let (mut kept, cuts) = (Map::new(), if let Within(cuts) = self { cuts } else { &[] });
        while let Some(key) = fields.next_key::<String>()? {
            match cuts.iter().find(|(name, _)| *name == key) {
                Some((_, Skip)) => _ = fields.next_value::<IgnoredAny>()?,
                Some((_, cut)) => _ = kept.insert(key, fields.next_value_seed(*cut)?),
                None => _ = kept.insert(key, fields.next_value()?),
            }
        }
        Ok(Value::Object(kept))
    }
}

#[derive(Clone, Debug)]
pub struct Slim {
    /// Only what the watcher needs in order to resume.
    metadata: ObjectMeta,
    pub fields: Map<String, Value>,
}

impl<'de> Deserialize<'de> for Slim {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let object = OBJECT.deserialize(input)?;
        let resource_version = object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        let Value::Object(fields) = object else { return Err(D::Error::custom("expected an object")) };
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, fields })
    }
}

impl kube::Resource for Slim {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn slim(object: &Value) -> Value {
        serde_json::from_str::<Slim>(&object.to_string()).unwrap().fields.into()
    }

    #[test]
    fn bulk_is_skipped_by_its_path_and_not_by_its_name() {
        let (lean, template) =
            (json!({"name": "main", "ports": [{"hostPort": 80}]}), json!({"spec": {"containers": [{"env": []}]}}));
        let kept =
            json!({"metadata": {"labels": {"env": "prod"}}, "spec": {"containers": [lean], "template": template}});
        let mut whole = kept.clone();
        whole["metadata"]["managedFields"] = json!([{"manager": "kubectl"}]);
        whole["spec"]["containers"][0]["env"] = json!([{"name": "A"}]);
        assert_eq!(slim(&whole), kept);
    }

    #[test]
    fn a_value_of_the_wrong_type_is_kept_for_the_index_to_refuse() {
        let odd = json!({"metadata": 7, "spec": {"containers": [null, "main", -1, 0.5, true, [[]]]}});
        assert_eq!(slim(&odd), odd);
    }
}
