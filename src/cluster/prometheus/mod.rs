//! Usage from Prometheus: the present for `serve`, and the past for its backfill and for `record`.

mod backfill;
mod client;
mod names;
mod past;
mod poll;
mod record;
mod signals;

pub use client::Prometheus;
pub use poll::follow;
pub use record::{Recorded, record};
pub use signals::read_signals;
