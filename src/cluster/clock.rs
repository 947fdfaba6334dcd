//! Wall time as engine time.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::engine::model::Seconds;

/// Engine time is Unix time multiplied by the time scale, so all processes agree on it.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub scale: f64,
}

impl Clock {
    pub fn now(self) -> Seconds {
        self.at(Timestamp::now())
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
