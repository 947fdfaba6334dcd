//! Improves a plan by lifting a few guests and putting them back, under simulated annealing.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};

use super::layout::Layout;
use super::{Plan, WATTS_UNHOUSED};

const ROUNDS_A_GUEST: usize = 1000;
const MOST_ROUNDS: usize = 60_000;
const MOST_HOSTS_CLEARED: usize = 3;
const MOST_LIFTED: usize = 12;
/// How many hosts are asked, beside those that were cleared.
const OTHER_HOSTS: usize = 6;
/// The chance that the first guest goes anywhere. No guest alone finds a sleeping host worth waking.
const WANDERING: f64 = 0.3;
/// At the start, a plan may get worse by about this share of a guest's mean cost.
const FIRST_HEAT: f64 = 0.1;

/// The result is never worse than `layout`.
pub fn improve(mut layout: Layout, rng: &mut impl Rng) -> Plan {
    let (guests, mut best) = (layout.homes.len(), layout.plan());
    let rounds = MOST_ROUNDS.min(ROUNDS_A_GUEST * guests);
    // A large plan has too few rounds for each guest to cool down again.
    let effort = rounds as f64 / (ROUNDS_A_GUEST * guests) as f64;
    let first_heat = FIRST_HEAT * effort * (best.cost % WATTS_UNHOUSED) / guests as f64;
    let mut cost = best.cost;
    for round in 0..rounds {
        let heat = first_heat * (1.0 - round as f64 / rounds as f64).powi(2);
        cost += rebuild(&mut layout, -heat * rng.random::<f64>().ln(), rng);
        if cost < best.cost - 1e-6 {
            best.hosts.clone_from(&layout.homes);
            best.cost = cost;
        }
    }
    best
}

/// Returns the change in cost, which is kept only if it is below `allowance`.
fn rebuild(layout: &mut Layout, allowance: f64, rng: &mut impl Rng) -> f64 {
    let guests = &layout.problem.guests;
    let (mut lifted, mut cleared) = (Vec::new(), Vec::new());
    for _ in 0..rng.random_range(1..=MOST_HOSTS_CLEARED) {
        let guest = rng.random_range(0..guests.len());
        // A guest with no host makes room on one that it may have.
        let host = layout.homes[guest].or_else(|| guests[guest].hosts.choose(rng).copied());
        lifted.push(guest);
        lifted.extend(host.iter().flat_map(|&it| layout.guests_of(it)));
        cleared.extend(host);
    }
    lifted.sort_unstable();
    lifted.dedup();
    lifted.shuffle(rng);
    lifted.truncate(MOST_LIFTED);

    let before: Vec<_> = lifted.iter().map(|&it| layout.homes[it]).collect();
    let mut change = -lifted.iter().map(|&it| layout.lift(it)).sum::<f64>();
    let mut wanders = rng.random_bool(WANDERING);
    for &guest in &lifted {
        let allowed = &guests[guest].hosts;
        let others = [(); OTHER_HOSTS].map(|()| allowed.choose(rng).copied());
        let others = others.into_iter().flatten();
        let familiar = cleared
            .iter()
            .copied()
            .filter(|it| allowed.binary_search(it).is_ok());
        change += match std::mem::take(&mut wanders) {
            true => layout.put_cheapest(guest, others.take(1)),
            false => layout.put_cheapest(guest, familiar.chain(others)),
        };
        cleared.extend(layout.homes[guest].filter(|it| !cleared.contains(it)));
    }
    if change < allowance {
        return change;
    }
    for &guest in &lifted {
        layout.lift(guest);
    }
    for (&guest, host) in lifted.iter().zip(before) {
        host.iter().for_each(|&host| layout.put(guest, host));
    }
    0.0
}
