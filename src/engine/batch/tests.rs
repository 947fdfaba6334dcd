use proptest::prelude::{any, proptest};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::instances::Shape;
use super::*;
use crate::engine::model::{GIB, Resources};
use crate::engine::tests::seeded;

pub fn supplier(cores: f64) -> Supplier {
    Supplier::new("site", Resources::new(cores, f64::INFINITY))
}

fn service(shards: u32, payment: f64, hours: f64) -> Workflow {
    let tasks = Graph::new(vec![Task {
        shards,
        ..Task::new("run", HOUR)
    }])
    .unwrap();
    Workflow {
        payment: Some(payment),
        deadline: hours * HOUR,
        ..Workflow::new("service", tasks)
    }
}

pub fn plan(solver: Solver, problem: &Problem) -> (Plan, Outcome) {
    let planner = Planner {
        effort: 20_000,
        ..Planner::new(solver, 1).unwrap()
    };
    planner.plan(problem).unwrap()
}

/// A small problem with a little of everything.
pub fn medley(seed: u64) -> Problem {
    let rng = &mut Pcg64Mcg::seed_from_u64(seed);
    let mut pick = |values: &[f64]| *values.choose(rng).unwrap();
    let (mut problem, none) = (Problem::default(), f64::INFINITY);
    for _ in 0..pick(&[1.0, 2.0, 5.0]) as usize {
        let capacity = Resources::new(pick(&[0.0, 0.3, 4.0, 10.5]), pick(&[8.0 * GIB, none]));
        let busy = Booking {
            start: 0.0,
            end: 500.0,
            request: Resources::new(5.0, GIB),
            complaint_rate: 0.1,
            is_backlog: false,
        };
        problem.suppliers.push(Supplier {
            speed: pick(&[0.7, 1.0, 3.0]),
            per_core_hour: pick(&[0.0, 0.5]),
            per_period: pick(&[0.0, 4.0]),
            period: pick(&[600.0, HOUR]),
            complaint_budget: pick(&[0.0, 0.3, none]),
            backlog_limit: pick(&[0.0, 2.0]),
            security: pick(&[0.0, 1.0]),
            bandwidth: pick(&[1e7, none]),
            per_gib: pick(&[0.0, 1.0]),
            elapsed: pick(&[0.0, 4000.0]),
            nodes: vec![(Resources::new(3.0, none), 2); pick(&[0.0, 1.0]) as usize],
            running: vec![busy; pick(&[0.0, 0.0, 1.0]) as usize],
            ..Supplier::new("site", capacity)
        });
    }
    for _ in 0..pick(&[1.0, 3.0, 8.0]) as usize {
        let mut tasks = Vec::new();
        for index in 0..pick(&[1.0, 1.0, 4.0]) as usize {
            let inputs = (0..index).filter_map(|task| {
                Some(Input {
                    task,
                    bytes: pick(&[-1.0, 0.0, GIB]),
                })
                .filter(|it| it.bytes >= 0.0)
            });
            tasks.push(Task {
                inputs: inputs.collect(),
                shards: pick(&[1.0, 3.0, 9.0]) as u32,
                request: Resources::new(pick(&[0.1, 1.0, 2.0]), pick(&[0.0, 3.0 * GIB])),
                ..Task::new("task", pick(&[0.0, 90.0, 1000.0, HOUR]))
            });
        }
        problem.workflows.push(Workflow {
            payment: Some(pick(&[-1.0, 5.0, 50.0])).filter(|&it| it > 0.0),
            deadline: pick(&[1200.0, 3.0 * HOUR, none]),
            complaint_rate: pick(&[0.0, 0.05, 0.2]),
            spending_cap: pick(&[10.0, none, none]),
            security: pick(&[0.0, 0.0, 0.5]),
            objective: [Objective::Cheapest, Objective::Makespan, Objective::NoWait]
                [pick(&[0.0, 0.0, 0.0, 1.0, 2.0]) as usize],
            ..Workflow::new("workflow", Graph::new(tasks).unwrap())
        });
    }
    problem
}

proptest! {
    #![proptest_config(seeded(300))]

    /// The planner fails if the checker does.
    #[test]
    fn no_plan_exceeds_a_capacity_a_budget_or_a_cap(seed in any::<u64>()) {
        let mut problem = medley(seed);
        plan(Solver::PtGscrsa, &problem);
        plan(Solver::Random, &problem);
        plan(Solver::DynaQPlus, &problem);
        for assignment in plan(Solver::Auto, &problem).0.assignments {
            problem.workflows[assignment.workflow].previous.push(assignment);
        }
        problem.suppliers[0].capacity.cpu /= 2.0;
        plan(Solver::Auto, &problem);
    }
}

#[test]
fn the_checker_refuses_each_kind_of_fault() {
    let tasks = vec![
        Task::new("a", HOUR),
        Task {
            inputs: vec![Input {
                task: 0,
                bytes: 0.0,
            }],
            shards: 2,
            ..Task::new("b", HOUR)
        },
    ];
    let sound = Problem {
        suppliers: vec![Supplier {
            per_core_hour: 1.0,
            per_period: 10.0,
            complaint_budget: 1.0,
            ..supplier(2.0)
        }],
        workflows: vec![Workflow {
            tasks: Graph::new(tasks).unwrap(),
            complaint_rate: 0.5,
            spending_cap: 23.0,
            ..service(1, 100.0, 2.0)
        }],
    };
    let (good, outcome) = plan(Solver::Auto, &sound);
    assert_eq!((outcome.profit(), outcome.makespan), (77.0, 2.0 * HOUR));
    type Fault = fn(&mut Problem, &mut Vec<Assignment>);
    let faults: [(Fault, &str); 9] = [
        (|it, _| it.suppliers[0].capacity.cpu = 1.9, "lacks cpu"),
        (
            |it, _| it.suppliers[0].complaint_budget = 0.99,
            "complaint budget",
        ),
        (|it, _| it.workflows[0].spending_cap = 22.9, "spending cap"),
        (|it, _| it.workflows[0].deadline -= 1.0, "deadline"),
        (|it, _| it.workflows[0].security = 0.1, "not allowed"),
        (|it, _| it.suppliers[0].speed = 0.9, "wrong length"),
        (|_, it| it[1].shards = 1, "has 1 shards"),
        (
            |_, it| (it[0].start, it[0].end) = (2.0 * HOUR, 3.0 * HOUR),
            "does not wait",
        ),
        (
            |it, plan| (it.suppliers[0].complaint_budget, plan[1].is_backlog) = (9.0, true),
            "backlog limit",
        ),
    ];
    for (fault, expected) in faults {
        let (mut problem, mut plan) = (sound.clone(), good.clone());
        fault(&mut problem, &mut plan.assignments);
        let error = check(&problem, &plan).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn auto_finds_what_trying_every_choice_finds() {
    for seed in 0..30 {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut draw = |count| {
            (0..count)
                .map(|_| (rng.random_range(2..12), rng.random_range(5.0..30.0)))
                .collect::<Vec<(u32, f64)>>()
        };
        let (sites, services) = (draw(4), draw(7));
        let subsets = |all: &[(u32, f64)]| {
            let join = |sums: Vec<(u32, f64)>, it: &(u32, f64)| {
                sums.iter()
                    .flat_map(|sum| [*sum, (sum.0 + it.0, sum.1 + it.1)])
                    .collect()
            };
            all.iter().fold(vec![(0, 0.0)], join)
        };
        let (bought, sold) = (subsets(&sites), subsets(&services));
        let profits = bought.iter().flat_map(|bought| {
            sold.iter()
                .filter(|it| it.0 <= bought.0)
                .map(|it| it.1 - bought.1)
        });
        let problem = Problem {
            suppliers: sites
                .iter()
                .map(|it| Supplier {
                    per_period: it.1,
                    ..supplier(it.0.into())
                })
                .collect(),
            workflows: services.iter().map(|it| service(it.0, it.1, 1.0)).collect(),
        };
        let (best, found) = (
            profits.fold(0.0, f64::max),
            plan(Solver::Auto, &problem).1.profit(),
        );
        assert!(
            (best - found).abs() < 1e-9,
            "seed {seed}: {found}, not {best}"
        );
    }
}

#[test]
fn the_solvers_rank_as_they_should_on_unseen_instances() {
    let [trained, untrained] = [dqn::ITERATIONS, 0].map(|it| dqn::train(it, 1).unwrap());
    let mut gain = 0.0;
    for demand in [0.5, 1.0, 2.0] {
        let problem = Shape {
            suppliers: 30,
            workflows: 100,
            demand,
        }
        .generate(7)
        .unwrap();
        let bound = profit_bound(&problem);
        let share = |solver| plan(solver, &problem).1.profit() / bound;
        let learned = |network| {
            check(&problem, &dqn::solve(&problem, network).unwrap())
                .unwrap()
                .profit()
                / bound
        };
        assert!((0.99..=1.0).contains(&share(Solver::Auto)), "{demand}");
        assert!(
            learned(&trained) > share(Solver::Random).max(0.9),
            "{demand}"
        );
        gain += learned(&trained) - learned(&untrained);
    }
    assert!(gain > 0.0, "training did not help");
}

#[test]
fn a_backlog_lets_one_period_bear_the_complaints_of_the_next() {
    let late = vec![
        Task::new("wait", HOUR),
        Task {
            inputs: vec![Input {
                task: 0,
                bytes: 0.0,
            }],
            shards: 4,
            ..Task::new("run", HOUR)
        },
    ];
    let mut problem = Problem {
        suppliers: vec![Supplier {
            complaint_budget: 3.0,
            ..supplier(10.0)
        }],
        workflows: vec![Workflow {
            tasks: Graph::new(late).unwrap(),
            complaint_rate: 1.0,
            ..service(1, 9.0, 2.0)
        }],
    };
    assert_eq!(
        plan(Solver::Auto, &problem).0.refused,
        [(0, Refusal::NoRoom)]
    );
    problem.suppliers[0].backlog_limit = 1.0;
    let (_, outcome) = plan(Solver::Auto, &problem);
    assert_eq!((outcome.revenue, outcome.bills[0].backlog), (9.0, 1.0));
}

#[test]
fn work_without_a_payment_is_admitted_even_at_a_loss_or_late() {
    let problem = Problem {
        suppliers: vec![Supplier {
            per_core_hour: 1.0,
            ..supplier(1.0)
        }],
        workflows: vec![
            service(1, 100.0, 1.0),
            Workflow {
                payment: None,
                ..service(2, 0.0, 1.0)
            },
        ],
    };
    let (_, outcome) = plan(Solver::Auto, &problem);
    assert!(outcome.workflows[1].unwrap().is_late);
}

#[cfg(feature = "milp")]
#[test]
fn highs_proves_auto_near_the_best() {
    for demand in [0.5, 2.0] {
        let problem = Shape {
            suppliers: 3,
            workflows: 10,
            demand,
        }
        .generate(1)
        .unwrap();
        let solved = solve_exactly(&problem, 60.0).unwrap();
        let exact = check(&problem, &solved.plan.unwrap()).unwrap().profit();
        let auto = plan(Solver::Auto, &problem).1.profit();
        assert!(
            exact <= solved.bound + 1e-6 && auto <= solved.bound + 1e-6 && auto >= 0.98 * exact
        );
    }
}
