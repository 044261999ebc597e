//! The controller against an account that others use too.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::Arc;

use serde_json::{Value, json};

use super::http::client;
use super::{Helper, Sandbox, condition, free_port};
use crate::{fleetwright, real_account, run};

impl Sandbox {
    fn aws(&self, form: &[(&str, &str)]) -> String {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        client()
            .post(self.variable("AWS_ENDPOINT_URL"))
            .body(body)
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
            .text()
            .unwrap()
    }

    /// For a sandbox that has none of its own.
    pub fn start_controller(&self, arguments: &[&str]) -> Helper {
        let mut command = self.command(env!("CARGO_BIN_EXE_fleetwright"), &[&["run"], arguments].concat());
        command.envs(["METRICS_PORT", "HEALTH_PROBE_PORT"].map(|name| (name, free_port().to_string())));
        command.env("VIEW_ADDRESS", format!("127.0.0.1:{}", free_port())).stderr(Stdio::null());
        Helper(command.spawn().unwrap())
    }

    pub fn templates(&self) -> usize {
        self.aws(&[("Action", "DescribeLaunchTemplates")]).matches("<launchTemplateName>").count()
    }

    pub fn profiles(&self) -> usize {
        self.aws(&[("Action", "ListInstanceProfiles"), ("Version", "2010-05-08")])
            .matches("<InstanceProfileName>")
            .count()
    }
}

#[test]
fn the_test_for_a_real_account_passes_and_leaves_nothing() {
    let sandbox = Sandbox::start(&["--boot-time=2s"]);
    let program = std::env::current_exe().unwrap();
    let mut command = sandbox.command(program.to_str().unwrap(), &["--ignored", "--exact", real_account::TEST]);
    command.env("FLEETWRIGHT_REAL_NODE_ROLE", "sandbox-node").env("KUBECACHEDIR", sandbox.dir.path().join("kubectl"));
    let ran = run(command, "");
    assert!(ran.status == Some(0) && ran.out.contains("1 passed"), "{}{}", ran.out, ran.errors);
    assert_eq!((sandbox.launched().len(), sandbox.alive().len(), sandbox.templates()), (2, 0, 0));
}

#[test]
fn karpenters_profile_serves_until_ec2_knows_the_new_one() {
    let sandbox = Sandbox::start(&["--no-controller"]);
    let since = "2026-01-01T00:00:00Z";
    let ready = json!({"type": "Ready", "status": "True", "reason": "Ready", "message": "", "observedGeneration": 1, "lastTransitionTime": since});
    let status = json!({"status": {"instanceProfile": "sandbox-node", "conditions": [ready]}}).to_string();
    sandbox
        .kubectl(&["patch", "ec2nodeclass", "default", "--subresource=status", "--type=merge", "--patch", &status], "")
        .text();
    let _controller = sandbox.start_controller(&[]);
    sandbox.until("the class has a profile of its own", || {
        sandbox.list("ec2nodeclasses")[0]["status"]["instanceProfile"] != "sandbox-node"
    });
    assert_eq!(condition(&sandbox.list("ec2nodeclasses")[0], "Ready")["lastTransitionTime"], since);
    assert!(sandbox.aws_calls()["RunInstances"].as_u64() > Some(1), "the first dry run was to be refused");
}

#[test]
#[ignore = "slow: a launch that is in doubt is settled after a minute"]
fn a_claims_record_launches_no_template_of_anothers() {
    let sandbox = Sandbox::start(&[]);
    sandbox.until("the class is Ready", || condition(&sandbox.list("ec2nodeclasses")[0], "Ready")["status"] == "True");
    let status = sandbox.list("ec2nodeclasses")[0]["status"].clone();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let image =
        crate::items(&status["amis"]).iter().find(|ami| text(&ami["name"]).contains("x86_64-standard")).unwrap();
    let (name, image) = ("karpenter.k8s.aws/1234567890", text(&image["id"]));
    let tags = json!({
        "kubernetes.io/cluster/sandbox": "owned", "eks:eks-cluster-name": "sandbox",
        "karpenter.sh/nodepool": "any", "karpenter.k8s.aws/ec2nodeclass": "default",
    });
    let mut form = vec![
        ("Action".to_owned(), "CreateLaunchTemplate".to_owned()),
        ("LaunchTemplateName".to_owned(), name.to_owned()),
        ("LaunchTemplateData.ImageId".to_owned(), image.clone()),
        ("LaunchTemplateData.SecurityGroupId.1".to_owned(), text(&status["securityGroups"][0]["id"])),
    ];
    for (prefix, kind) in [("", "launch-template"), ("LaunchTemplateData.", "network-interface")] {
        form.push((format!("{prefix}TagSpecification.1.ResourceType"), kind.to_owned()));
        for (at, (key, value)) in (1..).zip(tags.as_object().unwrap()) {
            let field = format!("{prefix}TagSpecification.1.Tag.{at}");
            form.extend([(format!("{field}.Key"), key.clone()), (format!("{field}.Value"), text(value))]);
        }
    }
    sandbox.aws(&Vec::from_iter(form.iter().map(|(key, value)| (key.as_str(), value.as_str()))));

    let subnet = &status["subnets"][0];
    let choice = json!({"template": name, "imageId": image, "subnets": {text(&subnet["zone"]): subnet["id"]}, "types": ["c5.large"]});
    let record = json!({
        "batch": "written-by-hand", "attempt": 1, "state": "open", "openedAt": jiff::Timestamp::now(), "members": {"own": 1},
        "order": {"capacityType": "on-demand", "tags": tags, "choices": [choice]},
    });
    let requirement = json!({"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large"]});
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let claim = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "spec": {"nodeClassRef": class, "requirements": [requirement]},
        "metadata": {"name": "own", "annotations": {"fleetwright.io/launch": record.to_string()}},
    });
    sandbox.apply(&claim.to_string());
    sandbox.until("the claim is settled", || sandbox.list("nodeclaims").is_empty() || !sandbox.launched().is_empty());
    assert_eq!(sandbox.launched(), Vec::<Value>::new());
}

#[test]
fn aws_is_trusted_by_the_bundle_that_the_variable_names() {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket);
            let body = "<Response><Errors><Error><Code>Reached</Code></Error></Errors></Response>";
            let answer = format!(
                "HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            let asked = stream.read(&mut [0; 16_384]);
            _ = asked
                .and_then(|_| stream.write_all(answer.as_bytes()))
                .and_then(|()| stream.read_to_end(&mut Vec::new()));
        }
    });
    let bundle = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&bundle, made.cert.pem()).unwrap();
    let errors = |bundle: &std::path::Path| {
        let mut command = fleetwright(&["catalog", "export", "--all-regions"]);
        command.env("AWS_ENDPOINT_URL", &url).env("AWS_REGION", "us-east-1").env("AWS_CA_BUNDLE", bundle);
        run(command, "").errors
    };
    let (trusting, wary) = (errors(bundle.path()), errors("".as_ref()));
    assert!(trusting.contains("Reached") && wary.contains("certificate"), "{trusting}{wary}");
}
