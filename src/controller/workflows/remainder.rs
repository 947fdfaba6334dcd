//! A Workflow that is under way, as the planner must see it.

use kube::ResourceExt;

use super::progress::Progress;
use super::ranges::Ranges;
use super::round::{Memory, Round};
use super::run::Run;
use super::sites::{self, Sites};
use crate::engine::batch::{self, Assignment, Objective};

impl Round<'_> {
    /// What is left of the workflow, with time counted from now.
    pub fn remainder(
        &self,
        parsed: &batch::Workflow,
        progress: &Progress,
        sites: &Sites,
        memory: &Memory,
    ) -> batch::Workflow {
        let (mut workflow, uid) = (parsed.clone(), progress.object.uid().unwrap_or_default());
        let left = |run: &Run| {
            let speed = sites
                .find(&run.terms.supplier)
                .map_or(1.0, |it| sites.suppliers[it].speed);
            if run.is_active() {
                sites::booking(run, speed, self.waits, self.now).end
            } else {
                0.0
            }
        };
        workflow
            .tasks
            .set_started(progress.tasks.iter().map(|task| {
                let started = task
                    .runs
                    .iter()
                    .filter_map(|run| Some((sites.find(&run.terms.supplier)?, left(run))));
                let mut started: Vec<_> = started.collect();
                started.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
                started.dedup_by_key(|it| it.0);
                (task.unstarted(), started)
            }));

        workflow.is_committed |= progress.is_admitted();
        let margin = (2.0 * self.waits.interval).min(0.05 * parsed.deadline);
        workflow.deadline += self.created(progress.object) - self.now - margin;
        let is_overdue = workflow.deadline < 0.0 && !workflow.is_optional();
        if is_overdue || (parsed.deadline.is_infinite() && progress.object.spec.objective.is_none())
        {
            (workflow.objective, workflow.deadline) = (Objective::NoWait, f64::INFINITY);
        }
        if parsed.spending_cap.is_finite() {
            let status = progress.with_running_charged(|run| self.now + left(run), self.now);
            workflow.spending_cap = (parsed.spending_cap - status.cost).max(0.0);
            for (site, charges) in status
                .suppliers
                .iter()
                .filter_map(|(name, it)| Some((sites.find(name)?, it)))
            {
                let (paid, current) = (
                    Ranges::parse(&charges.periods),
                    (self.now / sites.suppliers[site].period) as u64,
                );
                let ahead = (0..).take_while(|it| paid.contains(current + it));
                workflow
                    .prepaid
                    .extend(ahead.map(|it| (site, 1 + it as usize)));
            }
        }

        let avoided = memory.avoided.keys().filter(|it| it.0 == uid);
        workflow.avoids = avoided.filter_map(|it| sites.find(&it.1)).collect();
        let can_serve = |(site, it): (usize, &batch::Supplier)| {
            workflow.trusts(site, it)
                && workflow
                    .tasks
                    .iter()
                    .all(|task| task.shards == 0 || it.has_room_for(task.request))
        };
        if !workflow.avoids.is_empty() && !sites.suppliers.iter().enumerate().any(can_serve) {
            workflow.avoids.clear();
        }
        let hints =
            memory
                .plans
                .get(&uid)
                .into_iter()
                .flatten()
                .filter_map(|(task, supplier, it)| {
                    (parsed.tasks.get(it.task)?.name == *task).then_some(())?;
                    Some(Assignment {
                        supplier: sites.find(supplier)?,
                        start: it.start - self.now,
                        ..*it
                    })
                });
        workflow.previous = hints.collect();
        workflow
    }
}
