//! The rules by which the literature calls a host overloaded, from its CPU utilisation.

/// With too short a history, the adaptive rules fall back to this threshold.
const FALLBACK: f64 = 0.7;
const LEAST_SAMPLES: usize = 12;
const REGRESSED_OVER: usize = 10;
const ATEA_GROUPS: usize = 5;

/// Each holds its safety parameter.
pub enum Detector {
    Threshold(f64),
    /// Median absolute deviation.
    Mad(f64),
    /// Interquartile range.
    Iqr(f64),
    /// A line through the last ten samples, read one step ahead.
    Regression(f64),
    /// Three thresholds that adapt to the spread of five k-means centres of the history.
    Atea(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub is_overloaded: bool,
    /// Whether it is worth trying to empty.
    pub is_underloaded: bool,
    /// Whether a VM may be moved there, if this is how the VM would leave it.
    pub is_light: bool,
}

impl Detector {
    /// `history` ends with the present utilisation.
    pub fn judge(&self, history: &[f64]) -> Verdict {
        let now = history.last().copied().unwrap_or(0.0);
        let adapted = |spread: fn(&[f64]) -> f64, safety: f64| match history.len() {
            ..LEAST_SAMPLES => FALLBACK,
            _ => 1.0 - safety * spread(history),
        };
        let is_overloaded = match *self {
            Self::Threshold(threshold) => now > threshold,
            Self::Mad(safety) => now > adapted(mad, safety),
            Self::Iqr(safety) => now > adapted(iqr, safety),
            Self::Regression(safety) => match history.last_chunk() {
                Some(recent) => safety * extrapolate(recent) >= 1.0,
                None => now > FALLBACK,
            },
            Self::Atea(safety) => {
                let high = adapted(|history| mad(&centres(history)), safety);
                return Verdict {
                    is_overloaded: now >= high,
                    is_underloaded: now < 0.5 * high,
                    is_light: now < 0.9 * high,
                };
            }
        };
        Verdict {
            is_overloaded,
            is_underloaded: !is_overloaded,
            is_light: !is_overloaded,
        }
    }
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = sorted(values);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

pub fn mad(values: &[f64]) -> f64 {
    let middle = median(values.iter().copied());
    median(values.iter().map(|value| (value - middle).abs()))
}

pub fn iqr(values: &[f64]) -> f64 {
    let values = sorted(values.iter().copied());
    let at = |share: f64| values[(share * (values.len() + 1) as f64).round() as usize - 1];
    at(0.75) - at(0.25)
}

/// By least squares.
pub fn extrapolate(values: &[f64; REGRESSED_OVER]) -> f64 {
    let count = REGRESSED_OVER as f64;
    let offsets = (0..REGRESSED_OVER).map(|at| at as f64 - (count - 1.0) / 2.0);
    let rise: f64 = offsets.clone().zip(values).map(|(x, y)| x * y).sum();
    let slope = rise / offsets.map(|x| x * x).sum::<f64>();
    values.iter().sum::<f64>() / count + slope * (count + 1.0) / 2.0
}

/// Lloyd's k-means on a line, where each group is a run of the sorted values.
pub fn centres(values: &[f64]) -> Vec<f64> {
    let values = sorted(values.iter().copied());
    let mean = |group: &[f64]| group.iter().sum::<f64>() / group.len() as f64;
    let mut centres: Vec<_> =
        (values.chunks(values.len().div_ceil(ATEA_GROUPS)).map(mean)).collect();
    for _ in 0..values.len() {
        let group = |value: f64| {
            centres
                .windows(2)
                .filter(|it| value > it[0].midpoint(it[1]))
                .count()
        };
        let moved: Vec<_> = values
            .chunk_by(|&a, &b| group(a) == group(b))
            .map(mean)
            .collect();
        if std::mem::replace(&mut centres, moved) == centres {
            break;
        }
    }
    centres
}
