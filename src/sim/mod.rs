//! Replays a usage trace on a simulated cluster.

pub mod compare;
pub mod fleet;
pub mod incidents;
pub mod moves;
pub mod policy;
pub mod report;
pub mod sizing;
pub mod trace;
pub mod world;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

/// A random stream of its own for each name, so that no draw depends on what else a trace holds.
fn stream(seed: u64, name: &str) -> Pcg64Mcg {
    let name = u64::from(crc32fast::hash(name.as_bytes()));
    Pcg64Mcg::seed_from_u64(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ name)
}
