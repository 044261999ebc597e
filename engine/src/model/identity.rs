//! Whether a Node is the instance that it says it is.
//!
//! A kubelet may state any provider ID and almost any label, but it can register only under the name that it has
//! authenticated as. On EKS that name starts with its instance's id or its private address.

use std::net::Ipv4Addr;

use super::{Claim, Node};
use crate::names;

fn host_of(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// Whether the Node is named after one instance, while its provider ID states another.
pub(super) fn belies(name: &str, provider_id: &str) -> bool {
    let host = host_of(name);
    host.strip_prefix("i-").is_some_and(|id| id.len() == 17 && id.bytes().all(|digit| digit.is_ascii_hexdigit()))
        && provider_id.rsplit('/').next() != Some(host)
}

impl Node {
    /// The address in a name such as `ip-10-0-1-5.ec2.internal`.
    pub fn named_address(&self) -> Option<Ipv4Addr> {
        host_of(&self.name).strip_prefix("ip-")?.replace('-', ".").parse().ok()
    }
}

impl Claim {
    /// Whether another controller launched its instance, if it has one.
    pub fn is_inherited(&self) -> bool {
        self.object.annotation(names::LAUNCH).is_none()
    }

    /// Whether a Node with the claim's provider ID may be taken as its node. One that is named after an address must
    /// have the instance's, which is known only for claims that Fleetwright launched.
    pub(super) fn admits(&self, node: &Node) -> bool {
        let own = || self.object.annotation(names::ADDRESS)?.parse().ok();
        self.is_inherited() || node.named_address().is_none_or(|named| own() == Some(named))
    }
}
