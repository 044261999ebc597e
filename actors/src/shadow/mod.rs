//! Shadow mode: says what would be launched and retired, while another controller does the work.
//!
//! That controller answers pending pods within seconds, and then there is nothing left to launch. So each of its
//! scale-ups is also played again, on the cluster as it was without the new claims.

mod judge;
mod report;
mod waves;

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::catalog::Market;
use jiff::Timestamp;
use metrics::gauge;
use tokio::sync::mpsc::Sender;

pub(crate) use self::judge::Judge;
pub use self::report::{Finding, Fleet, LikeNodes, Nodes, Offering, Report, Retirement, ScaleUp};
use self::waves::Waves;
use crate::clients::{Computations, Offloaded};
use crate::protocol::{ClusterView, Readiness, readiness};
use crate::runtime::{Behavior, Ctx, LogLevelIn, Rounds, Subscriber};
use crate::telemetry::meters;

const READINESS_POLL: Duration = Duration::from_millis(500);

pub(crate) struct Handles {
    pub view: ClusterView,
    pub compute: Computations,
    pub market: Subscriber<Option<Arc<Market>>>,
    pub reports: Sender<Report>,
    pub judge: Judge,
}

pub(crate) struct Shadow {
    handles: Rc<Handles>,
    waves: Offloaded<Waves>,
    rounds: Rounds,
    has_begun: bool,
    /// `None` while the fleet is being judged.
    next_look: Option<Timestamp>,
    last: Option<Fleet>,
}

impl Behavior for Shadow {
    const KIND: &'static str = "shadow";
    const LOG_LEVEL: LogLevelIn = |settings| settings.shadow.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let (handles, planning) = (self.handles.clone(), &self.handles.judge.planning);
        let (snapshot, now) = (handles.view.snapshot(), planning.clock.now());
        let mut ready = snapshot.classes.values().filter(|class| readiness(class) == Readiness::Ready);
        let is_built = self.has_begun || ready.all(|class| planning.offerings.of_class(class.name()).is_some());
        if !handles.view.is_synced() || !is_built {
            return ctx.wake_in(READINESS_POLL);
        }
        let Some(market) = handles.market.get() else { return ctx.wake_in(READINESS_POLL) };
        self.has_begun = true;
        if self.next_look.take_if(|due| *due <= now).is_some() {
            let (judge, market, snapshot) = (handles.judge.clone(), market.clone(), snapshot.clone());
            self.judge(ctx, move || Finding::Fleet(judge::fleet(&judge, &market, snapshot)));
        }
        if !self.rounds.begin() {
            return;
        }
        let round = handles.compute.run_on(&self.waves, move |waves| {
            waves.notice_claims(&snapshot, now);
            (waves.take_scale_ups(&snapshot, now), waves.deadlines().filter(|time| now < *time).min())
        });
        ctx.perform(round, move |shadow, (scale_ups, deadline), ctx| {
            for (before, claims) in scale_ups {
                let (judge, market) = (handles.judge.clone(), market.clone());
                shadow.judge(ctx, move || Finding::ScaleUp(judge::scale_up(&judge, &market, before, &claims)));
            }
            ctx.wake_at(deadline.into_iter().chain(shadow.next_look).min());
            if shadow.rounds.end() {
                shadow.wake(ctx);
            }
        });
    }
}

impl Shadow {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self {
            handles,
            waves: Offloaded::default(),
            rounds: Rounds::default(),
            has_begun: false,
            next_look: Some(Timestamp::MIN),
            last: None,
        }
    }

    fn judge(&self, ctx: &mut Ctx<'_, Self>, job: impl FnOnce() -> Finding + Send + 'static) {
        ctx.perform(self.handles.compute.run(job), |shadow, finding, ctx| {
            let at = shadow.handles.judge.planning.clock.now();
            if shadow.note(&finding) && shadow.handles.reports.try_send(Report { at, finding }).is_err() {
                tracing::warn!("a report is dropped, as nothing reads them");
            }
            shadow.wake(ctx);
        });
    }

    /// Returns whether the finding is news.
    fn note(&mut self, finding: &Finding) -> bool {
        match finding {
            // The claims cannot have been for these pods, unless Fleetwright lacks what they need.
            Finding::ScaleUp(own) if own.unschedulable == own.pods => false,
            Finding::ScaleUp(ScaleUp { observed, proposed, .. }) => {
                for (side, nodes) in [("observed", observed), ("proposed", proposed)] {
                    gauge!(meters::SHADOW_SCALE_UPS, "side" => side).increment(nodes.price_per_hour.dollars());
                }
                true
            }
            Finding::Fleet(fleet) => {
                let present = fleet.price_per_hour.dollars();
                let launch = fleet.launch.price_per_hour.dollars();
                let retire = fleet.difference_per_hour - launch;
                for (part, dollars) in [("fleet", present), ("launch", launch), ("retire", retire)] {
                    gauge!(meters::SHADOW_PRICE, "part" => part).set(dollars);
                }
                let planning = &self.handles.judge.planning;
                self.next_look = Some(planning.clock.after(planning.settings.get().shadow.interval));
                self.last.replace(fleet.clone()).as_ref() != Some(fleet)
            }
        }
    }
}
