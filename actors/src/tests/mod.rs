//! Tests that span the crate. Those of one actor are beside it.

mod fuzz;
pub mod objects;
mod stored;
