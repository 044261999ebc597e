//! Finds the subnets, security groups and images that a class selects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fleetwright_engine::api::{
    AmiFamily, AmiRequirement, AmiStatus, AmiTerm, ConditionStatus, NodeClass, NodeClassSpec,
    NodeClassStatus as Status, SecurityGroupStatus, SubnetStatus, Tags,
};
use fleetwright_engine::duration;
use fleetwright_engine::hash::stable_hash;
use fleetwright_engine::offerings::images::{self, Variant};
use jiff::Timestamp;

use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::ports::buckets::Call;
use crate::ports::cloud::{Ami, CloudResult, Filter, Parameter, Subnet};
use crate::settings::NodeClassSettings;

/// The filters of one term. An id is a filter too: as an argument, one that is gone would fail the call.
pub fn filters(tags: &Option<Tags>, fields: &[(&str, &Option<String>)]) -> Vec<Filter> {
    let by_field = fields.iter().filter_map(|(name, value)| Some(Filter::new(*name, [value.as_ref()?])));
    tags.iter().flatten().map(|(key, value)| Filter::tag(key, value)).chain(by_field).collect()
}

/// In each zone, those with the most free addresses come first.
pub async fn subnets(aws: &Aws, spec: &NodeClassSpec) -> CloudResult<Vec<Subnet>> {
    let mut by_id = BTreeMap::new();
    for term in &spec.subnet_selector_terms {
        let filters = filters(&term.tags, &[("subnet-id", &term.id)]);
        let found = aws.list(Call::DescribeSubnets, |cloud, page| cloud.describe_subnets(&filters, page));
        by_id.extend(found.await?.into_iter().map(|subnet| (subnet.id.clone(), subnet)));
    }
    let mut subnets: Vec<_> = by_id.into_values().collect();
    // Zone first, so that the status changes only when the order within a zone does.
    subnets.sort_by(|a, b| a.zone.cmp(&b.zone).then(b.free_addresses.cmp(&a.free_addresses)));
    Ok(subnets)
}

impl From<Subnet> for SubnetStatus {
    fn from(Subnet { id, zone, zone_id, .. }: Subnet) -> Self {
        Self { id, zone, zone_id }
    }
}

pub async fn security_groups(aws: &Aws, spec: &NodeClassSpec) -> CloudResult<Vec<SecurityGroupStatus>> {
    let mut by_id = BTreeMap::new();
    for term in &spec.security_group_selector_terms {
        let filters = filters(&term.tags, &[("group-id", &term.id), ("group-name", &term.name)]);
        let found =
            aws.list(Call::DescribeSecurityGroups, |cloud, page| cloud.describe_security_groups(&filters, page));
        by_id.extend(found.await?.into_iter().map(|group| (group.id, group.name)));
    }
    Ok(by_id.into_iter().map(|(id, name)| SecurityGroupStatus { id, name: Some(name) }).collect())
}

/// For each set of requirements, the newest image that is not deprecated, or else the newest.
pub(super) async fn amis(
    aws: &Aws,
    cluster_info: &ClusterInfo,
    class: &NodeClass,
    settings: &NodeClassSettings,
    now: Timestamp,
) -> CloudResult<Vec<AmiStatus>> {
    // Launches need the cluster's details too, so a class is not Ready without them.
    let (eks, spec) = (cluster_info.eks().await?, &class.spec);
    let mut found = Vec::new();
    match spec.alias() {
        Some((family, version)) => {
            let variants = AmiFamily::of_alias(family).map(|family| images::variants(family, &eks.version, version));
            // Or every cluster would roll in the minute of a release, before anyone has found out that it is bad.
            let share = (stable_hash(&format!("{}{}", eks.arn, cluster_info.name())) % 1000) as f64 / 1000.0;
            let delay = settings.new_images_within.mul_f64(share);
            // While the condition does not hold, the status may still list the images of an earlier spec.
            let last = class.status.conditions.with_status(Status::AMIS_READY, ConditionStatus::True);
            let is_unedited = last.is_some_and(|last| last.observed_generation == class.metadata.generation);
            let in_use = if is_unedited && version == "latest" { &class.status.amis[..] } else { &[] };
            let is_too_new = |released| duration::until(released, now) < delay;
            found = by_alias(aws, variants.unwrap_or_default(), in_use, is_too_new).await?;
        }
        None => {
            for term in &spec.ami_selector_terms {
                let amis = by_term(aws, term).await?;
                found.extend(amis.into_iter().map(|ami| (vec![images::arch_requirement(ami.arch)], ami)));
            }
        }
    }
    let is_deprecated = |ami: &Ami| ami.deprecated_from.is_some_and(|from| from <= now);
    found.sort_by_key(|(_, ami)| (is_deprecated(ami), Reverse(ami.created), ami.id.clone()));
    let mut best = Vec::<AmiStatus>::new();
    for (requirements, ami) in found {
        if best.iter().all(|better| better.requirements != requirements) {
            let deprecated = is_deprecated(&ami).then_some(true);
            best.push(AmiStatus { deprecated, id: ami.id, name: Some(ami.name), requirements });
        }
    }
    Ok(best)
}

/// An image that is `in_use` stays for as long as its successor is too new, if EC2 still has it.
async fn by_alias(
    aws: &Aws,
    all: Vec<Variant>,
    in_use: &[AmiStatus],
    is_too_new: impl Fn(Timestamp) -> bool,
) -> CloudResult<Vec<(Vec<AmiRequirement>, Ami)>> {
    let mut variants = Vec::new();
    for Variant { parameter: name, requirements } in all {
        // Not every release has every variant.
        let Some(Parameter { value, changed_at }) = parameter(aws, &name).await? else { continue };
        let earlier = in_use.iter().find(|own| own.requirements == requirements);
        let kept = earlier.filter(|_| changed_at.is_some_and(&is_too_new)).map(|own| own.id.clone());
        variants.push((requirements, Vec::from_iter(kept.into_iter().chain([value]))));
    }
    if variants.is_empty() {
        return Ok(Vec::new());
    }
    let amis = describe(aws, vec![Filter::new("image-id", variants.iter().flat_map(|(_, ids)| ids))], &[]).await?;
    let with_image = |(requirements, ids): (_, Vec<String>)| {
        Some((requirements, ids.iter().find_map(|id| amis.iter().find(|ami| ami.id == *id))?.clone()))
    };
    Ok(variants.into_iter().filter_map(with_image).collect())
}

async fn by_term(aws: &Aws, term: &AmiTerm) -> CloudResult<Vec<Ami>> {
    let id = match &term.ssm_parameter {
        Some(name) => match parameter(aws, name).await? {
            None => return Ok(Vec::new()),
            Some(found) => Some(found.value),
        },
        None => term.id.clone(),
    };
    // Anyone can publish an image under any name.
    let owners = match (&term.owner, &term.name) {
        (Some(owner), _) => vec![owner.clone()],
        (None, Some(_)) => vec!["self".to_owned(), "amazon".to_owned()],
        (None, None) => Vec::new(),
    };
    describe(aws, filters(&term.tags, &[("image-id", &id), ("name", &term.name)]), &owners).await
}

async fn parameter(aws: &Aws, name: &str) -> CloudResult<Option<Parameter>> {
    match aws.call(Call::Ssm, |cloud| cloud.get_parameter(name)).await {
        Err(error) if error.code() == Some("ParameterNotFound") => Ok(None),
        answer => answer.map(Some),
    }
}

async fn describe(aws: &Aws, mut filters: Vec<Filter>, owners: &[String]) -> CloudResult<Vec<Ami>> {
    filters.push(Filter::new("state", ["available"]));
    aws.list(Call::DescribeImages, |cloud, page| cloud.describe_images(&filters, owners, page)).await
}
