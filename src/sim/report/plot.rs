//! Overload against node count: one line a policy.

use maud::{Markup, html};

use crate::sim::compare::Comparison;
use crate::sim::policy::PEERS;
use crate::sim::world::Outcome;

const WIDTH: f64 = 920.0;
const HEIGHT: f64 = 440.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = 730.0;
const TOP: f64 = 50.0;
const BOTTOM: f64 = 365.0;

pub const INK: &str = "#1f2933";
pub const FAINT_INK: &str = "#52606d";
const POLICY_COLOUR: &str = "#0b5cad";
/// Okabe and Ito's colours and two greys, which colour-blind readers can tell apart.
const PEER_COLOURS: [&str; PEERS.len()] = [
    "#616e7c", "#9aa5b1", "#e69f00", "#d55e00", "#009e73", "#cc79a7",
];

struct Line<'a> {
    name: &'a str,
    colour: &'static str,
    width: f64,
    outcomes: Vec<&'a Outcome>,
}

fn lines(comparisons: &[Comparison]) -> Vec<Line<'_>> {
    let peers = PEERS.iter().zip(PEER_COLOURS).map(|(kind, colour)| {
        let entries = comparisons
            .iter()
            .flat_map(|c| &c.peers)
            .filter(|peer| peer.name == kind.name);
        Line {
            name: kind.name,
            colour,
            width: 1.6,
            outcomes: entries.map(|peer| &peer.outcome).collect(),
        }
    });
    let policy = Line {
        name: comparisons[0].policy.name,
        colour: POLICY_COLOUR,
        width: 3.5,
        outcomes: comparisons.iter().map(|c| &c.policy.outcome).collect(),
    };
    peers.chain([policy]).collect()
}

/// Logarithmic from 10 up, and linear below, so that it can show zero.
fn decades(minutes: f64) -> f64 {
    if minutes < 10.0 {
        minutes / 10.0
    } else {
        minutes.log10()
    }
}

/// The values to mark on the overload axis, from its bottom to its top.
fn ticks(lines: &[Line]) -> Vec<f64> {
    let minutes = || {
        lines
            .iter()
            .flat_map(|line| &line.outcomes)
            .map(|o| o.overload_minutes)
    };
    let (least, most) = (
        minutes().fold(f64::MAX, f64::min),
        minutes().fold(10.0, f64::max),
    );
    let multiples: &[f64] = if decades(most) - decades(least) > 2.5 {
        &[1.0]
    } else {
        &[1.0, 2.0, 5.0]
    };
    let round = (1..15).flat_map(|power| multiples.iter().map(move |m| m * 10f64.powi(power)));
    let all: Vec<f64> = [0.0].into_iter().chain(round).collect();
    let first = all.partition_point(|&tick| tick <= least) - 1;
    all[first..=all.partition_point(|&tick| tick < most).max(first + 1)].to_vec()
}

fn short(minutes: f64) -> String {
    match minutes {
        1e6.. => format!("{}M", minutes / 1e6),
        1e3.. => format!("{}k", minutes / 1e3),
        _ => minutes.to_string(),
    }
}

/// Heights for the labels, as near to `wanted` as they can be without overlapping.
fn spread_labels(wanted: &[f64]) -> Vec<f64> {
    const GAP: f64 = 17.0;
    let mut order: Vec<usize> = (0..wanted.len()).collect();
    order.sort_by(|&a, &b| wanted[a].total_cmp(&wanted[b]));
    let mut heights = wanted.to_vec();
    let mut above = f64::MIN;
    for (rank, &label) in order.iter().enumerate() {
        let lowest = BOTTOM - GAP * (order.len() - 1 - rank) as f64;
        above = wanted[label].max(above + GAP).min(lowest);
        heights[label] = above;
    }
    heights
}

pub fn draw(comparisons: &[Comparison]) -> Markup {
    let lines = lines(comparisons);
    let ticks = ticks(&lines);
    let between = |value: f64, from: f64, to: f64| (value - from) / (to - from);
    let y = |minutes: f64| {
        let height = between(
            decades(minutes),
            decades(ticks[0]),
            decades(ticks[ticks.len() - 1]),
        );
        (BOTTOM - height * (BOTTOM - TOP)).round()
    };
    let nodes: Vec<f64> = comparisons.iter().map(|c| c.nodes as f64).collect();
    let x = |&count: &f64| {
        (LEFT + 20.0 + between(count, nodes[0], nodes[nodes.len() - 1]) * (RIGHT - LEFT - 20.0))
            .round()
    };
    let xs: Vec<f64> = nodes.iter().map(x).collect();
    let ends: Vec<f64> = lines
        .iter()
        .map(|line| y(line.outcomes[xs.len() - 1].overload_minutes))
        .collect();
    let labels = spread_labels(&ends);
    let any_waited = lines
        .iter()
        .flat_map(|line| &line.outcomes)
        .any(|o| o.pending_pod_minutes > 0.0);
    html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img"
            aria-label="Overloaded node-minutes against node count, for each policy"
            font-family="system-ui, sans-serif" font-size="13" fill=(FAINT_INK) {
            rect width=(WIDTH) height=(HEIGHT) fill="#fff" {}
            text x="16" y="24" font-size="15" fill=(INK) { "Overloaded node-minutes (log scale; lower is better)" }
            @if any_waited {
                circle cx=(RIGHT + 22.0) cy="20" r="4" fill="#fff" stroke=(FAINT_INK) stroke-width="1.6" {}
                text x=(RIGHT + 32.0) y="24" { "some pods waited" }
            }
            @for &tick in &ticks {
                line x1=(LEFT) x2=(RIGHT) y1=(y(tick)) y2=(y(tick)) stroke="#e4e7eb" {}
                text x=(LEFT - 10.0) y=(y(tick) + 4.0) text-anchor="end" { (short(tick)) }
            }
            text x=(LEFT - 10.0) y=(BOTTOM + 30.0) text-anchor="end" fill=(INK) { "Nodes" }
            text x=(LEFT - 10.0) y=(BOTTOM + 50.0) text-anchor="end" { "p99 load" }
            @for (comparison, x) in comparisons.iter().zip(&xs) {
                @let load = 100.0 * comparison.load.cpu.max(comparison.load.memory);
                text x=(x) y=(BOTTOM + 30.0) text-anchor="middle" fill=(INK) { (comparison.nodes) }
                text x=(x) y=(BOTTOM + 50.0) text-anchor="middle" { (load.round()) "%" }
            }
            @for ((line, end), label) in lines.iter().zip(ends).zip(labels) {
                @let points = || xs.iter().zip(&line.outcomes).map(|(x, o)| (x, y(o.overload_minutes), o));
                g stroke=(line.colour) stroke-width=(line.width) fill=(line.colour) {
                    polyline fill="none" points={ @for (x, y, _) in points() { (x) "," (y) " " } } {}
                    @for (x, y, outcome) in points() {
                        circle cx=(x) cy=(y) r="4" stroke-width="1.6" fill=[(outcome.pending_pod_minutes > 0.0).then_some("#fff")] {
                            title { (line.name) ": " (outcome.overload_minutes.round()) }
                        }
                    }
                    line x1=(RIGHT + 8.0) y1=(end) x2=(RIGHT + 26.0) y2=(label) stroke-width="0.8" {}
                    text x=(RIGHT + 32.0) y=(label + 4.0) stroke="none" font-weight="600" { (line.name) }
                }
            }
        }
    }
}
