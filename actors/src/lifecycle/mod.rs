//! Takes each node from its launch to its termination.

pub mod claim;
pub mod garbage;
pub mod instances;
pub mod launcher;
pub mod tagger;
