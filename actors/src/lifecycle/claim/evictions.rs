//! Which pods the drains are evicting, so that no drain counts on a replica that another is taking away.

use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::{Claim, Pod, Snapshot};
use imbl::OrdMap;

use crate::protocol::shard::Shard;

/// The uids of the pods that one drain has decided to evict. The index shows that only later.
pub type Evicting = imbl::HashSet<String>;

#[derive(Default)]
pub struct Evictions {
    /// Those of this replica's drains, by claim.
    pub by_claim: OrdMap<Symbol, Evicting>,
    pub shards_served: Vec<Shard>,
}

impl Evictions {
    /// Whether the pod may be on its way out, as the drain of `asker` must take it.
    ///
    /// Another replica's evictions cannot be seen. Of two drains that would each count on the other's pod, the one
    /// whose claim sorts later gives way.
    pub fn may_include(&self, pod: &Pod, asker: &Claim, snapshot: &Snapshot) -> bool {
        let node = pod.node.as_ref().and_then(|name| snapshot.nodes().get(name));
        let Some(claim) = node.and_then(|node| snapshot.claim_of(node)) else { return false };
        if self.shards_served.contains(&Shard::of(&claim.name)) {
            self.by_claim.get(&claim.name).is_some_and(|uids| uids.contains(&pod.uid))
        } else {
            claim.is_retiring() && claim.name < asker.name
        }
    }
}
