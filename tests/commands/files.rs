//! Files as people keep them, and `fleetwright convert`.

use serde_json::{Value, json};

use crate::{Ran, fleetwright, items, manifest, run};

fn plan(input: impl AsRef<[u8]>) -> Ran {
    run(fleetwright(&["plan", "-f", "-", "-o", "json"]), input)
}

#[track_caller]
fn launches(input: impl AsRef<[u8]>) -> Value {
    plan(input).json()["launch"].take()
}

fn convert(input: &str) -> Ran {
    run(fleetwright(&["convert", "-f", "-"]), input)
}

#[test]
fn every_form_of_a_file_gives_the_same_plan() {
    let plain = manifest("web");
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{}", plain.replace('\n', "\r\n")).encode_utf16().flat_map(to_bytes))
    };
    let anchored = plain
        .replace("matchLabels: {app: web}", "matchLabels: &labels {app: web}")
        .replace("labels: {app: web}", "labels: {<<: *labels}");
    let dumped = plain.replace(
        "{name: default}\nspec",
        "{name: default, uid: x, creationTimestamp: null}\nstatus: {resources: {cpu: '0'}, conditions: []}\nspec",
    );
    let texts = [
        plain.replace('\n', "\r\n"),
        format!("\u{feff}{plain}"),
        format!("---\n# nothing\n---\n{plain}\n---\n---\nnull\n...\n"),
        plain.replace("{name: web}", "{name: web, namespace: default}"),
        plain.replace("cpu: 500m", "cpu: 0.5").replace("1Gi", "1073741824").replace("cpu: 200", "cpu: 2e2"),
        plain
            .replace("cpu: 500m", "cpu: '5e-1'")
            .replace("1Gi", "1024Mi")
            .replace("cpu: 200", "cpu: 0.2k")
            .replace("30s", "0h0m30s"),
        plain.replace("cpu: 500m", "cpu: .5").replace("1Gi", "1.073741824e+09"),
        anchored,
        dumped,
        // As jq writes a stream of objects.
        serde_saphyr::from_multiple::<Value>(&plain).unwrap().iter().map(|object| object.to_string() + "\n").collect(),
    ];
    let expected = launches(&plain);
    for form in texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        assert_eq!(launches(&form), expected, "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn a_misspelt_or_misplaced_field_is_named_with_its_line() {
    for (file, from, to, words) in [
        ("web", "  limits:", "  limitz:", "spec.limitz: unknown field"),
        ("web", "  limits: {cpu: 200}", "  taints: []", "it belongs at spec.template.spec.taints"),
        ("web", "operator: In, values: [m5", "operator: In, vaules: [m5", "requirements[1].vaules"),
        ("web", "operator: In, values: [m5", "operator: In, value: [m5", "did you mean values?"),
        ("web", "kind: NodePool", "kind: Nodepool", "kind: must be spelt NodePool"),
        ("web", "kind: NodePool", "kind: NodePol", "has no kind NodePol"),
        ("web", "kind: Deployment", "kind: deployment", "kind: must be spelt Deployment"),
        ("web", "metadata: {name: default}", "metadata: {name: default, label: {}}", "metadata.label"),
        ("base", "  role:", "  maxPods: 5\n  role:", "it belongs at spec.kubelet.maxPods"),
        ("v1beta1", "maxPods", "maxpods", "spec.template.spec.kubelet.maxpods"),
    ] {
        let text = format!("---\n# An empty document.\n---\n{}", manifest(file).replacen(from, to, 1));
        let line = text[..text.rfind(to).unwrap()].matches('\n').count() + 1;
        plan(text).assert_bad_input(&[&format!("standard input, line {line}:"), words]);
    }
}

#[test]
fn input_past_the_limits_is_refused() {
    let bomb = (1..12).fold("a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned(), |text, at| {
        format!("{text}a{at}: &a{at} [{}]\n", vec![format!("*a{}", at - 1); 9].join(", "))
    });
    plan(bomb).assert_bad_input(&["standard input", "alias"]);
    plan("[".repeat(100_000)).assert_bad_input(&["standard input", "line 1"]);
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 40).unwrap();
    run(fleetwright(&["plan", "-f", huge.path().to_str().unwrap()]), "").assert_bad_input(&["larger than 256 MiB"]);
}

#[test]
fn a_v1beta1_pool_is_planned_and_converted_with_its_kubelet_settings() {
    for text in [manifest("v1beta1"), format!("{}---\n{}", manifest("base"), manifest("v1beta1"))] {
        let planned = launches(&text);
        assert_eq!(
            (items(&planned).len(), &planned[0]["instanceType"], items(&planned[0]["pods"]).len()),
            (1, &json!("c7g.large"), 60)
        );
        let converted = convert(&text).text();
        assert!(!converted.contains("v1beta1") && converted.contains("WhenEmptyOrUnderutilized"), "{converted}");
        assert_eq!(launches(&converted), planned);
        assert_eq!(convert(&converted).text(), converted);
    }
}

#[test]
fn a_v1beta1_class_keeps_its_defaults_and_is_copied_for_pools_that_differ() {
    let class = "{apiVersion: karpenter.k8s.aws/v1beta1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiFamily: AL2023, role: r, \
                 tags: {a: 'on', b: '010', c: '1e3'}, subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]}}";
    let pool = manifest("v1beta1").split("---").next().unwrap().to_owned();
    let other = pool.replacen("{name: default}", "{name: other}", 1).replace("125", "20");
    let classes = |text: String| {
        let converted = convert(&text).text();
        // kubectl reads YAML 1.1, in which these words are no strings.
        assert!(["\"on\"", "\"010\"", "\"1e3\""].iter().all(|quoted| converted.contains(quoted)), "{converted}");
        let objects: Vec<Value> = serde_saphyr::from_multiple(&converted).unwrap();
        let classes = objects.iter().filter(|object| object["kind"] == "EC2NodeClass");
        Vec::from_iter(classes.map(|class| {
            let spec = &class["spec"];
            assert_eq!(
                (&spec["amiSelectorTerms"][0]["alias"], &spec["metadataOptions"]["httpPutResponseHopLimit"]),
                (&json!("al2023@latest"), &json!(2))
            );
            format!("{} {}", class["metadata"]["name"].as_str().unwrap(), spec["kubelet"]["maxPods"])
        }))
    };
    assert_eq!(classes(format!("{class}\n---\n{pool}")), ["default 125"]);
    assert_eq!(
        classes(format!("{class}\n---\n{pool}---\n{other}")),
        ["default null", "default-default 125", "default-other 20"]
    );
    convert(&class.replace("AL2023", "Ubuntu")).assert_bad_input(&["spec.amiFamily", "Ubuntu"]);
}

#[test]
fn a_leading_zero_makes_a_number_octal_as_for_kubectl() {
    let volume = "{name: v, secret: {secretName: '0755', defaultMode: 0644}}";
    let pod = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{containers: [{{name: c}}], volumes: [{volume}]}}}}"
    );
    plan(&pod).json();
    let converted: Value = serde_saphyr::from_str(&convert(&pod).text()).unwrap();
    assert_eq!(converted["spec"]["volumes"][0]["secret"], json!({"secretName": "0755", "defaultMode": 420}));
}

#[test]
fn a_limit_on_no_known_resource_gets_a_notice() {
    let errors = plan(manifest("web").replace("cpu: 200", "cpus: 1")).errors;
    assert!(errors.contains("spec.limits.cpus limits nothing"), "{errors}");
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = run(fleetwright(&["completions", "bash"]), "").text();
    let ask =
        "COMP_WORDS=(fleetwright plan --pri); COMP_CWORD=2; _fleetwright fleetwright --pri plan; echo ${COMPREPLY[@]}";
    assert_eq!(run(std::process::Command::new("bash"), format!("{script}\n{ask}")).text(), "--prices\n");
}
