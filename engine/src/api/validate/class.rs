//! The rules on an EC2NodeClass that span several fields.

use std::collections::{BTreeMap, BTreeSet};

use super::ensure;
use crate::api::{AmiFamily, ConnectionTracking, InterfaceType, Kubelet, NodeClass, NodeClassSpec, Tags, rules};
use crate::error::{FieldError, FieldResult};
use crate::{duration, quantity};

pub fn check_class(class: &NodeClass) -> Result<(), FieldError> {
    ensure(class.name().len() <= 63, "metadata.name", "must be at most 63 characters, as it becomes a label")?;
    let spec = &class.spec;
    [check_identity, check_selectors, check_images, check_volumes, check_network]
        .iter()
        .try_for_each(|check| check(spec))
        .and_then(|()| spec.kubelet.as_ref().map_or(Ok(()), check_kubelet))
        .under("spec")
}

fn check_identity(spec: &NodeClassSpec) -> Result<(), FieldError> {
    let has_one = spec.role.is_some() != spec.instance_profile.is_some();
    ensure(has_one, "role", "set exactly one of role and instanceProfile")?;
    ensure(spec.role.as_deref() != Some(""), "role", "must not be empty")?;
    ensure(spec.instance_profile.as_deref() != Some(""), "instanceProfile", "must not be empty")?;
    for key in spec.tags.keys() {
        ensure(!key.is_empty(), "tags", "tag keys must not be empty")?;
        let reserved = key.starts_with("kubernetes.io/cluster") || rules::OWN_TAGS.contains(&key.as_str());
        ensure(!reserved, format_args!("tags.{key}"), "this tag is reserved")?;
    }
    Ok(())
}

/// What a selector term holds.
struct Term<'a> {
    tags: &'a Option<Tags>,
    /// Whether it has a field other than tags that can select by itself.
    selects: bool,
    /// Whether it combines a field that must stand alone, such as `id`, with another.
    mixed: bool,
}

fn check_terms<'a>(list: &str, terms: impl Iterator<Item = Term<'a>>) -> Result<(), FieldError> {
    let terms: Vec<_> = terms.collect();
    ensure(!terms.is_empty(), list, "needs at least one term")?;
    for (at, term) in terms.iter().enumerate() {
        // The CRD lets `tags: {}` through, which would match everything in the account.
        let has_tags = term.tags.as_ref().is_some_and(|tags| !tags.is_empty());
        ensure(term.selects || has_tags, format_args!("{list}[{at}]"), "has nothing to select by")?;
        let blank = term.tags.iter().flatten().any(|(key, value)| key.is_empty() || value.is_empty());
        ensure(!blank, format_args!("{list}[{at}].tags"), "tag keys and values must not be empty")?;
    }
    // Like the CRD, this refuses only a list in which every term is mixed.
    ensure(!terms.iter().all(|term| term.mixed), list, "an id or a name must stand alone in its term")
}

fn check_selectors(spec: &NodeClassSpec) -> Result<(), FieldError> {
    let subnets = spec.subnet_selector_terms.iter().map(|term| Term {
        tags: &term.tags,
        selects: term.id.is_some(),
        mixed: term.id.is_some() && term.tags.is_some(),
    });
    check_terms("subnetSelectorTerms", subnets)?;
    let groups = spec.security_group_selector_terms.iter().map(|term| Term {
        tags: &term.tags,
        selects: term.id.is_some() || term.name.is_some(),
        mixed: [term.id.is_some(), term.name.is_some(), term.tags.is_some()].iter().filter(|set| **set).count() > 1,
    });
    check_terms("securityGroupSelectorTerms", groups)?;
    if let Some(terms) = &spec.capacity_reservation_selector_terms {
        let reservations = terms.iter().map(|term| Term {
            tags: &term.tags,
            selects: term.id.is_some() || term.instance_match_criteria.is_some(),
            mixed: term.id.is_some()
                && (term.tags.is_some() || term.owner_id.is_some() || term.instance_match_criteria.is_some()),
        });
        check_terms("capacityReservationSelectorTerms", reservations)?;
    }
    let one_group =
        spec.placement_group_selector.as_ref().is_none_or(|group| group.name.is_some() != group.id.is_some());
    ensure(one_group, "placementGroupSelector", "set exactly one of name and id")
}

fn check_images(spec: &NodeClassSpec) -> Result<(), FieldError> {
    const FAMILIES: [&str; 6] = ["al2", "al2023", "bottlerocket", "windows2019", "windows2022", "windows2025"];
    let terms = &spec.ami_selector_terms;
    let selecting = terms.iter().map(|term| Term {
        tags: &term.tags,
        selects: [&term.id, &term.name, &term.alias, &term.ssm_parameter].iter().any(|field| field.is_some()),
        mixed: false,
    });
    check_terms("amiSelectorTerms", selecting)?;
    for (at, term) in terms.iter().enumerate() {
        let field = format!("amiSelectorTerms[{at}]");
        let searches = term.tags.is_some() || term.name.is_some() || term.owner.is_some();
        let ways = [term.id.is_some(), term.alias.is_some(), searches].iter().filter(|set| **set).count();
        ensure(ways <= 1, &field, "an id or an alias must stand alone in its term")?;
        let Some(alias) = &term.alias else { continue };
        let (family, version) = alias.split_once('@').unwrap_or_default();
        let field = format!("{field}.alias");
        ensure(terms.len() == 1, &field, "an alias must be the only term")?;
        let well_formed = FAMILIES.contains(&family) && !version.is_empty();
        ensure(well_formed, &field, format!("an alias is FAMILY@VERSION, with one of {}", FAMILIES.join(", ")))?;
        ensure(!family.starts_with("windows") || version == "latest", &field, "a Windows alias must end in @latest")?;
        let agrees = |named: AmiFamily| named == AmiFamily::Custom || AmiFamily::of_alias(family) == Some(named);
        ensure(spec.ami_family.is_none_or(agrees), "amiFamily", "must be Custom or the family of the alias")?;
    }
    ensure(spec.ami_family.is_some() || spec.alias().is_some(), "amiFamily", "is required unless there is an alias")
}

fn check_volumes(spec: &NodeClassSpec) -> Result<(), FieldError> {
    let roots = spec.block_device_mappings.iter().filter(|device| device.root_volume == Some(true)).count();
    ensure(roots <= 1, "blockDeviceMappings", "only one device can be the root volume")?;
    for (at, device) in spec.block_device_mappings.iter().enumerate() {
        let field = format!("blockDeviceMappings[{at}]");
        ensure(device.device_name.is_some(), format_args!("{field}.deviceName"), "is required by EC2")?;
        let Some(ebs) = &device.ebs else { continue };
        let has_source = ebs.snapshot_id.is_some() || ebs.volume_size.is_some();
        ensure(has_source, format_args!("{field}.ebs"), "needs snapshotID or volumeSize")?;
        let has_snapshot = ebs.snapshot_id.as_ref().is_some_and(|id| !id.is_empty());
        let rate_applies = ebs.volume_initialization_rate.is_none() || has_snapshot;
        ensure(rate_applies, format_args!("{field}.ebs.volumeInitializationRate"), "needs snapshotID")?;
        if let Some(Err(error)) = ebs.volume_size.as_ref().map(|size| quantity::parse(size, 0)) {
            return Err(FieldError::new(format!("{field}.ebs.volumeSize"), error));
        }
    }
    Ok(())
}

fn check_network(spec: &NodeClassSpec) -> Result<(), FieldError> {
    let blank = spec.connection_tracking == Some(ConnectionTracking::default());
    ensure(!blank, "connectionTracking", "needs at least one timeout")?;
    let interfaces = spec.network_interfaces.as_deref().unwrap_or_default();
    let mut ordinary = interfaces.iter().filter(|nic| nic.interface_type == InterfaceType::Interface);
    let has_primary = ordinary.any(|nic| nic.network_card_index == 0 && nic.device_index == 0);
    let problem = "device 0 of card 0 must be listed, with the type interface";
    ensure(interfaces.is_empty() || has_primary, "networkInterfaces", problem)?;
    let (mut slots, mut efa_cards) = (BTreeSet::new(), BTreeSet::new());
    for (at, nic) in interfaces.iter().enumerate() {
        let is_new = slots.insert((nic.network_card_index, nic.device_index))
            && (nic.interface_type != InterfaceType::EfaOnly || efa_cards.insert(nic.network_card_index));
        let problem = "a card takes each device index once, and one efa-only interface at most";
        ensure(is_new, format_args!("networkInterfaces[{at}]"), problem)?;
    }
    Ok(())
}

fn check_kubelet(kubelet: &Kubelet) -> Result<(), FieldError> {
    fn keys(map: &Option<BTreeMap<String, String>>) -> impl Iterator<Item = &String> {
        map.iter().flat_map(BTreeMap::keys)
    }
    for (field, map, known) in [
        ("systemReserved", &kubelet.system_reserved, &rules::RESERVABLE[..]),
        ("kubeReserved", &kubelet.kube_reserved, &rules::RESERVABLE),
        ("evictionHard", &kubelet.eviction_hard, &rules::EVICTION_SIGNALS),
        ("evictionSoft", &kubelet.eviction_soft, &rules::EVICTION_SIGNALS),
        ("evictionSoftGracePeriod", &kubelet.eviction_soft_grace_period, &rules::EVICTION_SIGNALS),
    ] {
        for (key, value) in map.iter().flatten() {
            let field = format!("kubelet.{field}.{key}");
            ensure(known.contains(&key.as_str()), &field, format!("keys must be among {}", known.join(", ")))?;
            ensure(!value.starts_with('-'), &field, "must not be negative")?;
            if field.contains("GracePeriod") {
                duration::parse(value).map_err(|error| FieldError::new(&field, error))?;
            } else if let Some(percent) = value.strip_suffix('%')
                && field.contains("eviction")
            {
                let is_share = percent.parse().is_ok_and(|percent: f64| (0.0..=100.0).contains(&percent));
                ensure(is_share, &field, "must be from 0% to 100%")?;
            } else {
                quantity::parse(value, 3).map_err(|error| FieldError::new(&field, error))?;
            }
        }
    }
    for (at, address) in kubelet.cluster_dns.iter().flatten().enumerate() {
        let is_address = address.parse::<std::net::IpAddr>().is_ok();
        ensure(is_address, format_args!("kubelet.clusterDNS[{at}]"), "must be an IP address")?;
    }
    let paired = keys(&kubelet.eviction_soft).eq(keys(&kubelet.eviction_soft_grace_period));
    ensure(paired, "kubelet.evictionSoft", "must have the same signals as evictionSoftGracePeriod")?;
    let thresholds = kubelet.image_gc_high_threshold_percent.zip(kubelet.image_gc_low_threshold_percent);
    let ordered = thresholds.is_none_or(|(high, low)| high > low);
    ensure(ordered, "kubelet.imageGCHighThresholdPercent", "must be above imageGCLowThresholdPercent")
}
