//! The names of the metrics, and the making of spans.

pub mod meters;
pub mod trace;
