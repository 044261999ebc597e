//! A simulated AWS account: one region, one EKS cluster and one queue.
//!
//! It is unkind where AWS is. Lists come in pages, new instances are not listed at once, a launch takes effect
//! before it is answered, a token cannot be reused for another request, and one bad id fails a whole call.

mod account;
mod calls;
mod filters;
mod fleet;
pub mod http;
mod instances;
mod queue;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fleetwright_actors::ports::Clock;
use fleetwright_actors::ports::cloud::{CloudError, CloudResult, EksCluster, FleetRequest, FleetResult};
use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::{CapacityType, Market};
use fleetwright_engine::duration;
use jiff::Timestamp;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use tokio::sync::{Notify, mpsc};

pub use self::account::{CLUSTER_NAME, QUEUE_NAME, REGION, ZONES, market};
pub use self::instances::{InstanceSummary, Machine, Place};
use self::queue::Queue;
use crate::faults::{Fault, FaultKind, Match};

/// The calls that a fault can name.
pub const ACTIONS: [&str; 25] = [
    "AddRoleToInstanceProfile",
    "CreateFleet",
    "CreateInstanceProfile",
    "CreateLaunchTemplate",
    "DeleteInstanceProfile",
    "DeleteLaunchTemplate",
    "DeleteMessage",
    "DescribeAvailabilityZones",
    "DescribeCluster",
    "DescribeImages",
    "DescribeInstanceTypeOfferings",
    "DescribeInstanceTypes",
    "DescribeInstances",
    "DescribeLaunchTemplates",
    "DescribeSecurityGroups",
    "DescribeSpotPriceHistory",
    "DescribeSubnets",
    "GetInstanceProfile",
    "GetParameter",
    "GetProducts",
    "GetQueueUrl",
    "ListInstanceProfiles",
    "ReceiveMessage",
    "RemoveRoleFromInstanceProfile",
    "TerminateInstances",
];

const LATENCY: Duration = Duration::from_millis(20);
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

/// The parts of a launch template that decide what an instance becomes.
#[derive(Clone, Debug)]
struct Template {
    image_id: String,
    instance_profile: String,
    security_group_ids: Vec<String>,
    user_data: String,
    root_gib: i64,
    tags: Tags,
}

struct Profile {
    path: String,
    role: Option<String>,
}

struct State {
    faults: Vec<(Fault, Timestamp)>,
    templates: BTreeMap<String, Template>,
    profiles: BTreeMap<String, Profile>,
    /// By client token.
    fleets: BTreeMap<String, (FleetRequest, FleetResult)>,
    /// In the order of launch.
    instances: Vec<instances::Record>,
    queue: Queue,
    /// How many releases of the images there have been since the first.
    release: u32,
    listeners: Vec<mpsc::UnboundedSender<Happening>>,
    rng: Xoshiro256PlusPlus,
}

impl State {
    fn announce(&mut self, happening: &Happening) {
        self.listeners.retain(|listener| listener.send(happening.clone()).is_ok());
    }

    fn faults(&self, now: Timestamp) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(move |(_, ends)| now < *ends).map(|(fault, _)| fault)
    }
}

pub struct SimulatedAws {
    pub market: Market,
    pub cluster: EksCluster,
    clock: Clock,
    state: Mutex<State>,
    queue_changed: Notify,
}

impl SimulatedAws {
    pub fn new(market: Market, cluster: EksCluster, clock: Clock, seed: u64) -> Self {
        let state = State {
            faults: Vec::new(),
            templates: BTreeMap::new(),
            profiles: account::profiles(),
            fleets: BTreeMap::new(),
            instances: Vec::new(),
            queue: Queue::default(),
            release: 0,
            listeners: Vec::new(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
        };
        Self {
            market: account::with_prices(market),
            cluster,
            clock,
            state: Mutex::new(state),
            queue_changed: Notify::new(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    pub fn listen(&self) -> mpsc::UnboundedReceiver<Happening> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.state().listeners.push(sender);
        receiver
    }

    pub fn active_faults(&self) -> Vec<Fault> {
        self.state().faults(self.clock.now()).cloned().collect()
    }

    /// Returns how many instances it struck, if it is of a kind that strikes at once.
    pub fn start_fault(&self, fault: Fault) -> Option<usize> {
        let (mut state, now) = (self.state(), self.clock.now());
        match fault.kind {
            FaultKind::Clear => state.faults.clear(),
            FaultKind::NewImage => state.release += 1,
            kind if kind.is_instant() => return Some(self.strike(&mut state, &fault, now)),
            _ => state.faults.push((fault.clone(), fault.ends(now))),
        }
        None
    }

    fn strike(&self, state: &mut State, fault: &Fault, now: Timestamp) -> usize {
        let is_struck = |record: &instances::Record| {
            let place = &record.machine.place;
            let can_be_reclaimed = place.capacity_type == CapacityType::Spot && record.ends_at.is_none();
            record.state(now).is_alive()
                && fault.scope.covers(place)
                && (!matches!(fault.kind, FaultKind::SpotInterruption | FaultKind::RebalanceAdvice) || can_be_reclaimed)
        };
        let struck = (0..state.instances.len()).filter(|at| is_struck(&state.instances[*at]));
        let struck: Vec<_> = struck.take(fault.count.unwrap_or(usize::MAX)).collect();
        for at in &struck {
            let id = state.instances[*at].machine.id.clone();
            match fault.kind {
                FaultKind::SpotInterruption => {
                    let end = duration::after(now, SPOT_NOTICE);
                    state.queue.spot_notice(&id, now);
                    state.queue.state_change(&id, "shutting-down", end);
                    state.end_instance(*at, end, false);
                }
                FaultKind::Maintenance => {
                    let begins = duration::after(now, fault.delay.unwrap_or_default().0);
                    state.queue.maintenance(&id, begins, now);
                    state.end_instance(*at, begins, false);
                }
                FaultKind::RebalanceAdvice => state.queue.rebalance_advice(&id, now),
                FaultKind::Terminate => {
                    if fault.announced {
                        state.queue.state_change(&id, "shutting-down", now);
                    }
                    state.end_instance(*at, now, false);
                }
                _ => state.announce(&Happening::KubeletRestart { id, fault: fault.clone() }),
            }
        }
        self.queue_changed.notify_waiters();
        struck.len()
    }

    /// The fault that strikes a call. One with a `match` strikes only launches that could land there.
    fn fault_for(&self, action: &str, places: &[Place]) -> Option<FaultKind> {
        let strikes = |fault: &&Fault| {
            fault.kind.strikes_calls()
                && fault.action.as_ref().is_none_or(|named| named == action)
                && (fault.scope == Match::default() || places.iter().any(|place| fault.scope.covers(place)))
        };
        self.state().faults(self.clock.now()).filter(strikes).last().map(|fault| fault.kind)
    }

    /// Every call passes through here, where faults strike it.
    async fn serve<T>(
        &self,
        action: &str,
        places: &[Place],
        effect: impl Future<Output = CloudResult<T>>,
    ) -> CloudResult<T> {
        tokio::time::sleep(LATENCY).await;
        match self.fault_for(action, places) {
            Some(FaultKind::Throttle) => Err(CloudError::Throttled),
            Some(FaultKind::Outage) => Err(CloudError::Unknown("the service is unavailable".to_owned())),
            Some(_) => {
                _ = effect.await;
                std::future::pending().await
            }
            None => effect.await,
        }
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
