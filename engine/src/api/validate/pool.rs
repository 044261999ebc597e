//! The rules on a NodePool that span several fields.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::ensure;
use crate::api::{LabelRequirement, NodePool, TemplateSpec, rules};
use crate::error::{FieldError, FieldResult};
use crate::requirements::Operator;
use crate::{duration, names};

pub fn check_pool(pool: &NodePool) -> Result<(), FieldError> {
    let spec = &pool.spec;
    ensure(is_label_value(pool.name()), "metadata.name", "must be a label value of at most 63 characters")?;
    if spec.replicas.is_some() {
        ensure(spec.weight.is_none(), "spec.weight", "a pool with replicas cannot have a weight")?;
        let only_nodes = spec.limits.keys().all(|key| key == "nodes");
        ensure(only_nodes, "spec.limits", "a pool with replicas can limit only nodes")?;
    }
    for key in spec.template.metadata.labels.keys() {
        check_key(key, &format!("spec.template.metadata.labels.{key}"))?;
    }
    for key in spec.template.metadata.annotations.keys() {
        ensure(is_key(&key.to_lowercase()), format!("spec.template.metadata.annotations.{key}"), "is not a valid key")?;
    }
    check_template(&spec.template.spec).under("spec.template.spec")
}

fn check_template(template: &TemplateSpec) -> Result<(), FieldError> {
    let class = &template.node_class_ref;
    for (field, value) in [("group", &class.group), ("kind", &class.kind), ("name", &class.name)] {
        ensure(!value.is_empty(), format_args!("nodeClassRef.{field}"), "must not be empty")?;
    }
    for (at, requirement) in template.requirements.iter().enumerate() {
        check_requirement(requirement).under(format_args!("requirements[{at}]"))?;
    }
    let mut slots = BTreeSet::new();
    for (list, taints) in [("taints", &template.taints), ("startupTaints", &template.startup_taints)] {
        for (at, taint) in taints.iter().enumerate() {
            let field = format!("{list}[{at}]");
            ensure(is_key(&taint.key), format_args!("{field}.key"), "is not a valid key")?;
            let is_value = taint.value.as_deref().is_none_or(is_label_value);
            ensure(is_value, format_args!("{field}.value"), "is not a valid value")?;
            ensure(slots.insert((&taint.key, taint.effect)), field, "repeats the key and effect of another taint")?;
        }
    }
    duration::parse_or_never(&template.expire_after).map_err(|error| FieldError::new("expireAfter", error))?;
    let grace = template.termination_grace_period.as_deref().map(duration::parse).transpose();
    grace.map(drop).map_err(|error| FieldError::new("terminationGracePeriod", error))
}

fn check_requirement(requirement: &LabelRequirement) -> Result<(), FieldError> {
    let values = &requirement.values;
    check_key(&requirement.key, "key")?;
    for (at, value) in values.iter().enumerate() {
        ensure(is_label_value(value), format_args!("values[{at}]"), format!("{value:?} is not a valid label value"))?;
    }
    match requirement.operator {
        Operator::In => {
            ensure(!values.is_empty(), "values", "In needs at least one value")?;
            let enough = values.len() as i64 >= requirement.min_values.unwrap_or(0).into();
            ensure(enough, "values", "In needs at least minValues values")?;
            let is_known = |value: &String| ["on-demand", "spot", "reserved"].contains(&value.as_str());
            let usable = requirement.key != names::CAPACITY_TYPE || values.iter().any(is_known);
            ensure(usable, "values", "needs one of on-demand, spot and reserved")
        }
        Operator::Gt | Operator::Lt | Operator::Gte | Operator::Lte => {
            let is_bound = matches!(&values[..], [one] if one.parse::<i64>().is_ok());
            ensure(is_bound, "values", "Gt, Lt, Gte and Lte take exactly one integer that is not negative")
        }
        Operator::NotIn | Operator::Exists | Operator::DoesNotExist => Ok(()),
    }
}

fn check_key(key: &str, field: &str) -> Result<(), FieldError> {
    let domain = key.split('/').next().unwrap_or_default();
    ensure(is_key(key), field, format!("{key:?} is not a valid label key"))?;
    ensure(key != names::HOSTNAME, field, "kubernetes.io/hostname is set by the kubelet")?;
    let reserved = domain.ends_with("karpenter.sh") && key != names::CAPACITY_TYPE;
    ensure(!reserved, field, "the karpenter.sh domain is reserved")?;
    let unknown = domain.ends_with("karpenter.k8s.aws") && !names::AWS_LABELS.contains(&key);
    ensure(!unknown, field, format!("{key} is none of the well-known labels of karpenter.k8s.aws"))
}

fn is_key(key: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| Regex::new(rules::LABEL_KEY).expect("a constant pattern"));
    let (prefix, name) = key.rsplit_once('/').unwrap_or(("", key));
    prefix.len() <= 253 && name.len() <= 63 && FORM.is_match(key)
}

fn is_label_value(value: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| Regex::new(rules::LABEL_VALUE).expect("a constant pattern"));
    value.len() <= 63 && FORM.is_match(value)
}
