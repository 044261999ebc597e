//! Plays a broken controller by hand, so that a check can be held against the very edge of what it allows.
//!
//! `sim/tests/simulator/sabotage.rs` breaks the real controller instead.

mod allowances;
mod checks;
mod rig;
