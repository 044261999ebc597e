//! `doctor` where there is no cluster or no account. The sandbox's tests have the rest.

use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};

use crate::{fleetwright, items, run, text_of};

#[derive(Debug)]
pub struct Diagnosis(Vec<Value>);

/// Also holds it to what is true of every run.
#[track_caller]
pub fn diagnose(command: Command) -> Diagnosis {
    let ran = run(command, "");
    let report: Value = serde_json::from_str(&ran.out).expect(&ran.errors);
    let diagnosis = Diagnosis(items(&report["checks"]).to_vec());
    assert_eq!(ran.status, Some(diagnosis.has_failed().into()), "{}", ran.errors);
    for check in diagnosis.troubles() {
        let mut parse = Command::new("sh");
        parse.args(["-n", "-c", &text_of(&check["remedy"])]);
        assert!(check["remedy"] != "" && run(parse, "").status == Some(0), "{check}");
    }
    diagnosis
}

impl Diagnosis {
    #[track_caller]
    fn check(&self, name: &str) -> &Value {
        let Some(check) = self.0.iter().find(|check| check["name"] == name) else { panic!("no {name} in {self:#?}") };
        check
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> String {
        text_of(&self.check(name)["status"])
    }

    pub fn says(&self, name: &str, words: &str) -> bool {
        self.0.iter().any(|check| check["name"] == name && text_of(&check["detail"]).contains(words))
    }

    pub fn troubles(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|check| check["status"] != "ok")
    }

    pub fn has_failed(&self) -> bool {
        self.0.iter().any(|check| check["status"] == "failed")
    }

    #[track_caller]
    pub fn assert_is_sound(&self) {
        assert_eq!(Vec::from_iter(self.troubles()), Vec::<&Value>::new());
    }

    /// Returns the whole remedy.
    #[track_caller]
    pub fn assert_has(&self, name: &str, status: &str, words: &str, remedy: &str) -> String {
        let (check, whole) = (self.check(name), text_of(&self.check(name)["remedy"]));
        assert!(check["status"] == status && self.says(name, words) && whole.contains(remedy), "{check}");
        whole
    }
}

fn doctor(arguments: &[&str]) -> Command {
    let mut command = fleetwright(&[&["doctor", "--cluster-name=any", "-o", "json"], arguments].concat());
    command.envs([
        ("AWS_REGION", "us-east-1"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]);
    command
}

#[test]
fn with_no_cluster_and_no_credentials_it_says_both() {
    let mut command = doctor(&[]);
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    let diagnosis = diagnose(command);
    diagnosis.assert_has("kubernetes", "failed", "no cluster", "update-kubeconfig");
    diagnosis.assert_has("identity", "failed", "no credentials", "get-caller-identity");
    let mut command = doctor(&[]);
    command.env_remove("AWS_REGION").env_remove("AWS_DEFAULT_REGION");
    diagnose(command).assert_has("identity", "failed", "no AWS region", "AWS_REGION=");
}

#[test]
fn servers_that_never_answer_are_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let config = json!({
        "clusters": [{"name": "a", "cluster": {"server": url}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "current-context": "a",
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let mut command = doctor(&["--kubeconfig", kubeconfig.path().to_str().unwrap()]);
    command.env("AWS_ENDPOINT_URL", url);
    let diagnosis = diagnose(command);
    diagnosis.assert_has("kubernetes", "failed", "within 8 s", "update-kubeconfig");
    diagnosis.assert_has("identity", "failed", "within 8 s", "get-caller-identity");
}

#[test]
fn bad_input_is_named() {
    run(doctor(&["--config", "absent.yaml"]), "").assert_bad_input(&["absent.yaml"]);
    run(doctor(&["--kubeconfig", "absent"]), "").assert_bad_input(&["absent"]);
    let bundle = tempfile::NamedTempFile::new().unwrap();
    for text in ["", "-----BEGIN CERTIFICATE-----\nYQ==\n-----END CERTIFICATE-----\n"] {
        std::fs::write(&bundle, text).unwrap();
        let mut command = doctor(&[]);
        command.env("AWS_CA_BUNDLE", bundle.path());
        run(command, "").assert_bad_input(&["AWS_CA_BUNDLE"]);
    }
}
