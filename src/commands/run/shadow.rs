//! Prints shadow mode's reports: each as a line of JSON, and in words in the log.

use fleetwright_actors::shadow::{Finding, Nodes, Report};
use tokio::sync::mpsc::{self, Sender};

use crate::output::{self, counted};

const REPORTS_KEPT: usize = 256;

/// On a thread of its own, so that a reader that stalls holds up no actor.
pub fn start_printing() -> std::io::Result<Sender<Report>> {
    let (sender, mut reports) = mpsc::channel::<Report>(REPORTS_KEPT);
    std::thread::Builder::new().name("reports".to_owned()).spawn(move || {
        while let Some(report) = reports.blocking_recv() {
            tracing::info!("{}", in_words(&report.finding));
            if let Err(error) = output::print(serde_json::json!(report)) {
                tracing::warn!(%error, "a report is lost");
            }
        }
    })?;
    Ok(sender)
}

fn in_words(finding: &Finding) -> String {
    let priced = |own: &Nodes| format!("{} at {} an hour", counted(own.count(), "node"), own.price_per_hour);
    match finding {
        Finding::ScaleUp(own) => format!(
            "for {}, the other controller launched {}; Fleetwright would have launched {} ({:+.4} dollars an hour)",
            counted(own.pods.saturating_sub(own.unschedulable), "pod"),
            priced(&own.observed),
            priced(&own.proposed),
            own.difference_per_hour
        ),
        Finding::Fleet(own) => format!(
            "the fleet has {} at {} an hour; Fleetwright would launch {}, and retire {} ({:+.4} dollars an hour)",
            counted(own.nodes, "node"),
            own.price_per_hour,
            priced(&own.launch),
            counted(own.retire.iter().map(|old| old.node_claims.len()).sum(), "node"),
            own.difference_per_hour
        ),
    }
}
