//! A claim's side of its launch.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{AmiFamily, Finding, NodeClaimStatus as Status};
use fleetwright_engine::disruption::drift;
use fleetwright_engine::health::Stage;
use fleetwright_engine::labels::Labels;
use fleetwright_engine::model::hashes;
use fleetwright_engine::resources::Resources;
use fleetwright_engine::{duration, names};
use futures::FutureExt;
use jiff::Timestamp;

use super::act::{StepResult, Task};
use crate::clients::annotations_of;
use crate::lifecycle::launcher::spec::{self, Unlaunchable};
use crate::lifecycle::launcher::{LaunchRequest, LauncherMessage, Outcome, Verdict};
use crate::ports::StepError;
use crate::ports::cloud::{self, FleetError};
use crate::ports::cluster::Part;
use crate::protocol::launch_record::{LaunchBatch, Launched, Record, State};
use crate::protocol::{ClassOfferings, Readiness, readiness};

const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const NO_CAPACITY: &str = "InsufficientCapacity";

impl Task {
    pub(super) async fn launch(&mut self, deadline: Timestamp) -> StepResult {
        let (handles, claim) = (self.handles.clone(), self.claim.clone());
        let (launcher, timeout) = (&handles.launcher, self.facts.launch_timeout());
        let ask = match Record::of(&claim.object) {
            Ok(Some(Record { batch: batch_id, state: State::Open(batch), .. })) => {
                let (claim, batch) = (claim.name.to_string(), Box::new(batch));
                let settle = |reply| LauncherMessage::Settle { claim, batch_id, batch, reply };
                launcher.ask(LONGEST_WAIT, settle).left_future()
            }
            _ => {
                let Some(offerings) = self.offerings_to_launch_from().await? else { return Ok(()) };
                let cluster = match handles.cluster_info.known_eks() {
                    Some(known) => known,
                    None => handles.cluster_info.eks().await?,
                };
                let request = LaunchRequest { claim: claim.clone(), offerings, cluster };
                launcher.ask(LONGEST_WAIT, |reply| LauncherMessage::Launch(request, reply)).right_future()
            }
        };
        // The time that launches wait for their turn says nothing of EC2.
        let left = || {
            let turn = handles.aws.launches_wait_until(handles.clock.now());
            handles.clock.until(turn.map_or(deadline, |turn| deadline.max(duration::after(turn, timeout))))
        };
        let mut ask = std::pin::pin!(ask);
        let verdict = loop {
            match tokio::time::timeout(left(), &mut ask).await {
                Ok(answer) => break answer.map_err(|error| StepError::NotYet(error.to_string()))?,
                Err(_) if left().is_zero() => return Err(StepError::NotYet("the launch has no outcome yet".into())),
                Err(_) => {}
            }
        };
        let verdict = match verdict {
            Ok(verdict) => verdict,
            Err(why @ Unlaunchable::Unavailable) => return self.fail_launch(Stage::Capacity, NO_CAPACITY, why).await,
            Err(why) => return self.fail_launch(Stage::Launch, "Unlaunchable", why).await,
        };
        self.reload().await?;
        self.close_record(&verdict).await?;
        match verdict.outcome {
            Outcome::Launched(instance) => {
                tracing::Span::current()
                    .record("host.id", &instance.instance_id)
                    .record("host.type", &instance.instance_type)
                    .record("cloud.availability_zone", &instance.zone);
                Ok(())
            }
            _ if self.claim.is_deleting() => Ok(()),
            Outcome::Abandoned(reason) => self.wait_for("LaunchAbandoned", reason).await,
            Outcome::Refused(errors) => self.refused(&errors).await,
        }
    }

    async fn refused(&mut self, errors: &[FleetError]) -> StepResult {
        // The reply has told what was launched, so after EC2's own faults too, a new token launches nothing twice.
        if errors.iter().any(|error| error.meaning().kind.is_worth_repeating()) {
            return self.wait_for("LaunchRefused", summary(errors)).await;
        }
        if errors.is_empty() || errors.iter().any(|error| error.meaning().capacity_error().is_none()) {
            return self.fail_launch(Stage::Launch, "LaunchRefused", summary(errors)).await;
        }
        // What the claim offered first was only a part of what it allows.
        let is_first_try = matches!(Record::of(&self.claim.object), Ok(Some(Record { attempt: 1, .. })));
        if is_first_try && self.claim.has_second_choice() {
            return self.wait_for(NO_CAPACITY, summary(errors)).await;
        }
        self.fail_launch(Stage::Capacity, NO_CAPACITY, summary(errors)).await
    }

    async fn fail_launch(&mut self, stage: Stage, reason: &str, message: impl ToString) -> StepResult {
        self.fail(stage, Finding::fails(Status::LAUNCHED, reason, message)).await
    }

    /// Says why the launch must wait, and has the step tried again.
    async fn wait_for<T>(&mut self, reason: &str, message: String) -> Result<T, StepError> {
        self.report(Finding::pending(Status::LAUNCHED, reason, &message)).await?;
        Err(StepError::NotYet(message))
    }

    /// `None` if the claim has failed, as its class is not Ready.
    async fn offerings_to_launch_from(&mut self) -> Result<Option<Arc<ClassOfferings>>, StepError> {
        let (handles, name) = (self.handles.clone(), self.claim.class_name().to_owned());
        let class = handles.view.class(&name);
        let is_current = |own: &Arc<ClassOfferings>| class.as_ref().is_some_and(|class| class.spec == own.class.spec);
        let class_offerings = handles.planning.offerings.of_claim(&self.claim).filter(is_current);
        const REASON: &str = "NodeClassNotReady";
        match (class.as_deref().map(readiness), class_offerings) {
            (None, _) => self.wait_for(REASON, format!("EC2NodeClass {name} does not exist")).await,
            (Some(Readiness::NotReady(why)), _) => {
                let message = format!("EC2NodeClass {name} is not Ready: {why}");
                self.fail_launch(Stage::Launch, REASON, message).await.map(|()| None)
            }
            (Some(Readiness::Unresolved), _) | (_, None) => {
                self.wait_for(REASON, format!("EC2NodeClass {name} is being resolved")).await
            }
            (Some(Readiness::Ready), Some(class_offerings)) => Ok(Some(class_offerings)),
        }
    }

    /// The instance and its labels go in one write, so that a crash before the status is written loses neither.
    async fn close_record(&mut self, verdict: &Verdict) -> StepResult {
        let record = Record::of(&self.claim.object).ok().flatten().filter(|record| record.batch == verdict.batch);
        let Some(open @ Record { state: State::Open(LaunchBatch { spec, .. }), .. }) = &record else { return Ok(()) };
        let (state, labels) = match &verdict.outcome {
            Outcome::Launched(instance) => (State::Launched(instance.clone()), self.labels_of(instance, &spec.pins())),
            Outcome::Refused(_) => (State::Empty, Labels::default()),
            Outcome::Abandoned(_) => (State::Abandoned, Labels::default()),
        };
        let closed = Record { state, ..open.clone() };
        let subnet = closed.launched().and_then(|instance| spec.subnet_of(instance));
        let class_offerings = self.handles.planning.offerings.of_claim(&self.claim);
        let network = subnet.zip(class_offerings).map(|(subnet, own)| drift::network_of(subnet, &own.class));
        let price = self.price_of(&labels);
        let stamp = closed.launched().and(spec.class_hash.as_ref()).map(|hash| hashes::CLASS.annotations(hash));
        let templates = Vec::from_iter(spec.choices.iter().map(|choice| choice.template.as_str())).join(",");
        let notes = annotations_of([
            (names::NETWORK, network),
            (names::INSTANCE_PROFILE, closed.launched().and(spec.profile.clone())),
            (names::TEMPLATES, Some(templates)),
        ]);
        self.update(Part::Main, |claim| {
            let all = notes.chain(price).chain(verdict.shortages.clone()).chain(stamp.into_iter().flatten());
            claim.metadata.annotations.get_or_insert_default().extend(all);
            closed.store(claim);
            claim.metadata.labels.get_or_insert_default().extend(labels.to_map());
        })
        .await
    }

    /// The annotation with the price of the offering that has these labels.
    fn price_of(&self, labels: &Labels) -> Option<(String, String)> {
        let price = self.handles.planning.offerings.of_claim(&self.claim)?.offerings.price_of(labels)?;
        Some((names::PRICE.to_owned(), price.dollars().to_string()))
    }

    fn labels_of(&self, instance: &Launched, pins: &Labels) -> Labels {
        let (market, class) = (self.handles.market.get(), self.handles.view.class(self.claim.class_name()));
        let of_type = market
            .as_ref()
            .and_then(|market| market.instance_type(&instance.instance_type))
            .map(|kind| kind.labels_with(class.as_ref().map_or(AmiFamily::Custom, |class| class.spec.family())));
        let zone_id = class.as_ref().and_then(|class| {
            class.status.subnets.iter().find(|subnet| subnet.zone == instance.zone)?.zone_id.as_deref()
        });
        let place = [
            (names::INSTANCE_TYPE, instance.instance_type.as_str()),
            (names::REGION, self.handles.aws.region()),
            (names::ZONE, &instance.zone),
            (names::CAPACITY_TYPE, instance.capacity_type.name()),
        ];
        spec::own_labels(&self.claim)
            .with(of_type.unwrap_or_default().iter())
            .with(place)
            .with(pins.iter())
            .with(zone_id.map(|id| (names::ZONE_ID, id)))
    }

    pub(super) async fn adopt(&mut self, instance: &Launched) -> StepResult {
        let class_offerings = self.handles.planning.offerings.of_claim(&self.claim);
        let kind = class_offerings.as_ref().and_then(|own| own.offerings.node_type(&instance.instance_type));
        let (capacity, allocatable) = match kind {
            Some(kind) => (kind.capacity, kind.allocatable),
            // Just after a restart. Without its size, the claim would count as no room and its pods be bought again.
            None if self.handles.market.get().is_none() && !self.claim.is_deleting() => {
                return Err(StepError::NotYet("the instance types are not loaded yet".to_owned()));
            }
            None => self.estimate(instance),
        };
        let pins = self.claim.labels.iter().filter(|(key, _)| names::PINS.contains(&key.as_str())).collect();
        let labels = self.labels_of(instance, &pins);
        let price = self.price_of(&labels);
        self.update(Part::Main, |claim| {
            claim.metadata.labels.get_or_insert_default().extend(labels.to_map());
            claim.metadata.annotations.get_or_insert_default().extend(price);
        })
        .await?;
        let findings = vec![
            Finding::holds(Status::LAUNCHED),
            Finding::pending(Status::REGISTERED, "NodeNotFound", "no Node has joined for the instance"),
        ];
        let fill = |status: &mut Status| {
            status.provider_id = Some(cloud::provider_id(&instance.zone, &instance.instance_id));
            status.image_id = Some(instance.image_id.clone());
            status.capacity = capacity.to_list();
            status.allocatable = allocatable.to_list();
        };
        self.set_status(fill, findings).await?;
        let Launched { instance_id, instance_type, capacity_type, zone, .. } = instance;
        self.note("Launched", format!("Launched {instance_id}: {instance_type} ({capacity_type}) in {zone}"));
        self.memory.marks.stage_began = Some(self.handles.clock.now());
        Ok(())
    }

    /// The instance's size where its class has no offerings at hand.
    fn estimate(&self, instance: &Launched) -> (Resources, Resources) {
        let class = self.handles.view.class(self.claim.class_name()).map(|class| class.spec.clone());
        let market = self.handles.market.get();
        let kind = market.as_ref().and_then(|market| market.instance_type(&instance.instance_type));
        kind.map_or((self.claim.requests, self.claim.requests), |kind| {
            self.handles.settings.get().sizing().of(kind, &class.unwrap_or_default(), None)
        })
    }
}

/// What EC2 said, with each code once, and where it said it.
fn summary(errors: &[FleetError]) -> String {
    let Some(first) = errors.first() else { return "EC2 launched no instance and gave no reason".to_owned() };
    let list = |items: BTreeSet<&str>| Vec::from_iter(items.into_iter().take(5)).join(", ");
    let tried = || errors.iter().filter_map(|error| error.tried.as_ref());
    let codes = list(errors.iter().map(|error| error.code.as_str()).collect());
    let types = list(tried().map(|place| place.instance_type.as_str()).collect());
    let zones = list(tried().map(|place| place.zone.as_str()).collect());
    let place = if types.is_empty() { String::new() } else { format!(" for {types} in {zones}") };
    format!("{codes}{place}: {}", first.message)
}
