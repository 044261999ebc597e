//! How much of a node a pod takes.

use k8s_openapi::api::core::v1::{Container, PodSpec, PodStatus, ResourceRequirements};

use super::amounts;
use crate::error::{FieldError, FieldResult};
use crate::extensions::{self, Extended};
use crate::resources::{Resource, Resources};

pub(super) fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

/// A container's requests. As in the API server, a limit stands in for a request that is absent.
fn container_requests(resources: Option<&ResourceRequirements>) -> Result<Resources, FieldError> {
    let Some(resources) = resources else { return Ok(Resources::default()) };
    let limits = Resources::parse(amounts(&resources.limits)).under("resources.limits")?;
    limits.overlaid(amounts(&resources.requests)).under("resources.requests")
}

/// The most that the pod holds at any moment of its life.
pub(super) fn requests(spec: &PodSpec) -> Result<Resources, FieldError> {
    let (mut running, mut peak) = (Resources::default(), Resources::default());
    for (at, init) in spec.init_containers.iter().flatten().enumerate() {
        let own = container_requests(init.resources.as_ref()).under(format_args!("initContainers[{at}]"))?;
        peak = peak.each_max(&(running + own));
        if is_sidecar(init) {
            running += own;
        }
    }
    for (at, container) in spec.containers.iter().enumerate() {
        running += container_requests(container.resources.as_ref()).under(format_args!("containers[{at}]"))?;
    }
    let mut total = running.each_max(&peak);
    if let Some(whole) = &spec.resources {
        let limits = Resources::parse(amounts(&whole.limits)).under("resources.limits")?;
        for (resource, limit) in limits.present() {
            if total[resource] == 0 {
                total[resource] = limit;
            }
        }
        total = total.overlaid(amounts(&whole.requests)).under("resources.requests")?;
    }
    let overhead = Resources::parse(amounts(&spec.overhead)).under("overhead")?;
    Ok((total + overhead).with(Resource::Pods, 1))
}

/// The limits of the containers that run for the pod's whole life, unless the pod has its own.
pub(super) fn limits(spec: &PodSpec) -> Resources {
    let sidecars = spec.init_containers.iter().flatten().filter(|own| is_sidecar(own));
    let lasting = sidecars.chain(&spec.containers).filter_map(|container| container.resources.as_ref());
    let sum: Resources = lasting.filter_map(|own| Resources::parse(amounts(&own.limits)).ok()).sum();
    sum.overlaid(spec.resources.iter().flat_map(|whole| amounts(&whole.limits))).unwrap_or(sum)
}

/// As [`requests`], for the resources that no instance type is known to have.
pub(super) fn extended(spec: &PodSpec) -> Extended {
    let (mut running, mut peak) = (Extended::new(), Extended::new());
    let init = spec.init_containers.iter().flatten().map(|own| (own, is_sidecar(own)));
    for (container, stays) in init.chain(spec.containers.iter().map(|own| (own, true))) {
        let asked = container.resources.iter().flat_map(|own| amounts(&own.limits).chain(amounts(&own.requests)));
        for (name, amount) in extensions::extended(asked) {
            let total = amount.saturating_add(running.get(&name).copied().unwrap_or(0));
            peak.entry(name.clone()).and_modify(|most| *most = total.max(*most)).or_insert(total);
            running.extend(stays.then_some((name, total)));
        }
    }
    peak
}

/// What a running pod holds. While it is being resized, that is the larger of what it asks for and what it has.
pub(super) fn held(spec: &PodSpec, status: &PodStatus) -> Result<Resources, FieldError> {
    let asked = requests(spec)?;
    let reports = || status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    let report_of = |container: &Container| {
        let report = reports().find(|report| report.name == container.name)?.resources.as_ref();
        report.filter(|report| container.resources.as_ref() != Some(report)).cloned()
    };
    if spec.containers.iter().chain(spec.init_containers.iter().flatten()).all(|own| report_of(own).is_none()) {
        return Ok(asked);
    }
    let as_reported = |containers: &[Container]| {
        let reported = |own: &Container| Container {
            resources: report_of(own).or_else(|| own.resources.clone()),
            restart_policy: own.restart_policy.clone(),
            ..Container::default()
        };
        containers.iter().map(reported).collect()
    };
    let granted = requests(&PodSpec {
        containers: as_reported(&spec.containers),
        init_containers: spec.init_containers.as_deref().map(as_reported),
        resources: spec.resources.clone(),
        overhead: spec.overhead.clone(),
        ..PodSpec::default()
    })?;
    let is_refused = (status.conditions.iter().flatten())
        .any(|condition| condition.type_ == "PodResizePending" && condition.reason.as_deref() == Some("Infeasible"));
    Ok(if is_refused { granted } else { asked.each_max(&granted) })
}
