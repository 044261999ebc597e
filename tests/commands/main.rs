//! Runs the `fleetwright` binary as a user would.
#![cfg(test)]

mod chart;
mod config;
#[cfg(feature = "sim")]
mod doctor;
mod files;
mod hostile;
mod imports;
mod monitoring;
mod plan;
#[cfg(feature = "sim")]
mod real_account;
#[cfg(feature = "sim")]
mod sandbox;
#[cfg(feature = "sim")]
mod services;
#[cfg(feature = "sim")]
mod simulate;
mod stored;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

/// Runs from the `examples` folder, and can reach no AWS but a sandbox's.
fn fleetwright(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fleetwright"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).args(arguments).envs([
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("KUBECONFIG", "/dev/null"),
    ]);
    command
}

struct Ran {
    status: Option<i32>,
    out: String,
    errors: String,
}

fn run(mut command: Command, input: impl AsRef<[u8]>) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    Ran { status: status.code(), out: String::from_utf8(stdout).unwrap(), errors: String::from_utf8(stderr).unwrap() }
}

impl Ran {
    #[track_caller]
    fn text(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.errors);
        self.out
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    fn assert_bad_input(&self, words: &[&str]) {
        assert_eq!((self.status, self.out.as_str()), (Some(2), ""), "{}", self.errors);
        assert!(words.iter().all(|word| self.errors.contains(word)), "{words:?} in {}", self.errors);
    }
}

fn manifest(name: &str) -> String {
    project_file(&format!("examples/manifests/{name}.yaml"))
}

/// `FLEETWRIGHT_CASES=FROM..TO` gives other seeds than the usual ones.
fn cases(usual: impl Iterator<Item = u64>) -> Vec<u64> {
    let Ok(range) = std::env::var("FLEETWRIGHT_CASES") else { return usual.collect() };
    range.split_once("..").map(|(from, to)| from.parse().unwrap()..to.parse().unwrap()).unwrap().collect()
}

#[track_caller]
fn needed_variable(name: &str) -> OsString {
    let Some(value) = std::env::var_os(name) else { panic!("this test needs {name} to be set") };
    value
}

#[track_caller]
fn needed_path(variable: &str) -> PathBuf {
    needed_variable(variable).into()
}

#[track_caller]
fn need_program(program: &str) {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_there = std::env::split_paths(&path).any(|folder| folder.join(program).exists());
    assert!(is_there, "this test needs {program} on PATH");
}

fn project_file(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(feature = "sim")]
fn text_of(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}
