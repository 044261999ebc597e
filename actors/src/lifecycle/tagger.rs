//! Gives instances the tags that follow from their nodes.
//!
//! EC2 takes few such calls a second, so it is not left to each claim, which would wait its turn with all else undone.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use fleetwright_engine::api::{NodeClaimStatus, Tags};
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use futures::StreamExt;
use jiff::Timestamp;

use crate::clients::aws::Aws;
use crate::clients::{Computations, Events, Kube};
use crate::ports::buckets::Call;
use crate::ports::{Clock, cloud};
use crate::protocol::{ClusterView, ShiftedZones};
use crate::runtime::{Backoff, Behavior, Ctx, LogLevelIn, Rounds, Subscriber};
use crate::settings::Retry;

/// How many instances are being tagged at once.
const CALLS_IN_FLIGHT: usize = 8;
/// Between two rounds. It grows while none succeeds.
const PAUSE: Retry = Retry::new(Duration::from_secs(1), Duration::from_mins(5));

pub struct Handles {
    pub kube: Kube,
    pub aws: Aws,
    pub clock: Clock,
    pub view: ClusterView,
    pub compute: Computations,
    pub events: Events,
    pub shifted_zones: Subscriber<ShiftedZones>,
}

pub struct Tagger {
    handles: Rc<Handles>,
    pause: Backoff,
    not_before: Timestamp,
    rounds: Rounds,
}

impl Tagger {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, pause: Backoff::default(), not_before: Timestamp::MIN, rounds: Rounds::default() }
    }
}

pub fn lacks_tags(claim: &Claim) -> bool {
    claim.is(NodeClaimStatus::INITIALIZED)
        && !claim.is_retiring()
        && claim.object.annotation(names::TAGGED[0]).is_none()
}

impl Behavior for Tagger {
    const KIND: &'static str = "tagger";
    const LOG_LEVEL: LogLevelIn = |settings| settings.tagger.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, snapshot) = (self.handles.clone(), self.handles.view.snapshot());
        if handles.clock.now() < self.not_before {
            return ctx.wake_at(self.not_before);
        }
        if !self.rounds.begin() {
            return;
        }
        let find = move || {
            Vec::from_iter(snapshot.claims().values().filter(|claim| lacks_tags(claim)).map(|claim| claim.name.clone()))
        };
        let round = async move {
            let due = futures::stream::iter(handles.compute.run(find).await);
            due.map(|name| tag(&handles, name)).buffer_unordered(CALLS_IN_FLIGHT).collect::<Vec<_>>().await
        };
        ctx.perform(round, |tagger, results, ctx| {
            if results.contains(&true) {
                tagger.pause.reset();
            }
            if !results.is_empty() {
                tagger.not_before = tagger.handles.clock.after(tagger.pause.next_delay(PAUSE));
            }
            if tagger.rounds.end() || !results.is_empty() {
                tagger.wake(ctx);
            }
        });
    }
}

async fn tag(handles: &Handles, name: Symbol) -> bool {
    let latest = || handles.view.read(|view| view.claims().get(&name).filter(|claim| lacks_tags(claim)).cloned());
    let Some(claim) = latest().filter(|claim| !handles.shifted_zones.read(|zones| zones.contain(claim))) else {
        return false;
    };
    let Some(instance) = claim.provider_id().and_then(cloud::instance_id) else { return false };
    let class = handles.view.class(claim.class_name());
    let mut tags = Tags::from([(names::NODE_CLAIM.to_owned(), name.to_string())]);
    tags.extend(claim.object.status.node_name.clone().map(|node| ("Name".to_owned(), node)));
    tags.retain(|key, _| class.as_ref().is_none_or(|class| !class.spec.tags.contains_key(key)));
    if let Err(error) = handles.aws.call(Call::CreateTags, |cloud| cloud.create_tags(instance, &tags)).await {
        handles.events.warn(&claim.object, "FailedTagging", format!("Cannot tag {instance}: {error}"));
        return false;
    }
    let Some(claim) = latest() else { return true };
    handles.kube.annotate(&claim.object, names::TAGGED.map(|key| (key.to_owned(), "true".to_owned()))).await.is_ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tests::objects::{at, claim, condition};

    #[test]
    fn only_a_node_that_is_up_and_stays_is_tagged_and_only_once() {
        let status = json!({"conditions": [condition("Initialized", "Initialized")]});
        let is_due = |metadata| lacks_tags(&claim("a", json!({"metadata": metadata, "status": status})));
        assert!(is_due(json!({})) && !lacks_tags(&claim("a", json!({}))));
        assert!(!is_due(json!({"deletionTimestamp": at(0)})));
        assert!(!is_due(json!({"annotations": {names::TAGGED[0]: "true"}})));
    }
}
