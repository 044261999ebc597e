//! Finds the subnets, security groups and images that a class selects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fleetwright_engine::api::{
    AmiFamily, AmiRequirement, AmiStatus, AmiTerm, NodeClassSpec, SecurityGroupStatus, SubnetStatus, Tags,
};
use fleetwright_engine::offerings::images::{self, Variant};

use super::Handles;
use crate::ports::buckets::Call;
use crate::ports::cloud::{Ami, CloudResult, Filter, Subnet};

/// The filters of one term. An id is a filter too: as an argument, one that is gone would fail the call.
pub fn filters(tags: &Option<Tags>, fields: &[(&str, &Option<String>)]) -> Vec<Filter> {
    let by_field = fields.iter().filter_map(|(name, value)| Some(Filter::new(*name, [value.as_ref()?])));
    tags.iter().flatten().map(|(key, value)| Filter::tag(key, value)).chain(by_field).collect()
}

/// In each zone, those with the most free addresses come first.
pub async fn subnets(handles: &Handles, spec: &NodeClassSpec) -> CloudResult<Vec<SubnetStatus>> {
    let mut by_id = BTreeMap::new();
    for term in &spec.subnet_selector_terms {
        let filters = filters(&term.tags, &[("subnet-id", &term.id)]);
        let found = handles.aws.list(Call::DescribeSubnets, |cloud, page| cloud.describe_subnets(&filters, page));
        by_id.extend(found.await?.into_iter().map(|subnet| (subnet.id.clone(), subnet)));
    }
    let mut subnets: Vec<_> = by_id.into_values().collect();
    let free_addresses = subnets.iter().map(|subnet| (subnet.id.clone(), subnet.free_addresses)).collect();
    handles.details.update(|details| details.free_addresses = free_addresses);
    // Zone first, so that the status changes only when the order within a zone does.
    subnets.sort_by(|a, b| a.zone.cmp(&b.zone).then(b.free_addresses.cmp(&a.free_addresses)));
    let status = |Subnet { id, zone, zone_id, .. }| SubnetStatus { id, zone, zone_id };
    Ok(subnets.into_iter().map(status).collect())
}

pub async fn security_groups(handles: &Handles, spec: &NodeClassSpec) -> CloudResult<Vec<SecurityGroupStatus>> {
    let mut by_id = BTreeMap::new();
    for term in &spec.security_group_selector_terms {
        let filters = filters(&term.tags, &[("group-id", &term.id), ("group-name", &term.name)]);
        let found = handles
            .aws
            .list(Call::DescribeSecurityGroups, |cloud, page| cloud.describe_security_groups(&filters, page));
        by_id.extend(found.await?.into_iter().map(|group| (group.id, group.name)));
    }
    Ok(by_id.into_iter().map(|(id, name)| SecurityGroupStatus { id, name: Some(name) }).collect())
}

/// For each set of requirements, the newest image that is not deprecated, or else the newest.
pub async fn amis(handles: &Handles, spec: &NodeClassSpec) -> CloudResult<Vec<AmiStatus>> {
    // Launches need the cluster's details too, so a class is not Ready without them.
    let eks = handles.cluster_info.eks().await?;
    let mut found = Vec::new();
    match spec.alias() {
        Some((family, version)) => {
            let variants = AmiFamily::of_alias(family).map(|family| images::variants(family, &eks.version, version));
            found = by_alias(handles, variants.unwrap_or_default()).await?;
        }
        None => {
            for term in &spec.ami_selector_terms {
                let amis = by_term(handles, term).await?;
                found.extend(amis.into_iter().map(|ami| (vec![images::arch_requirement(ami.arch)], ami)));
            }
        }
    }
    let is_deprecated = |ami: &Ami| ami.deprecated_from.is_some_and(|from| from <= handles.clock.now());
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

async fn by_alias(handles: &Handles, all: Vec<Variant>) -> CloudResult<Vec<(Vec<AmiRequirement>, Ami)>> {
    let mut variants = Vec::new();
    // Not every release has every variant.
    for variant in all {
        variants.extend(parameter(handles, &variant.parameter).await?.map(|id| (id, variant)));
    }
    if variants.is_empty() {
        return Ok(Vec::new());
    }
    let amis = describe(handles, vec![Filter::new("image-id", variants.iter().map(|(id, _)| id))], &[]).await?;
    let with_image =
        |(id, variant): (String, Variant)| Some((variant.requirements, amis.iter().find(|ami| ami.id == id)?.clone()));
    Ok(variants.into_iter().filter_map(with_image).collect())
}

async fn by_term(handles: &Handles, term: &AmiTerm) -> CloudResult<Vec<Ami>> {
    let id = match &term.ssm_parameter {
        Some(name) => match parameter(handles, name).await? {
            None => return Ok(Vec::new()),
            id => id,
        },
        None => term.id.clone(),
    };
    // Anyone can publish an image under any name.
    let owners = match (&term.owner, &term.name) {
        (Some(owner), _) => vec![owner.clone()],
        (None, Some(_)) => vec!["self".to_owned(), "amazon".to_owned()],
        (None, None) => Vec::new(),
    };
    describe(handles, filters(&term.tags, &[("image-id", &id), ("name", &term.name)]), &owners).await
}

async fn parameter(handles: &Handles, name: &str) -> CloudResult<Option<String>> {
    match handles.aws.call(Call::Ssm, |cloud| cloud.get_parameter(name)).await {
        Err(error) if error.code() == Some("ParameterNotFound") => Ok(None),
        answer => answer.map(Some),
    }
}

async fn describe(handles: &Handles, mut filters: Vec<Filter>, owners: &[String]) -> CloudResult<Vec<Ami>> {
    filters.push(Filter::new("state", ["available"]));
    handles.aws.list(Call::DescribeImages, |cloud, page| cloud.describe_images(&filters, owners, page)).await
}
