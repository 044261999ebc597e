//! Which instance types support a class's image family, network interfaces, CPU options and placement group.

use super::places::PlacementGroup;
use crate::api::{AmiFamily, NodeClassSpec, Switch};
use crate::catalog::InstanceType;

pub(super) fn suits(kind: &InstanceType, class: &NodeClassSpec, group: Option<&PlacementGroup>) -> bool {
    let has_slot = |card: i32, device: i32| {
        let slots = if card == 0 { Some(&kind.interfaces) } else { kind.other_cards.get(card as usize - 1) };
        slots.is_some_and(|slots| i64::from(device) < i64::from(*slots)) && !kind.lacks_ena
    };
    let nests =
        class.cpu_options.as_ref().is_some_and(|options| options.nested_virtualization == Some(Switch::Enabled));
    // AL2023 does not boot on the first Graviton.
    (class.family() != AmiFamily::AL2023 || kind.family() != "a1")
        && class.network_interfaces.iter().flatten().all(|own| has_slot(own.network_card_index, own.device_index))
        && class.efa_only_interfaces().count() <= kind.efa_interfaces as usize
        && (!nests || kind.nests_machines)
        && (class.connection_tracking.is_none() || kind.hypervisor.as_deref() != Some("xen"))
        && group.is_none_or(|group| !kind.barred_placements.contains(&group.strategy))
}
