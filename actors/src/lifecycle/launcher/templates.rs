//! Keeps the launch templates that are in use, and deletes the others.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fleetwright_engine::names::TEMPLATES;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use jiff::Timestamp;

use super::Handles;
use crate::ports::cloud::CloudResult;
use crate::ports::template::LaunchTemplate;
use crate::protocol::launch_record::{Record, State};

pub type Creation = Shared<LocalBoxFuture<'static, CloudResult<()>>>;

/// Those that exist or are being made, with when each was last used.
#[derive(Default)]
pub struct Templates(BTreeMap<String, (Creation, Timestamp)>);

impl Templates {
    pub fn ensure(&mut self, handles: &Rc<Handles>, name: String, template: LaunchTemplate) -> Creation {
        let known = self.0.remove(&name).map(|(known, _)| known).filter(|known| known.peek().is_none_or(Result::is_ok));
        let (shared, key) = (handles.clone(), name.clone());
        let creation = known
            .unwrap_or_else(|| async move { shared.templates.create(&name, &template).await }.boxed_local().shared());
        self.0.insert(key, (creation.clone(), handles.clock.now()));
        creation
    }

    pub fn forget(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Those of the names that no launch has used for a while. A launch that comes later makes its template again.
    pub fn unused(&mut self, handles: &Handles, mut names: Vec<String>) -> Vec<String> {
        let keep_for = handles.settings.get().launcher.keep_templates_for;
        self.0.retain(|_, (_, used_at)| handles.clock.since(*used_at) < keep_for);
        names.retain(|name| !self.0.contains_key(name));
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
