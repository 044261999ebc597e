//! Keeps the launch templates that are in use, and deletes the others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetwright_engine::names::TEMPLATES;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use jiff::Timestamp;

use super::TEMPLATE_NOT_FOUND;
use super::record::{Record, State};
use super::template::NAME_PREFIX;
use crate::aws::{Call, unless};
use crate::env::Env;
use crate::ports::cloud::{CloudResult, Filter};
use crate::ports::template::LaunchTemplate;

pub type Creation = Shared<LocalBoxFuture<'static, CloudResult<()>>>;

/// Those that exist or are being made, with when each was last used.
#[derive(Default)]
pub struct Templates(BTreeMap<String, (Creation, Timestamp)>);

impl Env {
    /// A template's name is the hash of its content, so one that exists already is the one wanted.
    pub async fn create_template(&self, name: &str, template: &LaunchTemplate) -> CloudResult<()> {
        let created =
            self.aws.call(Call::CreateLaunchTemplate, |cloud| cloud.create_launch_template(name, template)).await;
        unless("InvalidLaunchTemplateName.AlreadyExistsException", created)
    }

    /// The cluster's, or those of one class.
    pub async fn list_templates(&self, class: &str) -> CloudResult<Vec<String>> {
        use fleetwright_engine::names::{CLUSTER_NAME_TAG, NODE_CLASS};
        let own = [Filter::tag(CLUSTER_NAME_TAG, &self.identity.name), Filter::tag(NODE_CLASS, class)];
        let mut names = self
            .aws
            .list(Call::DescribeLaunchTemplates, |cloud, page| cloud.describe_launch_templates(&own, page))
            .await?;
        names.retain(|name| name.starts_with(NAME_PREFIX));
        Ok(names)
    }

    pub async fn delete_templates(&self, names: &[String]) -> CloudResult<()> {
        for name in names {
            unless(
                TEMPLATE_NOT_FOUND,
                self.aws.call(Call::DeleteLaunchTemplate, |cloud| cloud.delete_launch_template(name)).await,
            )?;
        }
        Ok(())
    }
}

impl Templates {
    pub fn ensure(&mut self, env: &Arc<Env>, name: String, template: LaunchTemplate) -> Creation {
        let known = self.0.remove(&name).map(|(known, _)| known).filter(|known| known.peek().is_none_or(Result::is_ok));
        let (shared, key) = (env.clone(), name.clone());
        let creation = known
            .unwrap_or_else(|| async move { shared.create_template(&name, &template).await }.boxed_local().shared());
        self.0.insert(key, (creation.clone(), env.now()));
        creation
    }

    pub fn forget(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Those of the names that no launch has used for a while. A launch that comes later makes its template again.
    pub fn unused(&mut self, env: &Env, mut names: Vec<String>) -> Vec<String> {
        self.0.retain(|_, (_, used_at)| env.clock.since(*used_at) < env.settings().launcher.keep_templates_for);
        // The claims tell what the other replicas use.
        let (snapshot, mut in_use) = (env.snapshot(), BTreeSet::new());
        for claim in snapshot.claims().values() {
            let is_recent =
                claim.created().is_some_and(|at| env.clock.since(at) < env.settings().launcher.keep_templates_for);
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
