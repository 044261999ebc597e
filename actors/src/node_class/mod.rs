//! One actor for each EC2NodeClass: it resolves the selectors into the status, and cleans up after the class.

mod profile;
mod selectors;

use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::api::{self, ConditionStatus, Conditions, Finding, NodeClass, NodeClassStatus as Status};
use fleetwright_engine::disruption::drift;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::names;
use jiff::Timestamp;

use crate::aws::unless;
use crate::env::Env;
use crate::kube::{ignore_not_found, set_finalizer};
use crate::ports::cloud::{CloudError, CloudResult, Filter};
use crate::ports::cluster::{ClusterError, Part};
use crate::registry::PerObject;
use crate::runtime::{Backoff, Behavior, Ctx};

/// IAM's rate limits are low, so a profile that the status vouches for is read again only this often.
const PROFILE_CHECK_INTERVAL: std::time::Duration = std::time::Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Its present spec has not been looked at yet.
    Unresolved,
    NotReady(String),
}

pub fn readiness(class: &NodeClass) -> Readiness {
    let ready = class.status.conditions.get(Conditions::READY);
    match ready.filter(|ready| ready.observed_generation == class.metadata.generation) {
        _ if class.is_deleting() => Readiness::NotReady("it is being deleted".to_owned()),
        None => Readiness::Unresolved,
        Some(ready) if ready.status == ConditionStatus::True => Readiness::Ready,
        Some(ready) => Readiness::NotReady(ready.message.clone()),
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

pub struct NodeClassActor {
    env: Arc<Env>,
    name: Symbol,
    is_busy: bool,
    retry: Backoff,
    next_profile_check: Timestamp,
    /// The version of the class that was last worked on, and when that is due again.
    last: Option<(Version, Timestamp)>,
}

/// A class's uid and generation.
type Version = (Option<String>, Option<i64>);

impl PerObject for NodeClassActor {
    fn new(env: Arc<Env>, name: Symbol) -> Self {
        Self { env, name, is_busy: false, retry: Backoff::for_calls(), next_profile_check: Timestamp::MIN, last: None }
    }
}

impl Behavior for NodeClassActor {
    const KIND: &'static str = "node-class";
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (env, snapshot) = (self.env.clone(), self.env.outlook());
        let Some(class) = snapshot.classes.get(&self.name).cloned() else {
            return env.actors.classes.leave(&self.name, ctx);
        };
        let version = (class.metadata.uid.clone(), class.metadata.generation);
        if self.is_busy {
            return;
        }
        if let Some((_, due)) = self.last.as_ref().filter(|(last, due)| *last == version && *due > env.now()) {
            return ctx.wake_in(env.clock.until(*due));
        }
        if class.is_deleting() && snapshot.claims().values().any(|claim| claim.class_name() == class.name()) {
            return env.note(&*class, "WaitingOnNodeClaimTermination", "The class stays until its NodeClaims are gone");
        }
        self.is_busy = true;
        let checks_profile = env.now() >= self.next_profile_check;
        let work = async move {
            if class.is_deleting() { clean_up(&env, &class).await } else { resolve(&env, &class, checks_profile).await }
        };
        ctx.perform(work, move |actor, result, ctx| {
            let wait = match result {
                Ok(()) => {
                    actor.retry.reset();
                    if checks_profile {
                        actor.next_profile_check = actor.env.clock.after(PROFILE_CHECK_INTERVAL);
                    }
                    actor.env.settings.node_class.refresh_interval
                }
                Err(error) => {
                    tracing::warn!(%error, "node class is not settled; trying again");
                    actor.retry.next_delay()
                }
            };
            (actor.is_busy, actor.last) = (false, Some((version, actor.env.clock.after(wait))));
            actor.wake(ctx);
        });
    }
}

async fn resolve(env: &Env, class: &NodeClass, checks_profile: bool) -> Result<(), Error> {
    let class = env.kube.update(class, Part::Main, |class| {
        set_finalizer(&mut class.metadata.finalizers, names::NODE_CLASS_FINALIZER, true);
        let stamp = drift::CLASS.annotations(&drift::class_hash(class));
        class.metadata.annotations.get_or_insert_default().extend(stamp);
    });
    let class = class.await?;
    let mut draft =
        Draft { status: class.status.clone(), generation: class.metadata.generation, now: env.now(), outage: None };
    match (api::validate::check_class(&class), api::support::check_class(&class.spec)) {
        (Err(error), _) => draft.set(Finding::fails(Status::VALIDATION_SUCCEEDED, "Invalid", error)),
        (_, Err(error)) => draft.set(Finding::fails(Status::VALIDATION_SUCCEEDED, "UnsupportedField", error)),
        (Ok(()), Ok(())) => {
            let (subnets, groups, amis, profile) = futures::join!(
                selectors::subnets(env, &class.spec),
                selectors::security_groups(env, &class.spec),
                selectors::amis(env, &class.spec),
                profile::ensure(env, &class, checks_profile),
            );
            draft.set(Finding::holds(Status::VALIDATION_SUCCEEDED));
            draft.take(Status::SUBNETS_READY, "subnetSelectorTerms", subnets, |status| &mut status.subnets);
            draft.take(Status::SECURITY_GROUPS_READY, "securityGroupSelectorTerms", groups, |status| {
                &mut status.security_groups
            });
            draft.take(Status::AMIS_READY, "amiSelectorTerms", amis, |status| &mut status.amis);
            let field = if class.spec.role.is_some() { "role" } else { "instanceProfile" };
            draft.take(Status::INSTANCE_PROFILE_READY, field, profile.map(Some), |status| &mut status.instance_profile);
        }
    }
    draft.status.conditions.set_ready(&Status::READY_WHEN, draft.generation, draft.now);
    env.kube.update(&class, Part::Status, |class| class.status = draft.status).await?;
    draft.outage.map_or(Ok(()), |error| Err(error.into()))
}

/// A status that is being worked out.
struct Draft {
    status: Status,
    generation: Option<i64>,
    now: Timestamp,
    outage: Option<CloudError>,
}

impl Draft {
    fn set(&mut self, finding: Finding) {
        self.status.conditions.set(finding, self.generation, self.now);
    }

    /// Records what one field of the spec resolved to. While AWS gives no answer, the last one for this spec stands.
    fn take<T: Default + PartialEq>(
        &mut self,
        kind: &'static str,
        field: &str,
        found: CloudResult<T>,
        slot: fn(&mut Status) -> &mut T,
    ) {
        let finding = match found {
            Ok(found) => {
                let is_empty = found == T::default();
                *slot(&mut self.status) = found;
                if is_empty {
                    Finding::fails(kind, "NotFound", format!("spec.{field} matches nothing"))
                } else {
                    Finding::holds(kind)
                }
            }
            Err(error @ CloudError::Refused { .. }) => {
                Finding::fails(kind, "Refused", format!("spec.{field}: {error}"))
            }
            Err(error) => {
                let finding = Finding::pending(kind, "AwsUnavailable", format!("spec.{field}: {error}"));
                self.outage = Some(error);
                if self.status.conditions.get(kind).is_some_and(|last| last.observed_generation == self.generation) {
                    return;
                }
                finding
            }
        };
        self.set(finding);
    }
}

async fn clean_up(env: &Env, class: &NodeClass) -> Result<(), Error> {
    let own = [Filter::tag(names::CLUSTER_NAME_TAG, &env.identity.name), Filter::tag(names::NODE_CLASS, class.name())];
    for name in env.aws.list(|cloud, page| cloud.describe_launch_templates(&own, page)).await? {
        unless(crate::launch::TEMPLATE_NOT_FOUND, env.aws.call(|cloud| cloud.delete_launch_template(&name)).await)?;
    }
    profile::delete_all(env, class).await?;
    let release =
        |class: &mut NodeClass| set_finalizer(&mut class.metadata.finalizers, names::NODE_CLASS_FINALIZER, false);
    Ok(ignore_not_found(env.kube.update(class, Part::Main, release).await.map(drop))?)
}
