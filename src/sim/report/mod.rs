//! A comparison over several fleet sizes, as one self-contained page.

pub mod forecast;
mod heat_map;
mod plot;

use indicatif::ProgressBar;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::compare::{Comparison, Contest, Entry};
use super::policy::Choice;
use heat_map::HeatMap;

pub struct Report {
    /// By rising node count.
    comparisons: Vec<Comparison>,
    /// The index of the chosen fleet.
    chosen: usize,
    /// Of the policy and the best peer, on the chosen fleet.
    heat_maps: [HeatMap; 2],
}

impl Report {
    pub fn run(contest: &Contest, policy: &Choice, progress: &ProgressBar) -> Self {
        let nodes = contest.fleet.nodes.len();
        let stride = (nodes as f64 / 10.0).round().max(1.0) as usize;
        let counts = (0..5).map(|point| (nodes + point * stride).saturating_sub(2 * stride));
        let counts: Vec<usize> = counts.filter(|&count| count > 0).collect();
        progress.set_length(contest.evaluations() * counts.len() as u64);
        let at_size = |&count: &usize| {
            let fleet = &contest.fleet.resized(count);
            Contest {
                fleet,
                ..contest.clone()
            }
            .run(policy, progress)
        };
        let comparisons: Vec<_> = counts.iter().map(at_size).collect();
        let chosen = counts.partition_point(|&count| count < nodes);
        let scenario = contest.scenario(0, &contest.counted);
        let heat_maps = [policy, &comparisons[chosen].peers[0].settings]
            .map(|choice| HeatMap::of(&scenario, choice));
        Self {
            comparisons,
            chosen,
            heat_maps,
        }
    }

    /// On the chosen fleet.
    pub fn comparison(&self) -> &Comparison {
        &self.comparisons[self.chosen]
    }

    /// Overload against node count, as an SVG document.
    pub fn plot(&self) -> String {
        plot::draw(&self.comparisons).into_string()
    }

    pub fn html(&self) -> String {
        let comparison = self.comparison();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "Plimsoll trace replay" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { "Trace replay" }
                    p.verdict { (comparison.verdict()) }
                    p.note { (comparison.method()) }
                    (results(comparison))
                    @if let Some(curves) = &comparison.curves {
                        h2 { "Overload against node-hours" }
                        (table("results", &Entry::COLUMNS, curves.points().map(Entry::cells)))
                    }
                    h2 { "Overload against node count" }
                    figure { (plot::draw(&self.comparisons)) }
                    (sizes(&self.comparisons))
                    h2 { "Load by node and time" }
                    p.note {
                        "Each cell shows the highest demand in it, of CPU or memory, as a share of the node. Seed "
                        (comparison.seeds[0]) "."
                    }
                    (heat_map::legend())
                    @for map in &self.heat_maps { figure { (map.draw()) } }
                    p.note { "Energy is modelled, not measured. An empty node counts as switched off." }
                }
            }
        };
        page.into_string()
    }
}

fn table(class: &str, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Markup {
    html! {
        div.scroll {
            table class=(class) {
                thead { tr { @for name in header { th { (name) } } } }
                tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
            }
        }
    }
}

fn results(comparison: &Comparison) -> Markup {
    html! {
        (table("results", &Entry::COLUMNS, comparison.entries().map(Entry::cells)))
        details {
            summary { "Settings, as " code { "--set" } " takes them" }
            dl { @for entry in comparison.entries() { dt { (entry.name) } dd { code { (entry.settings) } } } }
        }
    }
}

fn sizes(comparisons: &[Comparison]) -> Markup {
    let row = |comparison: &Comparison| {
        let minutes = |Entry { outcome, .. }: &Entry| match outcome.pending_pod_minutes {
            0.0 => format!("{:.0}", outcome.overload_minutes),
            pending => format!("{:.0} (+{pending:.0} pending)", outcome.overload_minutes),
        };
        vec![
            comparison.nodes.to_string(),
            format!(
                "{:.0}%",
                100.0 * comparison.load.cpu.max(comparison.load.memory)
            ),
            minutes(&comparison.policy),
            minutes(&comparison.peers[0]),
            comparison.best_peer.into(),
        ]
    };
    let ours = format!("Overload min, {}", comparisons[0].policy.name);
    let header = [
        "Nodes",
        "Load at p99",
        &ours,
        "Overload min, best peer",
        "Best peer",
    ];
    table("sizes", &header, comparisons.iter().map(row))
}
