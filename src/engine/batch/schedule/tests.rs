use proptest::prelude::{any, prop_assert, proptest};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::Shop;
use crate::engine::batch::tests::{plan, supplier};
use crate::engine::batch::{Graph, Input, Objective, Problem, Solver, Supplier, Task, Workflow};
use crate::engine::tests::seeded;

fn graph_problem(seed: u64, tasks: usize, density: f64) -> Problem {
    let rng = &mut Pcg64Mcg::seed_from_u64(seed);
    let task = |index| {
        let inputs = (0..index).filter_map(|task| {
            let bytes = rng.random_range(0.0..20.0);
            rng.random_bool(density).then_some(Input { task, bytes })
        });
        Task {
            inputs: inputs.collect(),
            ..Task::new("task", f64::from(rng.random_range(0..40)))
        }
    };
    let tasks = Graph::new((0..tasks).map(task).collect()).unwrap();
    let machine = |speed: f64| Supplier {
        speed,
        bandwidth: 4.0,
        per_core_hour: speed * speed,
        ..supplier(1.0)
    };
    Problem {
        suppliers: [1.0, 1.7, 3.0].map(machine).into(),
        workflows: vec![Workflow {
            objective: Objective::Makespan,
            ..Workflow::new("graph", tasks)
        }],
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_schedule_is_valid_and_auto_lies_between_the_bound_and_heft(seed in any::<u64>(), tasks in 1..25_usize, density in 0.0..0.4) {
        let mut problem = graph_problem(seed, tasks, density);
        let bound = Shop::new(&problem).unwrap().lower_bound() - 1e-9;
        let heft = plan(Solver::Heft, &problem).1;
        for solver in [Solver::Auto, Solver::PsoGa, Solver::Pso, Solver::Ga] {
            prop_assert!((bound..=heft.makespan + 1e-9).contains(&plan(solver, &problem).1.makespan), "{solver:?}");
        }
        for solver in [Solver::MinMin, Solver::RoundRobin] {
            prop_assert!(plan(solver, &problem).1.makespan >= bound);
        }
        (problem.workflows[0].objective, problem.workflows[0].deadline) = (Objective::Cheapest, 1.5 * heft.makespan);
        let thrifty = plan(Solver::Auto, &problem).1;
        prop_assert!(thrifty.makespan <= 1.5 * heft.makespan + 1e-6);
    }
}

#[test]
fn auto_finds_the_best_of_all_assignments_of_independent_tasks() {
    for seed in 0..10 {
        let problem = graph_problem(seed, 8, 0.0);
        let makespan = |mut code: usize| {
            let mut loads = [0.0; 3];
            for task in problem.workflows[0].tasks.iter() {
                loads[code % 3] += problem.suppliers[code % 3].runtime(task);
                code /= 3;
            }
            loads.into_iter().fold(0.0, f64::max)
        };
        let best = (0..3_usize.pow(8))
            .map(makespan)
            .fold(f64::INFINITY, f64::min);
        let found = plan(Solver::Auto, &problem).1.makespan;
        assert!(Shop::new(&problem).unwrap().lower_bound() <= best + 1e-9);
        assert!(
            (best - 1e-9..best * 1.01).contains(&found),
            "seed {seed}: {found}, not {best}"
        );
    }
}
