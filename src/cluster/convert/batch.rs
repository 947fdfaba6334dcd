//! EdgeSuppliers and Workflows as engine types. An error names the field.

use anyhow::{Context, ensure};

use super::constraints::toleration;
use crate::api::supplier::{self, Amounts, EdgeSupplierSpec};
use crate::api::units::Amount;
use crate::api::workflow::{self, WorkflowSpec};
use crate::engine::batch::{Graph, HOUR, Objective, Supplier, Task, Workflow};
use crate::engine::model::{Constraints, Operator, Requirement, Resources, Selector};

const MOST_SHARDS: u64 = 1_000_000;
const MOST: f64 = 1e15;

fn number(value: Option<f64>, field: &str, least: f64, most: f64) -> anyhow::Result<Option<f64>> {
    let is_within = value.is_none_or(|it| (least..=most).contains(&it));
    ensure!(
        is_within,
        "{field}: {} is not from {least} to {most:e}",
        value.unwrap_or(0.0)
    );
    Ok(value)
}

fn amount(amount: Option<&Amount>, field: &str) -> anyhow::Result<Option<f64>> {
    amount.map(|it| it.value(field)).transpose()
}

fn resources(
    amounts: Option<&Amounts>,
    field: &str,
    default: Resources,
) -> anyhow::Result<Resources> {
    let Some(Amounts { cpu, memory }) = amounts else {
        return Ok(default);
    };
    Ok(Resources::new(
        amount(cpu.as_ref(), &format!("{field}.cpu"))?.unwrap_or(default.cpu),
        amount(memory.as_ref(), &format!("{field}.memory"))?.unwrap_or(default.memory),
    ))
}

/// A capacity that is not declared is infinite.
pub fn supplier(name: &str, spec: &EdgeSupplierSpec) -> anyhow::Result<Supplier> {
    let unlimited = Resources::new(f64::INFINITY, f64::INFINITY);
    let price = spec.price.clone().unwrap_or_default();
    let period = price
        .period
        .map_or(Ok(HOUR), |it| it.seconds("price.period"))?;
    ensure!(period >= 1.0, "price.period: it must be 1s or more");
    let bandwidth = amount(spec.bandwidth.as_ref(), "bandwidth")?;
    Ok(Supplier {
        speed: number(spec.speed, "speed", 1e-6, 1e9)?.unwrap_or(1.0),
        per_core_hour: number(price.per_core_hour, "price.perCoreHour", 0.0, MOST)?.unwrap_or(0.0),
        per_period: number(price.per_period, "price.perPeriod", 0.0, MOST)?.unwrap_or(0.0),
        per_gib: number(price.per_gib, "price.perGiB", 0.0, MOST)?.unwrap_or(0.0),
        period,
        complaint_budget: number(spec.complaint_budget, "complaintBudget", 0.0, f64::MAX)?
            .unwrap_or(f64::INFINITY),
        backlog_limit: number(spec.backlog_limit, "backlogLimit", 0.0, MOST)?.unwrap_or(0.0),
        security: number(spec.security, "security", 0.0, 1.0)?.unwrap_or(0.0),
        bandwidth: number(bandwidth, "bandwidth", 1.0, MOST)?.unwrap_or(f64::INFINITY),
        ..Supplier::new(
            name,
            resources(spec.capacity.as_ref(), "capacity", unlimited)?,
        )
    })
}

/// Which nodes the supplier's pods may use.
pub fn supplier_nodes(spec: &EdgeSupplierSpec) -> Constraints {
    let selector = spec.node_selector.clone().unwrap_or_default();
    let labels = selector.match_labels.iter().flatten();
    let expressions = selector
        .match_expressions
        .iter()
        .flatten()
        .map(|it| Requirement {
            key: it.key.clone(),
            operator: match it.operator {
                supplier::Operator::In => Operator::In,
                supplier::Operator::NotIn => Operator::NotIn,
                supplier::Operator::Exists => Operator::Exists,
                supplier::Operator::DoesNotExist => Operator::DoesNotExist,
            },
            values: it.values.clone().unwrap_or_default(),
        });
    let equalities = labels.map(|(key, value)| Requirement::equals(key, value));
    Constraints {
        node_selector: Selector(equalities.chain(expressions).collect()),
        tolerations: spec.tolerations.iter().flatten().map(toleration).collect(),
        ..Constraints::default()
    }
}

pub fn workflow(name: &str, spec: &WorkflowSpec) -> anyhow::Result<Workflow> {
    let named = |it: &workflow::Task| task(it).with_context(|| format!("task {}", it.name));
    let tasks = Graph::link(
        spec.tasks
            .iter()
            .map(named)
            .collect::<anyhow::Result<_>>()?,
    )?;
    let shards: u64 = tasks.iter().map(|it| u64::from(it.shards)).sum();
    ensure!(
        shards <= MOST_SHARDS,
        "it has {shards} shards, and the limit is {MOST_SHARDS}"
    );
    Ok(Workflow {
        payment: number(spec.payment, "payment", 0.0, MOST)?,
        deadline: spec
            .deadline
            .as_ref()
            .map_or(Ok(f64::INFINITY), |it| it.seconds("deadline"))?,
        complaint_rate: number(spec.complaint_rate, "complaintRate", 0.0, MOST)?.unwrap_or(0.0),
        spending_cap: number(spec.spending_cap, "spendingCap", 0.0, MOST)?.unwrap_or(f64::INFINITY),
        security: number(spec.security, "security", 0.0, 1.0)?.unwrap_or(0.0),
        is_committed: spec.objective == Some(workflow::Objective::Cost),
        objective: match spec.objective {
            Some(workflow::Objective::Makespan) => Objective::Makespan,
            _ => Objective::Cheapest,
        },
        ..Workflow::new(name, tasks)
    })
}

fn task(spec: &workflow::Task) -> anyhow::Result<(Task, Vec<(String, f64)>)> {
    let task = Task {
        shards: spec.shards.unwrap_or(1),
        request: resources(
            spec.resources.as_ref(),
            "resources",
            Resources::new(1.0, 0.0),
        )?,
        ..Task::new(&spec.name, spec.duration.seconds("duration")?)
    };
    ensure!(task.shards > 0, "shards: it must be 1 or more");
    ensure!(
        task.request.cpu >= 0.001,
        "resources.cpu: it must be 1m or more"
    );
    for volume in spec.volumes.iter().flatten() {
        let sources = [&volume.claim, &volume.config_map, &volume.secret]
            .into_iter()
            .flatten();
        ensure!(
            sources.count() <= 1,
            "volumes: {} has more than one source",
            volume.mount_path
        );
    }
    // Of two entries for one task, the first counts.
    let inputs = spec
        .inputs
        .iter()
        .flatten()
        .map(|(name, size)| Ok((name.clone(), size.value(&format!("inputs.{name}"))?)));
    let waits = spec
        .depends_on
        .iter()
        .flatten()
        .map(|name| Ok((name.clone(), 0.0)));
    Ok((task, inputs.chain(waits).collect::<anyhow::Result<_>>()?))
}
