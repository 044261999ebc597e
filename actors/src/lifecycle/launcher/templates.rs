//! Keeps the launch templates that are in use, and deletes the others.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use fleetwright_engine::duration;
use fleetwright_engine::names::TEMPLATES;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::Handles;
use crate::ports::cloud::CloudResult;
use crate::ports::template::LaunchTemplate;
use crate::protocol::launch_record::{Record, State};

/// For so long, a template that EC2 does not find is taken to be on its way. A new one would be no sooner known.
const KNOWN_WITHIN: Duration = Duration::from_secs(30);

pub type Creation = Shared<LocalBoxFuture<'static, CloudResult<()>>>;

struct Known {
    name: String,
    creation: Creation,
    made_at: Timestamp,
    used_at: Timestamp,
}

/// Those that this process has made or is making, by the digest of their content.
#[derive(Default)]
pub struct Templates(BTreeMap<Vec<u8>, Known>);

impl Templates {
    /// The name of a template with this content, and the call that makes it. That call begins when it is first awaited.
    pub fn ensure(&mut self, handles: &Rc<Handles>, template: LaunchTemplate) -> (String, Creation) {
        let digest = Sha256::digest(serde_json::json!(template).to_string()).to_vec();
        let is_sound = |known: &Known| known.creation.peek().is_none_or(Result::is_ok);
        let now = handles.clock.now();
        let known = self.0.remove(&digest).filter(is_sound).unwrap_or_else(|| {
            let (handles, name) = (handles.clone(), handles.templates.new_name());
            let own = name.clone();
            let creation = async move { handles.templates.create(&own, &template).await }.boxed_local().shared();
            Known { name, creation, made_at: now, used_at: now }
        });
        let found = (known.name.clone(), known.creation.clone());
        self.0.insert(digest, Known { used_at: now, ..known });
        found
    }

    /// Notes that EC2 did not find it. What counts is its age when the call began, as the answer may have taken long.
    pub fn note_missing(&mut self, name: &str, asked_at: Timestamp) {
        self.0.retain(|_, known| known.name != name || duration::until(known.made_at, asked_at) < KNOWN_WITHIN);
    }

    /// Those of the names that no launch has used for a while. A launch that comes later makes another template.
    pub fn unused(&mut self, handles: &Handles, mut names: Vec<String>) -> Vec<String> {
        let keep_for = handles.settings.get().launcher.keep_templates_for;
        self.0.retain(|_, known| handles.clock.since(known.used_at) < keep_for);
        let used = BTreeSet::from_iter(self.0.values().map(|known| &known.name));
        names.retain(|name| !used.contains(name));
        names
    }
}

/// On the leader, the cluster's templates that no claim has need of. The claims tell what the other replicas use.
pub async fn unclaimed(handles: &Handles) -> CloudResult<Vec<String>> {
    if !handles.leadership.is_leading() {
        return Ok(Vec::new());
    }
    let mut names = BTreeSet::from_iter(handles.templates.list("*").await?);
    let (snapshot, clock) = (handles.view.snapshot(), handles.clock);
    let keep_for = handles.settings.get().launcher.keep_templates_for;
    let sift = move || {
        for claim in snapshot.claims().values() {
            if let Some(used) = claim.object.annotation(TEMPLATES)
                && claim.created().is_some_and(|at| clock.since(at) < keep_for)
            {
                used.split(',').for_each(|name| _ = names.remove(name));
            }
            if let Ok(Some(Record { state: State::Open(batch), .. })) = Record::of(&claim.object) {
                batch.spec.choices.iter().for_each(|choice| _ = names.remove(&choice.template));
            }
        }
        Vec::from_iter(names)
    };
    Ok(handles.compute.run(sift).await)
}
