//! What the API server's admission makes of a pod template.

use imbl::OrdMap;
use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem, PodSpec};
use k8s_openapi::api::node::v1::RuntimeClass;

use super::{CoreList, amounts};
use crate::error::FieldError;
use crate::resources::Resources;

#[derive(Clone, Debug, Default)]
pub struct Admission {
    /// By namespace and name: the requests that a container gets where it states none.
    default_requests: OrdMap<(String, String), CoreList>,
    runtime_classes: OrdMap<String, RuntimeClass>,
}

impl Admission {
    pub fn set_limit_range(
        &mut self,
        namespace: &str,
        name: &str,
        range: Option<&LimitRange>,
    ) -> Result<(), FieldError> {
        let key = (namespace.to_owned(), name.to_owned());
        self.default_requests.remove(&key);
        let Some(spec) = range.and_then(|range| range.spec.as_ref()) else { return Ok(()) };
        let mut defaults = None;
        for (at, item) in spec.limits.iter().enumerate().filter(|(_, item)| item.type_ == "Container") {
            // A LimitRange's own defaulting fills defaultRequest from these, in this order.
            let LimitRangeItem { default_request, default, max, min, .. } = item;
            for (field, list) in [("defaultRequest", default_request), ("default", default), ("max", max), ("min", min)]
            {
                Resources::parse(amounts(list))
                    .map_err(|error| error.under(format_args!("spec.limits[{at}].{field}")))?;
                fill(&mut defaults, list);
            }
        }
        self.default_requests.insert(key, defaults);
        Ok(())
    }

    pub fn set_runtime_class(&mut self, name: &str, class: Option<RuntimeClass>) -> Result<(), FieldError> {
        self.runtime_classes.remove(name);
        let Some(class) = class else { return Ok(()) };
        if let Some(overhead) = &class.overhead {
            Resources::parse(amounts(&overhead.pod_fixed)).map_err(|error| error.under("overhead.podFixed"))?;
        }
        self.runtime_classes.insert(name.to_owned(), class);
        Ok(())
    }

    /// Each one's namespace and name.
    pub fn limit_ranges(&self) -> impl Iterator<Item = &(String, String)> {
        self.default_requests.keys()
    }

    pub fn runtime_classes(&self) -> impl Iterator<Item = &String> {
        self.runtime_classes.keys()
    }

    /// Applies LimitRange defaults and the RuntimeClass. A spec that has been admitted is left as it is.
    pub fn admit(&self, namespace: &str, spec: &mut PodSpec) {
        for (_, defaults) in self.default_requests.iter().filter(|((owner, _), _)| owner == namespace) {
            for container in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
                let resources = container.resources.get_or_insert_default();
                fill(&mut resources.requests, &resources.limits);
                fill(&mut resources.requests, defaults);
            }
        }
        let Some(class) = spec.runtime_class_name.as_ref().and_then(|name| self.runtime_classes.get(name)) else {
            return;
        };
        if let Some(overhead) = &class.overhead {
            fill(&mut spec.overhead, &overhead.pod_fixed);
        }
        if let Some(scheduling) = &class.scheduling {
            spec.node_selector.get_or_insert_default().extend(scheduling.node_selector.clone().unwrap_or_default());
            spec.tolerations.get_or_insert_default().extend(scheduling.tolerations.clone().unwrap_or_default());
        }
    }
}

/// Adds the entries of `defaults` that `list` lacks.
fn fill(list: &mut CoreList, defaults: &CoreList) {
    for (name, amount) in defaults.iter().flatten() {
        list.get_or_insert_default().entry(name.clone()).or_insert_with(|| amount.clone());
    }
}
