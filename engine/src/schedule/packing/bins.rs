//! An offering, as the packer sees it.

use fixedbitset::FixedBitSet;

use crate::model::Headroom;
use crate::resources::Resources;

#[derive(Clone, Debug)]
pub(crate) struct Bin {
    pub offering: usize,
    pub cost: f64,
    pub room: Resources,
    pub capacity: Resources,
    /// The offering sets whose pods accept it.
    pub offering_sets: FixedBitSet,
    /// Offerings that its claim must list too. The room and the capacity allow for them.
    pub companions: Vec<usize>,
}

/// The same bins, each costing the largest share that it takes of any limit. Price breaks ties.
pub(super) fn priced_by_limits(bins: &[Bin], headroom: &Headroom) -> Vec<Bin> {
    let dearest = bins.iter().map(|bin| bin.cost).fold(0.0, f64::max);
    let share = |bin: &Bin| {
        let resources =
            bin.capacity.present().map(|(resource, amount)| amount as f64 / headroom.resources[resource] as f64);
        resources.fold(1.0 / headroom.nodes as f64, f64::max)
    };
    let least = bins.iter().map(share).fold(1.0, f64::min);
    bins.iter().map(|bin| Bin { cost: share(bin) / least + 0.01 * bin.cost / dearest, ..bin.clone() }).collect()
}
