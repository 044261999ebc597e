//! The programs that benchmarks run, and what Linux tells of them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const PATIENCE: Duration = Duration::from_secs(600);
/// Linux reports CPU time in these, whatever the kernel's own rate.
const TICKS_A_SECOND: f64 = 100.0;

/// `None`, with a notice, if the variable is not set.
pub fn program(variable: &str) -> Option<PathBuf> {
    let given = std::env::var_os(variable).and_then(|path| std::path::absolute(path).ok());
    if given.is_none() {
        println!("skipped, as {variable} is not set");
    }
    given
}

/// Returns how long it took.
pub fn until(every: Duration, mut holds: impl FnMut() -> anyhow::Result<bool>) -> anyhow::Result<Duration> {
    let started = Instant::now();
    while !holds()? {
        ensure!(started.elapsed() < PATIENCE, "the benchmark has stalled");
        std::thread::sleep(every);
    }
    Ok(started.elapsed())
}

/// Of all the process's threads, in user and in kernel mode.
pub fn cpu_seconds(pid: u32) -> anyhow::Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(')').context("no name in the process's stat")?.1.split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

/// The most that it has had resident.
pub fn peak_mebibytes(pid: u32) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(kibibytes.context("no peak in the process's status")?.parse::<f64>()? / 1024.0)
}

pub fn free_port() -> anyhow::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// The whole response, headers included. It is empty while nothing answers.
pub fn get(port: u16, path: &str) -> String {
    let mut text = String::new();
    if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", port)) {
        _ = (stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()), stream.read_to_string(&mut text));
    }
    text
}

/// The sum over a metric's series.
pub fn metric(port: u16, name: &str) -> f64 {
    let value = |line: &str| {
        line.strip_prefix(name).filter(|rest| rest.starts_with([' ', '{']))?.rsplit(' ').next()?.parse::<f64>().ok()
    };
    get(port, "/metrics").lines().filter_map(value).sum()
}

/// It gets SIGTERM when it is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> anyhow::Result<Self> {
        Ok(Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
    }

    /// Its output is kept in a file.
    pub fn logged(command: &mut Command, log: &std::path::Path) -> anyhow::Result<Self> {
        let file = std::fs::File::create(log)?;
        Ok(Self(command.stdout(file.try_clone()?).stderr(file).spawn()?))
    }

    pub fn signal(&self, signal: Signal) {
        _ = kill(Pid::from_raw(self.0.id().cast_signed()), signal);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once it has been waited for, its id may be another's.
        if matches!(self.0.try_wait(), Ok(None)) {
            self.signal(Signal::SIGTERM);
            _ = self.0.wait();
        }
    }
}
