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
        self.0.retain(|_, (_, used_at)| {
            handles.clock.since(*used_at) < handles.settings.get().launcher.keep_templates_for
        });
        // The claims tell what the other replicas use.
        let (snapshot, mut in_use) = (handles.view.snapshot(), BTreeSet::new());
        for claim in snapshot.claims().values() {
            let is_recent = claim
                .created()
                .is_some_and(|at| handles.clock.since(at) < handles.settings.get().launcher.keep_templates_for);
            in_use.extend(
                claim
                    .object
                    .annotation(TEMPLATES)
                    .filter(|_| is_recent)
                    .into_iter()
                    .flat_map(|all| all.split(','))
                    .map(str::to_owned),
            );
            if let Ok(Some(Record { state: State::Open(batch), .. })) = Record::of(&claim.object) {
                in_use.extend(batch.order.choices.into_iter().map(|choice| choice.template));
            }
        }
        names.retain(|name| !self.0.contains_key(name) && !in_use.contains(name));
        names
    }
}
