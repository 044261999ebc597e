//! CPU time, which other work on the machine disturbs less than the time on the clock.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// User and system time so far.
pub fn cpu_seconds(who: UsageWho) -> anyhow::Result<f64> {
    let usage = getrusage(who)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// The median seconds of five runs, and the result of the last.
pub fn median<T>(mut work: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<(f64, T)> {
    let mut seconds = Vec::new();
    loop {
        let before = cpu_seconds(UsageWho::RUSAGE_SELF)?;
        let result = work()?;
        seconds.push(cpu_seconds(UsageWho::RUSAGE_SELF)? - before);
        if seconds.len() == 5 {
            seconds.sort_by(f64::total_cmp);
            return Ok((seconds[2], result));
        }
    }
}

/// Whether the command line names this row, or none.
pub fn is_chosen(row: &str) -> bool {
    let names: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    names.is_empty() || names.iter().any(|name| name == row)
}
