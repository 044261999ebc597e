//! One batch, from its records to a known outcome.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::NodeClaim;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use futures::future::join_all;

use super::{Handles, Outcome};
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudError, CloudResult, Filter, FleetError, FleetResult, Instance};
use crate::ports::cluster::{ClusterError, Key, Kind, Part};
use crate::protocol::Shortage;
use crate::protocol::launch_record::{LaunchBatch, LaunchSpec, Launched, Record, State};
use crate::runtime::Backoff;
use crate::settings::Retry;

/// How long a call of unknown outcome is repeated with its token.
pub const TOKEN_LIFETIME: Duration = Duration::from_mins(5);
/// After the last call, when a list by tag is taken to be complete.
const SETTLE_TIME: Duration = Duration::from_mins(1);
/// While a launch has no outcome.
const RETRY: Retry = Retry::new(Duration::from_millis(250), Duration::from_secs(10));

type Records = BTreeMap<String, Option<Record>>;

/// What is known of a batch's call when a launcher takes it on.
#[derive(Clone, Copy, PartialEq)]
enum History {
    NeverCalled,
    MayBeRepeated,
    MustNotBeRepeated,
}

pub enum Settlement {
    Called { dealt: BTreeMap<String, Launched>, errors: Vec<FleetError> },
    Abandoned(String),
}

fn as_fleet_error(error: &CloudError) -> FleetError {
    let (code, message) = match error {
        CloudError::Refused { code, message } => (code.clone(), message.clone()),
        other => ("NoAnswer".to_owned(), other.to_string()),
    };
    FleetError { code, message, tried: None }
}

impl Settlement {
    pub fn without_template(error: CloudError) -> Self {
        match error {
            CloudError::Refused { .. } => Self::Called { dealt: BTreeMap::new(), errors: vec![as_fleet_error(&error)] },
            _ => Self::Abandoned(format!("cannot create a launch template: {error}")),
        }
    }

    pub fn errors(&self) -> &[FleetError] {
        match self {
            Self::Called { errors, .. } => errors,
            Self::Abandoned(_) => &[],
        }
    }

    /// How many members have an instance.
    pub fn launched(&self) -> usize {
        if let Self::Called { dealt, .. } = self { dealt.len() } else { 0 }
    }

    /// A fleet that succeeds also tells what it tried in vain. An error at the top of the reply holds for all that it offered.
    pub fn shortages(&self, spec: &LaunchSpec) -> Vec<Shortage> {
        let mut types = BTreeMap::<_, Vec<_>>::new();
        let is_about_all = self.launched() == 0 && self.errors().iter().all(|error| error.tried.is_none());
        let offered = if is_about_all { spec.overrides() } else { Vec::new() };
        for error in self.errors() {
            let Some(capacity_error) = error.meaning().capacity_error() else { continue };
            for tried in error.tried.iter().chain(&offered) {
                let key = (capacity_error, &error.code, &tried.zone, &tried.subnet_id);
                types.entry(key).or_default().push(tried.instance_type.clone());
            }
        }
        let shortages = types.into_iter().map(|((capacity_error, code, zone, subnet), types)| Shortage {
            capacity_error,
            types,
            zone: zone.clone(),
            subnet: subnet.clone(),
            capacity_type: spec.capacity_type,
            pins: spec.pins.clone(),
            cause: code.clone(),
        });
        shortages.collect()
    }

    pub fn outcome_for(&self, claim: &str) -> Outcome {
        match self {
            Self::Abandoned(reason) => Outcome::Abandoned(reason.clone()),
            Self::Called { dealt, errors } => {
                dealt.get(claim).cloned().map_or_else(|| Outcome::Refused(errors.clone()), Outcome::Launched)
            }
        }
    }
}

/// Writes the batch on every member, and only then calls EC2.
pub async fn launch(handles: &Handles, id: &str, batch: &LaunchBatch, claims: &[Arc<Claim>]) -> Settlement {
    handles.aws.take_turn(Call::Launches, claims.len()).await;
    let batch = &LaunchBatch { opened_at: handles.clock.now(), ..batch.clone() };
    let write = async |claim: &Arc<Claim>| {
        let attempt = batch.members.get(claim.name.as_str()).copied().unwrap_or(1);
        let called = Record::of(&claim.object).ok().flatten().map(Record::all_called).unwrap_or_default();
        let record = Record { batch: id.to_owned(), attempt, called, state: State::Open(batch.clone()) };
        handles.kube.update(&claim.object, Part::Main, |claim| record.store(claim)).await
    };
    let settlement = match join_all(claims.iter().map(write)).await.into_iter().find_map(Result::err) {
        Some(error) => Settlement::Abandoned(format!("cannot record the launch on every claim of its batch: {error}")),
        None => settle(handles, id, batch, &Records::new(), History::NeverCalled).await,
    };
    // Or a burst that finds no capacity would hold up its own fallback.
    handles.aws.give_back(Call::Launches, claims.len().saturating_sub(settlement.launched()));
    settlement
}

/// Takes up a batch that an earlier launcher left open.
pub async fn recover(handles: &Handles, id: &str, batch: &LaunchBatch) -> Settlement {
    let mut backoff = Backoff::default();
    let records = loop {
        match read_records(handles, batch).await {
            Ok(records) => break records,
            Err(error) => tracing::warn!(%error, batch = id, "cannot read the members of an open launch"),
        }
        tokio::time::sleep(backoff.next_delay(RETRY)).await;
    };
    if batch.was_never_called(id, &records) {
        return Settlement::Abandoned("the controller stopped while it recorded the launch".to_owned());
    }
    // Whoever may write a claim may have written the record, with any template in it.
    let (class, templates) =
        (batch.spec.tags.get(names::NODE_CLASS), batch.spec.choices.iter().map(|own| &own.template));
    let history = match handles.templates.are_own(class.map_or("*", String::as_str), templates).await {
        Ok(true) => History::MayBeRepeated,
        Ok(false) | Err(_) => History::MustNotBeRepeated,
    };
    settle(handles, id, batch, &records, history).await
}

/// Straight from the API server: a stale view could show a member without the record that it has.
async fn read_records(handles: &Handles, batch: &LaunchBatch) -> Result<Records, ClusterError> {
    let read = async |name: &String| match handles.kube.get::<NodeClaim>(&Key::new(Kind::NodeClaim, name)).await {
        Ok(claim) => Ok(Record::of(&claim).ok().map(|record| (name.clone(), record))),
        Err(ClusterError::NotFound) => Ok(None),
        Err(error) => Err(error),
    };
    join_all(batch.members.keys().map(read)).await.into_iter().filter_map(Result::transpose).collect()
}

/// Calls, and repeats the call, until its outcome is known.
///
/// The answer to the call is the authority, if it accounts for every member. A list by tag can miss new instances, so it
/// settles the batch only when it is complete, or when the last call is [`SETTLE_TIME`] past.
async fn settle(handles: &Handles, id: &str, batch: &LaunchBatch, records: &Records, history: History) -> Settlement {
    let (aws, clock, request) = (&handles.aws, &handles.clock, batch.request(id));
    let called = |instances, errors| Settlement::Called { dealt: batch.deal(id, instances, records), errors };
    // An earlier process made no call once the token was too old.
    let mut last_call = clock.now().min(fleetwright_engine::duration::after(batch.opened_at, TOKEN_LIFETIME));
    let (mut backoff, mut last_error) = (Backoff::default(), None);
    let (mut in_doubt, mut is_over) = (history != History::NeverCalled, history == History::MustNotBeRepeated);
    // A member that is gone may have taken with it the proof that the call was never made. A first call now would launch
    // for claims that no longer wait, so there is none until an instance shows that it would only be a repeat.
    let mut may_repeat = !in_doubt || records.len() == batch.members.len();
    let mut was_missing = false;
    loop {
        let may_call =
            may_repeat && !is_over && clock.since(batch.opened_at) < TOKEN_LIFETIME && is_wanted(handles, batch);
        if may_call {
            let (began, extra) = (clock.now(), aws.extra_launch_time());
            match aws.once(Call::CreateFleet, extra, |cloud| cloud.create_fleet(&request)).await {
                // EC2 promises only that a repeat launches nothing more, and not that it lists what the first call did.
                Ok(result) if in_doubt && result.errors.is_empty() && result.instances.len() < batch.members.len() => {
                    (is_over, last_call, last_error) = (true, clock.now(), None);
                }
                Ok(result) => {
                    if clock.since(began) > handles.settings.get().calls.aws_timeout / 2 {
                        aws.note_slow_launch(clock.since(began));
                    }
                    return called(instances_of(batch, &result), result.errors);
                }
                Err(error @ CloudError::Refused { .. }) if !in_doubt => {
                    return called(Vec::new(), vec![as_fleet_error(&error)]);
                }
                Err(error) => {
                    tracing::warn!(%error, batch = id, "CreateFleet has no outcome yet");
                    if matches!(error, CloudError::Unknown(_)) {
                        (in_doubt, last_call) = (true, clock.now());
                    }
                    is_over = matches!(error, CloudError::Refused { .. });
                    last_error = Some(error);
                }
            }
        } else if !in_doubt {
            let reason = last_error.map(|error| format!("it was given up, as {error}"));
            return Settlement::Abandoned(reason.unwrap_or("no claim wants it any more".to_owned()));
        }
        let is_final = !may_call && clock.since(last_call) >= SETTLE_TIME;
        match if in_doubt { tagged(handles, id, batch).await } else { Ok(Vec::new()) } {
            Ok(found) if found.is_empty() && is_final && last_error.is_none() => {
                return Settlement::Abandoned("the recorded launch left no instance".to_owned());
            }
            Ok(found) if found.len() >= batch.members.len() || is_final => {
                // Had the reply only been lost, they would have been there at the first look.
                if was_missing && !found.is_empty() && history == History::NeverCalled {
                    aws.note_slow_launch(clock.since(batch.opened_at));
                }
                return called(found, last_error.iter().map(as_fleet_error).collect());
            }
            found => {
                may_repeat |= found.as_ref().is_ok_and(|found| !found.is_empty());
                was_missing |= in_doubt && found.is_ok_and(|found| found.is_empty());
                aws.back_off(&mut backoff, RETRY).await;
            }
        }
    }
}

/// Repeating the call for claims that are all being deleted would launch instances only to end them.
fn is_wanted(handles: &Handles, batch: &LaunchBatch) -> bool {
    handles.view.read(|view| {
        let mut claims = batch.members.keys().filter_map(|name| view.claims().get(&Symbol::from(name)));
        claims.any(|claim| !claim.is_deleting())
    })
}

fn instances_of(batch: &LaunchBatch, result: &FleetResult) -> Vec<Launched> {
    let launched = result.instances.iter().map(|(id, place)| {
        let choice = batch.spec.choice_of(&place.instance_type);
        Launched {
            instance_id: id.clone(),
            instance_type: place.instance_type.clone(),
            zone: place.zone.clone(),
            capacity_type: batch.spec.capacity_type,
            image_id: choice.map(|choice| choice.image_id.clone()).unwrap_or_default(),
        }
    });
    launched.collect()
}

async fn tagged(handles: &Handles, id: &str, batch: &LaunchBatch) -> CloudResult<Vec<Launched>> {
    let filters = [Filter::tag(names::LAUNCH, id)];
    let found =
        handles.aws.list(Call::DescribeInstances, |cloud, page| cloud.describe_instances(&filters, page)).await?;
    let has_tag = |instance: &Instance| instance.tags.get(names::LAUNCH).is_some_and(|own| own == id);
    let launched = found.into_iter().filter(has_tag).map(|instance| Launched {
        instance_id: instance.id,
        instance_type: instance.instance_type,
        zone: instance.zone,
        capacity_type: batch.spec.capacity_type,
        image_id: instance.image_id,
    });
    Ok(launched.collect())
}
