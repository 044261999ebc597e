//! Follows the zonal shifts of the cluster. Nothing is launched in a zone that traffic is shifted away from, and none of
//! its nodes is retired by choice.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::model::Claim;
use fleetwright_engine::names;

use crate::aws::Call;
use crate::env::Env;
use crate::ports::cloud::{CloudResult, Shift};
use crate::runtime::{Behavior, Ctx};
use crate::settings::LogLevel;

pub struct ZonalShifts {
    env: Arc<Env>,
    /// The last answer, which stands until its shifts expire.
    known: Vec<Shift>,
    is_busy: bool,
}

impl Env {
    pub fn is_shifted(&self, claim: &Claim) -> bool {
        claim.labels.get(names::ZONE_ID).is_some_and(|id| self.shifted_zones.read(|zones| zones.contains(id.as_str())))
    }
}

impl ZonalShifts {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, known: Vec::new(), is_busy: false }
    }
}

async fn fetch(env: &Env) -> CloudResult<Vec<Shift>> {
    let cluster = env.eks().await?;
    env.aws.call(Call::ZonalShift, |cloud| cloud.get_zonal_shifts(&cluster.arn)).await
}

impl Behavior for ZonalShifts {
    const KIND: &'static str = "zonal-shift";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().zonal_shift.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let env = self.env.clone();
        let is_on = env.settings().offerings.zonal_shift;
        if self.is_busy || (!is_on && self.known.is_empty()) {
            return;
        }
        self.is_busy = true;
        ctx.perform(async move { if is_on { fetch(&env).await } else { Ok(Vec::new()) } }, |actor, fetched, ctx| {
            actor.is_busy = false;
            match fetched {
                Ok(shifts) => actor.known = shifts,
                Err(error) => tracing::warn!(%error, "cannot ask about zonal shifts"),
            }
            let env = &actor.env;
            let zones: BTreeSet<_> = actor
                .known
                .iter()
                .filter(|shift| env.now() < shift.expires)
                .map(|shift| shift.zone_id.clone())
                .collect();
            if env.shifted_zones.replace(zones.clone()) {
                tracing::warn!(?zones, "the zones that are shifted away from have changed");
                env.actors.offerings.all().iter().for_each(|offerings| offerings.wake());
                env.actors.disruption.wake();
            }
            ctx.wake_in(env.settings().zonal_shift.interval);
        });
    }
}
