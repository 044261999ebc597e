//! Follows the zonal shifts of the cluster. Nothing is launched in a zone that traffic is shifted away from, and none of
//! its nodes is retired by choice.

use std::convert::Infallible;
use std::rc::Rc;

use jiff::Timestamp;

use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::ports::Clock;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudResult, Shift};
use crate::protocol::{Change, Changes, SettingsView, ShiftedZones};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Publisher, Rounds};

pub struct Handles {
    pub aws: Aws,
    pub clock: Clock,
    pub settings: SettingsView,
    pub cluster_info: ClusterInfo,
    pub changes: Changes,
    pub shifted_zones: Publisher<ShiftedZones>,
}

pub struct ZonalShifts {
    handles: Rc<Handles>,
    /// The last answer, which stands until its shifts expire.
    known: Vec<Shift>,
    rounds: Rounds,
}

impl ZonalShifts {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self { handles, known: Vec::new(), rounds: Rounds::default() }
    }
}

fn in_force(shifts: &[Shift], now: Timestamp) -> ShiftedZones {
    ShiftedZones(shifts.iter().filter(|shift| now < shift.expires).map(|shift| shift.zone_id.clone()).collect())
}

async fn fetch(handles: &Handles) -> CloudResult<Vec<Shift>> {
    let cluster = handles.cluster_info.eks().await?;
    handles.aws.call(Call::ZonalShift, |cloud| cloud.get_zonal_shifts(&cluster.arn)).await
}

impl Behavior for ZonalShifts {
    const KIND: &'static str = "zonal-shift";
    const LOG_LEVEL: LogLevelIn = |settings| settings.zonal_shift.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let handles = self.handles.clone();
        let is_on = handles.settings.get().offerings.zonal_shift;
        if (!is_on && self.known.is_empty()) || !self.rounds.begin() {
            return;
        }
        let ask = async move { if is_on { fetch(&handles).await } else { Ok(Vec::new()) } };
        ctx.perform(ask, |actor, fetched, ctx| {
            actor.rounds.end();
            match fetched {
                Ok(shifts) => actor.known = shifts,
                Err(error) => tracing::warn!(%error, "cannot ask about zonal shifts"),
            }
            let handles = &actor.handles;
            let zones = in_force(&actor.known, handles.clock.now());
            if handles.shifted_zones.replace(zones.clone()) {
                tracing::warn!(zones = ?zones.0, "the zones that are shifted away from have changed");
                handles.changes.announce(Change::ShiftedZones);
            }
            ctx.wake_in(handles.settings.get().zonal_shift.interval);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::objects::at;

    #[test]
    fn a_shift_ends_at_its_time_without_a_further_answer() {
        let shifts = [Shift { zone_id: "use1-az1".to_owned(), expires: at(60) }];
        assert_eq!([59, 60].map(|second| in_force(&shifts, at(second)).0.len()), [1, 0]);
    }
}
