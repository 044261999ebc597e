//! The controller's replicas, which a scenario can crash, stop, cut off or make panic.

use std::collections::BTreeSet;
use std::time::Duration;

use fleetwright_actors::controller::Controller;
use fleetwright_actors::protocol::shard::SHARDS;
use jiff::Timestamp;
use serde::Deserialize;

use crate::cluster::Line;

/// The kinds of actor that a scenario can make panic.
pub const ACTORS: [&str; 21] = [
    "buffers",
    "claim",
    "daemons",
    "disruption",
    "events",
    "garbage",
    "index",
    "instances",
    "interruptions",
    "launcher",
    "leases",
    "market",
    "node-class",
    "offerings",
    "overlays",
    "pool",
    "provisioner",
    "status-checks",
    "tagger",
    "usher",
    "zonal-shift",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Which {
    #[default]
    All,
    Leader,
    /// One of those that run and do not lead.
    Follower,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Crash,
    /// As by SIGTERM.
    Stop,
    /// From the API server. It still reaches AWS.
    CutOff,
    /// Of its actors of one kind.
    Panic(&'static str),
}

enum Replica {
    Running(Controller, Line),
    DownUntil(Timestamp),
}

pub struct Replicas(Vec<Replica>);

impl Replicas {
    pub fn new(count: usize, start: Timestamp) -> Self {
        Self((0..count).map(|_| Replica::DownUntil(start)).collect())
    }

    pub fn next_start(&self) -> Timestamp {
        let starts =
            self.0.iter().filter_map(|own| if let Replica::DownUntil(time) = own { Some(*time) } else { None });
        starts.min().unwrap_or(Timestamp::MAX)
    }

    /// The index of a replica that is due to start.
    pub fn due(&self, now: Timestamp) -> Option<usize> {
        self.0.iter().position(|own| matches!(own, Replica::DownUntil(time) if *time <= now))
    }

    pub fn start(&mut self, at: usize, controller: Controller, line: Line) {
        self.0[at] = Replica::Running(controller, line);
    }

    fn running(&self) -> impl Iterator<Item = (&Controller, &Line)> {
        self.0.iter().filter_map(|own| {
            if let Replica::Running(controller, line) = own { Some((controller, line)) } else { None }
        })
    }

    fn connected(&self) -> impl Iterator<Item = &Controller> {
        self.running().filter(|(_, line)| !line.is_cut()).map(|(controller, _)| controller)
    }

    pub fn any_runs(&self) -> bool {
        self.connected().next().is_some()
    }

    /// Whether one leads, and every shard has a replica.
    pub fn are_at_work(&self) -> bool {
        let ready = Vec::from_iter(self.connected().filter(|own| own.is_ready()).map(Controller::observer));
        ready.iter().any(|own| own.is_leading()) && ready.iter().map(|own| own.shards().len()).sum::<usize>() >= SHARDS
    }

    /// Whether two lead, or two act on one shard.
    pub fn overlap(&self) -> bool {
        if self.0.len() < 2 {
            return false;
        }
        let all = Vec::from_iter(self.running().map(|(controller, _)| controller.observer()));
        let mut seen = BTreeSet::new();
        all.iter().filter(|own| own.is_leading()).count() > 1
            || !all.iter().flat_map(|own| own.shards()).all(|shard| seen.insert(shard))
    }

    /// Of the replicas that run, without the panics that the scenario has injected.
    pub fn panics(&self) -> usize {
        self.running().map(|(controller, _)| controller.panics()).sum()
    }

    /// Returns how many replicas it has struck.
    pub fn strike(&mut self, mishap: Mishap, which: Which, lasts: Duration, now: Timestamp) -> usize {
        let is_meant = |own: &&mut Replica| match own {
            _ if which == Which::All => true,
            Replica::Running(controller, line) => {
                !line.is_cut() && controller.observer().is_leading() == (which == Which::Leader)
            }
            Replica::DownUntil(_) => false,
        };
        let strike = |own: &mut Replica| match (mishap, &own) {
            (Mishap::CutOff, Replica::Running(_, line)) => line.cut(lasts),
            (Mishap::Panic(kind), Replica::Running(controller, _)) => controller.inject_panic(kind),
            (Mishap::CutOff | Mishap::Panic(_), Replica::DownUntil(_)) => {}
            _ => match std::mem::replace(own, Replica::DownUntil(fleetwright_engine::duration::after(now, lasts))) {
                Replica::Running(controller, _) if mishap == Mishap::Stop => {
                    _ = tokio::task::spawn_local(controller.stop());
                }
                _ => {}
            },
        };
        self.0.iter_mut().filter(is_meant).take(if which == Which::All { usize::MAX } else { 1 }).map(strike).count()
    }
}
