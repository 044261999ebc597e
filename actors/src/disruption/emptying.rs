//! Sets and lifts the soft taint of the nodes that are emptying by themselves.

use std::sync::Arc;

use fleetwright_engine::model::Node;
use fleetwright_engine::taints::Taint;
use futures::StreamExt;

use super::Disruption;
use super::orders::WRITE_RETRY;
use crate::clients::{ignore_not_found, set_taint};
use crate::runtime::Ctx;

const WRITES_IN_FLIGHT: usize = 8;

impl Disruption {
    /// Each survey works the changes out anew, so those that are skipped or fail here are not lost.
    pub(super) fn retaint(&mut self, changes: Vec<(Arc<Node>, bool)>, ctx: &mut Ctx<'_, Self>) {
        if changes.is_empty() {
            return;
        }
        ctx.wake_in(WRITE_RETRY);
        if std::mem::replace(&mut self.is_retainting, true) {
            return;
        }
        let kube = self.handles.kube.clone();
        let writes = async move {
            let write = async |(node, is_emptying): (Arc<Node>, bool)| {
                let edit =
                    kube.edit_node(&node.name, &node.uid, |node| set_taint(node, &Taint::emptying(), is_emptying));
                if let Err(error) = ignore_not_found(edit.await) {
                    tracing::warn!(%error, node = %node.name, "cannot change the node's soft taint yet");
                }
            };
            futures::stream::iter(changes).for_each_concurrent(WRITES_IN_FLIGHT, write).await;
        };
        ctx.perform(writes, |actor, (), _| actor.is_retainting = false);
    }
}
