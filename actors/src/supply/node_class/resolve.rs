//! Works out a class's status.

use fleetwright_engine::api::{self, ConditionStatus, Finding, NodeClass, NodeClassStatus as Status, SubnetStatus};
use fleetwright_engine::model::hashes;
use fleetwright_engine::names;
use fleetwright_engine::offerings::places::{PlacementGroup, Reservation};
use jiff::Timestamp;

use super::schedule::{Chore, Chores};
use super::validation::{self, Verdict};
use super::{Handles, capacity, profile, selectors};
use crate::clients::set_finalizer;
use crate::ports::StepError;
use crate::ports::cloud::{CloudError, CloudResult};
use crate::ports::cluster::Part;
use crate::protocol::{PROFILE_UNKNOWN, Readiness, readiness};
use crate::user_data;

/// Returns those of the chores that are done. Unless it `believes_refusals`, one leaves a condition that holds as it is.
pub(super) async fn resolve(
    handles: &Handles,
    class: &NodeClass,
    mut due: Chores,
    believes_refusals: bool,
) -> Result<Chores, StepError> {
    let class = handles.kube.update(class, Part::Main, |class| {
        set_finalizer(&mut class.metadata.finalizers, names::NODE_CLASS_FINALIZER, true);
        let stamp = hashes::CLASS.annotations(&hashes::class_hash(class));
        class.metadata.annotations.get_or_insert_default().extend(stamp);
    });
    let class = class.await?;
    let generation = class.metadata.generation;
    let mut draft =
        Draft { status: class.status.clone(), generation, now: handles.clock.now(), believes_refusals, outage: None };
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
        let (reservations, placement_group) = capacity_of(handles, class).await;
        capacity::publish(handles, class, reservations?, placement_group?);
        if !due.is_empty() {
            // For their free addresses.
            subnets_of(handles, class).await?;
        }
        handles.cluster_info.eks().await?;
    }
    Ok(due)
}

/// Also makes their free addresses known.
async fn subnets_of(handles: &Handles, class: &NodeClass) -> CloudResult<Vec<SubnetStatus>> {
    let subnets = selectors::subnets(&handles.aws, &class.spec).await?;
    let free_addresses = subnets.iter().map(|subnet| (subnet.id.clone(), subnet.free_addresses)).collect();
    handles.details.update(|details| details.free_addresses = free_addresses);
    Ok(subnets.into_iter().map(SubnetStatus::from).collect())
}

async fn capacity_of(
    handles: &Handles,
    class: &NodeClass,
) -> (CloudResult<Vec<Reservation>>, CloudResult<Option<PlacementGroup>>) {
    let (aws, settings, now) = (&handles.aws, handles.settings.get(), handles.clock.now());
    futures::join!(capacity::reservations(aws, class, &settings, now), capacity::placement_group(aws, class))
}

/// A status that is being worked out.
struct Draft {
    status: Status,
    generation: Option<i64>,
    now: Timestamp,
    believes_refusals: bool,
    /// Why it must be worked out again soon.
    outage: Option<CloudError>,
}

impl Draft {
    fn set(&mut self, finding: Finding) {
        self.status.conditions.set(finding, self.generation, self.now);
    }

    /// Whether it has been found to hold for the present spec.
    fn holds(&self, kind: &str) -> bool {
        let last = self.status.conditions.with_status(kind, ConditionStatus::True);
        last.is_some_and(|last| last.observed_generation == self.generation)
    }

    async fn select(&mut self, handles: &Handles, class: &NodeClass, due: &Chores) {
        let (spec, status) = (&class.spec, &class.status);
        let is_due = |chore, condition| due.contains(&chore) || !status.conditions.is_true(condition);
        let subnets = async {
            if !is_due(Chore::Subnets, Status::SUBNETS_READY) {
                return Ok(status.subnets.clone());
            }
            subnets_of(handles, class).await
        };
        let amis = async {
            if !is_due(Chore::Images, Status::AMIS_READY) {
                return Ok(status.amis.clone());
            }
            selectors::amis(&handles.aws, &handles.cluster_info, class, &handles.settings.get().node_class, self.now)
                .await
        };
        let profile = profile::ensure(handles, class, is_due(Chore::Profile, Status::INSTANCE_PROFILE_READY));
        let (subnets, groups, amis, profile) =
            futures::join!(subnets, selectors::security_groups(&handles.aws, spec), amis, profile);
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
        let (reservations, group) = capacity_of(handles, class).await;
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
        let last = conditions.get(Status::VALIDATION_SUCCEEDED).filter(|last| last.status != ConditionStatus::True);
        let uses_dry_runs = handles.settings.get().node_class.dry_run;
        let refusal = last.cloned().filter(|last| {
            uses_dry_runs && last.observed_generation == self.generation && validation::is_refusal(&last.reason)
        });
        let has_new_profile = self.status.instance_profile != class.status.instance_profile;
        let asks_aws = uses_dry_runs && is_whole && (due.contains(&Chore::DryRun) || last.is_some() || has_new_profile);
        let has_passed = readiness(class) == Readiness::Ready;
        due.remove(&Chore::DryRun);
        let verdict = match handles.cluster_info.eks().await {
            Ok(cluster) => {
                let resolved = NodeClass { status: self.status.clone(), ..class.clone() };
                validation::validate(handles, &resolved, &cluster, asks_aws).await
            }
            // The condition of the images tells of that.
            Err(_) => Verdict::Open,
        };
        // Karpenter's profile for the same role serves until EC2 knows ours. After an edit, the role may be another.
        let has_stand_in = has_passed && has_new_profile && class.status.instance_profile.is_some();
        let passed = Finding::holds(Status::VALIDATION_SUCCEEDED);
        // A class of an older Karpenter's is Ready without this condition.
        if has_passed && self.status.conditions.get(passed.kind).is_none() {
            self.set(Finding::holds(passed.kind));
        }
        match verdict {
            Verdict::Invalid(finding) => self.set(finding),
            Verdict::Passed => {
                due.insert(Chore::DryRun);
                self.set(passed);
            }
            Verdict::SampleRefused(message) => {
                due.insert(Chore::DryRun);
                handles.events.warn(class, "DryRunRefused", &message);
                self.set(Finding::new(passed.kind, passed.status, &passed.reason, message));
            }
            Verdict::UnknownProfile(error) if has_stand_in => {
                self.status.instance_profile.clone_from(&class.status.instance_profile);
                self.outage = Some(error).filter(|_| !self.believes_refusals);
            }
            Verdict::Open if has_stand_in && asks_aws => {
                self.status.instance_profile.clone_from(&class.status.instance_profile);
            }
            Verdict::Refused(_, error) | Verdict::UnknownProfile(error) if has_passed && !self.believes_refusals => {
                self.outage = Some(error);
            }
            Verdict::Refused(finding, _) => self.set(finding),
            Verdict::UnknownProfile(error) => {
                let is_overdue =
                    self.believes_refusals || refusal.is_some_and(|last| last.status == ConditionStatus::False);
                let status = if is_overdue { ConditionStatus::False } else { ConditionStatus::Unknown };
                let message = format!("EC2 does not know the instance profile: {error}");
                self.set(Finding::new(passed.kind, status, PROFILE_UNKNOWN, message));
                self.outage = Some(error).filter(|_| !is_overdue);
            }
            Verdict::Open if has_passed || refusal.is_some() => {}
            Verdict::Open => self.set(passed),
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

    /// Records how one field of the spec resolved. While AWS gives no lasting answer, the last one for this spec stands.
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
            Err(error) if error.is_lasting() && (self.believes_refusals || !self.holds(kind)) => {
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
