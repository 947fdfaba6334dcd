//! Machines' signals over time, and their failures: what models learn from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::model::Seconds;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub signals: Vec<String>,
    pub machines: BTreeMap<String, Machine>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// Of its rows, ascending.
    pub times: Vec<Seconds>,
    /// For each signal, its value in each row, or NaN. A column may end early, or be absent.
    columns: Vec<Vec<f32>>,
    /// Ascending.
    pub failures: Vec<Seconds>,
}

impl Log {
    /// The signal's place, which it is given if it has none.
    pub fn signal(&mut self, name: &str) -> usize {
        self.find(name).unwrap_or_else(|| {
            self.signals.push(name.into());
            self.signals.len() - 1
        })
    }

    pub fn find(&self, signal: &str) -> Option<usize> {
        self.signals.iter().position(|it| it == signal)
    }

    pub fn rows(&self) -> usize {
        self.machines.values().map(|it| it.times.len()).sum()
    }

    pub fn failures(&self) -> usize {
        self.machines.values().map(|it| it.failures.len()).sum()
    }

    /// From its first row to its last row or failure.
    pub fn span(&self) -> Option<[Seconds; 2]> {
        let machines = || self.machines.values();
        let firsts = machines().filter_map(|it| it.times.first());
        let lasts = machines().flat_map(|it| it.times.last().into_iter().chain(it.failures.last()));
        Some([
            firsts.copied().reduce(f64::min)?,
            lasts.copied().reduce(f64::max)?,
        ])
    }

    pub fn forget_before(&mut self, time: Seconds) {
        self.machines.retain(|_, machine| {
            let old = machine.times.partition_point(|&it| it < time);
            machine.times.drain(..old);
            for column in &mut machine.columns {
                column.drain(..old.min(column.len()));
            }
            machine.failures.retain(|&it| it >= time);
            !machine.times.is_empty()
        });
    }
}

impl Machine {
    /// Adds a row of values, each with its signal's place.
    pub fn push(&mut self, time: Seconds, values: impl IntoIterator<Item = (usize, f32)>) {
        for (signal, value) in values.into_iter().filter(|(_, it)| it.is_finite()) {
            (self.columns).resize_with(self.columns.len().max(signal + 1), Vec::new);
            self.columns[signal].resize(self.times.len(), f32::NAN);
            self.columns[signal].push(value);
        }
        self.times.push(time);
    }

    pub(super) fn pop(&mut self) {
        self.times.pop();
        for column in &mut self.columns {
            column.truncate(self.times.len());
        }
    }

    /// Puts rows that were pushed in any order in order of time. Of rows at one time, the last stays.
    pub fn sort(&mut self) {
        self.failures.sort_by(f64::total_cmp);
        self.failures.dedup();
        if self.times.is_sorted_by(|a, b| a < b) {
            return;
        }
        let mut rows: Vec<_> = (0..self.times.len()).rev().collect();
        rows.sort_by(|&a, &b| self.times[a].total_cmp(&self.times[b]));
        rows.dedup_by_key(|row| self.times[*row]);
        let unsorted = std::mem::take(self);
        for row in rows {
            let signals = 0..unsorted.columns.len();
            let values = signals.filter_map(|it| Some((it, unsorted.value(it, row)?)));
            self.push(unsorted.times[row], values);
        }
        self.failures = unsorted.failures;
    }

    fn column(&self, signal: usize) -> &[f32] {
        self.columns.get(signal).map_or(&[], Vec::as_slice)
    }

    pub fn value(&self, signal: usize, row: usize) -> Option<f32> {
        (self.column(signal).get(row).copied()).filter(|it| !it.is_nan())
    }
}
