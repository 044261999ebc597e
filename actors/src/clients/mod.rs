//! What actors call out through: the ports with deadlines, retries and pacing over them.

pub mod aws;
pub mod cluster_info;
mod compute;
mod events;
mod kube;
mod launch_templates;
mod random;

pub(crate) use compute::{Computations, Offloaded};
pub(crate) use events::{Event, Events, Subject, Told};
pub(crate) use kube::{Kube, annotations_of, ignore_not_found, is_newer, ordinal, set_finalizer, set_taint};
pub(crate) use launch_templates::{LaunchTemplates, Shape, reserved_market};
pub(crate) use random::Random;
