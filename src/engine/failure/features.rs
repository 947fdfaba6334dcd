//! What a model sees of a machine: each signal's level, how it has moved, and whether others' have.
//!
//! Nothing here depends on the date, or on any row after the one that is judged.

use super::company::Company;
use super::log::Machine;
use crate::engine::model::Seconds;

/// Look-backs are counted in steps, of which a horizon has this many.
pub const STEPS_A_HORIZON: f64 = 7.0;
pub const STEPS_BACK: usize = 28;
const CHANGES_OVER: [usize; 3] = [1, 3, 7];
const RESTLESSNESS_OVER: [usize; 2] = [7, STEPS_BACK];
pub const FEATURES_A_SIGNAL: usize = 2 + CHANGES_OVER.len() + RESTLESSNESS_OVER.len();

/// One row of a machine, with the rows that stand for each step before it.
pub struct Moment<'a> {
    machine: &'a Machine,
    /// Newest first. It ends where the machine's rows do.
    rows: Vec<usize>,
}

impl<'a> Moment<'a> {
    pub fn new(machine: &'a Machine, row: usize, horizon: Seconds) -> Self {
        let (times, step) = (&machine.times, horizon / STEPS_A_HORIZON);
        let mut rows = Vec::with_capacity(STEPS_BACK + 1);
        rows.push(row);
        let mut at = row;
        while rows.len() <= STEPS_BACK && at > 0 {
            // Rows come at uneven times, so one that is a little too young will do.
            let latest = times[row] - (rows.len() as f64 - 0.25) * step;
            at = times[..=at]
                .partition_point(|&it| it <= latest)
                .saturating_sub(1);
            rows.push(at);
        }
        Self { machine, rows }
    }

    /// The signal's values, newest first, where it has any.
    fn values(&self, signal: usize) -> impl Iterator<Item = f32> {
        (self.rows.iter()).filter_map(move |&row| self.machine.value(signal, row))
    }

    /// How far the signal has risen over the last step.
    pub fn rise(&self, signal: usize) -> f32 {
        let mut values = self.values(signal);
        let pair = values.next().zip(values.next());
        pair.map_or(0.0, |(now, before)| now - before)
    }

    pub fn value(&self, signal: usize) -> Option<f32> {
        self.machine.value(signal, self.rows[0])
    }

    /// For how many steps the signal has kept its value.
    pub fn stillness(&self, signal: usize) -> Option<usize> {
        let mut values = self.values(signal);
        let now = values.next()?;
        Some(values.take_while(|&it| it == now).count())
    }

    /// Whether the signal had values, and now has none.
    pub fn has_lost(&self, signal: usize) -> bool {
        self.value(signal).is_none() && self.values(signal).next().is_some()
    }

    /// [`FEATURES_A_SIGNAL`] for each of the signals. What is unknown is NaN.
    pub fn features(&self, signals: &[usize], company: &Company) -> Vec<f32> {
        let mut features = Vec::with_capacity(signals.len() * FEATURES_A_SIGNAL);
        let mut past = Vec::with_capacity(self.rows.len());
        for &signal in signals {
            past.clear();
            past.extend(self.values(signal));
            features.push(past.first().copied().unwrap_or(f32::NAN));
            let known =
                |steps: usize| Some(steps.min(past.len().checked_sub(1)?)).filter(|&it| it > 0);
            let change = |steps| past[0] - past[steps];
            let restlessness = |steps: usize| {
                let changes = past[..=steps].windows(2).filter(|it| it[0] != it[1]);
                changes.count() as f32 / steps as f32
            };
            features.extend(CHANGES_OVER.map(|it| known(it).map_or(f32::NAN, change)));
            features.extend(RESTLESSNESS_OVER.map(|it| known(it).map_or(f32::NAN, restlessness)));
            let alike = self
                .stillness(signal)
                .and_then(|it| company.share(signal, it));
            features.push(alike.unwrap_or(f32::NAN));
        }
        features
    }
}
