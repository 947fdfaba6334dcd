//! The totals of a run.

use serde::Serialize;

use crate::engine::model::{Resources, Seconds};
use crate::sim::fleet::Node;

/// A share of capacity above this is an overload, and not the rounding of a long sum.
pub const FULL: f64 = 1.0 + 1e-12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    /// Node-minutes with demand above capacity in CPU, memory or both.
    pub overload_minutes: f64,
    pub cpu_overload_minutes: f64,
    pub memory_overload_minutes: f64,
    /// CPU demand above nodes' capacity, plus that of waiting, restarting and lost pods.
    pub unserved_core_hours: f64,
    pub pending_pod_minutes: f64,
    pub evictions: f64,
    /// An empty node counts as switched off, here and in `energy_kwh`.
    pub node_hours: f64,
    pub energy_kwh: f64,
    /// The part of `unserved_core_hours` that evicted pods lost while they restarted.
    pub restart_core_hours: f64,
    pub demand_core_hours: f64,
    pub node_failures: f64,
    /// From a node's failure until its pods' replacements serve.
    pub lost_pod_minutes: f64,
    /// Evictions off failing nodes, and those of them that no failure followed within a week.
    pub evacuations: f64,
    pub needless_evacuations: f64,
    /// How close nodes came to overload. It tells apart settings that have none.
    #[serde(skip)]
    pub strain: f64,
}

/// The measures of the literature on VM consolidation, as fractions.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sla {
    /// The share of the time that nodes were on in which they were overloaded.
    pub slatah: f64,
    /// The share of all CPU demand that was lost to moves.
    pub pdm: f64,
    /// Their product.
    pub slav: f64,
    /// That times the energy in kWh.
    pub esv: f64,
}

impl Outcome {
    pub(super) fn count_node(&mut self, node: &Node, share: Resources, step: Seconds) {
        let (minutes, hours) = (step / 60.0, step / 3600.0);
        let minutes_over = |share: f64| if share > FULL { minutes } else { 0.0 };
        let fullest = share.cpu.max(share.memory);
        self.overload_minutes += minutes_over(fullest);
        self.cpu_overload_minutes += minutes_over(share.cpu);
        self.memory_overload_minutes += minutes_over(share.memory);
        if share.cpu > FULL {
            self.unserved_core_hours += (share.cpu - 1.0) * node.capacity.cpu * hours;
        }
        self.demand_core_hours += share.cpu * node.capacity.cpu * hours;
        self.node_hours += hours;
        self.energy_kwh += node.power.watts(share.cpu) * hours / 1e3;
        self.strain += fullest.powi(8);
    }

    pub(super) fn count_pending(&mut self, demand: Resources, step: Seconds) {
        self.pending_pod_minutes += step / 60.0;
        self.unserved_core_hours += demand.cpu * step / 3600.0;
        self.demand_core_hours += demand.cpu * step / 3600.0;
    }

    pub(super) fn count_eviction(&mut self, demand: Resources, restart: Seconds) {
        self.evictions += 1.0;
        self.restart_core_hours += demand.cpu * restart / 3600.0;
        self.unserved_core_hours += demand.cpu * restart / 3600.0;
    }

    pub(super) fn count_loss(&mut self, demand: Resources, span: Seconds) {
        self.lost_pod_minutes += span / 60.0;
        self.unserved_core_hours += demand.cpu * span / 3600.0;
    }

    pub fn sla(&self) -> Sla {
        let share = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        let slatah = share(self.overload_minutes / 60.0, self.node_hours);
        let pdm = share(self.restart_core_hours, self.demand_core_hours);
        Sla {
            slatah,
            pdm,
            slav: slatah * pdm,
            esv: slatah * pdm * self.energy_kwh,
        }
    }

    pub fn mean(runs: &[Self]) -> Self {
        let mean =
            |total: fn(&Self) -> f64| runs.iter().map(total).sum::<f64>() / runs.len() as f64;
        Self {
            overload_minutes: mean(|run| run.overload_minutes),
            cpu_overload_minutes: mean(|run| run.cpu_overload_minutes),
            memory_overload_minutes: mean(|run| run.memory_overload_minutes),
            unserved_core_hours: mean(|run| run.unserved_core_hours),
            pending_pod_minutes: mean(|run| run.pending_pod_minutes),
            evictions: mean(|run| run.evictions),
            node_hours: mean(|run| run.node_hours),
            energy_kwh: mean(|run| run.energy_kwh),
            restart_core_hours: mean(|run| run.restart_core_hours),
            demand_core_hours: mean(|run| run.demand_core_hours),
            node_failures: mean(|run| run.node_failures),
            lost_pod_minutes: mean(|run| run.lost_pod_minutes),
            evacuations: mean(|run| run.evacuations),
            needless_evacuations: mean(|run| run.needless_evacuations),
            strain: mean(|run| run.strain),
        }
    }
}
