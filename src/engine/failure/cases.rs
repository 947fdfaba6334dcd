//! Rows of a log as labelled cases.

use rand::{Rng, RngExt};

use super::calibration::Judged;
use super::company::{Companies, Company};
use super::features::Moment;
use super::log::{Log, Machine};
use crate::engine::model::Seconds;

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub machine: &'a Machine,
    company: &'a Company,
    /// The machine's place in the log.
    pub number: u32,
    pub row: u32,
    /// The time of the failure that follows within the horizon.
    pub failure: Option<Seconds>,
    /// How many cases it stands for.
    pub weight: f32,
}

impl<'a> Case<'a> {
    /// Every row whose horizon lies within the log, but for those written as their machine failed.
    pub fn all(log: &'a Log, companies: &'a Companies, horizon: Seconds) -> Vec<Self> {
        let end = log.span().map_or(0.0, |[_, end]| end);
        let mut cases = Vec::with_capacity(log.rows());
        for (machine, number) in log.machines.values().zip(0..) {
            for (&time, row) in machine.times.iter().zip(0..) {
                let next = machine.failures.iter().copied().find(|&it| it >= time);
                if time + horizon <= end && next != Some(time) {
                    cases.push(Self {
                        machine,
                        company: companies.at(time),
                        number,
                        row,
                        failure: next.filter(|&it| it <= time + horizon),
                        weight: 1.0,
                    });
                }
            }
        }
        cases
    }

    pub fn time(&self) -> Seconds {
        self.machine.times[self.row as usize]
    }

    pub fn fails(&self) -> bool {
        self.failure.is_some()
    }

    pub fn judged(&self, score: f64) -> Judged {
        Judged {
            score,
            fails: self.fails(),
            weight: self.weight.into(),
        }
    }

    pub fn features(&self, signals: &[usize], horizon: Seconds) -> Vec<f32> {
        self.moment(horizon).features(signals, self.company)
    }

    pub fn moment(&self, horizon: Seconds) -> Moment<'a> {
        Moment::new(self.machine, self.row as usize, horizon)
    }
}

/// About `most` at most of each class, weighted to stand for all.
pub fn thin<'a>(cases: &[Case<'a>], most: usize, rng: &mut impl Rng) -> Vec<Case<'a>> {
    let failing = cases.iter().filter(|it| it.fails()).count();
    let shares =
        [cases.len() - failing, failing].map(|count| (most as f32 / count as f32).min(1.0));
    let keep = |case: &Case<'a>| {
        let share = shares[usize::from(case.fails())];
        let weight = case.weight / share;
        (rng.random::<f32>() < share).then_some(Case { weight, ..*case })
    };
    cases.iter().filter_map(keep).collect()
}

/// The times of the first and the last.
pub fn span(cases: &[Case]) -> [Seconds; 2] {
    let times = || cases.iter().map(Case::time);
    [
        times().fold(f64::MAX, f64::min),
        times().fold(f64::MIN, f64::max),
    ]
}

/// How many different failures the cases come before.
pub fn failures(cases: &[Case]) -> usize {
    let events = (cases.iter()).filter_map(|it| Some((it.number, it.failure?.to_bits())));
    events.collect::<foldhash::HashSet<_>>().len()
}

/// The signals that take more than one value in the cases, in order of name.
pub fn varying_signals(log: &Log, cases: &[Case]) -> Vec<usize> {
    let varies = |&signal: &usize| {
        let mut values = (cases.iter()).filter_map(|it| it.machine.value(signal, it.row as usize));
        values
            .next()
            .is_some_and(|first| values.any(|it| it != first))
    };
    let mut signals: Vec<_> = (0..log.signals.len()).filter(varies).collect();
    signals.sort_by_key(|&it| &log.signals[it]);
    signals
}
