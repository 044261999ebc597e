//! What a class's nodes have shown of their real sizes, and for how long that is believed.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_engine::duration;
use fleetwright_engine::model::{Claim, Snapshot};
use fleetwright_engine::offerings::learned::{Build, Learned};
use jiff::Timestamp;

/// How often `offerings.rememberSizesFor` doubles if a report comes back.
const MOST_DOUBLINGS: u32 = 8;

#[derive(Default)]
pub struct Sizes {
    pub learned: Learned,
    /// By build with a report: since when no node has confirmed it, and how often it has lapsed.
    reports: BTreeMap<Build, (Option<Timestamp>, u32)>,
}

impl Sizes {
    /// Learns from the nodes of the claims that `is_typical` picks. Returns when the next report lapses.
    pub fn observe(
        &mut self,
        snapshot: &Snapshot,
        is_typical: impl Fn(&Claim) -> bool,
        keep_for: Duration,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let own = snapshot.claims().values().filter(|claim| is_typical(claim));
        let nodes = own.filter_map(|claim| Some((&**claim, &**snapshot.node_of(claim)?)));
        let present = self.learned.observe(nodes, snapshot.storage());
        present.iter().for_each(|build| self.reports.entry(build.clone()).or_default().0 = None);
        let mut lapsing = Vec::new();
        // A report that rules a type out would otherwise stand for good, as no node of it would be bought to correct it.
        for (build, (gone_since, lapses)) in self.reports.iter_mut().filter(|(build, _)| !present.contains(build)) {
            let keep_for = keep_for.saturating_mul(2u32.saturating_pow((*lapses).min(MOST_DOUBLINGS)));
            match duration::after(*gone_since.get_or_insert(now), keep_for) {
                due if due <= now => *lapses += u32::from(self.learned.forget(build)),
                due => lapsing.push(due),
            }
        }
        lapsing.into_iter().min()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fleetwright_engine::names;
    use serde_json::json;

    use super::*;
    use crate::tests::objects::{at, claim, node};

    #[test]
    fn a_size_outlives_its_last_node_for_a_while_and_twice_as_long_if_it_comes_back() {
        let status = json!({"providerID": "aws:///zone/i-a", "nodeName": "a", "imageID": "ami-1"});
        let launched =
            claim("a", json!({"metadata": {"labels": {names::INSTANCE_TYPE: "m5.large"}}, "status": status}));
        let (mut with_node, without, mut sizes) = (Snapshot::default(), Snapshot::default(), Sizes::default());
        with_node.set_claim(&"a".into(), Some(Arc::new(launched)));
        with_node.set_node(&"a".into(), Some(node("a", json!({}))));
        let mut look = |snapshot, second| {
            let lapses_at = sizes.observe(snapshot, |_| true, Duration::from_secs(100), at(second));
            (sizes.learned != Learned::default(), lapses_at)
        };
        assert_eq!(look(&with_node, 0), (true, None));
        assert_eq!([10, 110].map(|second| look(&without, second)), [(true, Some(at(110))), (false, None)]);
        assert_eq!(look(&with_node, 200), (true, None));
        assert_eq!(look(&without, 210), (true, Some(at(410))));
    }
}
