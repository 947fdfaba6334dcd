//! The plain rule: warning signs that need no training.

use super::features::Moment;

pub const FAULTS: &str = "faults";
pub const FLAPS: &str = "flaps";
/// So many short outages in one step are a fault.
const FLAPPING: f32 = 3.0;
/// Reallocated sectors, uncorrectable reads, pending sectors and sectors that fail offline.
const SMART_ERRORS: [&str; 4] = [
    "smart_5_raw",
    "smart_187_raw",
    "smart_197_raw",
    "smart_198_raw",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    /// Something is wrong already.
    Fault,
    /// A count of errors has risen, which may or may not mean anything.
    Errors,
}

/// The signals that the rule reads, with their places in the log.
pub struct Rule<'a>(Vec<(usize, &'a str)>);

impl<'a> Rule<'a> {
    pub fn on(signals: &'a [String]) -> Self {
        let is_read = |(_, name): &(usize, &str)| {
            [FAULTS, FLAPS].contains(name)
                || SMART_ERRORS.contains(name)
                || name.ends_with("errors")
        };
        let signals = signals.iter().map(String::as_str).enumerate();
        Self(signals.filter(is_read).collect())
    }

    pub fn signs(&self, moment: &Moment) -> impl Iterator<Item = (Sign, &'a str)> {
        self.0.iter().filter_map(|&(signal, name)| {
            let value = moment.value(signal)?;
            let (sign, shows) = match name {
                FAULTS => (Sign::Fault, value > 0.0),
                FLAPS => (Sign::Fault, moment.rise(signal) >= FLAPPING),
                _ => (Sign::Errors, moment.rise(signal) > 0.0),
            };
            shows.then_some((sign, name))
        })
    }
}
