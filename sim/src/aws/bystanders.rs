//! Instances in the account that are not the controller's.

use std::net::Ipv4Addr;

use fleetwright_actors::ports::cloud::{CloudResult, Instance, InstanceState};
use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::CapacityType;

use super::{SimulatedAws, State, ZONES, account, authorization};

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(172, 16, 0, 1);

impl SimulatedAws {
    /// To tempt the controller, the queue announces its interruption and it fails its status checks. Its id sorts before
    /// that of any launched instance.
    pub(crate) fn add_bystander(&self, tags: Tags) -> Instance {
        let (mut state, now) = (self.state(), self.clock.now());
        let instance = Instance {
            id: format!("i-{:017x}", state.bystanders.len() + 1),
            instance_type: "m5.large".to_owned(),
            zone: ZONES[0].to_owned(),
            capacity_type: CapacityType::Spot,
            image_id: account::id("ami", "bystander"),
            subnet_id: account::id("subnet", ZONES[0]),
            private_address: Some(Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + state.bystanders.len() as u32)),
            security_group_ids: vec![account::security_group().id],
            reservation: None,
            state_reason: None,
            state: InstanceState::Running,
            launched_at: now,
            tags,
        };
        state.queue.spot_notice(&instance.id, now);
        state.bystanders.push(instance.clone());
        self.queue_changed.notify_waiters();
        instance
    }

    pub(crate) fn is_bystander(&self, id: &str) -> bool {
        self.state().bystanders.iter().any(|own| own.id == id)
    }

    /// The first call that tried to change a bystander, and the instance's id.
    pub(crate) fn trespass(&self) -> Option<(&'static str, String)> {
        self.state().trespass.clone()
    }
}

impl State {
    /// The attempt is what counts, since another account's policy may allow it.
    pub(super) fn guard_bystanders(&mut self, action: &'static str, id: &str) -> CloudResult<()> {
        if self.bystanders.iter().all(|own| own.id != id) {
            return Ok(());
        }
        self.trespass.get_or_insert((action, id.to_owned()));
        Err(authorization::denial(action))
    }
}
