//! A watch of a kind that may not be installed, or allowed, yet.

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

const RETRY: Duration = Duration::from_secs(2);

/// Watches all namespaces, for ever. A failure is logged once, and tried again until it passes.
///
/// Each `Init` starts a new list, which is whole at `InitDone`.
pub fn watch<K>(client: Client, config: watcher::Config) -> BoxStream<'static, Event<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let events = watcher::watcher(Api::<K>::all(client), config).boxed();
    let next = |(mut events, mut is_failing): (BoxStream<'static, _>, bool)| async move {
        let kind = &*K::plural(&());
        loop {
            match events.next().await? {
                Ok(event) => {
                    // Every try begins with `Init`, so that is no sign of success.
                    if is_failing && !matches!(event, Event::Init) {
                        is_failing = false;
                        tracing::info!(kind, "watching");
                    }
                    return Some((event, (events, is_failing)));
                }
                Err::<_, watcher::Error>(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!(kind, %error, "cannot watch this kind, so its controller waits: are the CRDs and their RBAC installed?");
                    }
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    };
    stream::unfold((events, false), next).boxed()
}
