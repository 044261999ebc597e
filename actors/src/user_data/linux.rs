//! Amazon Linux: a MIME archive of the user's parts and then one of Fleetwright's, which so has the last word.

use fleetwright_engine::taints::Taint;
use serde_json::json;

use super::mime::{self, Part};
use super::node_config::{self, CONTENT_TYPE as NODE_CONFIG};
use super::{Bootstrap, UserDataError};

fn archive(bootstrap: &Bootstrap<'_>, takes_node_config: bool, last: Part) -> Result<String, UserDataError> {
    // No shell runs a script with carriage returns.
    let own = bootstrap.own_text().replace('\r', "");
    let mut parts = match own.trim() {
        "" => Vec::new(),
        text if mime::is_archive(text) => mime::parts_of(&own)?,
        text if text.starts_with("#cloud-config") => vec![Part::text("cloud-config", &own)],
        _ if takes_node_config && node_config::is_meant(&own) => vec![Part::new(NODE_CONFIG, &own)],
        _ => vec![Part::text("x-shellscript", &own)],
    };
    if takes_node_config {
        parts.iter().filter_map(|part| part.plain_body_of(NODE_CONFIG)).try_for_each(node_config::check)?;
    }
    parts.push(last);
    Ok(mime::archive(&parts))
}

/// The NodeConfig is JSON on one line, which is YAML too, so no value can change its structure.
pub fn with_node_config(bootstrap: &Bootstrap<'_>) -> Result<String, UserDataError> {
    let cluster = bootstrap.cluster;
    if cluster.service_cidr.is_empty() {
        return Err(UserDataError::NoServiceRange);
    }
    let mut kubelet = json!(bootstrap.kubelet());
    kubelet["registerWithTaints"] = json!(Vec::from_iter(bootstrap.taints.iter().map(Taint::to_core)));
    let mut spec = json!({
        "cluster": {
            "name": bootstrap.cluster_name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.certificate_authority,
            "cidr": cluster.service_cidr,
        },
        "kubelet": {"config": kubelet, "flags": Vec::from_iter(bootstrap.label_flag()?)},
    });
    if bootstrap.spec().instance_store_policy.is_some() {
        spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    let config = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});
    archive(bootstrap, true, Part::new(NODE_CONFIG, &format!("{config}\n")))
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub fn with_script(bootstrap: &Bootstrap<'_>) -> Result<String, UserDataError> {
    let (cluster, dns) = (bootstrap.cluster, bootstrap.dns());
    let options = [
        ("apiserver-endpoint", Some(cluster.endpoint.clone())),
        ("b64-cluster-ca", Some(cluster.certificate_authority.clone())),
        ("ip-family", dns.as_ref().filter(|address| address.contains(':')).map(|_| "ipv6".to_owned())),
        ("dns-cluster-ip", dns),
        ("use-max-pods", Some("false".to_owned())),
        ("kubelet-extra-args", Some(bootstrap.all_flags()?)),
        ("local-disks", bootstrap.spec().instance_store_policy.map(|_| "raid0".to_owned())),
    ];
    let options: String =
        options.into_iter().filter_map(|(name, value)| Some(format!(" --{name} {}", quoted(&value?)))).collect();
    // Its output goes where people look for that of any node's start.
    let script = format!(
        "#!/bin/bash\nset -ex -o pipefail\n/etc/eks/bootstrap.sh {}{options} 2>&1 | tee -a /var/log/user-data.log\n",
        quoted(bootstrap.cluster_name)
    );
    archive(bootstrap, false, Part::text("x-shellscript", &script))
}
