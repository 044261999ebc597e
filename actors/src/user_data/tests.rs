//! Each form is read back by a parser that had no part in writing it.

use std::process::Command;

use fleetwright_engine::taints::Effect;
use serde_json::{Value, json};

use super::*;

const NODE_CONFIG: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig";
const HOSTILE: &str = "a'b\"c $(exit 3) `d` \u{2019}; e\n--//\nf: [g";

fn render_with(spec: Value, label: &str) -> Result<String, UserDataError> {
    let mut whole = json!({"amiSelectorTerms": [], "subnetSelectorTerms": [], "securityGroupSelectorTerms": []});
    json_patch::merge(&mut whole, &spec);
    Bootstrap {
        class: &NodeClass::new(Default::default(), serde_json::from_value(whole).unwrap()),
        cluster_name: HOSTILE,
        cluster: &EksCluster {
            endpoint: "https://cluster.invalid".into(),
            service_cidr: "10.0.0.0/16".into(),
            ..Default::default()
        },
        dns: Some("10.0.0.10".to_owned()),
        labels: &[("team", label), ("node-role.kubernetes.io/worker", "")].into_iter().collect(),
        taints: &[Taint::bare("only", Effect::NoSchedule), Taint::unregistered()],
        max_pods: 29,
    }
    .render()
}

fn render(family: &str, own: &str) -> Result<String, UserDataError> {
    let kubelet = json!({"evictionHard": {"memory.available": "5%"}});
    render_with(json!({"amiFamily": family, "userData": own, "kubelet": kubelet, "instanceStorePolicy": "RAID0"}), "a")
}

fn parts(archive: &str) -> Vec<(String, String)> {
    let read = mailparse::parse_mail(archive.as_bytes()).unwrap();
    read.subparts
        .iter()
        .map(|part| (part.ctype.mimetype.clone(), part.get_body().unwrap().trim_end().to_owned()))
        .collect()
}

const FLAGS: &str = "--node-labels=\"team=a\" --register-with-taints=\"only:NoSchedule,karpenter.sh/unregistered:NoExecute\" \
    --max-pods=29 --eviction-hard=\"memory.available<5%\"";

#[test]
fn the_users_parts_come_first_and_stay_as_they_are() {
    let script = "#!/bin/bash\necho é: b\n--//\n--//1//--";
    let archive = "MIME-Version: 1.0\r\ncontent-type: multipart/mixed;\r\n BOUNDARY=B\r\n\r\nno part\r\n--B\r\n\
        Content-Type: text/x-shellscript\r\nContent-Transfer-Encoding: base64\r\n\r\nbHM=\r\n--B\r\n\
        Content-Type: text/cloud-config\r\n\r\na: b\r\n--B--\r\nno part";
    for (own, expected) in [
        ("", vec![]),
        (script, vec![("text/x-shellscript", script)]),
        (NODE_CONFIG, vec![("application/node.eks.aws", NODE_CONFIG)]),
        ("#cloud-config\na: b", vec![("text/cloud-config", "#cloud-config\na: b")]),
        (archive, vec![("text/x-shellscript", "ls"), ("text/cloud-config", "a: b")]),
    ] {
        let mut read = parts(&render("AL2023", own).unwrap());
        let config: Value = serde_saphyr::from_str(&read.pop().unwrap().1).unwrap();
        assert_eq!(Vec::from_iter(read.iter().map(|(kind, body)| (kind.as_str(), body.as_str()))), expected);
        assert_eq!(config["spec"]["cluster"]["name"], HOSTILE);
        assert_eq!(config["spec"]["instance"]["localStorage"]["strategy"], "RAID0");
        assert_eq!(config["spec"]["kubelet"]["config"]["clusterDNS"], json!(["10.0.0.10"]));
        assert_eq!(config["spec"]["kubelet"]["flags"], json!(["--node-labels=\"team=a\""]));
    }
}

#[test]
fn bash_hands_each_value_to_the_bootstrap_script_whole() {
    let script = parts(&render("AL2", "echo first").unwrap()).remove(1).1;
    let virtual_pods = "/etc/eks/bootstrap.sh() { printf '%s\\0' \"$@\"; }; tee() { cat; }";
    let output = Command::new("bash")
        .args(["-c", &format!("{virtual_pods}\n{}", script.replace("set -ex", "set -e"))])
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let expected = [
        HOSTILE,
        "--apiserver-endpoint",
        "https://cluster.invalid",
        "--b64-cluster-ca",
        "",
        "--dns-cluster-ip",
        "10.0.0.10",
        "--use-max-pods",
        "false",
        "--kubelet-extra-args",
        FLAGS,
        "--local-disks",
        "raid0",
    ];
    assert_eq!(Vec::from_iter(printed.split_terminator('\0')), expected);
}

#[test]
#[ignore = "needs pwsh"]
fn powershell_reads_each_value_as_one_string() {
    let text = render("Windows2022", "<powershell>Write-Host 'mine'</powershell>").unwrap();
    let script = text.strip_prefix("<powershell>\nWrite-Host 'mine'\n").unwrap().strip_suffix("</powershell>").unwrap();
    let reader = "$tree = [Management.Automation.Language.Parser]::ParseInput($env:SCRIPT, [ref]$null, [ref]$null); \
        $tree.EndBlock.Statements.PipelineElements.CommandElements.Value | ConvertTo-Json -EscapeHandling EscapeNonAscii";
    let mut shell = Command::new("pwsh");
    shell.envs([
        ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
        ("POWERSHELL_UPDATECHECK", "Off"),
        ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"),
    ]);
    shell.args(["-NoProfile", "-Command", reader]).env("SCRIPT", script);
    let output = shell.output().expect("this test needs pwsh on PATH");
    let values: Vec<Option<String>> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        Vec::from_iter(values.into_iter().flatten().skip(1)),
        [HOSTILE, "https://cluster.invalid", "", FLAGS, "10.0.0.10"]
    );
}

#[test]
fn in_toml_labels_merge_and_generated_keys_win() {
    let own = "[settings.kubernetes]\nmax-pods = 5\nkube-api-qps = 30\nmisspelt = 1\n[settings.kubernetes.node-labels]\nmine = 'x'\n\
        [settings.kubernetes.node-taints]\nold = ['x:NoSchedule']\n[settings.host-containers.admin]\nenabled = true";
    let text = render_with(json!({"amiFamily": "Bottlerocket", "userData": own}), HOSTILE).unwrap();
    let read: Value = basic_toml::from_str(&text).unwrap();
    let kubernetes = json!({
        "cluster-name": HOSTILE, "api-server": "https://cluster.invalid", "cluster-certificate": "", "cluster-dns-ip": "10.0.0.10",
        "max-pods": 29, "kube-api-qps": 30, "node-labels": {"mine": "x", "team": HOSTILE},
        "node-taints": {"only": [":NoSchedule"], "karpenter.sh/unregistered": [":NoExecute"]},
    });
    assert_eq!(read, json!({"settings": {"kubernetes": kubernetes, "host-containers": {"admin": {"enabled": true}}}}));
}

#[test]
fn the_kubelet_settings_that_bottlerocket_knows_are_passed_on() {
    let own = "[settings.kubernetes]\nimage-maximum-gc-age = '24h'\nmax-parallel-image-pulls = 4\n\
        [settings.kubernetes.memory-manager-reserved-memory.0]\nenabled = true\nmemory = '674Mi'";
    let [given, rendered] = [own, &render("Bottlerocket", own).unwrap()]
        .map(|text| basic_toml::from_str::<Value>(text).unwrap()["settings"]["kubernetes"].take());
    for (key, value) in given.as_object().unwrap() {
        assert_eq!(&rendered[key], value, "{key}");
    }
}

#[test]
fn what_could_not_boot_is_refused() {
    for (family, own, words) in [
        ("AL2023", "MIME-Version: 1.0\nContent-Type: text/plain\n\nx", "not multipart"),
        ("AL2", "Content-Type: multipart/mixed; boundary=A\n\n--B\n\nx", "no line --A"),
        ("Bottlerocket", "#!/bin/bash\nls -l", "not Bottlerocket's TOML"),
        ("Bottlerocket", "settings = 1", "settings must be a table"),
        ("Windows2019", "a</PowerShell>b", "would end the script"),
        ("AL2023", &"x".repeat(MAX_BYTES - 100), "EC2 takes 16384"),
        ("Custom", &"x".repeat(MAX_BYTES + 1), "EC2 takes 16384"),
    ] {
        let error = render(family, own).unwrap_err().to_string();
        assert!(error.contains(words), "{family}: {error}");
    }
    assert_eq!(render("Custom", HOSTILE).unwrap(), HOSTILE);
    for family in ["AL2023", "AL2", "Windows2025"] {
        assert_eq!(render_with(json!({"amiFamily": family}), "a,b=c"), Err(UserDataError::Unsafe("a,b=c".to_owned())));
    }
}

#[test]
fn what_nodeadm_would_refuse_is_refused() {
    let in_archive = |part: &str| {
        format!(
            "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: application/node.eks.aws\n\n{part}\n--B--"
        )
    };
    for (own, words) in [
        ("kind: NodeConfig".to_owned(), "apiVersion"),
        ("echo a: b".to_owned(), "a script must begin with #!"),
        (format!("{NODE_CONFIG}\nspec: ["), "not YAML"),
        (format!("{NODE_CONFIG}\nspec: {{kubelet: {{flags: --v=2}}}}"), "spec.kubelet.flags must be a list of strings"),
        (in_archive("spec: {}"), "apiVersion"),
    ] {
        assert!(render("AL2023", &own).unwrap_err().to_string().contains(words), "{own}");
        assert!(render("AL2", &own).is_ok(), "{own}");
    }
    assert!(render("AL2023", &in_archive("YTogYg==")).is_ok());
}
