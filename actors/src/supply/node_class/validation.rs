//! Finds out before the first launch whether a class can be launched at all.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{Finding, NodeClass, NodeClassStatus as Status};
use fleetwright_engine::catalog::{CapacityType, InstanceType, Market};
use fleetwright_engine::labels::Labels;
use fleetwright_engine::model::Pool;
use fleetwright_engine::names;
use fleetwright_engine::offerings::images::{self, Image};

use super::Handles;
use crate::clients::Shape;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudError, EksCluster, FleetOverride, FleetRequest};
use crate::supply::market::FIRST_PRICES_TIMEOUT;

const UNAUTHORIZED: &str = "AuthCheckFailed";
const TEMPLATE_REFUSED: &str = "LaunchTemplateRefused";
/// How long the dry runs may hold a class up.
const DRY_RUN_TIMEOUT: Duration = Duration::from_secs(5);

pub enum Verdict {
    Invalid(Finding),
    /// By AWS.
    Answered(Finding),
    /// Nothing is wrong that can be seen without AWS, which was not asked or gave no clear answer.
    Open,
}

/// Whether a failure with this reason was AWS's own answer.
pub fn is_refusal(reason: &str) -> bool {
    reason.ends_with(UNAUTHORIZED) || reason == TEMPLATE_REFUSED
}

pub async fn validate(handles: &Handles, class: &NodeClass, cluster: &EksCluster, asks_aws: bool) -> Verdict {
    // After a start, the types are still being fetched. Nothing is launched without them, so the wait costs nothing.
    let market =
        if asks_aws { tokio::time::timeout(FIRST_PRICES_TIMEOUT, first_market(handles)).await.ok() } else { None };
    let snapshot = handles.view.snapshot();
    let pools = snapshot.pools.values().filter_map(|entry| entry.parsed.as_deref().ok());
    let pools = Vec::from_iter(pools.filter(|pool| pool.class_name.as_str() == class.name()));
    let sample = market.and_then(|market| sample(&pools, class, &market));
    // A policy may allow no other tenancy.
    let mut tenancies = pools.iter().filter_map(|pool| pool.requirements.get(names::INSTANCE_TENANCY));
    let is_dedicated = tenancies.any(|tenancy| tenancy.allows(Some(&names::DEDICATED.into())));
    let pins: Labels = is_dedicated.then_some((names::INSTANCE_TENANCY, names::DEDICATED)).into_iter().collect();
    let mut tags = handles.cluster_info.tags(class);
    // The policy asks for the tag, and no pool has this name.
    tags.insert(names::NODE_POOL.to_owned(), String::new());
    let shape = Shape {
        image_id: sample.as_ref().map_or("", |(image, _)| image),
        max_pods: 110,
        capacity_type: CapacityType::OnDemand,
        pins: &pins,
        labels: &Labels::default(),
        taints: &[],
        fabric_adapters: 0,
        has_enclaves: false,
        tags: &tags,
    };
    let fails = |reason: &str, message: String| Finding::fails(Status::VALIDATION_SUCCEEDED, reason, message);
    let (name, template) = match handles.templates.render(&shape, class, cluster) {
        Ok(made) => made,
        Err(error) => return Verdict::Invalid(fails("InvalidUserData", format!("spec.userData: {error}"))),
    };
    let Some((_, places)) = sample else { return Verdict::Open };
    let calls = async {
        handles.templates.create(&name, &template).await.map_err(|error| (Call::CreateLaunchTemplate, error))?;
        let mut result = Ok(());
        // A policy may allow only some of the subnets.
        for place in places {
            let request = FleetRequest {
                count: 1,
                overrides: vec![FleetOverride { template: name.clone(), ..place }],
                tags: tags.clone(),
                context: class.spec.context.clone(),
                ..FleetRequest::of(CapacityType::OnDemand)
            };
            result = dry_run(handles, &request).await;
            if !result.as_ref().is_err_and(|(_, error)| is_unauthorized(error)) {
                break;
            }
        }
        result
    };
    match tokio::time::timeout(DRY_RUN_TIMEOUT, calls).await {
        Ok(Ok(())) => Verdict::Answered(Finding::holds(Status::VALIDATION_SUCCEEDED)),
        Ok(Err((call, error))) if is_unauthorized(&error) => Verdict::Answered(fails(
            &format!("{call:?}{UNAUTHORIZED}"),
            format!("ec2:{call:?} is not allowed: {error}"),
        )),
        Ok(Err((Call::CreateLaunchTemplate, error @ CloudError::Refused { .. }))) => {
            Verdict::Answered(fails(TEMPLATE_REFUSED, format!("EC2 refuses its launch template: {error}")))
        }
        // The fault may be the sample's alone, or that of a profile which IAM has yet to make known.
        Ok(Err((call, error))) => {
            tracing::warn!(%error, ?call, "a dry run has failed");
            Verdict::Open
        }
        Err(_) => Verdict::Open,
    }
}

async fn first_market(handles: &Handles) -> Arc<Market> {
    loop {
        match handles.market.get() {
            Some(market) => return market,
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

fn is_unauthorized(error: &CloudError) -> bool {
    error.code() == Some("UnauthorizedOperation")
}

async fn dry_run(handles: &Handles, request: &FleetRequest) -> Result<(), (Call, CloudError)> {
    let fleet = handles.aws.once(Call::CreateFleet, Duration::ZERO, |cloud| cloud.dry_run_fleet(request)).await;
    fleet.map_err(|error| (Call::CreateFleet, error))?;
    let instance = handles.aws.once(Call::RunInstances, Duration::ZERO, |cloud| cloud.dry_run_instance(request)).await;
    instance.map_err(|error| (Call::RunInstances, error))
}

/// An image and the places for it. A policy may allow only some types, so one is taken that a pool would launch.
fn sample(pools: &[&Pool], class: &NodeClass, market: &Market) -> Option<(String, Vec<FleetOverride>)> {
    let images = Vec::from_iter(class.status.amis.iter().filter_map(|ami| Image::from_status(ami).ok()));
    let mut types: Vec<&InstanceType> = market.types.iter().filter(|kind| kind.vcpus >= 2).collect();
    types.sort_by_key(|kind| (kind.name != "m5.large", kind.vcpus));
    types.into_iter().find_map(|kind| {
        let labels = kind.labels_with(class.spec.family());
        let allows = |pool: &&Pool| {
            pool.requirements.iter().all(|(key, own)| !names::is_type_label(key) || own.allows(labels.get(key)))
        };
        if !pools.is_empty() && !pools.iter().any(allows) {
            return None;
        }
        let image = images::for_type(&images, &labels)?;
        let is_sold_in = |zone: &str| market.price(kind, zone, CapacityType::OnDemand).is_some();
        let subnets = class.status.subnets.iter().filter(|subnet| is_sold_in(&subnet.zone));
        let places = subnets.map(|subnet| FleetOverride {
            instance_type: kind.name.clone(),
            zone: subnet.zone.clone(),
            subnet_id: subnet.id.clone(),
            ..FleetOverride::default()
        });
        Some((image.id.to_string(), Vec::from_iter(places))).filter(|(_, places)| !places.is_empty())
    })
}
