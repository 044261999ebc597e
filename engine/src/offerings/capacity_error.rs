//! What an error from EC2 says about which offerings cannot be had.

use crate::catalog::CapacityType;
use crate::labels::Labels;
use crate::names;
use crate::requirements::{Operator, Requirement, Requirements};

/// The instance categories that share one vCPU quota. Any other category has a quota to itself.
const SHARED_QUOTAS: [&[&str]; 2] = [&["a", "c", "d", "h", "i", "im", "is", "m", "r", "t", "z"], &["g", "gr", "vt"]];

/// The categories whose instances count against the same vCPU quota as this one's.
pub fn quota_group(category: &str) -> Vec<&str> {
    SHARED_QUOTAS.into_iter().find(|group| group.contains(&category)).map_or(vec![category], <[_]>::to_vec)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum CapacityError {
    /// EC2 has no instance of one type, zone and capacity type.
    Offering,
    /// The account's vCPU quota for a group of types is used up.
    Quota,
    /// A placement group has no room in one zone.
    Placement,
    /// A subnet has no free addresses.
    Subnet,
    /// The account cannot launch spot instances at all.
    AllSpot,
    /// A spot instance was taken back. More may be had, but are likely to go the same way.
    Interruption,
}

impl CapacityError {
    /// The offerings that this error makes unavailable, given the labels of the one that EC2 refused. `None` if there
    /// are none.
    pub fn scope(self, kind: &Labels, zone: &str, capacity_type: CapacityType) -> Option<Requirements> {
        let mut scope = Requirements::default();
        if self != Self::Placement {
            scope.add(names::CAPACITY_TYPE, &Requirement::one_of([capacity_type.name()]));
        }
        // A shortage in one placement group, reservation or tenancy says nothing about the others.
        if matches!(self, Self::Offering | Self::Placement) {
            for key in names::PINS {
                if let Some(value) = kind.get(key) {
                    scope.add(key, &Requirement::one_of([value.clone()]));
                }
            }
        }
        match self {
            Self::Placement => scope.add(names::ZONE, &Requirement::one_of([zone])),
            Self::Offering => {
                scope.add(names::INSTANCE_TYPE, &Requirement::one_of([kind.get(names::INSTANCE_TYPE)?.clone()]));
                scope.add(names::ZONE, &Requirement::one_of([zone]));
            }
            Self::Quota => {
                let group = quota_group(kind.get(names::INSTANCE_CATEGORY)?);
                scope.add(names::INSTANCE_CATEGORY, &Requirement::one_of(group));
                // What is left of the quota may still pay for a smaller type.
                let vcpus = kind.get(names::INSTANCE_CPU)?.to_string();
                scope.add(names::INSTANCE_CPU, &Requirement::new(Operator::Gte, &[vcpus]).ok()?);
            }
            Self::AllSpot => {}
            Self::Subnet | Self::Interruption => return None,
        }
        Some(scope)
    }
}
