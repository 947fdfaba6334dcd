//! The exact model, for HiGHS. Shards start on a grid of times, so its bound is a proof only
//! where runtimes and periods are multiples of the grid's step. It takes no backlog.

use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use highs::{Col, HighsSolutionStatus, RowProblem, Sense};

use super::ledger::Ledger;
use super::problem::{INSTANT, Objective, Problem};
use super::{Assignment, Plan, Refusal, Solved};
use crate::engine::model::{GIB, Resource, Seconds};

const MOST_STEPS: f64 = 48.0;
const MOST_COLUMNS: usize = 2_000_000;

type Rows<K> = BTreeMap<K, Vec<(Col, f64)>>;

/// The longest step that divides every runtime and period, unless that makes too many.
fn grid_step(problem: &Problem, horizon: Seconds) -> Seconds {
    let gcd = |mut a: f64, mut b: f64| {
        while b > 1e-6 {
            (a, b) = (b, (a - (a / b).round() * b).abs());
        }
        a
    };
    let tasks = || problem.workflows.iter().flat_map(|it| it.tasks.iter());
    let spans = problem.suppliers.iter().flat_map(|supplier| {
        let period = supplier.is_metered().then_some(supplier.period);
        tasks().map(|it| supplier.runtime(it)).chain(period)
    });
    spans.fold(0.0, gcd).max(horizon / MOST_STEPS)
}

/// The time limit is on the wall clock, so a plan that it cuts short may differ from run to run.
pub fn solve(problem: &Problem, seconds: Seconds) -> anyhow::Result<Solved> {
    let is_plain =
        |it: &super::Workflow| it.deadline.is_finite() && it.objective == Objective::Cheapest;
    ensure!(
        problem.workflows.iter().all(is_plain),
        "the milp solver needs a deadline on every workflow, and the profit or cost objective"
    );
    let mut inputs = problem
        .workflows
        .iter()
        .flat_map(|it| it.tasks.iter())
        .flat_map(|it| &it.inputs);
    ensure!(
        inputs.all(|it| it.bytes == 0.0),
        "the milp solver does not model data transfers"
    );
    let ledgers: Vec<_> = problem.suppliers.iter().map(Ledger::new).collect();
    let horizon = problem
        .workflows
        .iter()
        .fold(1.0, |last, it| it.deadline.max(last));
    let step = grid_step(problem, horizon);
    let point = |time: Seconds| ((time - INSTANT) / step).ceil() as usize;

    let mut model = RowProblem::default();
    let (mut starts, mut admissions) = (Vec::new(), Vec::new());
    let mut paid: BTreeMap<(usize, usize), Col> = BTreeMap::new();
    // By supplier, grid point, period and resource; and by supplier and period.
    let (mut loads, mut complaints): (Rows<_>, Rows<_>) = Default::default();
    for (index, workflow) in problem.workflows.iter().enumerate() {
        let is_possible = Refusal::foreseen(problem, index).is_none();
        let least = u8::from(is_possible && !workflow.is_optional());
        let admitted = model.add_integer_column(workflow.payment.unwrap_or(0.0), least..=1);
        admissions.push(admitted);
        let (mut spending, mut own_periods) = (Vec::new(), BTreeMap::new());
        let mut by_task = vec![Vec::new(); workflow.tasks.len()];
        for (task_index, task) in workflow.tasks.iter().enumerate() {
            let started = task
                .inputs
                .iter()
                .flat_map(|it| &workflow.tasks[it.task].started);
            let ready = point(started.fold(0.0, |last, it| it.1.max(last)));
            let suppliers = problem.suppliers.iter().enumerate();
            for (at, supplier) in suppliers
                .filter(|it| workflow.trusts(it.0, it.1) && it.1.has_room_for(task.request))
            {
                let runtime = supplier.runtime(task);
                let cost = task.shard_work() / supplier.speed * supplier.per_core_hour;
                for first in (ready..)
                    .take_while(|&it| it as f64 * step + runtime <= workflow.deadline + INSTANT)
                {
                    let (start, most) = (first as f64 * step, f64::from(task.shards));
                    let shards = model.add_integer_column(-cost, 0.0..=most);
                    ensure!(
                        model.num_cols() <= MOST_COLUMNS,
                        "the problem is too large for the milp solver"
                    );
                    let end = start + runtime;
                    starts.push((
                        shards,
                        Assignment {
                            workflow: index,
                            task: task_index,
                            supplier: at,
                            start,
                            end,
                            shards: 0,
                            is_backlog: false,
                        },
                    ));
                    by_task[task_index].push((shards, first, point(end)));
                    spending.push((shards, cost));
                    for moment in first..point(end) {
                        for (row, amount) in [task.request.cpu, task.request.memory / GIB]
                            .into_iter()
                            .enumerate()
                        {
                            loads
                                .entry((at, moment, row))
                                .or_default()
                                .push((shards, amount));
                        }
                    }
                    for (period, hours) in supplier
                        .periods(start, end)
                        .filter(|_| supplier.is_metered())
                    {
                        let price = supplier.per_period * f64::from(!ledgers[at].is_paid(period));
                        let fee = *paid
                            .entry((at, period))
                            .or_insert_with(|| model.add_integer_column(-price, 0..=1));
                        let share = workflow.complaint_rate * task.request.cpu * hours;
                        complaints
                            .entry((at, period))
                            .or_default()
                            .push((shards, share));
                        // A period with no grid point of this run is not held by a capacity row.
                        if !(first..point(end))
                            .any(|it| supplier.period_at(it as f64 * step) == period)
                        {
                            model.add_row(..=0.0, [(shards, 1.0), (fee, -most)]);
                        }
                        if workflow.spending_cap.is_finite() {
                            let own = *own_periods
                                .entry((at, period))
                                .or_insert_with(|| model.add_integer_column(0.0, 0..=1));
                            model.add_row(..=0.0, [(shards, 1.0), (own, -most)]);
                        }
                    }
                }
            }
            let all = by_task[task_index].iter().map(|it| (it.0, 1.0));
            model.add_row(0.0..=0.0, all.chain([(admitted, -f64::from(task.shards))]));
        }
        add_dependencies(&mut model, workflow, &by_task, point(workflow.deadline));
        if workflow.spending_cap.is_finite() {
            spending.extend(
                own_periods
                    .into_iter()
                    .map(|((at, _), own)| (own, problem.suppliers[at].per_period)),
            );
            model.add_row(..=workflow.spending_cap, spending);
        }
    }

    let mut add_limit = |mut row: Vec<(Col, f64)>, limit: f64, fee: Option<&Col>| {
        row.retain(|it| it.1 > 0.0);
        if limit.is_finite() && !row.is_empty() {
            row.extend(fee.map(|&it| (it, -limit)));
            model.add_row(..=if fee.is_some() { 0.0 } else { limit }, row);
        }
    };
    for ((at, moment, row), shards) in loads {
        let supplier = &problem.suppliers[at];
        let running = supplier
            .running
            .iter()
            .filter(|it| it.end > moment as f64 * step);
        let room = supplier.capacity - running.map(|it| it.request).sum();
        let limit = room[Resource::ALL[row]].max(0.0) / [1.0, GIB][row];
        add_limit(
            shards,
            limit,
            paid.get(&(at, supplier.period_at(moment as f64 * step))),
        );
    }
    for (key, shards) in complaints {
        let left =
            problem.suppliers[key.0].complaint_budget - ledgers[key.0].usage(key.1).complaints;
        add_limit(shards, left.max(0.0), paid.get(&key));
    }

    let mut model = model
        .try_optimise(Sense::Maximise)
        .map_err(|it| anyhow!("HiGHS: {it:?}"))?;
    model.set_option("time_limit", seconds);
    model.set_option("threads", 1);
    model.set_option("mip_feasibility_tolerance", 1e-8);
    let solved = model.try_solve().map_err(|it| anyhow!("HiGHS: {it:?}"))?;
    let bound = solved
        .double_info_value(c"mip_dual_bound")
        .map_err(|it| anyhow!("HiGHS: {it:?}"))?;
    let plan = (solved.primal_solution_status() == HighsSolutionStatus::Feasible).then(|| {
        let values = solved.get_solution();
        let counted = starts.into_iter().map(|(column, it)| Assignment {
            shards: values[column].round() as u32,
            ..it
        });
        let refused = (0..admissions.len()).filter(|&it| values[admissions[it]] < 0.5);
        Plan {
            assignments: counted.filter(|it| it.shards > 0).collect(),
            refused: refused
                .map(|it| {
                    (
                        it,
                        Refusal::foreseen(problem, it).unwrap_or(Refusal::Outbid),
                    )
                })
                .collect(),
        }
    });
    Ok(Solved { plan, bound })
}

/// `by_task` holds each start's column, grid point and the first point after its end.
fn add_dependencies(
    model: &mut RowProblem,
    workflow: &super::Workflow,
    by_task: &[Vec<(Col, usize, usize)>],
    last: usize,
) {
    let mut is_done: BTreeMap<(usize, usize), Col> = BTreeMap::new();
    for (task, starts) in workflow.tasks.iter().zip(by_task) {
        for (input, moment) in task
            .inputs
            .iter()
            .flat_map(|it| (0..=last).map(move |moment| (it, moment)))
        {
            let done = *is_done.entry((input.task, moment)).or_insert_with(|| {
                let done = model.add_integer_column(0.0, 0..=1);
                let ended = by_task[input.task]
                    .iter()
                    .filter(|it| it.2 <= moment)
                    .map(|it| (it.0, 1.0));
                model.add_row(
                    0.0..,
                    ended.chain([(done, -f64::from(workflow.tasks[input.task].shards))]),
                );
                done
            });
            let begun = starts
                .iter()
                .filter(|it| it.1 <= moment)
                .map(|it| (it.0, 1.0));
            model.add_row(..=0.0, begun.chain([(done, -f64::from(task.shards))]));
        }
    }
}
