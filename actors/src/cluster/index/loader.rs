//! Builds a snapshot from lists, as the index does from watches.

use std::sync::Arc;

use fleetwright_engine::error::{FieldError, decode};
use fleetwright_engine::model::{Claim, Node, Pod, PoolEntry, Snapshot};
use jiff::Timestamp;
use serde_json::Value;

use super::is_foreign;
use crate::ports::cluster::{Key, Kind};

#[derive(Default)]
pub struct Loader(pub Snapshot);

impl Loader {
    pub fn add(&mut self, kind: Kind, object: &Value) -> Result<(), FieldError> {
        let (snapshot, id) = (&mut self.0, Key::of(kind, object).id());
        match (kind, kind.as_context()) {
            _ if is_foreign(kind, object) => {}
            (Kind::Pod, _) => _ = snapshot.set_pod(&id, Pod::of(&decode(object)?)?, Timestamp::UNIX_EPOCH),
            (Kind::Node, _) => _ = snapshot.set_node(&id.name, Some(Node::of(&decode(object)?)?)),
            (Kind::NodeClaim, _) => _ = snapshot.set_claim(&id.name, Some(Arc::new(Claim::of(decode(object)?)))),
            (Kind::NodePool, _) => _ = snapshot.pools.insert(id.name, PoolEntry::of(decode(object)?)),
            (Kind::NodeClass, _) => _ = snapshot.classes.insert(id.name, Arc::new(decode(object)?)),
            (Kind::NodeOverlay, _) => _ = snapshot.overlays.insert(id.name, Arc::new(decode(object)?)),
            (_, Some(context)) => _ = snapshot.set_context(context, &id, Some(object))?,
            (_, None) => {}
        }
        Ok(())
    }
}
