//! The settings, with what each pool's annotation overrides.

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_engine::labels::Symbol;

use crate::runtime::Subscriber;
use crate::settings::{LiveSettings, Settings};

/// Those of the pools that override some. The index publishes them.
pub type SettingsByPool = BTreeMap<Symbol, Arc<Settings>>;

#[derive(Clone)]
pub struct SettingsView {
    pub common: LiveSettings,
    pub by_pool: Subscriber<SettingsByPool>,
}

impl SettingsView {
    pub fn get(&self) -> Arc<Settings> {
        self.common.get()
    }

    pub fn of_pool(&self, pool: Option<&Symbol>) -> Arc<Settings> {
        self.by_pool.read(|by_pool| by_pool.get(pool?).cloned()).unwrap_or_else(|| self.get())
    }
}
