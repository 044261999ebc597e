//! Follows a sandbox's pods, daemons aside, through one watch.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use fleetwright_benches::process::Process;
use fleetwright_benches::sandbox::Sandbox;
use jiff::Timestamp;
use serde_json::Value;

#[derive(Default)]
struct Seen {
    /// By uid.
    known: BTreeSet<String>,
    running: BTreeSet<String>,
    first_arrival: Option<Timestamp>,
}

impl Seen {
    fn take(&mut self, line: &str) {
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        let (pod, metadata) = (&event["object"], &event["object"]["metadata"]);
        let is_daemon = metadata["ownerReferences"][0]["kind"] == "DaemonSet";
        let Some(uid) = metadata["uid"].as_str().filter(|_| !is_daemon) else { return };
        if self.known.insert(uid.to_owned()) {
            self.first_arrival.get_or_insert_with(Timestamp::now);
        }
        let is_ending = event["type"] == "DELETED" || metadata["deletionTimestamp"].is_string();
        _ = match pod["status"]["phase"] == "Running" && !is_ending {
            true => self.running.insert(uid.to_owned()),
            false => self.running.remove(uid),
        };
    }
}

pub struct Pods {
    command: RefCell<Command>,
    watch: RefCell<Process>,
    seen: Arc<Mutex<Seen>>,
}

fn lock(seen: &Mutex<Seen>) -> MutexGuard<'_, Seen> {
    seen.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch(command: &mut Command, seen: Arc<Mutex<Seen>>) -> anyhow::Result<Process> {
    let mut watch = Process(command.stdout(Stdio::piped()).spawn()?);
    let lines = BufReader::new(watch.0.stdout.take().context("no output")?).lines();
    lock(&seen).running.clear();
    std::thread::spawn(move || lines.map_while(Result::ok).for_each(|line| lock(&seen).take(&line)));
    Ok(watch)
}

impl Pods {
    pub fn follow(sandbox: &Sandbox) -> anyhow::Result<Self> {
        let (mut command, seen) = (sandbox.command("kubectl"), Arc::default());
        // It begins with the pods that there are.
        command.args(["get", "--raw", "/api/v1/pods?watch=true&resourceVersion=0"]);
        Ok(Self { watch: watch(&mut command, Arc::clone(&seen))?.into(), command: command.into(), seen })
    }

    pub fn running(&self) -> anyhow::Result<usize> {
        // The API server ends a watch that falls behind.
        if self.watch.borrow_mut().0.try_wait()?.is_some() {
            self.watch.replace(watch(&mut self.command.borrow_mut(), self.seen.clone())?);
        }
        Ok(lock(&self.seen).running.len())
    }

    /// When the first new pod appeared.
    pub fn first_arrival(&self) -> Option<Timestamp> {
        lock(&self.seen).first_arrival
    }

    pub fn forget_arrivals(&self) {
        lock(&self.seen).first_arrival = None;
    }
}
