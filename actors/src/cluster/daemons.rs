//! Asks the API server what admission makes of each DaemonSet's pods, so that the first node already allows for it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::error::decode;
use fleetwright_engine::model::{Admission, DaemonTemplate, NamespacedName, Pod, Snapshot};
use fleetwright_engine::resources::Resources;
use jiff::Timestamp;
use serde_json::json;

use crate::clients::Kube;
use crate::ports::Clock;
use crate::ports::cluster::{ClusterError, ClusterResult, Kind};
use crate::protocol::{ClusterView, IndexMessage, SettingsView};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Mailbox};

/// The wait after a dry run that got no answer.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub index: Mailbox<IndexMessage>,
}

/// Which DaemonSets have had their dry run.
#[derive(Default)]
struct Tried {
    admission: Admission,
    /// The template that was last tried, and when it is due again.
    templates: BTreeMap<NamespacedName, (Arc<DaemonTemplate>, Timestamp)>,
}

impl Tried {
    /// Returns those that are due, which then count as tried `until`.
    fn take_due(
        &mut self,
        snapshot: &Snapshot,
        now: Timestamp,
        until: Timestamp,
    ) -> Vec<(NamespacedName, Arc<DaemonTemplate>)> {
        let is_same_admission = std::mem::replace(&mut self.admission, snapshot.admission().clone()) == self.admission;
        let present = snapshot.daemons().templates();
        self.templates.retain(|id, (tried, due)| is_same_admission && now < *due && present.get(id) == Some(tried));
        let untried = present.iter().filter(|(id, _)| !self.templates.contains_key(*id));
        let due = Vec::from_iter(untried.map(|(id, template)| (id.clone(), template.clone())));
        self.templates.extend(due.iter().map(|(id, template)| (id.clone(), (template.clone(), until))));
        due
    }
}

pub struct DryRuns {
    handles: Rc<Handles>,
    tried: Tried,
    has_warned: bool,
}

impl DryRuns {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, tried: Tried::default(), has_warned: false }
    }

    fn record(&mut self, id: NamespacedName, template: Arc<DaemonTemplate>, result: ClusterResult<Resources>) {
        let told = result.and_then(|requests| {
            let message = IndexMessage::DaemonSize { daemon: id.clone(), template, requests };
            self.handles.index.tell(message).map_err(|error| ClusterError::Unknown(error.to_string()))
        });
        match told {
            Ok(()) => {}
            Err(ClusterError::Unknown(_)) => {
                let retry_at = self.handles.clock.after(RETRY_INTERVAL);
                self.tried.templates.entry(id).and_modify(|(_, due)| *due = retry_at);
            }
            Err(error) if !std::mem::replace(&mut self.has_warned, true) => {
                tracing::warn!(%error, daemon = %id, "a dry run was refused; what webhooks add is known only from running pods");
            }
            Err(_) => {}
        }
    }
}

impl Behavior for DryRuns {
    const KIND: &'static str = "daemons";
    const LOG_LEVEL: LogLevelIn = |settings| settings.daemons.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, snapshot) = (self.handles.clone(), self.handles.view.snapshot());
        if !handles.view.is_synced() {
            return;
        }
        let until = handles.clock.after(handles.settings.get().daemons.refresh_interval);
        for (id, template) in self.tried.take_due(&snapshot, handles.clock.now(), until) {
            ctx.perform(dry_run(handles.clone(), id.clone(), template.clone()), move |actor, result, ctx| {
                actor.record(id, template, result);
                actor.wake(ctx);
            });
        }
        ctx.wake_at(self.tried.templates.values().map(|(_, due)| *due).min());
    }
}

async fn dry_run(handles: Rc<Handles>, id: NamespacedName, template: Arc<DaemonTemplate>) -> ClusterResult<Resources> {
    let (own, name) = (template.pod.metadata.clone().unwrap_or_default(), id.name.as_str());
    // Webhooks such as the vertical autoscaler's find their workload by the owner.
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": template.uid, "controller": true});
    let metadata = json!({
        "generateName": format!("{name}-"), "namespace": id.namespace.as_str(),
        "labels": own.labels, "annotations": own.annotations, "ownerReferences": [owner],
    });
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template.pod.spec});
    let admitted = decode(&handles.kube.dry_run(Kind::Pod, &pod).await?).and_then(|pod| Pod::of(&pod));
    let admitted = admitted.map_err(|error| ClusterError::Refused { code: 422, message: error.to_string() })?;
    Ok(admitted.map(|pod| pod.class.requests).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::objects::{at, id};

    #[test]
    fn a_daemon_is_tried_again_when_its_template_or_admission_changes_or_its_time_is_up() {
        let set = |snapshot: &mut Snapshot, kind: Kind, spec| {
            let object = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": "a", "namespace": "default"}, "spec": spec});
            snapshot.set_context(kind.as_context().unwrap(), &id("a"), Some(&object)).unwrap();
        };
        let daemon = |name| json!({"selector": {}, "template": {"spec": {"containers": [{"name": name}]}}});
        let (mut snapshot, mut tried) = (Snapshot::default(), Tried::default());
        let mut due = |snapshot: &Snapshot, second| tried.take_due(snapshot, at(second), at(second + 300)).len();
        set(&mut snapshot, Kind::DaemonSet, daemon("first"));
        assert_eq!([0, 299, 300].map(|second| due(&snapshot, second)), [1, 0, 1]);
        set(&mut snapshot, Kind::DaemonSet, daemon("edited"));
        assert_eq!([301, 302].map(|second| due(&snapshot, second)), [1, 0]);
        set(
            &mut snapshot,
            Kind::LimitRange,
            json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}),
        );
        assert_eq!([303, 304].map(|second| due(&snapshot, second)), [1, 0]);
    }
}
