//! A seeded trace, so that the simulator and the demo run with no file.

use std::f64::consts::TAU;
use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use super::series::Series;
use super::{DAY, FIVE_MINUTES, Options, Pod, Trace};
use crate::engine::model::{GIB, MIB, Resources};
use crate::sim::stream;

const STEPS_PER_DAY: usize = (DAY / FIVE_MINUTES) as usize;

#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub workloads: usize,
    pub days: usize,
}

impl Default for Size {
    /// Suits the `demo` fleet.
    fn default() -> Self {
        Self {
            workloads: 48,
            days: 6,
        }
    }
}

/// A larger size adds workloads and days, and leaves the others as they were.
pub fn generate(seed: u64, size: Size) -> Trace {
    let options = Options {
        seed,
        ..Options::default()
    };
    generate_with(seed, size, &options)
}

/// As [`generate`], with pods that restart as `options` say.
pub fn generate_with(seed: u64, size: Size, options: &Options) -> Trace {
    let pods = (0..size.workloads).flat_map(|index| pods_of(seed, index, size.days, options));
    Trace::new(
        FIVE_MINUTES,
        pods.collect(),
        Resources::new(8.0, 32.0 * GIB),
    )
}

/// How one replica of a workload behaves. CPU is in cores.
struct Profile {
    kind: &'static str,
    replicas: usize,
    trough: f64,
    peak: f64,
    peak_hour: f64,
    /// The higher, the shorter the daily peak.
    sharpness: i32,
    /// The chance, in each step, that a burst starts.
    burst_rate: f64,
    memory: f64,
}

impl Profile {
    fn draw(index: usize, rng: &mut Pcg64Mcg) -> Self {
        let peak = rng.random_range(0.8..2.6);
        let service = Self {
            kind: "web",
            replicas: rng.random_range(2..=4),
            trough: 0.15 * peak,
            peak: 0.7 * peak,
            peak_hour: rng.random_range(10.0..22.0),
            sharpness: 2,
            burst_rate: 0.0,
            memory: rng.random_range(0.4..2.5) * GIB,
        };
        let single = Self {
            replicas: 1,
            ..service
        };
        match index % 8 {
            0..=2 => service,
            3..=5 => Self {
                kind: "batch",
                trough: 0.05,
                peak: 1.5 * peak,
                peak_hour: rng.random_range(0.0..24.0),
                sharpness: 8,
                ..single
            },
            6 => Self {
                kind: "store",
                trough: 0.5 * peak,
                memory: 3.0 * single.memory,
                ..single
            },
            _ => Self {
                kind: "bursty",
                peak: single.trough,
                burst_rate: 0.015,
                ..single
            },
        }
    }

    fn daily_cpu(&self, step: usize) -> f64 {
        let phase = step as f64 / STEPS_PER_DAY as f64 - self.peak_hour / 24.0;
        let height = (0.5 + 0.5 * (TAU * phase).cos()).powi(self.sharpness);
        self.trough + (self.peak - self.trough) * height
    }

    /// Owners guess: some ask for a fraction of the mean use, others for double.
    fn requests(&self, rng: &mut Pcg64Mcg) -> Resources {
        let day = (0..STEPS_PER_DAY).map(|step| self.daily_cpu(step));
        let cpu = day.sum::<f64>() / STEPS_PER_DAY as f64 * rng.random_range(-1.2f64..0.8).exp();
        let memory = self.memory * rng.random_range(0.7..1.8);
        Resources::new(
            (cpu * 20.0).ceil().min(40.0) / 20.0,
            (memory / (64.0 * MIB)).ceil() * 64.0 * MIB,
        )
    }

    fn demand(&self, steps: usize, rng: &mut Pcg64Mcg) -> Vec<Resources> {
        let mut drift = 0.0;
        let mut burst_until = 0;
        let sample = |step| {
            drift = 0.8 * drift + 0.07 * rng.sample::<f64, _>(StandardNormal);
            if rng.random_bool(self.burst_rate) {
                burst_until = step + rng.random_range(2..10);
            }
            let burst = if step < burst_until { 2.0 } else { 0.0 };
            let usual = self.daily_cpu(step);
            let cpu = (usual + burst) * f64::exp(drift);
            let memory = self.memory * (0.8 + 0.2 * usual / self.peak + 0.1 * drift);
            Resources::new((cpu * 1e3).round() / 1e3, (memory / MIB).round() * MIB)
        };
        (0..steps).map(sample).collect()
    }
}

fn pods_of(seed: u64, index: usize, days: usize, options: &Options) -> Vec<Pod> {
    let mut rng = stream(seed, &format!("workload {index}"));
    let profile = Profile::draw(index, &mut rng);
    let requests = profile.requests(&mut rng);
    let workload: Arc<str> = format!("{}-{index}", profile.kind).into();
    let replica = |ordinal| {
        let name = format!("{workload}-{ordinal}");
        let series = Series {
            demand: profile.demand(days * STEPS_PER_DAY, &mut stream(seed, &name)),
            name: name.into(),
            start: 0,
            sizes: Vec::new(),
        };
        series.restarting(&workload, options, |_| requests)
    };
    (0..profile.replicas).flat_map(replica).collect()
}
