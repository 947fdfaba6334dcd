use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;

/// Checks every hard rule, and works out the cost with no help from `Layout`.
fn recount(problem: &Rehousing, homes: &[Option<usize>]) -> Option<f64> {
    let mut cost = WATTS_UNHOUSED * homes.iter().filter(|it| it.is_none()).count() as f64;
    for (at, host) in problem.hosts.iter().enumerate() {
        let guests = problem.guests.iter().zip(homes);
        let guests: Vec<_> = guests
            .filter(|it| *it.1 == Some(at))
            .map(|it| it.0)
            .collect();
        let burden = guests
            .iter()
            .fold(host.burden, |sum, it| sum.plus(&it.burden));
        let is_legal = guests.len() <= host.free_slots
            && guests.iter().all(|it| it.hosts.contains(&at))
            && burden.request.fits_in(host.allocatable)
            && burden.usual.fits_in(host.limit);
        is_legal.then_some(())?;
        cost += host.cost(&burden, !guests.is_empty()) - host.cost(&host.burden, false);
    }
    Some(cost)
}

#[test]
fn every_planner_keeps_the_rules_and_none_is_worse_than_best_fit() {
    let mut rng = Pcg64Mcg::seed_from_u64(1);
    for (guests, hosts) in [(0, 3), (3, 0), (1, 1), (12, 2), (10, 8), (25, 9)] {
        let mut problem = Rehousing::random(guests, hosts, &mut rng);
        problem
            .hosts
            .iter_mut()
            .for_each(|it| it.free_slots = rng.random_range(1..6));
        let planners = [Planner::BestFit, Planner::Auto, Planner::QoAfsa];
        let plans = planners.map(|it| problem.plan(it, &mut rng));
        for plan in &plans {
            assert!((recount(&problem, &plan.hosts).unwrap() - plan.cost).abs() < 1e-3);
            assert!(plan.cost <= plans[0].cost + 1e-6);
        }
    }
}

#[test]
fn the_optimum_is_the_least_of_all_plans() {
    let mut rng = Pcg64Mcg::seed_from_u64(2);
    for _ in 0..20 {
        let problem = Rehousing::random(5, 3, &mut rng);
        let homes = |code: usize| [1, 4, 16, 64, 256].map(|it| (code / it % 4).checked_sub(1));
        let costs = (0..1024).filter_map(|code| recount(&problem, &homes(code)));
        assert!((costs.fold(f64::MAX, f64::min) - problem.optimum()).abs() < 1e-6);
    }
}

#[test]
fn the_default_is_within_a_hundredth_of_the_optimum_where_best_fit_is_not() {
    let (mut rng, mut misses) = (Pcg64Mcg::seed_from_u64(3), 0);
    for _ in 0..20 {
        let problem = Rehousing::random(8, 5, &mut rng);
        let bound = 1.01 * problem.optimum();
        assert!(problem.plan(Planner::Auto, &mut rng).cost <= bound);
        misses += usize::from(problem.plan(Planner::BestFit, &mut rng).cost > bound);
    }
    assert!(misses >= 5, "{misses}");
}
