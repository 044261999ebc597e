//! The faults that scenarios and `sandbox fault` can start.

use std::time::Duration;

use fleetwright_engine::catalog::{CapacityType, Market};
use fleetwright_engine::duration;
use fleetwright_engine::error::{FieldError, decode};
use fleetwright_engine::names;
use fleetwright_engine::requirements::{Requirement, Requirements};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

/// The calls that a fault can name.
pub const ACTIONS: [&str; 39] = [
    "AddRoleToInstanceProfile",
    "CreateFleet",
    "CreateInstanceProfile",
    "CreateLaunchTemplate",
    "CreateTags",
    "DeleteInstanceProfile",
    "DeleteLaunchTemplate",
    "DeleteMessage",
    "DescribeAccessEntry",
    "DescribeAvailabilityZones",
    "DescribeCapacityReservations",
    "DescribeCluster",
    "DescribeImages",
    "DescribeInstanceStatus",
    "DescribeInstanceTypeOfferings",
    "DescribeInstanceTypes",
    "DescribeInstances",
    "DescribeLaunchTemplates",
    "DescribePlacementGroups",
    "DescribeRule",
    "DescribeSecurityGroups",
    "DescribeSpotPriceHistory",
    "DescribeSubnets",
    "GetCallerIdentity",
    "GetInstanceProfile",
    "GetManagedResource",
    "GetParameter",
    "GetProducts",
    "GetQueueAttributes",
    "GetQueueUrl",
    "GetRole",
    "GetServiceQuota",
    "ListInstanceProfiles",
    "ListRuleNamesByTarget",
    "ReceiveMessage",
    "RemoveRoleFromInstanceProfile",
    "RunInstances",
    "SimulatePrincipalPolicy",
    "TerminateInstances",
];

/// A duration such as `90s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Span(#[serde(deserialize_with = "fleetwright_actors::settings::duration")] pub Duration);

/// Which instances or launches something is about. What is absent matches all.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    pub zone: Option<String>,
    pub instance_type: Option<String>,
    pub capacity_type: Option<CapacityType>,
}

impl Match {
    pub fn requirements(&self) -> Requirements {
        let mut all = Requirements::default();
        for (key, value) in [
            (names::ZONE, self.zone.as_deref()),
            (names::INSTANCE_TYPE, self.instance_type.as_deref()),
            (names::CAPACITY_TYPE, self.capacity_type.map(CapacityType::name)),
        ] {
            if let Some(value) = value {
                all.add(key, &Requirement::one_of([value]));
            }
        }
        all
    }

    /// A misspelt name would match nothing, and so pass unseen.
    pub fn check(&self, market: &Market) -> Result<(), FieldError> {
        if let Some(zone) = self.zone.as_ref().filter(|zone| !market.zones.contains_key(*zone)) {
            return Err(FieldError::new("zone", format!("{} has no zone {zone:?}", market.region)));
        }
        match self.instance_type.as_ref().filter(|kind| market.instance_type(kind).is_none()) {
            Some(kind) => Err(FieldError::new("instanceType", format!("there is no type {kind:?}"))),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum FaultKind {
    NoCapacity,
    LaunchError,
    Throttle,
    Outage,
    LostReply,
    EmptyLists,
    Terminate,
    SpotInterruption,
    Maintenance,
    RebalanceAdvice,
    FalseNotice,
    NewImage,
    NeverJoins,
    SlowBoot,
    KubeletRestart,
    SmallerNode,
    UnknownTaint,
    UnknownDaemon,
    Denied,
    ExpiredCredentials,
    Impaired,
    ReservationEnds,
    ZonalShift,
    CallError,
    SlowCalls,
    VcpuQuota,
    NoSpotRole,
    NoAccessEntry,
    RuleDisabled,
    /// Ends every fault that lasts.
    Clear,
}

impl FaultKind {
    /// The fields that it must have, and those that it may have, beside `kind`, `match` and `for`.
    fn fields(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::NoCapacity
            | Self::NoSpotRole
            | Self::NoAccessEntry
            | Self::RuleDisabled
            | Self::NeverJoins
            | Self::UnknownTaint
            | Self::Clear
            | Self::ExpiredCredentials
            | Self::ReservationEnds => (&[], &[]),
            Self::NewImage => (&[], &["age"]),
            Self::CallError => (&["code"], &["action"]),
            Self::SlowCalls => (&["delay"], &["action"]),
            Self::VcpuQuota => (&["count"], &[]),
            Self::Denied => (&["action"], &[]),
            Self::ZonalShift => (&["match"], &[]),
            Self::LaunchError => (&["code"], &[]),
            Self::Throttle | Self::Outage | Self::LostReply | Self::EmptyLists => (&[], &["action"]),
            Self::Terminate => (&[], &["count", "announced", "code"]),
            Self::SpotInterruption | Self::RebalanceAdvice | Self::FalseNotice | Self::Impaired => (&[], &["count"]),
            Self::Maintenance => (&["delay"], &["count", "announced", "code"]),
            Self::SlowBoot => (&["delay"], &[]),
            Self::KubeletRestart => (&[], &["down", "delay", "retaint", "count"]),
            Self::SmallerNode | Self::UnknownDaemon => (&["percent"], &[]),
        }
    }

    /// Whether it strikes what exists, once, and is then over.
    pub fn is_instant(self) -> bool {
        matches!(
            self,
            Self::Terminate
                | Self::SpotInterruption
                | Self::Maintenance
                | Self::RebalanceAdvice
                | Self::FalseNotice
                | Self::NewImage
                | Self::KubeletRestart
                | Self::Impaired
                | Self::ReservationEnds
                | Self::Clear
        )
    }

    pub fn spoils_boots(self) -> bool {
        matches!(
            self,
            Self::NeverJoins
                | Self::NoAccessEntry
                | Self::SlowBoot
                | Self::SmallerNode
                | Self::UnknownTaint
                | Self::UnknownDaemon
        )
    }

    pub fn strikes_calls(self) -> bool {
        matches!(
            self,
            Self::Throttle
                | Self::Outage
                | Self::LostReply
                | Self::EmptyLists
                | Self::CallError
                | Self::SlowCalls
                | Self::Denied
                | Self::ExpiredCredentials
        )
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Fault {
    pub kind: FaultKind,
    #[serde(default, rename = "match")]
    pub scope: Match,
    #[serde(rename = "for")]
    pub lasts: Option<Span>,
    pub code: Option<String>,
    pub action: Option<String>,
    pub delay: Option<Span>,
    /// Absent, the kubelet never returns.
    pub down: Option<Span>,
    /// Whether a restart puts the startup taints back, until the devices return.
    #[serde(default)]
    pub retaint: bool,
    /// Whether the queue tells of it. Unless this is set, it tells of maintenance and not of a termination.
    pub announced: Option<bool>,
    pub percent: Option<f64>,
    /// How long ago the new image was released.
    pub age: Option<Span>,
    /// Strikes only this many instances, the oldest first. Of a quota, it is the vCPUs.
    pub count: Option<usize>,
}

impl Fault {
    pub fn parse(document: &Value, market: &Market) -> Result<Self, FieldError> {
        let fields =
            document.as_object().ok_or_else(|| FieldError::new("kind", "a fault is a map such as {kind: Outage}"))?;
        let fault: Self = decode(document)?;
        let (kind, (required, optional)) = (fault.kind, fault.kind.fields());
        if let Some(field) = required.iter().find(|field| document[**field].is_null()) {
            return Err(FieldError::new(*field, format!("is required for {kind:?}")));
        }
        let known = [&["kind", "match", "for"], required, optional].concat();
        if let Some(field) = fields.keys().find(|field| !known.contains(&field.as_str())) {
            return Err(FieldError::new(field, format!("has no meaning for {kind:?}")));
        }
        if kind == FaultKind::ZonalShift && fault.scope.zone.is_none() {
            return Err(FieldError::new("match.zone", "is required for ZonalShift"));
        }
        if fault.percent.is_some_and(|percent| percent <= 0.0 || percent >= 100.0) {
            return Err(FieldError::new("percent", "must be above 0 and under 100"));
        }
        if let Some(action) = fault.action.as_ref().filter(|action| !ACTIONS.contains(&action.as_str())) {
            return Err(FieldError::new("action", format!("{action:?} is none of {}", ACTIONS.join(", "))));
        }
        fault.scope.check(market).map_err(|error| error.under("match"))?;
        Ok(fault)
    }

    pub fn is_everywhere(&self) -> bool {
        self.scope == Match::default()
    }

    pub fn ends(&self, started: Timestamp) -> Timestamp {
        match self.lasts {
            _ if self.kind.is_instant() => started,
            Some(Span(lasts)) => duration::after(started, lasts),
            None => Timestamp::MAX,
        }
    }
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::catalog::Catalog;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_fault_that_would_do_nothing_is_refused() {
        let market = Catalog::built_in().market("us-east-1").unwrap();
        for (document, field) in [
            (json!({"kind": "Meteor"}), "kind"),
            (json!({"kind": "LaunchError"}), "code"),
            (json!({"kind": "NoCapacity", "delay": "1s"}), "delay"),
            (json!({"kind": "NoCapacity", "for": "soon"}), "for"),
            (json!({"kind": "NoCapacity", "match": {"zone": "us-east-1z"}}), "match.zone"),
            (json!({"kind": "Outage", "action": "CreateFlet"}), "action"),
            (json!({"kind": "SmallerNode", "percent": 100}), "percent"),
        ] {
            assert_eq!(Fault::parse(&document, &market).unwrap_err().field, field);
        }
    }
}
