//! Plain and slow answers to the questions that the controller answers quickly.

pub mod budgets;
mod filters;
mod offerings;
pub mod placement;
pub mod sizes;
pub mod volumes;
