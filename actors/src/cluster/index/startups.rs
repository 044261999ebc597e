//! Times pods from their creation until they are first Ready.

use std::collections::HashSet;

use fleetwright_engine::model::{NamespacedName, Pod};

use super::Handles;
use crate::telemetry::meters;

/// The pods that were seen Pending and have not been Ready since.
#[derive(Default)]
pub struct Startups(HashSet<NamespacedName>);

impl Startups {
    pub fn observe(&mut self, id: &NamespacedName, pod: Option<&Pod>, handles: &Handles) {
        match pod {
            None => _ = self.0.remove(id),
            Some(pod) if !pod.has_started => _ = self.0.insert(id.clone()),
            Some(Pod { is_ready: true, created: Some(created), .. })
                if self.0.remove(id) && handles.leadership.is_leading() =>
            {
                metrics::histogram!(meters::POD_STARTUP_TIME).record(handles.clock.since(*created));
            }
            Some(_) => {}
        }
    }
}
