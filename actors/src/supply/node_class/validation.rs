//! Finds out before the first launch whether a class can be launched at all.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{Finding, NodeClass, NodeClassStatus as Status};
use fleetwright_engine::catalog::Market;
use futures::TryFutureExt;

use super::Handles;
use super::sample::Sample;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudError, EksCluster, FleetRequest};
use crate::ports::error_codes::{ErrorKind, Meaning, Subject};
use crate::protocol::PROFILE_UNKNOWN;
use crate::runtime::Backoff;
use crate::settings::Retry;
use crate::supply::market::FIRST_PRICES_TIMEOUT;

const UNAUTHORIZED: &str = "AuthCheckFailed";
const TEMPLATE_REFUSED: &str = "LaunchTemplateRefused";
const LAUNCH_REFUSED: &str = "LaunchRefused";
/// How long the dry runs may hold a class up.
const DRY_RUN_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY: Retry = Retry::new(Duration::from_millis(500), Duration::from_secs(4));

type Answer = Result<(), (Call, CloudError)>;

pub enum Verdict {
    Invalid(Finding),
    Passed,
    /// EC2 would launch nothing of the class.
    Refused(Finding, CloudError),
    /// EC2 would not launch the sample, and the fault may lie with its instance type alone.
    SampleRefused(String),
    /// EC2 does not know the instance profile, which IAM may have yet to spread.
    UnknownProfile(CloudError),
    /// Nothing is wrong that can be seen without AWS, which was not asked or gave no clear answer.
    Open,
}

/// Whether a condition with this reason is AWS's own answer.
pub fn is_refusal(reason: &str) -> bool {
    reason.ends_with(UNAUTHORIZED) || [TEMPLATE_REFUSED, LAUNCH_REFUSED, PROFILE_UNKNOWN].contains(&reason)
}

pub async fn validate(handles: &Handles, class: &NodeClass, cluster: &EksCluster, asks_aws: bool) -> Verdict {
    // After a start, the types are still being fetched. Nothing is launched without them, so the wait costs nothing.
    let market =
        if asks_aws { tokio::time::timeout(FIRST_PRICES_TIMEOUT, first_market(handles)).await.ok() } else { None };
    let fails = |reason: &str, message: String| Finding::fails(Status::VALIDATION_SUCCEEDED, reason, message);
    let sample = match Sample::of(&handles.templates, class, cluster, &handles.view.snapshot(), market.as_deref()) {
        Ok(sample) if sample.requests.is_empty() => return Verdict::Open,
        Ok(sample) => sample,
        Err(error) => return Verdict::Invalid(fails("InvalidUserData", format!("spec.userData: {error}"))),
    };
    let name = handles.templates.new_name();
    let answer = tokio::time::timeout(DRY_RUN_TIMEOUT, dry_runs(handles, &name, &sample)).await;
    // One that is left over goes with the templates that no launch uses.
    _ = tokio::time::timeout(Duration::from_secs(1), handles.templates.delete(&[name])).await;
    let (call, error) = match answer {
        Ok(Ok(())) => return Verdict::Passed,
        Ok(Err(failure)) => failure,
        Err(_) => return Verdict::Open,
    };
    let (reason, problem) = match error.meaning() {
        Meaning { subject: Subject::Profile, .. } => return Verdict::UnknownProfile(error),
        Meaning { kind: ErrorKind::Denied, .. } => {
            (format!("{call:?}{UNAUTHORIZED}"), format!("ec2:{call:?} is not allowed"))
        }
        _ if call == Call::CreateLaunchTemplate => (TEMPLATE_REFUSED.into(), "EC2 refuses its launch template".into()),
        Meaning { subject: Subject::Class, .. } => (LAUNCH_REFUSED.into(), "EC2 refuses to launch it".into()),
        _ => return Verdict::SampleRefused(format!("EC2 refuses a dry run with {}: {error}", sample.instance_type)),
    };
    Verdict::Refused(fails(&reason, format!("{problem}: {error}")), error)
}

async fn first_market(handles: &Handles) -> Arc<Market> {
    loop {
        match handles.market.get() {
            Some(market) => return market,
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn dry_runs(handles: &Handles, name: &str, sample: &Sample) -> Answer {
    let create =
        || handles.templates.create(name, &sample.template).map_err(|error| (Call::CreateLaunchTemplate, error));
    until_clear(create).await?;
    let mut result = Ok(());
    // A policy may allow only some of the subnets.
    for request in sample.requests_from(name) {
        result = until_clear(|| dry_run(handles, &request)).await;
        if !result.as_ref().is_err_and(|(_, error)| error.meaning().kind == ErrorKind::Denied) {
            break;
        }
    }
    result
}

/// Repeats a call while its error says nothing of the class, as when EC2 has yet to know the template.
async fn until_clear<F: Future<Output = Answer>>(call: impl Fn() -> F) -> Answer {
    let is_unclear = |meaning: Meaning| meaning.kind.is_worth_repeating() && meaning.subject != Subject::Profile;
    let mut backoff = Backoff::default();
    loop {
        match call().await {
            Err((_, error)) if is_unclear(error.meaning()) => tokio::time::sleep(backoff.next_delay(RETRY)).await,
            answer => return answer,
        }
    }
}

async fn dry_run(handles: &Handles, request: &FleetRequest) -> Answer {
    let fleet = handles.aws.once(Call::CreateFleet, Duration::ZERO, |cloud| cloud.dry_run_fleet(request)).await;
    fleet.map_err(|error| (Call::CreateFleet, error))?;
    let instance = handles.aws.once(Call::RunInstances, Duration::ZERO, |cloud| cloud.dry_run_instance(request)).await;
    instance.map_err(|error| (Call::RunInstances, error))
}
