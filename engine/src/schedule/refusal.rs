//! Why pods get no node.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Arc<str>,
    /// It holds until the pools, their offerings, the daemons or the volumes change, whatever else happens.
    pub is_lasting: bool,
}

impl Refusal {
    pub fn lasting(reason: impl Into<Arc<str>>) -> Self {
        Self { reason: shortened(reason.into()), is_lasting: true }
    }

    pub fn of_static(pool: &str) -> Self {
        Self::lasting(format!("pool {pool} is static, and launches no node for a pod"))
    }

    pub fn for_now(reason: impl Into<Arc<str>>) -> Self {
        Self { reason: shortened(reason.into()), is_lasting: false }
    }
}

/// A reason quotes the pod, whose names may be of any length. Its end says what is wrong with them.
fn shortened(reason: Arc<str>) -> Arc<str> {
    const KEPT_AT_EACH_END: usize = 1000;
    if reason.len() <= 2 * KEPT_AT_EACH_END {
        return reason;
    }
    let (head, tail) =
        (reason.floor_char_boundary(KEPT_AT_EACH_END), reason.ceil_char_boundary(reason.len() - KEPT_AT_EACH_END));
    format!("{}…{}", &reason[..head], &reason[tail..]).into()
}
