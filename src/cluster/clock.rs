//! The cluster's time, as engine time.
//!
//! It is counted on the monotonic clock and set by the API server's, which stamps the objects that
//! it is compared with. A step of this machine's clock would otherwise end cool-downs, keep old
//! samples fresh, shift history and charge running shards for time that never passed.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::Context;
use k8s_openapi::jiff::fmt::rfc2822::DateTimeParser;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::Client;
use parking_lot::RwLock;

use crate::engine::model::Seconds;

const CHECK_EVERY: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(2);
/// A `Date` header is cut to the second. A difference beyond that and this sets the clock.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

/// The time that it was at an instant.
static SETTING: LazyLock<RwLock<(Timestamp, Instant)>> =
    LazyLock::new(|| RwLock::new((Timestamp::now(), Instant::now())));

/// Engine time is Unix time multiplied by the time scale, so all processes agree on it.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub scale: f64,
}

impl Clock {
    pub fn now(self) -> Seconds {
        self.at(time())
    }

    pub fn at(self, time: Timestamp) -> Seconds {
        time.as_duration().as_secs_f64() * self.scale
    }

    pub fn timestamp(self, at: Seconds) -> Timestamp {
        Timestamp::from_microsecond((at / self.scale * 1e6) as i64).unwrap_or_default()
    }

    pub fn span(self, wall: Duration) -> Seconds {
        wall.as_secs_f64() * self.scale
    }
}

pub fn time() -> Timestamp {
    let (time, instant) = *SETTING.read();
    time.saturating_add(instant.elapsed()).unwrap_or(time)
}

/// Runs for ever.
pub async fn keep_set(client: Client) -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(CHECK_EVERY).await;
        set(&client).await;
    }
}

/// Without an answer, the clock runs on as it is.
pub async fn set(client: &Client) {
    let asked = time();
    let Ok(Ok(date)) = tokio::time::timeout(PATIENCE, date(client)).await else {
        return;
    };
    if is_off(asked, time(), date) {
        let seconds = date.duration_since(asked).as_secs();
        tracing::warn!(
            seconds,
            "the clock differs from the API server's; going by the API server's"
        );
        let middle = date.saturating_add(Duration::from_millis(500));
        *SETTING.write() = (middle.unwrap_or(date), Instant::now());
    }
}

async fn date(client: &Client) -> anyhow::Result<Timestamp> {
    let request = hyper::Request::get("/version").body(kube::client::Body::empty())?;
    let response = client.send(request).await?;
    let date = response.headers().get("date").context("no date")?;
    Ok(DateTimeParser::new().parse_timestamp(date)?)
}

/// Whether the answer cannot have been dated between the question and its arrival.
fn is_off(asked: Timestamp, answered: Timestamp, date: Timestamp) -> bool {
    asked.duration_since(date) > TOLERANCE + SignedDuration::from_secs(1)
        || date.duration_since(answered) > TOLERANCE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_answer_does_not_set_the_clock() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let sets = [96, 97, 100, 130, 132, 133].map(|date| is_off(at(100), at(130), at(date)));
        assert_eq!(sets, [true, false, false, false, false, true]);
    }
}
