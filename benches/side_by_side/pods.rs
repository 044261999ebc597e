//! Follows a sandbox's pods, daemons aside, through one `kubectl get --watch`.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use fleetwright_benches::process::Process;
use fleetwright_benches::sandbox::Sandbox;
use jiff::Timestamp;

const LINE: &str = concat!(
    "jsonpath={.type},{.object.metadata.uid},{.object.metadata.ownerReferences[0].kind},",
    "{.object.status.phase},{.object.metadata.deletionTimestamp}{\"\\n\"}"
);

#[derive(Default)]
struct Seen {
    /// By uid.
    known: BTreeSet<String>,
    running: BTreeSet<String>,
    first_arrival: Option<Timestamp>,
}

impl Seen {
    fn take(&mut self, line: &str) {
        let [event, uid, owner, phase, deleted] = Vec::from_iter(line.split(','))[..] else { return };
        if ["DaemonSet", "Node"].contains(&owner) || uid.is_empty() {
            return;
        }
        if self.known.insert(uid.to_owned()) {
            self.first_arrival.get_or_insert_with(Timestamp::now);
        }
        _ = match (event, phase, deleted) {
            ("ADDED" | "MODIFIED", "Running", "") => self.running.insert(uid.to_owned()),
            _ => self.running.remove(uid),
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
        command.args(["--cache-dir=cache", "get", "pods", "-A", "--watch", "--output-watch-events", "-o", LINE]);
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
