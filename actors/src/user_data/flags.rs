//! A kubelet's settings as its flags.
//!
//! The images pass these on through scripts and unit files that no quoting here can reach, so what is not a plain word
//! is refused.

use std::collections::BTreeMap;

use super::{Bootstrap, UserDataError};

type Flag = Result<Option<String>, UserDataError>;

fn word(text: &str) -> Result<&str, UserDataError> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._/%+-".contains(&byte));
    if is_plain { Ok(text) } else { Err(UserDataError::Unsafe(text.to_owned())) }
}

fn list(name: &str, items: impl Iterator<Item = Result<String, UserDataError>>) -> Flag {
    let items = items.collect::<Result<Vec<_>, _>>()?;
    Ok((!items.is_empty()).then(|| format!("--{name}=\"{}\"", items.join(","))))
}

fn pairs(name: &str, sign: char, pairs: impl IntoIterator<Item = (String, String)>) -> Flag {
    list(name, pairs.into_iter().map(|(key, value)| Ok(format!("{}{sign}{}", word(&key)?, word(&value)?))))
}

fn single(name: &str, value: Option<impl std::fmt::Display>) -> Flag {
    Ok(value.map(|value| format!("--{name}={value}")))
}

impl Bootstrap<'_> {
    pub(super) fn label_flag(&self) -> Flag {
        pairs("node-labels", '=', self.node_labels())
    }

    pub(super) fn all_flags(&self) -> Result<String, UserDataError> {
        let (kubelet, given) = (self.kubelet(), Option::<BTreeMap<_, _>>::unwrap_or_default);
        let taints =
            self.taints.iter().map(|taint| word(&taint.key).and(word(&taint.value)).map(|_| taint.to_string()));
        let flags = [
            self.label_flag(),
            list("register-with-taints", taints),
            single("max-pods", kubelet.max_pods),
            single("pods-per-core", kubelet.pods_per_core),
            pairs("system-reserved", '=', given(kubelet.system_reserved)),
            pairs("kube-reserved", '=', given(kubelet.kube_reserved)),
            pairs("eviction-hard", '<', given(kubelet.eviction_hard)),
            pairs("eviction-soft", '<', given(kubelet.eviction_soft)),
            pairs("eviction-soft-grace-period", '=', given(kubelet.eviction_soft_grace_period)),
            single("eviction-max-pod-grace-period", kubelet.eviction_max_pod_grace_period),
            single("image-gc-high-threshold", kubelet.image_gc_high_threshold_percent),
            single("image-gc-low-threshold", kubelet.image_gc_low_threshold_percent),
            single("cpu-cfs-quota", kubelet.cpu_cfs_quota),
        ];
        Ok(flags.into_iter().filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?.join(" "))
    }
}
