//! Follows a sandbox's pods, daemons aside, through one `kubectl get --watch`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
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
pub struct Seen {
    /// By uid, whether each runs.
    pods: BTreeMap<String, bool>,
    /// When the first new pod appeared, since this was last cleared.
    pub first_arrival: Option<Timestamp>,
}

impl Seen {
    pub fn running(&self) -> usize {
        self.pods.values().filter(|runs| **runs).count()
    }

    fn take(&mut self, line: &str) {
        match Vec::from_iter(line.split(','))[..] {
            [_, _, "DaemonSet" | "Node", ..] => {}
            ["ADDED" | "MODIFIED", uid, _, phase, ""] => {
                if self.pods.insert(uid.to_owned(), phase == "Running").is_none() {
                    self.first_arrival.get_or_insert_with(Timestamp::now);
                }
            }
            [_, uid, ..] => _ = self.pods.remove(uid),
            _ => {}
        }
    }
}

pub struct Pods {
    _watch: Process,
    seen: Arc<Mutex<Seen>>,
}

impl Pods {
    pub fn follow(sandbox: &Sandbox) -> anyhow::Result<Self> {
        let mut command = sandbox.command("kubectl");
        command.args(["--cache-dir=cache", "get", "pods", "-A", "--watch", "--output-watch-events", "-o", LINE]);
        let mut watch = Process(command.stdout(Stdio::piped()).spawn()?);
        let (lines, seen) = (BufReader::new(watch.0.stdout.take().context("no output")?).lines(), Arc::default());
        let pods = Self { _watch: watch, seen: Arc::clone(&seen) };
        std::thread::spawn(move || lines.map_while(Result::ok).for_each(|line| lock(&seen).take(&line)));
        Ok(pods)
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        lock(&self.seen)
    }
}

fn lock(seen: &Mutex<Seen>) -> MutexGuard<'_, Seen> {
    seen.lock().unwrap_or_else(PoisonError::into_inner)
}
