//! Works out a class's status.

use fleetwright_engine::api::{self, ConditionStatus, Finding, NodeClass, NodeClassStatus as Status};
use fleetwright_engine::model::hashes;
use fleetwright_engine::names;
use jiff::Timestamp;

use super::schedule::{Chore, Chores};
use super::validation::{self, Verdict};
use super::{Handles, capacity, profile, selectors};
use crate::clients::set_finalizer;
use crate::ports::StepError;
use crate::ports::cloud::{CloudError, CloudResult};
use crate::ports::cluster::Part;
use crate::user_data;

/// Returns those of the chores that are done.
pub(super) async fn resolve(handles: &Handles, class: &NodeClass, mut due: Chores) -> Result<Chores, StepError> {
    let class = handles.kube.update(class, Part::Main, |class| {
        set_finalizer(&mut class.metadata.finalizers, names::NODE_CLASS_FINALIZER, true);
        let stamp = hashes::CLASS.annotations(&hashes::class_hash(class));
        class.metadata.annotations.get_or_insert_default().extend(stamp);
    });
    let class = class.await?;
    let generation = class.metadata.generation;
    let mut draft = Draft { status: class.status.clone(), generation, now: handles.clock.now(), outage: None };
    match api::validate::check_class(&class) {
        Err(error) => draft.set(Finding::fails(Status::VALIDATION_SUCCEEDED, "Invalid", error)),
        Ok(()) => {
            handles.cluster_info.find_dns().await?;
            draft.select(handles, &class, &due).await;
            draft.find_capacity(handles, &class).await?;
            draft.validate(handles, &class, &mut due).await;
        }
    }
    draft.status.conditions.set_ready(&Status::READY_WHEN, draft.generation, draft.now);
    let class = handles.kube.update(&class, Part::Status, |class| class.status = draft.status).await?;
    if due.contains(&Chore::Profile)
        && let Err(error) = profile::delete_unused(handles, &class).await
    {
        tracing::warn!(%error, "cannot delete the instance profiles that are no longer used");
    }
    draft.outage.map_or(Ok(due), |error| Err(error.into()))
}

/// Finds what launches need and the status does not hold. That is the leader's to write.
pub(super) async fn follow(handles: &Handles, class: &NodeClass, mut due: Chores) -> Result<Chores, StepError> {
    due.retain(|chore| *chore == Chore::Subnets);
    if api::validate::check_class(class).is_ok() {
        handles.cluster_info.find_dns().await?;
        let (reservations, placement_group) =
            futures::try_join!(capacity::reservations(handles, class), capacity::placement_group(handles, class))?;
        capacity::publish(handles, class, reservations, placement_group);
        if !due.is_empty() {
            // For their free addresses.
            selectors::subnets(handles, &class.spec).await?;
        }
        handles.cluster_info.eks().await?;
    }
    Ok(due)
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

    async fn select(&mut self, handles: &Handles, class: &NodeClass, due: &Chores) {
        let (spec, status) = (&class.spec, &class.status);
        let is_due = |chore, condition| due.contains(&chore) || !status.conditions.is_true(condition);
        let subnets = async {
            if !is_due(Chore::Subnets, Status::SUBNETS_READY) {
                return Ok(status.subnets.clone());
            }
            selectors::subnets(handles, spec).await
        };
        let amis = async {
            if !is_due(Chore::Images, Status::AMIS_READY) {
                return Ok(status.amis.clone());
            }
            selectors::amis(handles, spec).await
        };
        let profile = profile::ensure(handles, class, is_due(Chore::Profile, Status::INSTANCE_PROFILE_READY));
        let (subnets, groups, amis, profile) =
            futures::join!(subnets, selectors::security_groups(handles, spec), amis, profile);
        self.take(Status::SUBNETS_READY, "subnetSelectorTerms", subnets, |status| &mut status.subnets);
        self.take(Status::SECURITY_GROUPS_READY, "securityGroupSelectorTerms", groups, |status| {
            &mut status.security_groups
        });
        self.take(Status::AMIS_READY, "amiSelectorTerms", amis, |status| &mut status.amis);
        let field = if spec.role.is_some() { "role" } else { "instanceProfile" };
        self.take(Status::INSTANCE_PROFILE_READY, field, profile.map(Some), |status| &mut status.instance_profile);
    }

    /// A class may well have no reservation left, but needs the placement group that it names.
    async fn find_capacity(&mut self, handles: &Handles, class: &NodeClass) -> Result<(), StepError> {
        let (reservations, group) =
            futures::join!(capacity::reservations(handles, class), capacity::placement_group(handles, class));
        let reservations =
            self.judge(Status::RESERVATIONS_READY, "capacityReservationSelectorTerms", reservations, |_| true);
        let will_do = |group: &Option<_>| group.is_some() || class.spec.placement_group_selector.is_none();
        let group = self.judge(Status::PLACEMENT_GROUP_READY, "placementGroupSelector", group, will_do);
        if let Some((reservations, placement_group)) = reservations.zip(group) {
            // Before the status says so, or the nodes of a reservation that has ended would have drifted.
            capacity::follow_reservations(handles, class, &reservations).await?;
            self.status.capacity_reservations = reservations.iter().map(|own| own.status.clone()).collect();
            capacity::publish(handles, class, reservations, placement_group);
        }
        Ok(())
    }

    async fn validate(&mut self, handles: &Handles, class: &NodeClass, due: &mut Chores) {
        let conditions = &self.status.conditions;
        let is_whole =
            Status::READY_WHEN.iter().all(|kind| *kind == Status::VALIDATION_SUCCEEDED || conditions.is_true(kind));
        let last = conditions.get(Status::VALIDATION_SUCCEEDED).filter(|last| last.status == ConditionStatus::False);
        let uses_dry_runs = handles.settings.get().node_class.dry_run;
        let was_refused = last.is_some_and(|last| {
            uses_dry_runs && last.observed_generation == self.generation && validation::is_refusal(&last.reason)
        });
        let asks_aws = uses_dry_runs && is_whole && (due.contains(&Chore::DryRun) || last.is_some());
        due.remove(&Chore::DryRun);
        let verdict = match handles.cluster_info.eks().await {
            Ok(cluster) => {
                let resolved = NodeClass { status: self.status.clone(), ..class.clone() };
                validation::validate(handles, &resolved, &cluster, asks_aws).await
            }
            // The condition of the images tells of that.
            Err(_) => Verdict::Open,
        };
        match verdict {
            Verdict::Invalid(finding) => self.set(finding),
            Verdict::Answered(finding) => {
                due.insert(Chore::DryRun);
                self.set(finding);
            }
            Verdict::Open if was_refused => {}
            Verdict::Open => self.set(Finding::holds(Status::VALIDATION_SUCCEEDED)),
        }
        if let ignored @ [_, ..] = &user_data::ignored_settings(class)[..] {
            let message = format!("These keys of settings.kubernetes reach no node: {}", ignored.join(", "));
            handles.events.warn(class, "IgnoredSettings", message);
        }
    }

    fn take<T: Default + PartialEq>(
        &mut self,
        kind: &'static str,
        field: &str,
        found: CloudResult<T>,
        slot: fn(&mut Status) -> &mut T,
    ) {
        if let Some(found) = self.judge(kind, field, found, |found| *found != T::default()) {
            *slot(&mut self.status) = found;
        }
    }

    /// Records how one field of the spec resolved. While AWS gives no answer, the last one for this spec stands.
    fn judge<T>(
        &mut self,
        kind: &'static str,
        field: &str,
        found: CloudResult<T>,
        will_do: impl Fn(&T) -> bool,
    ) -> Option<T> {
        match &found {
            Ok(found) if will_do(found) => self.set(Finding::holds(kind)),
            Ok(_) => self.set(Finding::fails(kind, "NotFound", format!("spec.{field} matches nothing"))),
            Err(error @ CloudError::Refused { .. }) => {
                self.set(Finding::fails(kind, "Refused", format!("spec.{field}: {error}")));
            }
            Err(error) => {
                if self.status.conditions.get(kind).is_none_or(|last| last.observed_generation != self.generation) {
                    self.set(Finding::pending(kind, "AwsUnavailable", format!("spec.{field}: {error}")));
                }
                self.outage = Some(error.clone());
            }
        }
        found.ok()
    }
}
