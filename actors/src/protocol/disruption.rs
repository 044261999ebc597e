//! What the disruption actor publishes.

use std::collections::BTreeMap;

use fleetwright_engine::disruption::Surge;
use fleetwright_engine::labels::Symbol;
use fleetwright_engine::model::Cause;

#[derive(Default)]
pub struct DisruptionStatus {
    /// By static pool, the replacements that it is to launch.
    pub surges: BTreeMap<Symbol, Surge>,
    /// By pool, why nothing is disrupted in it.
    pub pauses: BTreeMap<Symbol, String>,
    /// For each node that the last survey found could go, what it would go for.
    pub eligible: Vec<Cause>,
}
