//! A machine's power draw as a function of its CPU load.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PowerModel {
    /// Watts at 0, 10, … 100% load, as SPECpower publishes them, and linear between.
    Table([f64; 11]),
    /// `idle + (max − idle)·load³` watts.
    Cubic { idle: f64, max: f64 },
}

impl PowerModel {
    /// For a machine of which only the size is known.
    pub fn typical(cores: f64) -> Self {
        Self::Cubic {
            idle: 5.0 * cores,
            max: 12.0 * cores,
        }
    }

    /// What full load costs: only the rise above idle, on a machine that is on anyway.
    pub fn watts_to_fill(&self, is_on: bool) -> f64 {
        self.watts(1.0) - if is_on { self.watts(0.0) } else { 0.0 }
    }

    pub fn watts(&self, cpu_utilization: f64) -> f64 {
        let load = cpu_utilization.clamp(0.0, 1.0);
        match self {
            Self::Table(watts) => {
                let below = ((load * 10.0) as usize).min(9);
                watts[below] + (watts[below + 1] - watts[below]) * (load * 10.0 - below as f64)
            }
            Self::Cubic { idle, max } => idle + (max - idle) * load.powi(3),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::PowerModel;

    #[test]
    fn cubic_model_matches_the_worked_example() {
        let model = PowerModel::Cubic {
            idle: 86.0,
            max: 117.0,
        };
        assert_eq!(model.watts(0.5), 89.875);
    }

    #[test]
    fn table_interpolates_and_saturates() {
        let model = PowerModel::Table([
            86.0, 89.4, 92.6, 96.0, 99.5, 102.0, 106.0, 108.0, 112.0, 114.0, 117.0,
        ]);
        assert_eq!(model.watts(0.0), 86.0);
        assert!((model.watts(0.55) - 104.0).abs() < 1e-9);
        assert_eq!(model.watts(1.7), 117.0);
    }
}
