//! What the models see of the past at one moment.
//!
//! Amounts become distances from the last value, in units of the series' own spread, so
//! that one model serves nodes of every size and load.

use std::array;
use std::f32::consts::TAU;

use super::usage::{Usage, highest, last, lowest, mean, quantile};
use super::{HOUR, Prediction};
use crate::engine::history::{DAY, WEEK};
use crate::engine::model::Resource;

/// How many buckets the networks see one by one.
pub const LAGS: usize = 2 * HOUR;
/// The resource that is forecast, the other one, network and disk.
pub const CHANNELS: usize = 4;
/// What the granular network's rules speak of.
pub const LEVELS: [&str; 3] = ["CPU", "memory", "network"];
pub const CONTEXT: usize = LAGS + SUMMARIES + 2 + 2 * CYCLES.len();
/// The time of day is given as waves with this many cycles a day.
const CYCLES: [usize; 5] = [1, 2, 3, 4, 24];
const SUMMARIES: usize = 26;
/// The span of the summaries, and of the range that a level lies in.
const RECENT: usize = 6 * HOUR;
/// A series that has been flat may still move by this share of its load.
const LEAST_SPREAD: f32 = 1e-3;
/// The spread of a series of zeros: a millionth of a core.
const TINY: f32 = 1e-6;

pub struct Inputs {
    pub last: f32,
    /// The unit of `lags` and `context`, and of the networks' answers.
    pub spread: f32,
    /// Oldest first.
    pub lags: [[f32; CHANNELS]; LAGS],
    pub context: [f32; CONTEXT],
    pub levels: [f32; LEVELS.len()],
    /// In the order of `Model::ALL`.
    pub rules: [Prediction; 5],
}

/// The coming hour as it went on an earlier day.
#[derive(Clone, Copy)]
struct SameTime {
    /// The mean of the half hour before it.
    before: f32,
    /// The peak of the hour before it.
    peak_before: f32,
    step: f32,
    next: f32,
    peak: f32,
}

impl SameTime {
    fn on(past: &[f32], days_ago: usize) -> Option<Self> {
        let (before, after) = past.split_at(past.len().checked_sub(days_ago * DAY)?);
        let latest = before.last()?;
        Some(Self {
            before: mean(last(before, HOUR / 2)),
            peak_before: highest(last(before, HOUR)),
            step: after[0] - latest,
            next: after[0],
            peak: highest(&after[..HOUR]),
        })
    }
}

impl Inputs {
    /// For a forecast at the start of bucket `origin`, which must have a bucket before it.
    pub fn new(usage: &Usage, resource: Resource, origin: usize) -> Self {
        let [cpu, memory, network, disk] = [
            &usage.load.cpu,
            &usage.load.memory,
            &usage.network,
            &usage.disk,
        ]
        .map(|channel| usage.past(channel, origin));
        let (past, other) = match resource {
            Resource::Cpu => (cpu, memory),
            Resource::Memory => (memory, cpu),
        };
        let (now, hour) = (past[past.len() - 1], last(past, HOUR));
        let days: Vec<_> = (1..WEEK / DAY)
            .map_while(|ago| SameTime::on(past, ago))
            .collect();
        let summaries = summaries(past, &days);
        let spread = 0.5 * (spread_of(past) + mean(&summaries.map(f32::abs)));

        let own = lags(past, spread);
        let [other, network_lags, disk] = [other, network, disk].map(|it| lags(it, spread_of(it)));
        let noisiness = (spread / mean(last(past, RECENT)).max(spread)).ln() / LEAST_SPREAD.ln();
        let general = [1.0, noisiness.min(1.0)];
        let mut context = (own.into_iter())
            .chain(summaries.map(|it| it / spread))
            .chain(general)
            .chain(CYCLES.into_iter().flat_map(|cycles| {
                let angle = TAU * (origin * cycles % DAY) as f32 / DAY as f32;
                [angle.sin(), angle.cos()].map(|wave| 0.5 * wave)
            }));

        let flat = |value| Prediction {
            next: value,
            peak: value,
        };
        let recent_max = flat(highest(hour));
        let yesterday = days.first().map_or(recent_max, |day| Prediction {
            next: day.next,
            peak: day.peak,
        });
        Self {
            last: now,
            spread,
            lags: array::from_fn(|lag| [own[lag], other[lag], network_lags[lag], disk[lag]]),
            context: array::from_fn(|_| context.next().unwrap_or(0.0)),
            levels: [cpu, memory, network].map(|it| level(it, it.last().copied().unwrap_or(0.0))),
            rules: [
                flat(now),
                flat(mean(hour)),
                recent_max,
                yesterday,
                week_ago(past).unwrap_or(yesterday),
            ],
        }
    }
}

/// A week's ring has already lost the first bucket of that hour, to the open one.
fn week_ago(past: &[f32]) -> Option<Prediction> {
    let hour = &past[past.len().checked_sub(WEEK - 1)?..][..HOUR - 1];
    Some(Prediction {
        next: hour[0],
        peak: highest(hour),
    })
}

/// Where `value` lies in the range of the last six hours: 0 at its bottom and 1 at its top.
pub fn level(past: &[f32], value: f32) -> f32 {
    let (low, high) = (lowest(last(past, RECENT)), highest(last(past, RECENT)));
    match high > low {
        true => (value - low) / (high - low),
        false => 0.5,
    }
}

/// Differences from the last value, or between past values. One that is unknown is zero.
fn summaries(past: &[f32], days: &[SameTime]) -> [f32; SUMMARIES] {
    let (now, hour, recent) = (past[past.len() - 1], last(past, HOUR), last(past, RECENT));
    // Newest first.
    let hourly = |of: fn(&[f32]) -> f32| last(past, DAY).rchunks(HOUR).map(of).collect::<Vec<_>>();
    let (all_peaks, all_rises) = (hourly(highest), hourly(|hour| highest(hour) - mean(hour)));
    let [peaks, rises] = [&all_peaks, &all_rises].map(|it| &it[..recent.len().div_ceil(HOUR)]);
    let daily = |of: &dyn Fn(&SameTime) -> f32| days.iter().map(of).collect::<Vec<_>>();
    let day_peaks = daily(&|day| day.peak - now);
    let day_rises = daily(&|day| day.peak - day.before);
    let yesterday = |values: &[f32]| values.first().copied().unwrap_or(0.0);
    [
        quantile(hour, 0.5) - now,
        lowest(hour) - now,
        highest(last(past, 3)) - now,
        highest(last(past, HOUR / 2)) - now,
        highest(hour) - now,
        highest(last(past, LAGS)) - now,
        mean(recent) - now,
        mean(peaks) - now,
        quantile(peaks, 0.5) - now,
        lowest(peaks) - now,
        quantile(rises, 0.5),
        quantile(recent, 0.9) - now,
        quantile(last(past, LAGS), 0.85) - now,
        quantile(&all_peaks, 0.5) - now,
        quantile(&all_rises, 0.5),
        mean(last(past, DAY)) - now,
        yesterday(&day_peaks),
        mean(&day_peaks),
        quantile(&day_peaks, 0.5),
        yesterday(&day_rises),
        mean(&day_rises),
        quantile(&day_rises, 0.5),
        mean(&daily(&|day| day.peak - day.peak_before)),
        quantile(&daily(&|day| day.step), 0.5),
        quantile(&daily(&|day| day.next - day.before), 0.5),
        day_peaks.last().copied().unwrap_or(0.0),
    ]
}

/// How far the last two hours lie from the last value, on average.
fn spread_of(past: &[f32]) -> f32 {
    let (now, window) = (past.last().copied().unwrap_or(0.0), last(past, LAGS));
    let distance: f32 = window.iter().map(|value| (value - now).abs()).sum();
    (distance / LAGS as f32 + LEAST_SPREAD * now).max(TINY)
}

/// The first value stands for those before it.
fn lags(past: &[f32], spread: f32) -> [f32; LAGS] {
    let Some(now) = past.last() else {
        return [0.0; LAGS];
    };
    array::from_fn(|lag| (past[(past.len() + lag).saturating_sub(LAGS)] - now) / spread)
}
