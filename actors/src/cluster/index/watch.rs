//! A watch whose lists cannot say by mistake that everything is gone.

use std::rc::Rc;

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
pub(super) fn checked(handles: Rc<Handles>, kind: Kind) -> impl Stream<Item = WatchEvent> {
    let events = handles.kube.cluster.watch(kind);
    let watch = Watch { handles, kind, events, list_is_empty: false, retry: Backoff::default() };
    futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await?, watch)) })
}

impl Watch {
    async fn next(&mut self) -> Option<WatchEvent> {
        loop {
            let event = self.events.next().await?;
            match event {
                WatchEvent::Listing => self.list_is_empty = true,
                WatchEvent::Listed if self.list_is_empty && !self.is_all_gone().await => {
                    tokio::time::sleep(self.retry.next_delay(self.handles.settings.get().index.retry)).await;
                    self.events = self.handles.kube.cluster.watch(self.kind);
                    continue;
                }
                WatchEvent::Listed => self.retry.reset(),
                WatchEvent::Applied(_) | WatchEvent::Deleted(_) => self.list_is_empty = false,
            }
            return Some(event);
        }
    }

    async fn is_all_gone(&self) -> bool {
        let held = self.handles.view.read(|view| known(view, self.kind));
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
