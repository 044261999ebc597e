//! Where kube-scheduler would put evicted pods, which is not where a plan would.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashMap;
use internment::ArcIntern;

use super::batch::Batch;
use super::cluster_state::{ClusterState, HostState};
use super::host_loader::PlacementContext;
use super::host_spreads;
use super::pending_class::PendingClass;
use crate::model::{Placement, Pod, Snapshot};
use crate::resources::{Resource, Resources};
use crate::schedule::ids::HostId;
use crate::taints::Taint;

/// What kube-scheduler's default scores rank a node by. Those for free room and for balance add up to the lesser free share.
fn emptiness(host: &HostState, class: &PendingClass, heeds_soft_taints: bool) -> i64 {
    let (requests, placement) = (&class.shape.requests, &class.shape.placement);
    let share = |resource| (host.free[resource] - requests[resource]) as f64 / host.info.size[resource].max(1) as f64;
    // A soft taint outweighs any difference in free room.
    let is_avoided = heeds_soft_taints && host.info.is_emptying && !placement.tolerates_softly(&Taint::emptying());
    let soft_taint = if is_avoided { 3.0 } else { 0.0 };
    (1e6 * (share(Resource::Cpu).min(share(Resource::Memory)) - soft_taint)) as i64
}

impl Batch {
    /// Gives each pod the emptiest host that suits it, in the order of a drain, and returns those that find none.
    /// kube-scheduler knows no virtual pods, so they get what room is left, first on the claims that they were nominated to.
    pub fn simulate_kube_scheduler(
        snapshot: &Snapshot,
        pods: &[Arc<Pod>],
        context: &PlacementContext,
    ) -> Vec<Arc<Pod>> {
        Self::unplaced(snapshot, pods, context).left_by_kube_scheduler(snapshot, context)
    }

    pub(crate) fn left_by_kube_scheduler(self, snapshot: &Snapshot, context: &PlacementContext) -> Vec<Arc<Pod>> {
        let Self { classes, mut cluster, refused } = self;
        let (virtual_pods, mut classes): (Vec<_>, Vec<_>) =
            classes.into_iter().partition(|class| class.shape.is_virtual());
        if context.is_second_guess {
            classes.reverse();
        }
        let turn = |class: &PendingClass| {
            let is_late = class.pods.iter().all(|pod| context.latecomers.contains(&pod.id));
            (is_late, Reverse(class.pods.front().map(|pod| pod.class.size_rank())))
        };
        classes.sort_by_key(turn);
        let mut rankings = Rankings::default();
        let unranked = || Ranking { pods: 0, hosts: None, heeds_soft_taints: !context.is_second_guess };
        classes
            .iter()
            .for_each(|class| rankings.entry(likeness(class)).or_insert_with(unranked).pods += class.pods.len());
        // Workloads of one size are evicted together, and a spread may wait for another's pods.
        for tier in classes.chunk_by_mut(|a, b| turn(a) == turn(b)) {
            place_in_turns(&mut cluster, tier, &mut rankings);
        }
        place_in_turns(&mut cluster, &mut classes, &mut rankings);
        while host_spreads::raise_caps(&mut cluster, &mut classes, snapshot, context) {
            place_in_turns(&mut cluster, &mut classes, &mut rankings);
        }
        let mut rest = Self { classes: virtual_pods.into(), cluster, refused };
        if !rest.classes.is_empty() {
            rest = rest.filled(&context.nominations);
        }
        let unplaced = classes.into_iter().chain(rest.classes).flat_map(|class| class.pods);
        unplaced.chain(rest.refused.into_iter().map(|(pod, _)| pod)).collect()
    }
}

/// Pods of one size and placement rank the hosts alike.
type Likeness = (Resources, ArcIntern<Placement>);
type Rankings = HashMap<Likeness, Ranking>;

fn likeness(class: &PendingClass) -> Likeness {
    (class.shape.requests, class.shape.placement.clone())
}

struct Ranking {
    heeds_soft_taints: bool,
    /// How many have no host yet.
    pods: usize,
    /// The hosts by their emptiness when each was last looked at, which only falls. It is kept only while it is needed.
    hosts: Option<BinaryHeap<(i64, HostId)>>,
}

impl Ranking {
    /// The emptiest host that takes a pod of the class.
    fn take(&mut self, class: &PendingClass, cluster: &ClusterState) -> Option<HostId> {
        let (requests, filter) = (&class.shape.requests, cluster.topology.filter_for(&class.membership));
        let hosts = self.hosts.get_or_insert_with(|| {
            let suits = |host: &HostState| {
                requests.fits_in(&host.free) && host.info.is_open && host.info.profile.suits(&class.shape.placement)
            };
            let suited = cluster.hosts.iter_enumerated().filter(|(_, host)| suits(host));
            suited.map(|(at, host)| (emptiness(host, class, self.heeds_soft_taints), at)).collect()
        });
        let (mut seen, mut best) = (Vec::new(), None);
        while best.is_none()
            && let Some((ranked, at)) = hosts.pop()
        {
            let host = &cluster.hosts[at];
            match emptiness(host, class, self.heeds_soft_taints) {
                _ if !requests.fits_in(&host.free) => {}
                now if now < ranked => hosts.push((now, at)),
                _ => {
                    seen.push((ranked, at));
                    best = (host.space_for(class) > 0 && host.passes(&filter)).then_some(at);
                }
            }
        }
        hosts.extend(seen);
        self.pods -= usize::from(best.is_some());
        if self.pods == 0 {
            self.hosts = None;
        }
        best
    }
}

/// Takes one pod of each class after another, until none finds a host.
fn place_in_turns(cluster: &mut ClusterState, classes: &mut [PendingClass], rankings: &mut Rankings) {
    loop {
        let mut has_placed = false;
        for class in classes.iter_mut().filter(|class| !class.pods.is_empty()) {
            if let Some(host) = rankings.get_mut(&likeness(class)).and_then(|ranking| ranking.take(class, cluster)) {
                cluster.book(host, class, 1);
                class.pods.pop_front();
                has_placed = true;
            }
        }
        if !has_placed {
            return;
        }
    }
}
