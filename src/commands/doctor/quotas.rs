//! The account's vCPU quotas, against the pools' limits.

use std::collections::BTreeMap;

use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::model::{Headroom, Snapshot};
use fleetwright_engine::names;
use fleetwright_engine::offerings::capacity_error::quota_group;
use fleetwright_engine::resources::Resource;
use fleetwright_engine::schedule::{Bidder, Planner};

use super::account::Account;
use super::check::{Check, Status, listed};

const STANDARD: &str = "standard";
/// A category of each group, the group's name, and the codes of its quotas on demand and for spot.
const QUOTAS: [(&str, &str, &str, Option<&str>); 10] = [
    ("m", STANDARD, "L-1216C47A", Some("L-34B43A08")),
    ("g", "G and VT", "L-DB2E81BA", Some("L-3819A6DF")),
    ("p", "P", "L-417A185B", Some("L-7212CCBC")),
    ("inf", "Inf", "L-1945791B", Some("L-B5D1601B")),
    ("trn", "Trn", "L-2C3B7624", Some("L-6B0D517C")),
    ("dl", "DL", "L-6E869C2A", Some("L-85EED4F7")),
    ("f", "F", "L-74FC7D96", Some("L-88CF9481")),
    ("x", "X", "L-7295265B", Some("L-E3A00192")),
    ("hpc", "HPC", "L-F7808C92", None),
    ("u", "high memory", "L-43DA4232", None),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Quota {
    group: &'static str,
    capacity_type: CapacityType,
    code: &'static str,
}

/// The quotas that a pool draws on, each with the vCPUs of its smallest type there. Most accounts have none for
/// accelerators, so those count only for a pool that has no standard type.
fn drawn_on(bidder: &Bidder) -> BTreeMap<Quota, i64> {
    let (offerings, mut all) = (&bidder.offerings, BTreeMap::<Quota, i64>::new());
    for at in offerings.matching(&bidder.pool.requirements).ones() {
        let Some(category) = offerings.label(at, names::INSTANCE_CATEGORY) else { continue };
        let Some((_, group, on_demand, spot)) = QUOTAS.into_iter().find(|own| quota_group(category).contains(&own.0))
        else {
            continue;
        };
        let (capacity_type, vcpus) =
            (offerings.get(at).capacity_type, offerings.type_of(at).capacity[Resource::Cpu] / 1000);
        let code = match capacity_type {
            CapacityType::OnDemand => Some(on_demand),
            CapacityType::Spot => spot,
            // It has counted since it was reserved.
            CapacityType::Reserved => None,
        };
        if let Some(code) = code {
            all.entry(Quota { group, capacity_type, code })
                .and_modify(|least| *least = vcpus.min(*least))
                .or_insert(vcpus);
        }
    }
    if all.keys().any(|quota| quota.group == STANDARD) {
        all.retain(|quota, _| quota.group == STANDARD);
    }
    all
}

pub async fn checks(account: &Account, snapshot: &Snapshot, planner: Option<&Planner>) -> Vec<Check> {
    let bidders = snapshot.pools.keys().filter_map(|pool| planner?.bidder(pool));
    let pools = Vec::from_iter(bidders.map(|bidder| (&bidder.pool, drawn_on(bidder))));
    let mut values = BTreeMap::new();
    for quota in pools.iter().flat_map(|(_, quotas)| quotas.keys()) {
        if !values.contains_key(quota) {
            values.insert(*quota, account.ask(|sdk| sdk.ec2_quota(quota.code)).await);
        }
    }
    let is_short = |quota: &Quota, least: &i64| values[quota].as_ref().is_ok_and(|vcpus| vcpus < least);
    let check = |quota: &Quota| {
        let name = format!("quota {} {}", quota.group, quota.capacity_type);
        let vcpus = match &values[quota] {
            Ok(vcpus) => *vcpus,
            Err(error) => return account.unchecked(name, "servicequotas:GetServiceQuota", error),
        };
        let users = Vec::from_iter(pools.iter().filter(|(_, quotas)| quotas.contains_key(quota)));
        let limits =
            users.iter().map(|(pool, _)| pool.limits.resources[Resource::Cpu]).filter(|own| Headroom::is_limit(*own));
        let limit = limits.map(|millicores| millicores / 1000).fold(0, i64::saturating_add);
        let least = users.iter().map(|(_, quotas)| quotas[quota]).max().unwrap_or(0);
        let stuck = users.iter().find(|(_, quotas)| quotas.iter().all(|(quota, least)| is_short(quota, least)));
        let (status, problem) = match stuck {
            Some((pool, _)) => (Status::Failed, format!("too few for any node of pool {}", pool.name)),
            None if vcpus < least => (Status::Warning, format!("and some pool's smallest node has {least}")),
            None if vcpus < limit => {
                let pools = listed(users.iter().map(|(pool, _)| &pool.name));
                (Status::Warning, format!("and the limits of {pools} come to {limit}"))
            }
            None => return Check::ok(name, format!("{vcpus} vCPUs for the whole account")),
        };
        let (code, wanted) = (quota.code, limit.max(least));
        let request =
            format!("request-service-quota-increase --service-code ec2 --quota-code {code} --desired-value {wanted}");
        Check::new(
            name,
            status,
            format!("it is {vcpus} vCPUs, {problem}"),
            account.cli(&format!("service-quotas {request}")),
        )
    };
    values.keys().map(check).collect()
}
