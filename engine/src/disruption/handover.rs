//! Retires the old nodes of moves whose new ones are ready, as far as their pods still have a place.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::candidates::Candidate;
use super::{Alarm, Search};
use crate::model::Pod;

/// One pod in so many may have lost its place since the move was planned. It gets its node the usual way, which is
/// better than to have bought the others in vain.
const TOLERATED_ONE_IN: usize = 20;
const MOST_TRIALS: usize = 50;

impl Search<'_> {
    /// The moves are judged together, and with the `carried` pods of earlier drains, so that no room counts twice.
    pub(super) fn hand_over(&mut self, carried: &[Arc<Pod>]) {
        let group = self.group;
        let (mut alarm, mut old) = (Alarm::new(self.scene.now()), Vec::new());
        for handover in group.handovers.iter().filter(|handover| handover.is_ready) {
            handover.new.iter().for_each(|claim| _ = self.closed.remove(&claim.name));
            // A change that was taken back meanwhile is no cause any more.
            let wanted =
                handover.old.iter().filter(|claim| !handover.cause.is_pressing() || group.doomed.contains(&claim.name));
            old.extend(wanted.filter_map(|claim| self.scene.candidate(claim, handover.cause, &mut alarm).ok()));
        }
        if old.is_empty() {
            return;
        }
        let (all, homeless) = (Vec::from_iter(&old), self.stranded_with(carried, &[], &[]).len());
        let (mut queue, mut wave, mut step) = (&all[..], Vec::new(), all.len());
        for _ in 0..MOST_TRIALS {
            let (next, rest) = queue.split_at(step.min(queue.len()));
            let more = self.within_budget(&[&wave, next].concat());
            if more.len() == wave.len() || self.has_room(&more, carried, homeless) {
                (wave, queue) = (more, rest);
            } else if step > 1 {
                step /= 2;
            } else {
                queue = rest;
            }
        }
        for alike in wave.chunk_by(|a, b| a.cause == b.cause) {
            Self::as_move(alike, Vec::new(), BTreeSet::new()).into_iter().for_each(|found| self.adopt(found));
        }
    }

    /// So many of the carried pods are `homeless` whatever happens.
    fn has_room(&mut self, wave: &[&Candidate], carried: &[Arc<Pod>], homeless: usize) -> bool {
        let stranded = self.stranded_with(carried, wave, &[]);
        match stranded.len().saturating_sub(homeless) {
            0 => true,
            more if more > wave.iter().map(|own| own.pods.len()).sum::<usize>() / TOLERATED_ONE_IN => false,
            _ => {
                let open = std::mem::replace(&mut self.closed, self.scene.snapshot.claims().keys().cloned().collect());
                let can_buy = self.auction(wave, &stranded, i64::MAX).unschedulable.is_empty();
                self.closed = open;
                can_buy
            }
        }
    }
}
