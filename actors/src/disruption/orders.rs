//! Writes the orders to retire claims.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::disruption::Necessity;
use fleetwright_engine::model::{Cause, Claim};
use fleetwright_engine::names;
use jiff::Timestamp;

use super::{Disruption, Handles};
use crate::ports::cluster::ClusterError;
use crate::protocol::Order;
use crate::runtime::{Behavior, Ctx};

/// The wait before an order that could not be written is called off, or a condition that could not is written again.
pub const WRITE_RETRY: Duration = Duration::from_secs(5);

/// When a decision last saw each of the things that it rests on.
#[derive(Clone, Copy)]
pub struct Seen {
    pub nominations: Timestamp,
    pub pods: Timestamp,
}

impl Disruption {
    /// Gives the order, unless a pod has been nominated to the claim that the decision cannot have known of. Returns whether
    /// it did. `of_move` is the trace of the move that the order is part of.
    pub(super) fn order(
        &mut self,
        claim: Arc<Claim>,
        cause: Cause,
        seen: Seen,
        of_move: Option<&str>,
        ctx: &mut Ctx<'_, Self>,
    ) -> bool {
        let nominated_at = self.handles.placements.read(|all| all.nominated_at.get(&claim.name).copied());
        if nominated_at.is_some_and(|at| seen.nominations < at) {
            return false;
        }
        let message = match cause {
            Cause::Empty => "only daemons run on the node",
            Cause::Underutilized => "its pods can run elsewhere for less",
            Cause::Concentrated => "its spot type has over its share",
            Cause::Drifted => claim.drift().map_or("it has drifted", |found| &found.message),
            Cause::Expiring => "it is about to expire",
        };
        self.write_order(claim.clone(), Order::new(cause.name(), message, seen.pods), of_move, ctx);
        true
    }

    pub(super) fn force(&mut self, claim: Arc<Claim>, why: &Necessity, ctx: &mut Ctx<'_, Self>) {
        match why {
            Necessity::Impaired => self.handles.events.warn(&claim.object, "InstanceUnhealthy", why.message()),
            Necessity::Ailing(what) => {
                self.handles.events.warn(&claim.object, "NodeRepair", format!("Replacing the node, as {what}"));
            }
            _ => {}
        }
        self.write_order(claim, Order::new(why.order().name(), why.message(), self.handles.clock.now()), None, ctx);
    }

    pub(super) fn tell_of_waits(&mut self, held_back: Vec<(Arc<Claim>, String)>) {
        let told = std::mem::take(&mut self.waits);
        for (claim, why) in held_back {
            if told.get(&claim.name) != Some(&why) {
                self.handles.events.warn(&claim.object, "DisruptionBlocked", format!("The node stays for now: {why}"));
            }
            self.waits.insert(claim.name.clone(), why);
        }
    }

    fn write_order(&mut self, mut claim: Arc<Claim>, order: Order, of_move: Option<&str>, ctx: &mut Ctx<'_, Self>) {
        let span = self.handles.retirements.span(&claim, order.reason, of_move);
        self.ordered.insert(claim.name.clone(), None);
        self.orders_given += 1;
        let handles = self.handles.clone();
        let write = async move {
            let result = handles.retirements.order(&mut claim, order).await;
            if result.as_ref().is_err_and(ClusterError::is_failure) {
                call_off(&handles, &claim).await;
            }
            (claim, result.is_ok())
        };
        ctx.perform_in(span, write, |disruption, (claim, was_written), ctx| {
            disruption.ordered.insert(claim.name.clone(), Some(claim));
            if !was_written {
                disruption.records.values_mut().for_each(super::Record::forget_search);
            }
            disruption.wake(ctx);
        });
    }
}

/// Ends once the claim is past the version that an order was written on, so that the order has landed or never will.
/// Until then it counts against the budget. To repeat it instead would carry it into a time that no budget allows.
async fn call_off(handles: &Handles, claim: &Claim) {
    let version = claim.object.metadata.resource_version.clone().unwrap_or_default();
    loop {
        tokio::time::sleep(WRITE_RETRY).await;
        match handles.kube.annotate(&claim.object, [(names::CALLED_OFF.to_owned(), version.clone())]).await {
            Err(error) if error.is_failure() => {
                let message = format!("It counts against its pool's budget until it can be written to: {error}");
                handles.events.warn(&claim.object, "Retrying", message);
            }
            _ => return,
        }
    }
}
