//! A controller that a test runs beside the sandbox.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::{Sandbox, free_port, get, show_tail, sum_of};

/// It ends when this is dropped.
pub struct Replica {
    process: Child,
    pub name: String,
    metrics: u16,
    view: u16,
    out: PathBuf,
    log: PathBuf,
}

impl Replica {
    /// Gives it ports of its own, and waits until the probe at this path says that it is Ready.
    pub fn start(sandbox: &Sandbox, mut command: Command, name: String, probe: &str) -> Self {
        let [metrics, probes, view] = [(); 3].map(|()| free_port());
        command.env("LISTEN_ADDRESS", "127.0.0.1").env("VIEW_ADDRESS", format!("127.0.0.1:{view}"));
        command.env("METRICS_PORT", metrics.to_string()).env("HEALTH_PROBE_PORT", probes.to_string());
        let [out, log] = ["out", "log"].map(|kind| sandbox.dir.path().join(format!("{name}.{kind}")));
        let process = command.stdout(File::create(&out).unwrap()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let replica = Self { process, name, metrics, view, out, log };
        sandbox.until("the replica is Ready", || get(&format!("http://127.0.0.1:{probes}{probe}")).0 == 200);
        replica
    }

    pub fn has_logged(&self, words: &str) -> bool {
        fs::read_to_string(&self.log).unwrap().contains(words)
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id().try_into().unwrap()), signal).unwrap();
    }

    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        assert_eq!(self.process.wait().unwrap().code(), Some(0));
    }

    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        sum_of(&get(&format!("http://127.0.0.1:{}/metrics", self.metrics)).1, name, labels)
    }

    pub fn leads(&self) -> bool {
        self.metric("fleetwright_leader", &[]) == 1.0
    }

    pub fn shards(&self) -> usize {
        self.metric("fleetwright_shards", &[]) as usize
    }

    pub fn overview(&self) -> Value {
        serde_json::from_str(&get(&format!("http://127.0.0.1:{}/overview.json", self.view)).1).unwrap()
    }

    /// The lines of JSON on its standard output.
    pub fn printed(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.out).unwrap();
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        _ = (self.process.kill(), self.process.wait());
        if std::thread::panicking() {
            show_tail(&self.log);
        }
    }
}
