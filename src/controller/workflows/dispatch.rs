//! Turns the part of a plan that is due into Jobs.

use k8s_openapi::api::batch::v1::Job;

use super::job::job;
use super::progress::{Progress, rerun};
use super::run::Terms;
use super::sites::Sites;
use crate::engine::batch::{Assignment, Workflow};

/// The Jobs of an assignment whose time has come, whose inputs are really there, and for as many
/// shards as there is really room for. The rest is planned again in the next round.
pub fn start(
    assignment: &Assignment,
    workflow: &Workflow,
    progress: &mut Progress,
    sites: &mut Sites,
    scheduler: &str,
) -> Vec<Job> {
    let (task, site) = (&workflow.tasks[assignment.task], assignment.supplier);
    if !task
        .inputs
        .iter()
        .all(|it| progress.tasks[it.task].is_done())
    {
        return Vec::new();
    }
    // A shard fetches its own inputs, so it starts when the plan has them leave.
    let supplier = &sites.suppliers[site];
    let (mut fetching, mut transfer_cost) = (0.0_f64, 0.0);
    for input in &task.inputs {
        for &(from, _) in workflow.tasks[input.task]
            .started
            .iter()
            .filter(|it| it.0 != site)
        {
            let (time, price) = sites.suppliers[from].transfer(input.bytes, supplier);
            (fetching, transfer_cost) = (fetching.max(time), transfer_cost + price);
        }
    }
    if assignment.start > fetching + 1e-6 {
        return Vec::new();
    }
    let own = &mut progress.tasks[assignment.task];
    let mut terms = Terms {
        task: task.name.clone(),
        supplier: supplier.name.clone(),
        request: task.request,
        duration: task.duration + fetching * supplier.speed,
        complaint_rate: workflow.complaint_rate,
        is_backlog: assignment.is_backlog,
        per_core_hour: supplier.per_core_hour,
        per_period: supplier.per_period,
        period: supplier.period,
        transfer_cost: if task.started.iter().any(|it| it.0 == site) {
            0.0
        } else {
            transfer_cost
        },
        ..Terms::default()
    };
    let unstarted = (own.done.first_absent() as u32..own.shards)
        .filter(|it| !own.done.contains((*it).into()) && !own.busy.contains(it));
    let shards: Vec<_> = unstarted
        .take(assignment.shards as usize)
        .take_while(|_| sites.take(site, task.request))
        .collect();
    own.busy.extend(&shards);

    let mut jobs = Vec::new();
    for shard in shards {
        (terms.shard, terms.attempt) = (shard, rerun(&progress.status, &task.name, shard).attempts);
        let spec = &progress.object.spec.tasks[assignment.task];
        match job(
            progress.object,
            spec,
            &sites.sites[site].object.spec,
            &terms,
            scheduler,
        ) {
            Ok(job) => jobs.push(job),
            Err(error) => {
                progress.status.message = format!("task {} makes no valid Job: {error}", task.name)
            }
        }
        terms.transfer_cost = 0.0;
    }
    jobs
}
