//! Which actor's code is running, for the logs.

use std::cell::RefCell;
use std::sync::Arc;

use crate::settings::LogLevel;

thread_local! {
    static CURRENT: RefCell<Option<Acting>> = const { RefCell::new(None) };
}

#[derive(Clone, Debug)]
pub struct Acting {
    pub kind: &'static str,
    /// Empty for an actor of which there is one.
    pub object: Arc<str>,
    pub log_level: Option<LogLevel>,
}

impl Acting {
    pub fn current() -> Option<Self> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub fn scope<T>(&self, act: impl FnOnce() -> T) -> T {
        struct Restore(Option<Acting>);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _even_in_a_panic = Restore(CURRENT.replace(Some(self.clone())));
        act()
    }
}
