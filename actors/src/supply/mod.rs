//! Knows what can be bought, where and at what price.

pub mod market;
pub mod node_class;
pub(crate) mod offerings;
pub(crate) mod overlays;
pub(crate) mod zonal_shift;
