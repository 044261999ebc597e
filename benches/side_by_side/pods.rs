//! Follows a sandbox's pods, daemons aside, through one watch.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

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
    /// Since when each has had no node.
    unbound: BTreeMap<String, Instant>,
    /// By those that no longer wait.
    waited: Duration,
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
        if pod["spec"]["nodeName"].is_null() && !is_ending {
            self.unbound.entry(uid.to_owned()).or_insert_with(Instant::now);
        } else if let Some(since) = self.unbound.remove(uid) {
            self.waited += since.elapsed();
        }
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

    /// The seconds for which pods have been without a node, added up.
    pub fn waiting(&self) -> f64 {
        let seen = lock(&self.seen);
        seen.unbound.values().map(Instant::elapsed).fold(seen.waited, |sum, wait| sum + wait).as_secs_f64()
    }

    /// When the first new pod appeared.
    pub fn first_arrival(&self) -> Option<Timestamp> {
        lock(&self.seen).first_arrival
    }

    pub fn forget_arrivals(&self) {
        lock(&self.seen).first_arrival = None;
    }
}
