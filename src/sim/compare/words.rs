//! A comparison in words, for the terminal and for the report.

use super::{Comparison, Entry};
use crate::sim::sizing;

impl Entry {
    pub const COLUMNS: [&str; 9] = [
        "Policy",
        "Overload min",
        "in CPU",
        "in memory",
        "Unserved core-h",
        "Pending min",
        "Evictions",
        "Node hours",
        "kWh",
    ];

    pub fn cells(&self) -> Vec<String> {
        let outcome = &self.outcome;
        let spread = self.overload_minutes_sd.map(|sd| format!(" ± {sd:.0}"));
        vec![
            self.name.into(),
            format!(
                "{:.0}{}",
                outcome.overload_minutes,
                spread.unwrap_or_default()
            ),
            format!("{:.0}", outcome.cpu_overload_minutes),
            format!("{:.0}", outcome.memory_overload_minutes),
            format!("{:.1}", outcome.unserved_core_hours),
            format!("{:.0}", outcome.pending_pod_minutes),
            format!("{:.0}", outcome.evictions),
            format!("{:.0}", outcome.node_hours),
            format!("{:.1}", outcome.energy_kwh),
        ]
    }
}

impl Comparison {
    /// How the figures were made.
    pub fn method(&self) -> String {
        let hours = |[from, to]: [f64; 2]| format!("hours {} to {}", tenths(from), tenths(to));
        let seeds = match self.seeds.len() {
            1 => "one seed".into(),
            seeds => format!("mean ± deviation of {seeds} seeds"),
        };
        let settings = match self.peers.iter().map(|peer| peer.settings_tried).max() {
            Some(tried @ 2..) => {
                format!(
                    "each at the best of up to {tried} settings on {}, or as shipped if that did better",
                    hours(self.tuned_hours)
                )
            }
            _ => "at their shipped settings".into(),
        };
        format!(
            "{}, {}, {seeds}.\nThe peers are re-implementations, {settings}.",
            sizing::describe(self.nodes, self.load),
            hours(self.counted_hours)
        )
    }

    pub fn verdict(&self) -> String {
        let (ours, theirs) = (&self.policy, &self.peers[0]);
        if let Some(curves) = &self.curves {
            return curves.verdict(ours, &self.peers);
        }
        let [a, b] = [ours, theirs].map(|entry| entry.outcome.overload_minutes);
        let (name, peer) = (ours.name, theirs.name);
        if a == 0.0 && b == 0.0 {
            let tie = format!("Neither {name} nor the best peer, {peer}, overloaded a node.");
            return tie + &self.waiting();
        }
        let relation = match b / a {
            _ if a == 0.0 => "less overload than".into(),
            0.0 => "more overload than".into(),
            1.0 => "as much overload as".into(),
            ratio @ 2.0.. => format!("{ratio:.1} times less overload than"),
            ratio @ 1.0.. => format!("{:.0}% less overload than", 100.0 * (1.0 - ratio.recip())),
            ratio => format!("{:.0}% more overload than", 100.0 * (ratio.recip() - 1.0)),
        };
        let deviations = ours.overload_minutes_sd.zip(theirs.overload_minutes_sd);
        let error = deviations.map(|(x, y)| x.hypot(y) / (self.seeds.len() as f64).sqrt());
        let noise = match error {
            Some(error) if (a - b).abs() < 2.0 * error => {
                " That is within the noise between seeds."
            }
            _ => "",
        };
        format!(
            "{name} had {relation} the best peer, {peer}: {a:.0} node-minutes against {b:.0}.{noise}{}",
            self.waiting()
        )
    }

    fn waiting(&self) -> String {
        let evictions = match [&self.policy, &self.peers[0]].map(|entry| entry.outcome.evictions) {
            [0.0, 0.0] => String::new(),
            [ours, theirs] => format!(" They evicted {ours:.0} and {theirs:.0} pods."),
        };
        evictions
            + &match [&self.policy, &self.peers[0]].map(|entry| entry.outcome.pending_pod_minutes) {
                [0.0, 0.0] => String::new(),
                [ours, theirs] => format!(
                    " Pods waited for {ours:.0} minutes under the first and {theirs:.0} under the second."
                ),
            }
    }
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
