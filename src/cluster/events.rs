//! A watch that never ends, and whose reader always knows whether it is up to date.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use prometheus::IntCounter;
use serde::de::DeserializeOwned;

/// The rest after a failure doubles between these.
const SHORTEST_REST: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(8);

/// Watches all namespaces. The reader is up to date from each `InitDone` until the next `Init`.
///
/// A failure shows at once as an `Init`, and a new list follows. Taking the old watch up again
/// would be cheaper, but nothing would tell when it had caught up.
pub fn events<K>(
    client: Client,
    config: watcher::Config,
    failures: Option<IntCounter>,
) -> BoxStream<'static, Event<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let start = move || watcher::watcher(Api::<K>::all(client.clone()), config.clone()).boxed();
    relisting(K::plural(&()).into(), start, failures)
}

struct Watch<K, Start> {
    kind: String,
    start: Start,
    failures: Option<IntCounter>,
    stream: Option<BoxStream<'static, watcher::Result<Event<K>>>>,
    started: Instant,
    rest: Duration,
    is_failing: bool,
}

fn relisting<K: Send + 'static>(
    kind: String,
    start: impl FnMut() -> BoxStream<'static, watcher::Result<Event<K>>> + Send + 'static,
    failures: Option<IntCounter>,
) -> BoxStream<'static, Event<K>> {
    let watch = Watch {
        kind,
        start,
        failures,
        stream: None,
        started: Instant::now(),
        rest: Duration::ZERO,
        is_failing: false,
    };
    stream::unfold(watch, |mut watch| async {
        Some((watch.next().await?, watch))
    })
    .boxed()
}

impl<K, Start: FnMut() -> BoxStream<'static, watcher::Result<Event<K>>>> Watch<K, Start> {
    async fn next(&mut self) -> Option<Event<K>> {
        if self.stream.is_none() {
            // So that replicas do not all list at the same moment.
            tokio::time::sleep(self.rest.mul_f64(rand::random_range(0.5..1.0))).await;
            (self.stream, self.started) = (Some((self.start)()), Instant::now());
        }
        let error = match self.stream.as_mut()?.next().await? {
            Ok(event) => {
                if matches!(event, Event::InitDone) && std::mem::take(&mut self.is_failing) {
                    tracing::info!(kind = self.kind, "watching");
                }
                return Some(event);
            }
            Err(error) => error,
        };
        self.failures.iter().for_each(IntCounter::inc);
        if !std::mem::replace(&mut self.is_failing, true) {
            tracing::warn!(kind = self.kind, %error, "cannot watch; will list again, and change nothing that depends on it until then");
        }
        self.rest = match self.started.elapsed() > 2 * LONGEST_REST {
            true => SHORTEST_REST,
            false => (2 * self.rest).clamp(SHORTEST_REST, LONGEST_REST),
        };
        self.stream = None;
        Some(Event::Init)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failure_shows_at_once_and_is_followed_by_a_whole_list() {
        let start = || {
            let listed = [Event::Init, Event::InitApply(1), Event::InitDone].map(Ok);
            let then = [Err(watcher::Error::NoResourceVersion), Ok(Event::Apply(2))];
            stream::iter(listed.into_iter().chain(then)).boxed()
        };
        let failures = IntCounter::new("failures", "-").unwrap();
        let events = relisting("numbers".into(), start, Some(failures.clone()));
        assert_eq!(
            format!("{:?}", events.take(7).collect::<Vec<_>>().await),
            "[Init, InitApply(1), InitDone, Init, Init, InitApply(1), InitDone]"
        );
        assert_eq!(failures.get(), 1);
    }
}
