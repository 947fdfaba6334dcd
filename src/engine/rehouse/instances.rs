//! Random cases, as the paper names no fleet.

use rand::{Rng, RngExt};

use super::{Burden, Guest, Host, Rehousing};
use crate::engine::model::{GIB, PowerModel, Resources};

impl Rehousing {
    /// Hosts of 8 to 32 cores, a third of them asleep, and guests of which a fifth have rules.
    pub fn random(guests: usize, hosts: usize, rng: &mut impl Rng) -> Self {
        let mut hosts: Vec<_> = (0..hosts).map(|_| host(rng)).collect();
        hosts.sort_by(|a, b| a.watts_per_core().total_cmp(&b.watts_per_core()));
        let guest = |_| {
            let allowed = if rng.random_bool(0.2) { 0.6 } else { 1.0 };
            let cpu = rng.random_range(0.25..3.0);
            Guest {
                burden: burden(
                    Resources::new(cpu, cpu * rng.random_range(1.0..5.0) * GIB),
                    rng,
                ),
                hosts: (0..hosts.len())
                    .filter(|_| rng.random_bool(allowed))
                    .collect(),
            }
        };
        let guests = (0..guests).map(guest).collect();
        Self { hosts, guests }
    }
}

fn host(rng: &mut impl Rng) -> Host {
    let cores = f64::from(8 << rng.random_range(0..3));
    let size = Resources::new(cores, 4.0 * cores * GIB);
    let (idle, rise) = (
        cores * rng.random_range(3.0..7.0),
        cores * rng.random_range(4.0..10.0),
    );
    let is_on = rng.random_bool(2.0 / 3.0);
    let share = if is_on {
        rng.random_range(0.35..0.7)
    } else {
        0.0
    };
    Host {
        burden: burden(size * share, rng),
        allocatable: size,
        limit: size,
        free_slots: 30,
        power: PowerModel::Cubic {
            idle,
            max: idle + rise,
        },
        is_on,
    }
}

fn burden(usual: Resources, rng: &mut impl Rng) -> Burden {
    Burden {
        request: usual * rng.random_range(0.6..1.3),
        usual,
        peak: usual * rng.random_range(1.0..1.4),
    }
}
