//! Reads user data as each kind of image does, into the shape of a NodeConfig's spec.

use std::collections::BTreeMap;

use anyhow::Context;
use serde_json::{Map, Value, json};

use crate::aws::System;

const EKS_SCRIPT: &str = "/etc/eks/bootstrap.sh";
const WINDOWS_SCRIPT: &str = "Start-EKSBootstrap.ps1";

/// Labels come out as the map `kubelet.labels`, and the user's own scripts as the list `scripts`.
pub fn decode(system: System, user_data: &str) -> Result<Value, String> {
    let decoded = match system {
        System::Al2023 => node_config(user_data),
        System::Al2 => shell_script(user_data),
        System::Bottlerocket => bottlerocket(user_data),
        System::Windows(_) => powershell(user_data),
    };
    decoded.map_err(|error| format!("its user data cannot be read: {error:#}"))
}

/// Each with its type. Text that is no archive is one part without a type.
fn parts(user_data: &str) -> anyhow::Result<Vec<(String, String)>> {
    if !user_data.starts_with("MIME-Version") && !user_data.starts_with("Content-Type") {
        return Ok(vec![(String::new(), user_data.to_owned())]);
    }
    let archive = mailparse::parse_mail(user_data.as_bytes())?;
    let read =
        |part: &mailparse::ParsedMail<'_>| Ok((part.ctype.mimetype.clone(), String::from_utf8(part.get_body_raw()?)?));
    archive.subparts.iter().map(read).collect()
}

/// Later parts are laid over earlier ones, and add to their flags.
fn node_config(user_data: &str) -> anyhow::Result<Value> {
    let (mut config, mut flags, mut scripts) = (json!({}), Vec::new(), Vec::new());
    for (kind, text) in parts(user_data)? {
        if !["application/node.eks.aws", ""].contains(&kind.as_str()) {
            scripts.push(text.trim().to_owned());
            continue;
        }
        let mut document: Value = serde_saphyr::from_str(&text)?;
        let is_node_config = document["apiVersion"] == "node.eks.aws/v1alpha1" && document["kind"] == "NodeConfig";
        anyhow::ensure!(is_node_config, "a part is no NodeConfig");
        let own = document.pointer_mut("/spec/kubelet/flags").map(Value::take).unwrap_or_default();
        flags.extend(own.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned));
        json_patch::merge(&mut config, &document["spec"]);
    }
    json_patch::merge(&mut config, &json!({"kubelet": kubelet_of(&flags.join(" ")), "scripts": scripts}));
    Ok(config)
}

fn pairs(list: &str, sign: char) -> Map<String, Value> {
    let pairs = list.split(',').filter_map(|pair| pair.split_once(sign));
    pairs.map(|(key, value)| (key.to_owned(), value.into())).collect()
}

fn taint(key: &str, value: &str, effect: &str) -> Value {
    if value.is_empty() {
        json!({"key": key, "effect": effect})
    } else {
        json!({"key": key, "value": value, "effect": effect})
    }
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('-');
    let capital =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect::<String>();
    words.next().into_iter().map(str::to_owned).chain(words.map(capital)).collect()
}

fn kubelet_of(flags: &str) -> Value {
    let (mut config, mut labels) = (Map::new(), Map::new());
    for (name, value) in flags.split_whitespace().filter_map(|flag| flag.strip_prefix("--")?.split_once('=')) {
        let value = value.trim_matches('"');
        let parsed = match name {
            "node-labels" => {
                labels.extend(pairs(value, '='));
                continue;
            }
            "register-with-taints" => {
                let all = value.split(',').filter_map(|own| own.rsplit_once(':'));
                let read = |(start, effect): (&str, &str)| {
                    let (key, value) = start.split_once('=').unwrap_or((start, ""));
                    taint(key, value, effect)
                };
                all.map(read).collect()
            }
            _ if value.contains('<') => pairs(value, '<').into(),
            _ if value.contains('=') => pairs(value, '=').into(),
            _ => serde_json::from_str(value).unwrap_or_else(|_| value.into()),
        };
        config.insert(camel_case(name), parsed);
    }
    json!({"config": config, "labels": labels})
}

/// `names` are those of the options for the endpoint, the authority, the flags and the DNS address.
fn from_options(
    cluster: Option<String>,
    mut options: BTreeMap<String, String>,
    names: [&str; 4],
    scripts: &[&str],
) -> Value {
    let [endpoint, authority, flags, dns] = names.map(|name| options.remove(name));
    let mut kubelet = kubelet_of(&flags.unwrap_or_default());
    kubelet["config"]["clusterDNS"] = json!(dns.map(|address| [address]));
    let scripts = Vec::from_iter(scripts.iter().map(|script| script.trim()).filter(|script| !script.is_empty()));
    let strategy = options.remove("--local-disks").map(|disks| disks.to_uppercase());
    json!({
        "cluster": {"name": cluster, "apiServerEndpoint": endpoint, "certificateAuthority": authority},
        "instance": {"localStorage": {"strategy": strategy}},
        "kubelet": kubelet,
        "options": options,
        "scripts": scripts,
    })
}

fn shell_script(user_data: &str) -> anyhow::Result<Value> {
    let parts = parts(user_data)?;
    let (joining, others): (Vec<_>, Vec<_>) =
        parts.iter().map(|(_, text)| text.as_str()).partition(|text| text.contains(EKS_SCRIPT));
    let call =
        joining.last().and_then(|script| script.split_once(EKS_SCRIPT)).map(|(_, rest)| rest.replace("\\\n", " "));
    let words = call.and_then(|call| shlex::split(call.lines().next()?));
    let words = words.with_context(|| format!("nothing calls {EKS_SCRIPT}"))?;
    let pairs = words.windows(2).skip(1).step_by(2).take_while(|pair| pair[0].starts_with("--"));
    let options = pairs.map(|pair| (pair[0].clone(), pair[1].clone()));
    let names = ["--apiserver-endpoint", "--b64-cluster-ca", "--kubelet-extra-args", "--dns-cluster-ip"];
    Ok(from_options(words.first().cloned(), options.collect(), names, &others))
}

fn powershell(user_data: &str) -> anyhow::Result<Value> {
    let script = user_data.trim().strip_prefix("<powershell>").and_then(|rest| rest.strip_suffix("</powershell>"));
    let halves = script.and_then(|script| script.rsplit_once(WINDOWS_SCRIPT));
    let (before, call) = halves.with_context(|| format!("nothing calls {WINDOWS_SCRIPT}"))?;
    let pieces = Vec::from_iter(call.split('\''));
    let option = |pair: &[&str]| Some((pair[0].split_whitespace().last()?.to_owned(), pair[1].to_owned()));
    let mut options = BTreeMap::from_iter(pieces.chunks_exact(2).filter_map(option));
    let names = ["-APIServerEndpoint", "-Base64ClusterCA", "-KubeletExtraArgs", "-DNSClusterIP"];
    let own_script = before.rsplit_once('\n').map_or("", |(own, _)| own);
    Ok(from_options(options.remove("-EKSClusterName"), options, names, &[own_script]))
}

fn bottlerocket(user_data: &str) -> anyhow::Result<Value> {
    let mut document = json!(user_data.parse::<toml::Table>()?);
    let own = document.pointer_mut("/settings/kubernetes").map(Value::take).unwrap_or_default();
    let mut config =
        Map::from_iter(own.as_object().into_iter().flatten().map(|(key, value)| (camel_case(key), value.clone())));
    let [name, endpoint, authority, labels, taints] =
        ["clusterName", "apiServer", "clusterCertificate", "nodeLabels", "nodeTaints"]
            .map(|key| config.remove(key).unwrap_or_default());
    let taints = taints.as_object().into_iter().flatten().flat_map(|(key, list)| {
        let given = list.as_array().into_iter().flatten().filter_map(|own| own.as_str()?.rsplit_once(':'));
        given.map(|(value, effect)| taint(key, value, effect))
    });
    config.insert("registerWithTaints".to_owned(), taints.collect());
    let strategy =
        document["settings"]["bootstrap-commands"].to_string().contains("ephemeral-storage").then_some("RAID0");
    Ok(json!({
        "cluster": {"name": name, "apiServerEndpoint": endpoint, "certificateAuthority": authority},
        "instance": {"localStorage": {"strategy": strategy}},
        "kubelet": {"config": config, "labels": labels},
        "options": document,
    }))
}
