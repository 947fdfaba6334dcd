use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::*;

struct Counted<F> {
    dimensions: usize,
    starts: Vec<Point>,
    cost: F,
    calls: usize,
}

impl<F: Fn(&[f64]) -> f64> Problem for Counted<F> {
    fn dimensions(&self) -> usize {
        self.dimensions
    }

    fn cost(&mut self, point: &[f64]) -> f64 {
        assert!(point.iter().all(|x| (0.0..=1.0).contains(x)));
        self.calls += 1;
        (self.cost)(point)
    }

    fn starting_points(&self) -> Vec<Point> {
        self.starts.clone()
    }
}

fn problem<F: Fn(&[f64]) -> f64>(dimensions: usize, cost: F) -> Counted<F> {
    Counted {
        dimensions,
        starts: Vec::new(),
        cost,
        calls: 0,
    }
}

fn search(method: Method, problem: &mut dyn Problem, evaluations: usize) -> Scored {
    search_from(1, method, problem, evaluations)
}

fn search_from(seed: u64, method: Method, problem: &mut dyn Problem, evaluations: usize) -> Scored {
    let budget = Budget {
        evaluations,
        population: 20,
    };
    method.minimise(problem, budget, &mut Pcg64Mcg::seed_from_u64(seed))
}

fn bowl(point: &[f64]) -> f64 {
    point.iter().map(|x| (x - 0.3).powi(2)).sum()
}

#[test]
fn every_method_spends_exactly_its_budget() {
    for method in Method::ALL {
        for (dimensions, evaluations) in [(3, 1), (3, 7), (3, 333), (0, 50)] {
            let mut problem = problem(dimensions, bowl);
            let best = search(method, &mut problem, evaluations);
            assert_eq!(problem.calls, evaluations);
            assert_eq!(best.cost, bowl(&best.point));
        }
    }
}

#[test]
fn guided_searches_beat_random_search_tenfold_on_a_bowl() {
    let cost = |method| search(method, &mut problem(10, bowl), 2000).cost;
    for method in Method::ALL.into_iter().filter(|&it| it != Method::Random) {
        assert!(cost(method) < cost(Method::Random) / 10.0, "{method:?}");
    }
}

#[test]
fn the_quasi_opposite_matches_the_worked_example() {
    // On a range of 0 to 10, the opposite of 2 is 8.
    assert_eq!(
        [1.0, 0.5].map(|r| 10.0 * fish::quasi_opposite(0.2, r)),
        [8.0, 6.5]
    );
}

#[test]
fn the_hybrid_mostly_matches_brute_force_on_a_small_schedule() {
    let (lengths, speeds) = ([9.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0], [1.0, 2.0, 3.0]);
    let makespan = |point: &[f64]| {
        let mut ends = [0.0; 3];
        for (length, &x) in lengths.iter().zip(point) {
            ends[choice(x, 3)] += length;
        }
        (0..3).map(|it| ends[it] / speeds[it]).fold(0.0, f64::max)
    };
    let every_point = (0..3usize.pow(7)).map(|code| {
        let digits = (0..7).map(|place| coordinate(code / 3usize.pow(place) % 3, 3));
        digits.collect::<Point>()
    });
    let optimum = every_point.map(|it| makespan(&it)).fold(f64::MAX, f64::min);
    let found = |seed| search_from(seed, Method::PsoGa, &mut problem(7, makespan), 1500).cost;
    let costs: Vec<_> = (0..20).map(found).collect();
    let exact = costs.iter().filter(|&&cost| cost == optimum).count();
    assert!(exact >= 15, "{costs:?}");
    assert!(costs.iter().all(|&cost| cost < 1.1 * optimum), "{costs:?}");
}

#[test]
fn a_starting_point_is_kept_among_points_that_cannot_be_scored() {
    for method in Method::ALL {
        let mut needle = problem(2, |x| if x == [0.25, 0.75] { 1.0 } else { f64::NAN });
        needle.starts = vec![vec![0.5, 0.5], vec![0.25, 0.75]];
        assert_eq!(search(method, &mut needle, 100).point, [0.25, 0.75]);
    }
}
