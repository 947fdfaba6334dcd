//! What emptied nodes save.

use serde::{Deserialize, Serialize};

use super::book::HOUR;
use crate::engine::Engine;
use crate::engine::model::{Resources, Seconds};

/// By emptied nodes, if they are switched off. The energy is their modelled idle draw.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Savings {
    pub node_hours: f64,
    pub energy_kwh: f64,
}

#[derive(Default)]
pub struct Meter {
    read_at: Option<Seconds>,
    /// The names and idle watts of the emptied nodes at the last reading.
    emptied: Vec<(String, f64)>,
    /// The idle watts of emptied nodes that were removed, and that no new node has made up for.
    removed: Vec<f64>,
}

impl Meter {
    /// A node has joined, and takes the place of one that was removed.
    pub fn note_new_node(&mut self) {
        self.removed.pop();
    }
}

impl Engine {
    pub(super) fn read_meter(
        &mut self,
        emptied: Vec<(String, f64, Resources)>,
        now: Seconds,
    ) -> Savings {
        let emptied = emptied.into_iter().map(|(node, watts, _)| (node, watts));
        let meter = &mut self.moves.savings;
        let before = std::mem::replace(&mut meter.emptied, emptied.collect());
        let hours = (now - meter.read_at.replace(now).unwrap_or(now)).max(0.0) / HOUR;
        let watts = before.iter().map(|(_, watts)| watts).chain(&meter.removed);
        let savings = Savings {
            node_hours: hours * watts.clone().count() as f64,
            energy_kwh: hours * watts.fold(0.0, |sum, it| sum + it) / 1e3,
        };
        let removed = before
            .iter()
            .filter(|(node, _)| self.node_id(node).is_none());
        let removed: Vec<_> = removed.map(|(_, watts)| *watts).collect();
        self.moves.savings.removed.extend(removed);
        savings
    }
}
