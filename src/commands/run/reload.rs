//! Follows the settings file. It is read by its path each time, so an editor's rename and the flip of a ConfigMap's
//! symlink need no handling of their own.

use std::path::PathBuf;
use std::time::Duration;

use fleetwright_actors::settings::Settings;
use fleetwright_actors::telemetry::meters;

use crate::input::{self, BadInput};

/// A file that is being written in place is empty or cut short for a moment, and may be valid even so.
const SETTLES_WITHIN: Duration = Duration::from_millis(250);
/// How often the settings file is read.
const READ_EVERY: Duration = Duration::from_secs(2);

pub struct SettingsFile {
    path: PathBuf,
    last_read: Result<String, BadInput>,
}

impl SettingsFile {
    pub fn open(path: PathBuf) -> Result<(Self, Settings), BadInput> {
        let text = input::read_text(&path)?;
        let settings = input::parse_settings(&path, &text)?;
        Ok((Self { path, last_read: Ok(text) }, settings))
    }

    async fn read(&self) -> Result<String, BadInput> {
        let path = self.path.clone();
        let read = tokio::task::spawn_blocking(move || input::read_text(&path)).await;
        read.unwrap_or_else(|error| Err(BadInput::in_file(&self.path, error)))
    }

    /// Ends only for a pipe, which can be read once. `report` is told what is wrong with each version, if anything.
    pub async fn follow(mut self, apply: impl Fn(Settings) -> Result<(), BadInput>, report: impl Fn(Option<String>)) {
        if self.path.as_os_str() == "-" || self.path.metadata().is_ok_and(|found| !found.is_file()) {
            return;
        }
        loop {
            tokio::time::sleep(READ_EVERY).await;
            let read = self.read().await;
            if read == self.last_read {
                continue;
            }
            tokio::time::sleep(SETTLES_WITHIN).await;
            if read != self.read().await {
                continue;
            }
            let parsed = match &read {
                // A write that was cut short must not lift the limits.
                Ok(text) if text.trim().is_empty() => {
                    Err(BadInput::in_file(&self.path, "has become empty; write {} for the defaults"))
                }
                Ok(text) => input::parse_settings(&self.path, text),
                Err(error) => Err(error.clone()),
            };
            let problem = parsed.and_then(&apply).err().map(|error| error.to_string());
            match &problem {
                None => tracing::info!("the changed settings are in force"),
                Some(error) => {
                    tracing::error!(error, "the changed settings are rejected; the last good ones stay in force");
                }
            }
            let outcome = if problem.is_none() { "applied" } else { "rejected" };
            metrics::counter!(meters::RELOADS, "outcome" => outcome).increment(1);
            metrics::gauge!(meters::SETTINGS_VALID).set(u8::from(problem.is_none()));
            report(problem);
            self.last_read = read;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_file_that_has_become_empty_is_rejected_and_an_empty_map_is_not() {
        for (text, is_rejected) in [("", true), ("\n", true), ("{}", false)] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, "provisioner: {limits: {cpu: 8}}").unwrap();
            let (opened, _) = SettingsFile::open(file.path().to_owned()).unwrap();
            std::fs::write(&file, text).unwrap();
            let (sender, mut reports) = tokio::sync::mpsc::unbounded_channel();
            let problem = tokio::select! {
                () = opened.follow(|_| Ok(()), |problem| sender.send(problem).unwrap()) => None,
                problem = reports.recv() => problem,
            };
            assert_eq!(problem.unwrap().is_some_and(|own| own.contains("has become empty")), is_rejected, "{text:?}");
        }
    }
}
