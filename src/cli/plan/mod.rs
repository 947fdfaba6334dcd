//! `plimsoll plan`

mod gantt;
mod input;
mod summary;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};

use super::output::Output;
use crate::engine::batch::{self, Planner, Solver};
use crate::engine::duration;
use crate::engine::model::Seconds;
use input::Input;
use summary::Summary;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Objective {
    /// Admit what pays, at the least cost by its deadline
    Profit,
    /// Admit all, and end as soon as possible
    Makespan,
    /// Admit all, at the least cost by their deadlines
    Cost,
}

#[derive(Args)]
pub struct Plan {
    /// EdgeSuppliers and Workflows, as YAML or JSON; or task graphs: WfCommons JSON, Pegasus DAX (.xml, .dax) and GoCJ (.txt)
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value = "auto")]
    solver: Solver,
    /// For the Workflows that do not ask for cost or makespan themselves
    #[arg(long, value_enum, default_value = "profit")]
    objective: Objective,
    /// For the Workflows that have none
    #[arg(long, value_name = "DURATION", value_parser = duration::seconds)]
    deadline: Option<Seconds>,
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How long the milp solver may take
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration::seconds)]
    time_limit: Seconds,
    /// Also draw the plan as a Gantt chart
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Plan {
    pub fn run(self) -> anyhow::Result<()> {
        let mut input = Input::default();
        self.files.iter().try_for_each(|path| input.read(path))?;
        ensure!(
            !input.problem.suppliers.is_empty(),
            "the files hold no EdgeSupplier"
        );
        for workflow in &mut input.problem.workflows {
            if self.objective == Objective::Makespan && !workflow.is_committed {
                workflow.objective = batch::Objective::Makespan;
            }
            workflow.is_committed |= self.objective != Objective::Profit;
            if let Some(deadline) = self.deadline.filter(|_| workflow.deadline.is_infinite()) {
                workflow.deadline = deadline;
            }
        }
        let mut planner = Planner::new(self.solver, self.seed)?;
        planner.milp_seconds = self.time_limit;
        let (plan, outcome) = planner.plan(&input.problem)?;
        let summary = Summary::new(&input, plan, &outcome);
        if let Some(path) = &self.report {
            std::fs::write(path, gantt::page(&summary))
                .with_context(|| path.display().to_string())?;
        }
        self.output.print(&summary, Summary::describe)?;

        let errors = input
            .invalid
            .iter()
            .map(|it| format!("{}: Workflow {}: {}", it.file, it.name, it.error));
        ensure!(
            input.invalid.is_empty(),
            "{}",
            errors.take(20).collect::<Vec<_>>().join("\n")
        );
        Ok(())
    }
}
