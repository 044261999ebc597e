//! Asks the API server what admission makes of each DaemonSet's pods, so that the first node already allows for it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::error::decode;
use fleetwright_engine::model::{Admission, DaemonTemplate, NamespacedName, Pod};
use fleetwright_engine::resources::Resources;
use jiff::Timestamp;
use serde_json::json;

use crate::clients::kube::Kube;
use crate::ports::Clock;
use crate::ports::cluster::{ClusterError, ClusterResult, Kind};
use crate::protocol::cluster_view::{ClusterView, IndexMessage};
use crate::runtime::{Behavior, Ctx, Mailbox};
use crate::settings::{LiveSettings, LogLevel};

/// The wait after a dry run that got no answer.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

pub struct Handles {
    pub kube: Kube,
    pub clock: Clock,
    pub settings: LiveSettings,
    pub view: ClusterView,
    pub index: Mailbox<IndexMessage>,
}

pub struct DryRuns {
    handles: Rc<Handles>,
    admission: Admission,
    /// The template that was last tried, and when it is due again.
    tried: BTreeMap<NamespacedName, (Arc<DaemonTemplate>, Timestamp)>,
    has_warned: bool,
}

impl DryRuns {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, admission: Admission::default(), tried: BTreeMap::new(), has_warned: false }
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
                self.tried.entry(id).and_modify(|(_, due)| *due = retry_at);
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
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.handles.settings.get().daemons.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, snapshot) = (self.handles.clone(), self.handles.view.snapshot());
        if !handles.view.is_synced() {
            return;
        }
        let is_same_admission = std::mem::replace(&mut self.admission, snapshot.admission().clone()) == self.admission;
        let templates = snapshot.daemons().templates();
        self.tried.retain(|id, (tried, due)| {
            is_same_admission && handles.clock.now() < *due && templates.get(id) == Some(tried)
        });
        for (id, template) in templates.iter().map(|(id, template)| (id.clone(), template.clone())) {
            if !self.tried.contains_key(&id) {
                self.tried.insert(
                    id.clone(),
                    (template.clone(), handles.clock.after(handles.settings.get().daemons.refresh_interval)),
                );
                let work = dry_run(handles.clone(), id.clone(), template.clone());
                ctx.perform(work, move |actor, result, ctx| {
                    actor.record(id, template, result);
                    actor.wake(ctx);
                });
            }
        }
        self.tried
            .values()
            .map(|(_, due)| *due)
            .min()
            .into_iter()
            .for_each(|due| ctx.wake_in(handles.clock.until(due)));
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
