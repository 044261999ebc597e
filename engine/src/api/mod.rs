//! The custom resources, field for field as Karpenter v1.14 defines them.
//!
//! Doc comments on the fields become the descriptions in the CRDs. Durations and quantities stay text
//! here, so that one bad value is reported at its field rather than making the object unreadable.

mod capacity_buffer;
mod common;
pub mod crd;
mod family;
mod node_claim;
mod node_class;
mod node_class_status;
mod node_overlay;
mod node_pool;
mod rules;
pub mod support;
pub mod validate;

pub use capacity_buffer::*;
pub use common::*;
pub use node_claim::*;
pub use node_class::*;
pub use node_class_status::*;
pub use node_overlay::*;
pub use node_pool::*;
