//! A watch whose lists cannot say by mistake that everything is gone.

use std::collections::BTreeSet;
use std::rc::Rc;

use fleetwright_engine::model::NamespacedName;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};

use super::{Handles, known};
use crate::ports::cluster::{ClusterError, Key, Kind, WatchEvent};
use crate::runtime::Backoff;

struct Watch {
    handles: Rc<Handles>,
    kind: Kind,
    events: BoxStream<'static, WatchEvent>,
    list_is_empty: bool,
    retry: Backoff,
}

/// An empty list ends only once objects that the index holds are found absent by name. Otherwise it is made again.
/// The start of a list comes with the objects that the index holds of the kind.
pub(super) fn checked(handles: Rc<Handles>, kind: Kind) -> impl Stream<Item = (WatchEvent, BTreeSet<NamespacedName>)> {
    let events = handles.kube.cluster.watch(kind);
    let watch = Watch { handles, kind, events, list_is_empty: false, retry: Backoff::default() };
    futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await?, watch)) })
}

impl Watch {
    async fn next(&mut self) -> Option<(WatchEvent, BTreeSet<NamespacedName>)> {
        loop {
            let event = self.events.next().await?;
            match event {
                WatchEvent::Listing => {
                    self.list_is_empty = true;
                    return Some((event, held(&self.handles, self.kind).await));
                }
                WatchEvent::Listed if self.list_is_empty && !self.is_all_gone().await => {
                    tokio::time::sleep(self.retry.next_delay(self.handles.settings.get().index.retry)).await;
                    self.events = self.handles.kube.cluster.watch(self.kind);
                    continue;
                }
                WatchEvent::Listed => self.retry.reset(),
                WatchEvent::Applied(_) | WatchEvent::Deleted(_) => self.list_is_empty = false,
            }
            return Some((event, BTreeSet::new()));
        }
    }

    async fn is_all_gone(&self) -> bool {
        let held = held(&self.handles, self.kind).await;
        let keys = held.iter().map(|id| Key::namespaced(self.kind, &id.namespace, &id.name));
        let doubt = match self.handles.kube.survivor(keys).await {
            // Karpenter's role may only list and watch some kinds.
            Ok(None) | Err(ClusterError::Refused { code: 403, .. }) => return true,
            Ok(Some(key)) => format!("{key} exists"),
            Err(error) => error.to_string(),
        };
        tracing::warn!(kind = self.kind.name(), doubt, "an empty list is not believed; listing again");
        false
    }
}

/// Only the watch's own events change its kind, so the result is still true when it comes.
async fn held(handles: &Handles, kind: Kind) -> BTreeSet<NamespacedName> {
    let snapshot = handles.view.snapshot();
    // The index yields the thread after so many events, and this wait is not to count as one.
    tokio::task::coop::unconstrained(handles.compute.run(move || known(&snapshot, kind))).await
}
