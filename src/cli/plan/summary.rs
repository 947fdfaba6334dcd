//! A plan as `plan` prints it.

use serde::Serialize;

use super::input::Input;
use crate::cli::output::table;
use crate::engine::batch::{self, Outcome, Plan};

/// The table shows no more rows than this of each kind. The JSON has all.
const MOST_ROWS: usize = 60;

#[derive(Serialize)]
pub struct Summary {
    pub profit: f64,
    pub revenue: f64,
    pub cost: f64,
    pub makespan: f64,
    pub suppliers: Vec<Supplier>,
    pub workflows: Vec<Admitted>,
    pub assignments: Vec<Assignment>,
    pub rejected: Vec<Rejected>,
}

#[derive(Serialize)]
pub struct Supplier {
    pub name: String,
    core_hours: f64,
    periods: usize,
    cost: f64,
}

#[derive(Serialize)]
pub struct Name {
    pub workflow: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
}

#[derive(Serialize)]
pub struct Admitted {
    #[serde(flatten)]
    name: Name,
    end: f64,
    late: bool,
    /// With the whole fee of each period in which it runs.
    cost: f64,
}

#[derive(Serialize)]
pub struct Assignment {
    #[serde(flatten)]
    pub name: Name,
    pub task: String,
    pub supplier: String,
    pub start: f64,
    pub end: f64,
    pub shards: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    backlog: bool,
}

#[derive(Serialize)]
pub struct Rejected {
    #[serde(flatten)]
    name: Name,
    reason: String,
}

impl std::fmt::Display for Name {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.namespace
            .iter()
            .try_for_each(|it| write!(out, "{it}/"))?;
        out.write_str(&self.workflow)
    }
}

impl Summary {
    pub fn new(input: &Input, mut plan: Plan, outcome: &Outcome) -> Self {
        let problem = &input.problem;
        let name = |index: usize| Name {
            workflow: problem.workflows[index].name.clone(),
            namespace: input.namespaces[index].clone(),
        };
        let place = |it: &batch::Assignment| (it.workflow, it.task, it.supplier, it.is_backlog);
        plan.assignments
            .sort_by(|a, b| a.start.total_cmp(&b.start).then(place(a).cmp(&place(b))));
        let together = plan
            .assignments
            .chunk_by(|a, b| a.start == b.start && place(a) == place(b));
        let assignments = together.map(|same| Assignment {
            name: name(same[0].workflow),
            task: problem.workflows[same[0].workflow].tasks[same[0].task]
                .name
                .clone(),
            supplier: problem.suppliers[same[0].supplier].name.clone(),
            start: same[0].start,
            end: same[0].end,
            shards: same.iter().map(|it| it.shards).sum(),
            backlog: same[0].is_backlog,
        });
        let invalid = input.invalid.iter().map(|it| Rejected {
            name: Name {
                workflow: it.name.clone(),
                namespace: it.namespace.clone(),
            },
            reason: it.error.clone(),
        });
        let refused = plan.refused.iter().map(|&(index, why)| Rejected {
            name: name(index),
            reason: why.describe(problem, index),
        });
        let admitted = outcome
            .workflows
            .iter()
            .enumerate()
            .filter_map(|(index, it)| {
                it.map(|it| Admitted {
                    name: name(index),
                    end: it.end,
                    late: it.is_late,
                    cost: it.cost,
                })
            });
        let suppliers = problem
            .suppliers
            .iter()
            .zip(&outcome.bills)
            .map(|(it, bill)| Supplier {
                name: it.name.clone(),
                core_hours: bill.core_hours,
                periods: bill.periods,
                cost: bill.cost,
            });
        Self {
            profit: outcome.profit(),
            revenue: outcome.revenue,
            cost: outcome.cost(),
            makespan: outcome.makespan,
            suppliers: suppliers.collect(),
            workflows: admitted.collect(),
            assignments: assignments.collect(),
            rejected: invalid.chain(refused).collect(),
        }
    }

    pub fn headline(&self) -> String {
        format!(
            "{} admitted, {} refused. Profit {:.2}: revenue {:.2} less cost {:.2}. All ends after {:.1}s.",
            self.workflows.len(),
            self.rejected.len(),
            self.profit,
            self.revenue,
            self.cost,
            self.makespan
        )
    }

    pub fn describe(&self) -> String {
        let assignments = self.assignments.iter().map(|it| {
            let [start, end] = [it.start, it.end].map(|it| format!("{it:.1}s"));
            vec![
                it.name.to_string(),
                it.task.clone(),
                it.supplier.clone(),
                it.shards.to_string(),
                start,
                end,
            ]
        });
        let suppliers = self
            .suppliers
            .iter()
            .filter(|it| it.core_hours > 0.0)
            .map(|it| {
                vec![
                    it.name.clone(),
                    format!("{:.2}", it.core_hours),
                    it.periods.to_string(),
                    format!("{:.2}", it.cost),
                ]
            });
        let rejected = self
            .rejected
            .iter()
            .map(|it| vec![it.name.to_string(), it.reason.clone()]);
        let late = self
            .workflows
            .iter()
            .filter(|it| it.late)
            .map(|it| vec![it.name.to_string(), format!("{:.1}s", it.end)]);
        let sections = [
            section(
                &["WORKFLOW", "TASK", "SUPPLIER", "SHARDS", "START", "END"],
                assignments.collect(),
            ),
            section(
                &["SUPPLIER", "CORE-HOURS", "PERIODS", "COST"],
                suppliers.collect(),
            ),
            section(&["REFUSED", "REASON"], rejected.collect()),
            section(&["LATE", "ENDS"], late.collect()),
            Some(self.headline()),
        ];
        sections
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}

fn section(header: &[&str], rows: Vec<Vec<String>>) -> Option<String> {
    let more = match rows.len() {
        0 => return None,
        count if count > MOST_ROWS => {
            format!("\n... and {} more: -o json lists all", count - MOST_ROWS)
        }
        _ => String::new(),
    };
    Some(table(header, rows.into_iter().take(MOST_ROWS)) + &more)
}
