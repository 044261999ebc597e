//! Applies to a pod template the defaults that the API server's admission would give its pods.

use imbl::OrdMap;
use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem, PodSpec};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;

use super::{CoreList, NamespacedName, amounts, put};
use crate::error::{FieldError, FieldResult};
use crate::resources::Resources;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Admission {
    /// By LimitRange: the requests that a container gets where it states none.
    default_requests: OrdMap<NamespacedName, CoreList>,
    runtime_classes: OrdMap<String, RuntimeClass>,
    /// Each PriorityClass's value, and whether it is the default.
    priorities: OrdMap<String, (i32, bool)>,
}

impl Admission {
    pub fn set_limit_range(&mut self, id: &NamespacedName, range: Option<LimitRange>) -> Result<(), FieldError> {
        self.default_requests.remove(id);
        let Some(spec) = range.and_then(|range| range.spec) else { return Ok(()) };
        let mut defaults = None;
        for (at, item) in spec.limits.iter().enumerate().filter(|(_, item)| item.type_ == "Container") {
            // A LimitRange's own defaulting fills defaultRequest from these, in this order.
            let LimitRangeItem { default_request, default, max, min, .. } = item;
            for (field, list) in [("defaultRequest", default_request), ("default", default), ("max", max), ("min", min)]
            {
                Resources::parse(amounts(list)).under(format_args!("spec.limits[{at}].{field}"))?;
                fill(&mut defaults, list);
            }
        }
        self.default_requests.insert(id.clone(), defaults);
        Ok(())
    }

    pub fn set_runtime_class(&mut self, name: &str, class: Option<RuntimeClass>) -> Result<(), FieldError> {
        self.runtime_classes.remove(name);
        let Some(class) = class else { return Ok(()) };
        if let Some(overhead) = &class.overhead {
            Resources::parse(amounts(&overhead.pod_fixed)).under("overhead.podFixed")?;
        }
        self.runtime_classes.insert(name.to_owned(), class);
        Ok(())
    }

    /// Returns whether that changes anything.
    pub fn set_priority_class(&mut self, name: &str, class: Option<&PriorityClass>) -> bool {
        let new = class.map(|class| (class.value.unwrap_or(0), class.global_default == Some(true)));
        put(&mut self.priorities, &name.to_owned(), new)
    }

    fn priority(&self, class: Option<&str>) -> Option<i32> {
        match class.filter(|name| !name.is_empty()) {
            Some("system-node-critical") => Some(2_000_001_000),
            Some("system-cluster-critical") => Some(2_000_000_000),
            Some(name) => self.priorities.get(name).map(|(value, _)| *value),
            None => self.priorities.values().filter(|(_, is_default)| *is_default).map(|(value, _)| *value).min(),
        }
    }

    /// Applies the priority, LimitRange defaults and the RuntimeClass. A spec that has been admitted is left as it is.
    pub fn admit(&self, namespace: &str, spec: &mut PodSpec) {
        spec.priority = spec.priority.or_else(|| self.priority(spec.priority_class_name.as_deref()));
        for (_, defaults) in self.default_requests.iter().filter(|(id, _)| id.namespace.as_str() == namespace) {
            for container in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
                let resources = container.resources.get_or_insert_default();
                fill(&mut resources.requests, &resources.limits);
                fill(&mut resources.requests, defaults);
            }
        }
        let class = spec.runtime_class_name.as_ref().and_then(|name| self.runtime_classes.get(name));
        let Some(class) = class else { return };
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
