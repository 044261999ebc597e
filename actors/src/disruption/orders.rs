//! Writes the orders to retire claims.

use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::api::{ConditionStatus, Finding, NodeClaimStatus};
use fleetwright_engine::disruption::Cause;
use fleetwright_engine::model::Claim;
use fleetwright_engine::names;
use jiff::Timestamp;

use super::Disruption;
use crate::env::Env;
use crate::ports::cluster::{ClusterError, ClusterResult, Part};
use crate::runtime::{Behavior, Ctx};

const RETRY_AFTER: Duration = Duration::from_secs(5);

impl Env {
    /// Writes the order, if the claim is still as it was when that was decided. An earlier deadline stands.
    pub async fn order_retirement(
        &self,
        claim: &Claim,
        reason: &str,
        message: &str,
        deadline: Option<Timestamp>,
    ) -> ClusterResult<()> {
        let stamped = self.kube.update(&claim.object, Part::Main, |object| {
            if let Some(deadline) = deadline.filter(|new| claim.drain_deadline().is_none_or(|old| *new < old)) {
                object
                    .metadata
                    .annotations
                    .get_or_insert_default()
                    .insert(names::TERMINATION_TIMESTAMP.to_owned(), format!("{deadline:.0}"));
            }
        });
        let (order, now) =
            (Finding::new(NodeClaimStatus::DISRUPTION_REASON, ConditionStatus::True, reason, message), self.now());
        let stamped = stamped.await?;
        let ordered = self
            .kube
            .update(&stamped, Part::Status, |claim| claim.status.conditions.set(order, claim.metadata.generation, now));
        ordered.await.map(drop)
    }
}

impl Disruption {
    pub(super) fn order(&mut self, claim: Arc<Claim>, cause: Cause, ctx: &mut Ctx<'_, Self>) {
        let message = match cause {
            Cause::Empty => "only daemons run on the node",
            Cause::Underutilized => "its pods can run elsewhere for less",
            Cause::Concentrated => "its spot type has over its share",
            Cause::Drifted => claim.drift().map_or("it has drifted", |found| &found.message),
            Cause::Expiring => "it is about to expire",
        };
        self.write_order(claim.clone(), cause.name(), message.to_owned(), None, ctx);
    }

    /// Its pods cannot be counted on to stop, so the drain has no time at all.
    pub(super) fn order_repair(&mut self, claim: Arc<Claim>, ailment: String, ctx: &mut Ctx<'_, Self>) {
        self.env.warn(&claim.object, "NodeRepair", format!("Replacing the node, as {ailment}"));
        self.write_order(claim, NodeClaimStatus::UNHEALTHY, ailment, Some(self.env.now()), ctx);
    }

    fn write_order(
        &mut self,
        claim: Arc<Claim>,
        reason: &'static str,
        message: String,
        deadline: Option<Timestamp>,
        ctx: &mut Ctx<'_, Self>,
    ) {
        self.ordered.insert(claim.name.clone(), claim.clone());
        let env = self.env.clone();
        // An order of unknown outcome may count against the budget, so it is repeated until its outcome is known.
        let write = async move {
            loop {
                match env.order_retirement(&claim, reason, &message, deadline).await {
                    Err(ClusterError::Unknown(_) | ClusterError::Refused { .. }) => {
                        tokio::time::sleep(RETRY_AFTER).await;
                    }
                    result => return result.is_ok(),
                }
            }
        };
        ctx.perform(write, |disruption, was_written, ctx| {
            if !was_written {
                disruption.records.values_mut().for_each(super::Record::forget_search);
            }
            disruption.wake(ctx);
        });
    }
}
