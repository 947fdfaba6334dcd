//! How many other machines' signals have been still for as long as one machine's.
//!
//! One whose readings freeze alone has likely died. Many that freeze together share a rack or a
//! collector, and mostly come back.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::features::{Moment, STEPS_A_HORIZON, STEPS_BACK};
use super::log::{Log, Machine};
use crate::engine::model::Seconds;

/// For each signal, the machines by the steps for which it has been still.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Company(Vec<[u32; STEPS_BACK + 1]>);

pub static NO_COMPANY: Company = Company(Vec::new());

impl Company {
    pub fn add(&mut self, moment: &Moment, signals: usize) {
        self.0.resize(self.0.len().max(signals), Default::default());
        for (signal, counts) in self.0.iter_mut().enumerate() {
            moment
                .stillness(signal)
                .into_iter()
                .for_each(|it| counts[it] += 1);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn share(&self, signal: usize, stillness: usize) -> Option<f32> {
        let counts = self.0.get(signal)?;
        Some(counts[stillness] as f32 / counts.iter().sum::<u32>() as f32)
    }
}

/// The company of each step of a log.
pub struct Companies {
    start: Seconds,
    step: Seconds,
    /// By the number of the step with which their rows end.
    by_step: BTreeMap<i64, Company>,
}

impl Companies {
    pub fn of(log: &Log, horizon: Seconds) -> Self {
        let (start, step) = (
            log.span().map_or(0.0, |it| it[0]),
            horizon / STEPS_A_HORIZON,
        );
        let mut rows = BTreeMap::<i64, Vec<(&Machine, usize)>>::new();
        for machine in log.machines.values() {
            for (row, time) in machine.times.iter().enumerate() {
                let number = ((time - start) / step).ceil() as i64;
                rows.entry(number).or_default().push((machine, row));
            }
        }
        let count = |(number, rows): (i64, Vec<_>)| {
            let mut company = Company::default();
            for (machine, row) in rows {
                company.add(&Moment::new(machine, row, horizon), log.signals.len());
            }
            (number, company)
        };
        let by_step = rows.into_par_iter().map(count).collect();
        Self {
            start,
            step,
            by_step,
        }
    }

    /// Of the last step that had ended by then.
    pub fn at(&self, time: Seconds) -> &Company {
        let ended = ..=((time - self.start) / self.step).floor() as i64;
        (self.by_step.range(ended).next_back()).map_or(&NO_COMPANY, |it| it.1)
    }
}
