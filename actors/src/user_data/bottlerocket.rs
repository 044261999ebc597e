//! Bottlerocket: the user's TOML, with Fleetwright's keys laid over it.

use std::collections::BTreeMap;

use fleetwright_engine::api::{AmiFamily, NodeClass};
use serde_json::json;
use toml::{Table, Value};

use super::{Bootstrap, UserDataError};

/// The keys of `settings.kubernetes` that are passed on. A node does not boot with one that it does not know, and
/// manifests that were written for Karpenter can count on others being dropped.
const KNOWN: &str = "\
    allowed-unsafe-sysctls api-server authentication-mode bootstrap-token cloud-provider cluster-certificate \
    cluster-dns-ip cluster-domain cluster-name container-log-max-files container-log-max-size \
    container-log-max-workers container-log-monitor-interval cpu-cfs-quota-enforced cpu-manager-policy \
    cpu-manager-policy-options cpu-manager-reconcile-period credential-providers \
    device-ownership-from-security-context event-burst event-qps eviction-hard eviction-max-pod-grace-period \
    eviction-soft eviction-soft-grace-period fail-cgroup-v1 fail-cgroupv1 hostname-override hostname-override-source \
    ids-per-pod image-gc-high-threshold-percent image-gc-low-threshold-percent image-maximum-gc-age \
    image-minimum-gc-age kube-api-burst kube-api-qps kube-reserved log-level max-parallel-image-pulls max-pods \
    memory-manager-policy memory-manager-reserved-memory memory-swap-behavior node-ip node-labels node-taints \
    pod-infra-container-image pod-pids-limit provider-id registry-burst registry-qps reserved-cpus seccomp-default \
    server-certificate server-key server-tls-bootstrap shutdown-grace-period shutdown-grace-period-for-critical-pods \
    single-process-oom-kill standalone-mode static-pods static-pods-enabled system-reserved topology-manager-policy \
    topology-manager-policy-options topology-manager-scope";
/// From this release on, a node knows by itself what belongs on its instance store.
const BINDS_BY_DEFAULT: (u32, u32) = (1, 46);

fn malformed(problem: impl std::fmt::Display) -> UserDataError {
    UserDataError::Malformed(format!("it is not Bottlerocket's TOML: {problem}"))
}

fn section<'a>(parent: &'a mut Table, name: &str) -> Result<&'a mut Table, UserDataError> {
    let value = parent.entry(name).or_insert_with(|| Table::new().into());
    value.as_table_mut().ok_or_else(|| malformed(format!("{name} must be a table")))
}

fn is_known(key: &str) -> bool {
    KNOWN.split_whitespace().any(|known| known == key)
}

/// The keys of `settings.kubernetes` in the class's user data that reach no node.
pub fn ignored_settings(class: &NodeClass) -> Vec<String> {
    let text = if class.spec.family() == AmiFamily::Bottlerocket { class.spec.user_data.as_deref() } else { None };
    let document = text.and_then(|text| text.parse::<Table>().ok()).unwrap_or_default();
    let kubernetes = document.get("settings").and_then(|settings| settings.get("kubernetes")?.as_table());
    kubernetes.into_iter().flat_map(Table::keys).filter(|key| !is_known(key)).cloned().collect()
}

pub fn render(bootstrap: &Bootstrap<'_>) -> Result<String, UserDataError> {
    let mut document: Table =
        bootstrap.own_text().parse().map_err(|error: toml::de::Error| malformed(error.message()))?;
    let settings = section(&mut document, "settings")?;
    let kubernetes = section(settings, "kubernetes")?;
    kubernetes.retain(|key, _| is_known(key));
    section(kubernetes, "node-labels")?.extend(bootstrap.node_labels().map(|(key, value)| (key, value.into())));
    let mut taints = BTreeMap::<_, Vec<_>>::new();
    for taint in bootstrap.taints {
        taints.entry(taint.key.as_str()).or_default().push(format!("{}:{:?}", taint.value, taint.effect));
    }
    let kubelet = bootstrap.kubelet();
    let as_text = |percent: Option<i32>| json!(percent.map(|percent| percent.to_string()));
    let generated = [
        ("cluster-name", json!(bootstrap.cluster_name)),
        ("api-server", json!(bootstrap.cluster.endpoint)),
        ("cluster-certificate", json!(bootstrap.cluster.certificate_authority)),
        ("cluster-dns-ip", json!(bootstrap.dns())),
        ("node-taints", json!(taints)),
        ("max-pods", json!(kubelet.max_pods)),
        ("system-reserved", json!(kubelet.system_reserved)),
        ("kube-reserved", json!(kubelet.kube_reserved)),
        ("eviction-hard", json!(kubelet.eviction_hard)),
        ("eviction-soft", json!(kubelet.eviction_soft)),
        ("eviction-soft-grace-period", json!(kubelet.eviction_soft_grace_period)),
        ("eviction-max-pod-grace-period", json!(kubelet.eviction_max_pod_grace_period)),
        ("image-gc-high-threshold-percent", as_text(kubelet.image_gc_high_threshold_percent)),
        ("image-gc-low-threshold-percent", as_text(kubelet.image_gc_low_threshold_percent)),
        ("cpu-cfs-quota-enforced", json!(kubelet.cpu_cfs_quota)),
    ];
    for (key, value) in generated.into_iter().filter(|(_, value)| !value.is_null()) {
        kubernetes.insert(key.to_owned(), Value::try_from(value).map_err(malformed)?);
    }
    if bootstrap.spec().instance_store_policy.is_some() {
        let command = Value::try_from(instance_store_command(bootstrap.class)).map_err(malformed)?;
        section(settings, "bootstrap-commands")?.insert("000-mount-instance-storage".to_owned(), command);
    }
    toml::to_string(&document).map_err(malformed)
}

fn instance_store_command(class: &NodeClass) -> serde_json::Value {
    let release_in = |name: &str| {
        name.split(['-', '@']).find_map(|word| {
            let mut numbers = word.strip_prefix('v')?.split('.').map(str::parse::<u32>);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
        })
    };
    let is_recent =
        |name: &str| name == "latest" || release_in(name).is_some_and(|release| release >= BINDS_BY_DEFAULT);
    let images = &class.status.amis;
    let knows_directories = match class.spec.alias() {
        Some((_, version)) => is_recent(version),
        None => !images.is_empty() && images.iter().all(|image| image.name.as_deref().is_some_and(is_recent)),
    };
    let directories = if knows_directories { "" } else { "--dirs /var/lib/containerd /var/lib/kubelet /var/log/pods" };
    let command = |rest: &str| {
        Vec::from_iter(format!("apiclient ephemeral-storage {rest}").split_whitespace().map(str::to_owned))
    };
    json!({"commands": [command("init"), command(&format!("bind {directories}"))], "mode": "always", "essential": true})
}
