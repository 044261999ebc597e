//! Positions in the scheduler's lists, each of its own type, so that none can index the wrong list.

use index_vec::define_index_type;

define_index_type! {
    /// A pending class of a batch. Its demand and each pool's quote for it are at the same position.
    pub struct ClassId = usize;
}

define_index_type! {
    /// A topology group of a batch.
    pub struct GroupId = usize;
}

define_index_type! {
    /// A node that exists, is on its way, or was bought in this auction.
    pub struct HostId = usize;
}
