//! A week of usage per workload, and estimates where there is none.

mod backfill;
mod calendar;
mod gauge;
mod series;
mod similar;
mod workloads;

pub use calendar::{BUCKET, Calendar, DAY, WEEK, slot_of};
pub use gauge::{Gauge, Sample};
pub use series::{Learned, Series};
pub use workloads::{SavedWorkload, WorkloadId, Workloads};
