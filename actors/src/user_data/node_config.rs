//! Refuses a user's NodeConfig that nodeadm would, since the node would then never join.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, options};

use super::UserDataError;

pub const CONTENT_TYPE: &str = "application/node.eks.aws";
const API_VERSION: &str = "node.eks.aws/v1alpha1";

#[derive(Clone, Copy)]
enum Form {
    Map,
    MapOf(&'static Form),
    ListOfText,
    Text,
    Flag,
}

/// nodeadm passes over the fields that it does not know, and fails on a known one of another form.
const FIELDS: [(&str, Form); 23] = [
    ("/spec", Form::Map),
    ("/spec/cluster", Form::Map),
    ("/spec/cluster/name", Form::Text),
    ("/spec/cluster/apiServerEndpoint", Form::Text),
    ("/spec/cluster/cidr", Form::Text),
    ("/spec/cluster/id", Form::Text),
    ("/spec/cluster/enableOutpost", Form::Flag),
    ("/spec/containerd", Form::Map),
    ("/spec/containerd/config", Form::Text),
    ("/spec/containerd/baseRuntimeSpec", Form::Map),
    ("/spec/featureGates", Form::MapOf(&Form::Flag)),
    ("/spec/instance", Form::Map),
    ("/spec/instance/environment", Form::MapOf(&Form::MapOf(&Form::Text))),
    ("/spec/instance/localStorage", Form::Map),
    ("/spec/instance/localStorage/strategy", Form::Text),
    ("/spec/instance/localStorage/mountPath", Form::Text),
    ("/spec/instance/localStorage/disabledMounts", Form::ListOfText),
    ("/spec/instance/network/nameservers", Form::ListOfText),
    ("/spec/instance/network/domains", Form::ListOfText),
    ("/spec/kubelet", Form::Map),
    ("/spec/kubelet/config", Form::Map),
    ("/spec/kubelet/flags", Form::ListOfText),
    ("/spec/kubelet/maxPodsExpression", Form::Text),
];

impl Form {
    fn fits(self, value: &Value) -> bool {
        match (self, value) {
            (Self::MapOf(inner), Value::Object(fields)) => fields.values().all(|own| inner.fits(own)),
            (Self::ListOfText, Value::Array(items)) => items.iter().all(|own| Self::Text.fits(own)),
            (Self::Map, Value::Object(_)) | (Self::Text, Value::String(_)) | (Self::Flag, Value::Bool(_)) => true,
            _ => value.is_null(),
        }
    }

    fn name(self) -> String {
        match self {
            Self::Map => "a map".to_owned(),
            Self::MapOf(inner) => format!("a map in which each value is {}", inner.name()),
            Self::ListOfText => "a list of strings".to_owned(),
            Self::Text => "a string".to_owned(),
            Self::Flag => "true or false".to_owned(),
        }
    }
}

/// nodeadm reads only the first document, and lets a later key win.
fn first_document(text: &str) -> Result<Value, serde_saphyr::Error> {
    let options = options! { with_snippet: false, duplicate_keys: DuplicateKeyPolicy::LastWins };
    serde_saphyr::read_with_options(&mut text.as_bytes(), options).next().unwrap_or(Ok(Value::Null))
}

/// Whether text that states no type is meant for nodeadm rather than for a shell.
pub fn is_meant(text: &str) -> bool {
    let names_the_api = || text.lines().any(|line| line.starts_with("apiVersion:") && line.contains("node.eks.aws"));
    !text.starts_with("#!") && first_document(text).map_or_else(|_| names_the_api(), |first| first.is_object())
}

pub fn check(text: &str) -> Result<(), UserDataError> {
    let refused = |problem: String| Err(UserDataError::Malformed(format!("nodeadm would refuse it, as {problem}")));
    let is_base64 = |text: &str| BASE64_STANDARD.decode(text.replace('\n', "")).is_ok();
    // It may be compressed too, and is left to nodeadm.
    if !text.trim().is_empty() && is_base64(text.trim()) {
        return Ok(());
    }
    let config = match first_document(text) {
        Ok(config) => config,
        Err(error) => return refused(format!("its NodeConfig is not YAML: {error}")),
    };
    if config["apiVersion"] != API_VERSION || config["kind"] != "NodeConfig" {
        let wanted = format!("`apiVersion: {API_VERSION}` and `kind: NodeConfig`");
        return refused(format!(
            "it is taken for a NodeConfig, and does not have {wanted}; a script must begin with #!"
        ));
    }
    if let Some((path, form)) =
        FIELDS.iter().find(|(path, form)| config.pointer(path).is_some_and(|own| !form.fits(own)))
    {
        return refused(format!("{} must be {}", path[1..].replace('/', "."), form.name()));
    }
    match config["spec"]["cluster"]["certificateAuthority"].as_str() {
        Some(authority) if !is_base64(authority) => refused("spec.cluster.certificateAuthority must be base64".into()),
        _ => Ok(()),
    }
}
