//! A simulated AWS account: one region, one EKS cluster and one queue.
//!
//! It has the awkward habits of AWS. Lists come in pages, new instances are not listed at once, a launch takes effect
//! before it is answered, a token cannot be reused for another request, one bad id fails a whole call, a fleet
//! may be filled in part, calls are throttled, and only what the policy of the stack allows is done.

mod account;
mod authorization;
mod behavior;
pub(crate) mod bill;
mod bystanders;
mod calls;
mod capacity;
mod filters;
mod fleet;
pub mod http;
mod images;
mod instances;
mod limits;
mod policy;
mod profiles;
mod queue;
mod spot_market;
pub mod stack;
mod template;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fleetwright_actors::ports::Clock;
use fleetwright_actors::ports::cloud::{
    CloudError, CloudResult, EksCluster, FleetRequest, FleetResult, Instance, Page,
};
use fleetwright_engine::catalog::{CapacityType, Market};
use fleetwright_engine::duration;
use jiff::Timestamp;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use tokio::sync::{Notify, mpsc};

pub use self::account::{CLUSTER_ARN, CLUSTER_NAME, QUEUE_NAME, REGION, ZONES, cluster_in_memory, market};
pub(crate) use self::account::{ROLE, discovery_tags, security_group};
pub use self::behavior::Behavior;
pub use self::bill::CommitmentResult;
pub use self::images::{Image, System};
use self::instances::Record;
pub(crate) use self::instances::dns_name;
pub use self::instances::{InstanceSummary, Machine, Place};
use self::policy::Request;
use self::profiles::Profile;
use self::queue::Queue;
pub use self::template::Template;
use crate::faults::{Fault, FaultKind};

const LATENCY: Duration = Duration::from_millis(20);
/// Unless a fault says otherwise, a new image is one that every cluster is due to take up.
const USUAL_IMAGE_AGE: Duration = Duration::from_hours(30 * 24);
const SPOT_NOTICE: Duration = Duration::from_secs(120);

/// What the account does to its instances.
#[derive(Clone, Debug)]
pub enum Happening {
    Launched(Arc<Machine>),
    /// The instance stops running at this time, which may be ahead.
    Ends {
        id: String,
        at: Timestamp,
        was_asked: bool,
    },
    KubeletRestart {
        id: String,
        fault: Fault,
    },
}

#[derive(Default)]
struct State {
    behavior: Behavior,
    /// All that the policy has been asked, with whether it allowed it. It is kept only for tests.
    judged: Option<BTreeMap<Request, bool>>,
    /// Each with when it ends.
    faults: Vec<(Fault, Timestamp)>,
    templates: BTreeMap<String, Arc<Template>>,
    subnets: Vec<capacity::Subnet>,
    reservations: Vec<capacity::Reservation>,
    buckets: limits::Buckets,
    profiles: BTreeMap<String, Profile>,
    /// By client token.
    fleets: BTreeMap<String, (FleetRequest, FleetResult)>,
    /// In the order of launch.
    instances: Vec<Record>,
    bystanders: Vec<Instance>,
    /// The first call that tried to change a bystander, and the instance's id.
    trespass: Option<(&'static str, String)>,
    queue: Queue,
    /// By action, how often it has been asked for.
    calls: BTreeMap<String, usize>,
    /// How many spot instances have been taken back, and when the market last did that by itself.
    interruptions: usize,
    reclaimed_at: Option<Timestamp>,
    expected_interruptions: f64,
    /// How many releases of the images there have been since the first.
    release: u32,
    released_at: Timestamp,
    listeners: Vec<mpsc::UnboundedSender<Happening>>,
}

impl State {
    fn announce(&mut self, happening: &Happening) {
        self.listeners.retain(|listener| listener.send(happening.clone()).is_ok());
    }

    fn faults(&self, now: Timestamp) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(move |(_, ends)| now < *ends).map(|(fault, _)| fault)
    }

    fn fault(&self, kind: FaultKind, now: Timestamp) -> Option<&Fault> {
        self.faults(now).filter(|fault| fault.kind == kind).last()
    }

    /// The indices of the instances that are alive and wanted, oldest first.
    fn alive(&self, now: Timestamp, is_wanted: impl Fn(&Record) -> bool) -> Vec<usize> {
        let all = self.instances.iter().enumerate();
        all.filter(|(_, record)| record.state(now).is_alive() && is_wanted(record)).map(|(at, _)| at).collect()
    }
}

pub struct SimulatedAws {
    pub market: Market,
    pub cluster: EksCluster,
    clock: Clock,
    state: Mutex<State>,
    rng: Mutex<Xoshiro256PlusPlus>,
    queue_changed: Notify,
}

impl SimulatedAws {
    pub fn new(market: Market, cluster: EksCluster, clock: Clock, seed: u64) -> Self {
        let (subnets, reservations) = (capacity::subnets(), capacity::reservations(clock.now()));
        let state = State { subnets, reservations, profiles: profiles::initial(), ..State::default() };
        Self {
            market: account::with_prices(market),
            cluster,
            clock,
            state: Mutex::new(state),
            rng: Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)),
            queue_changed: Notify::new(),
        }
    }

    pub fn behaving(self, behavior: Behavior) -> Self {
        self.state().behavior = behavior;
        self
    }

    /// What the policy has been asked since this was first called, each with whether it allowed it.
    #[cfg(feature = "testing")]
    pub(crate) fn judged(&self) -> Vec<(Request, bool)> {
        self.state().judged.get_or_insert_default().clone().into_iter().collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    pub fn listen(&self) -> mpsc::UnboundedReceiver<Happening> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.state().listeners.push(sender);
        receiver
    }

    /// How many calls have found their bucket empty.
    pub fn throttled_calls(&self) -> usize {
        self.state().buckets.refusals
    }

    /// By action, how often it has been asked for, whatever came of that.
    pub fn calls(&self) -> BTreeMap<String, usize> {
        self.state().calls.clone()
    }

    pub fn template_count(&self) -> usize {
        self.state().templates.len()
    }

    /// The instance profiles that a controller has made.
    pub fn profile_count(&self) -> usize {
        self.state().profiles.values().filter(|profile| profile.path != "/").count()
    }

    pub fn active_faults(&self) -> Vec<Fault> {
        self.faults_since(self.clock.now())
    }

    /// Those that are active, or were at some time since then.
    pub fn faults_since(&self, time: Timestamp) -> Vec<Fault> {
        self.state().faults(time).cloned().collect()
    }

    /// Returns how many instances it struck, if it is of a kind that strikes at once.
    pub fn start_fault(&self, fault: Fault) -> Option<usize> {
        let (mut state, now) = (self.state(), self.clock.now());
        match fault.kind {
            FaultKind::Clear => {
                state.faults.iter_mut().for_each(|(_, ends)| *ends = now.min(*ends));
                state.queue.unfed_until = now;
            }
            FaultKind::NewImage => {
                let age = fault.age.map_or(USUAL_IMAGE_AGE, |age| age.0);
                (state.release, state.released_at) = (state.release + 1, now.checked_sub(age).unwrap_or_default());
            }
            FaultKind::RuleDisabled => {
                state.queue.unfed_until = state.queue.unfed_until.max(fault.ends(now));
                state.faults.push((fault.clone(), fault.ends(now)));
            }
            FaultKind::ReservationEnds => return Some(self.end_reservations(&mut state, &fault, now)),
            kind if kind.is_instant() => return Some(self.strike(&mut state, &fault, now)),
            _ => state.faults.push((fault.clone(), fault.ends(now))),
        }
        None
    }

    /// Instances outlive a plain reservation. Those in an interruptible one get a notice, and end.
    fn end_reservations(&self, state: &mut State, fault: &Fault, now: Timestamp) -> usize {
        let mut struck = 0;
        for at in 0..state.reservations.len() {
            let status = state.reservations[at].status.clone();
            let (instance_type, zone) = (status.instance_type, status.availability_zone);
            let place = Place { instance_type, zone, capacity_type: CapacityType::Reserved };
            if !fault.scope.covers(&place) || status.end_time.is_some() {
                continue;
            }
            state.reservations[at].is_cancelled = true;
            for at in state.alive(now, |record| record.machine.template.reservation.as_ref() == Some(&status.id)) {
                struck += 1;
                if status.interruptible == Some(true) {
                    state.queue.reservation_notice(&state.instances[at].machine.id, now);
                    state.end_instance(at, duration::after(now, SPOT_NOTICE), false);
                }
            }
        }
        self.queue_changed.notify_waiters();
        struck
    }

    fn strike(&self, state: &mut State, fault: &Fault, now: Timestamp) -> usize {
        let needs_spot = matches!(fault.kind, FaultKind::SpotInterruption | FaultKind::RebalanceAdvice);
        let mut struck = state.alive(now, |Record { machine, ends_at, .. }| {
            let can_be_reclaimed = machine.place.capacity_type == CapacityType::Spot && ends_at.is_none();
            fault.scope.covers(&machine.place) && (!needs_spot || can_be_reclaimed)
        });
        struck.truncate(fault.count.unwrap_or(usize::MAX));
        for &at in &struck {
            let id = state.instances[at].machine.id.clone();
            match fault.kind {
                FaultKind::SpotInterruption => state.interrupt(at, now),
                FaultKind::Maintenance => {
                    let begins = duration::after(now, fault.delay.unwrap_or_default().0);
                    let code = fault.code.as_deref().unwrap_or("instance-retirement");
                    state.instances[at].maintenance = Some((begins, code.to_owned()));
                    if fault.announced != Some(false) {
                        state.queue.maintenance(&id, begins, now);
                    }
                    if !code.ends_with("-reboot") {
                        state.end_instance(at, begins, false);
                    }
                }
                FaultKind::RebalanceAdvice => state.queue.rebalance_advice(&id, now),
                FaultKind::FalseNotice => {
                    state.queue.state_change(&id, "stopping", now);
                    if state.instances[at].machine.place.capacity_type != CapacityType::Spot {
                        state.queue.spot_notice(&id, now);
                    }
                }
                FaultKind::Impaired => state.instances[at].impaired_since = Some(now),
                FaultKind::Terminate => {
                    if fault.announced == Some(true) {
                        state.queue.state_change(&id, "shutting-down", now);
                    }
                    state.instances[at].end_code.clone_from(&fault.code);
                    state.end_instance(at, now, false);
                }
                _ => state.announce(&Happening::KubeletRestart { id, fault: fault.clone() }),
            }
        }
        self.queue_changed.notify_waiters();
        struck.len()
    }

    /// The fault that strikes a call. One with a `match` strikes only launches that could land there.
    fn fault_for(&self, action: &str, places: &[Place]) -> Option<Fault> {
        let strikes = |fault: &&Fault| {
            fault.kind.strikes_calls()
                && fault.action.as_ref().is_none_or(|named| named == action)
                && (fault.is_everywhere() || places.iter().any(|place| fault.scope.covers(place)))
        };
        self.state().faults(self.clock.now()).filter(strikes).last().cloned()
    }

    /// Every call passes through here, where faults strike it.
    async fn serve<T>(
        &self,
        action: &str,
        places: &[Place],
        effect: impl Future<Output = CloudResult<T>>,
    ) -> CloudResult<T> {
        tokio::time::sleep(LATENCY).await;
        *self.state().calls.entry(action.to_owned()).or_default() += 1;
        self.state().buckets.draw(action, 1, self.clock.now())?;
        self.state().authorize(Request::of_plain_call(action))?;
        let Some(fault) = self.fault_for(action, places) else { return effect.await };
        match fault.kind {
            FaultKind::Throttle => Err(CloudError::Throttled),
            FaultKind::Denied => Err(authorization::denial(action)),
            FaultKind::ExpiredCredentials => Err(CloudError::Expired),
            FaultKind::Outage => Err(CloudError::Unknown("the service is unavailable".to_owned())),
            FaultKind::CallError => {
                Err(CloudError::answered(&fault.code.unwrap_or_default(), "A fault refuses the call", 400))
            }
            FaultKind::LostReply => {
                _ = effect.await;
                std::future::pending().await
            }
            FaultKind::SlowCalls => {
                let answer = effect.await;
                tokio::time::sleep(fault.delay.unwrap_or_default().0).await;
                answer
            }
            _ => effect.await,
        }
    }

    async fn list<T>(
        &self,
        action: &str,
        page: impl FnOnce(&mut State, Timestamp) -> CloudResult<Page<T>>,
    ) -> CloudResult<Page<T>> {
        let page = self.answer(action, page).await?;
        let is_emptied = self.fault_for(action, &[]).is_some_and(|fault| fault.kind == FaultKind::EmptyLists);
        Ok(if is_emptied { Page { items: Vec::new(), next: None } } else { page })
    }

    /// A call whose effect is immediate.
    async fn answer<T>(
        &self,
        action: &str,
        effect: impl FnOnce(&mut State, Timestamp) -> CloudResult<T>,
    ) -> CloudResult<T> {
        self.serve(action, &[], async { effect(&mut self.state(), self.clock.now()) }).await
    }
}
