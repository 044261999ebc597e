//! Kubernetes accepts times up to the last day of the year 9999, and jiff stops a day short of that.

use jiff::Timestamp;
use serde_json::Value;

/// Replaces each time that is too late with the latest that jiff has. Returns whether there was any.
pub fn clamp_times(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            let typed = fields.iter_mut().filter(|(key, _)| !["labels", "annotations"].contains(&key.as_str()));
            typed.fold(false, |any, (_, field)| clamp_times(field) | any)
        }
        Value::Array(items) => items.iter_mut().fold(false, |any, item| clamp_times(item) | any),
        Value::String(text) if text.starts_with("9999-12-3") && text.parse::<Timestamp>().is_err() => {
            *text = format!("{:.0}", Timestamp::MAX);
            true
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use serde_json::json;

    use crate::error::decode;

    #[test]
    fn the_latest_time_that_kubernetes_accepts_is_read_and_other_faults_are_still_named() {
        let taint = json!({"key": "a", "effect": "NoExecute", "timeAdded": "9999-12-31T23:59:59Z"});
        let mut node = json!({"spec": {"taints": [taint]}});
        let read = json!(decode::<Node>(&node).unwrap());
        assert_eq!(read["spec"]["taints"][0]["timeAdded"], "9999-12-30T22:00:00Z");
        node["spec"]["unschedulable"] = json!("yes");
        assert_eq!(decode::<Node>(&node).unwrap_err().field, "spec.unschedulable");
    }
}
