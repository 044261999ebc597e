//! `fleetwright crds`.

use fleetwright_engine::api::crd;

use crate::output;

pub fn run() -> anyhow::Result<()> {
    output::print(serde_saphyr::to_string_multiple(&crd::all())?.trim_end())
}
