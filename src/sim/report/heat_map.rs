//! Each node's load over the counted part of a run.

use std::fmt::Write;
use std::ops::Range;

use maud::{Markup, html};

use super::plot::{FAINT_INK, INK};
use crate::engine::model::Resources;
use crate::sim::policy::Choice;
use crate::sim::world::{FULL, NodeId, Observer, Scenario};

const MAX_COLUMNS: usize = 420;
const MAX_ROWS: usize = 100;

/// The highest share of a node in each level, with its colour and name.
const LEVELS: [(f64, &str, &str); 6] = [
    (-1.0, "#ffffff", "empty"),
    (0.25, "#eef4fb", "to 25%"),
    (0.5, "#d3e3f4", "to 50%"),
    (0.75, "#a9c8e8", "to 75%"),
    (FULL, "#6fa3d6", "to 100%"),
    (f64::INFINITY, "#c81e1e", "overloaded"),
];

pub struct HeatMap {
    policy: &'static str,
    steps: Range<usize>,
    hours: [f64; 2],
    nodes: usize,
    /// Indexes into `LEVELS`, by row and column.
    cells: Vec<Vec<usize>>,
}

impl Observer for HeatMap {
    fn load(&mut self, step: usize, node: NodeId, share: Resources) {
        if self.steps.contains(&step) {
            let row = node * self.cells.len() / self.nodes;
            let column = (step - self.steps.start) * self.cells[row].len() / self.steps.len();
            let level = LEVELS.partition_point(|level| level.0 < share.cpu.max(share.memory));
            self.cells[row][column] = self.cells[row][column].max(level);
        }
    }
}

impl HeatMap {
    pub fn of(scenario: &Scenario, choice: &Choice) -> Self {
        let (steps, nodes) = (scenario.counted.clone(), scenario.fleet.nodes.len());
        let mut map = Self {
            policy: choice.kind.name,
            hours: scenario.trace.hours(&steps),
            cells: vec![vec![0; steps.len().min(MAX_COLUMNS)]; nodes.min(MAX_ROWS)],
            steps,
            nodes,
        };
        scenario.run(choice, &mut map);
        map
    }

    /// One path a level, in which a cell is a unit square.
    fn paths(&self) -> [String; LEVELS.len()] {
        let mut paths: [String; LEVELS.len()] = Default::default();
        for (y, row) in self.cells.iter().enumerate() {
            let mut x = 0;
            for run in row.chunk_by(|a, b| a == b) {
                let width = run.len();
                write!(paths[run[0]], "M{x} {y}h{width}v1h-{width}z")
                    .expect("a string takes any text");
                x += width;
            }
        }
        paths
    }

    pub fn draw(&self) -> Markup {
        let (left, top, width) = (70.0, 28.0, 820.0);
        let (rows, columns) = (self.cells.len() as f64, self.cells[0].len() as f64);
        let height = (rows * 9.0).clamp(60.0, 300.0);
        let [from, to] = self.hours;
        html! {
            svg viewBox={ "0 0 920 " (top + height + 26.0) } role="img" aria-label={ "Node load under " (self.policy) }
                font-size="13" fill=(FAINT_INK) {
                text x=(left) y="18" font-size="15" font-weight="600" fill=(INK) { (self.policy) }
                g shape-rendering="crispEdges"
                    transform={ "translate(" (left) " " (top) ") scale(" (width / columns) " " (height / rows) ")" } {
                    @for (path, (_, colour, _)) in self.paths().iter().zip(LEVELS) { path d=(path) fill=(colour) {} }
                }
                rect x=(left) y=(top) width=(width) height=(height) fill="none" stroke="#cbd2d9" {}
                text x=(left - 6.0) y=(top + 10.0) text-anchor="end" { "node 1" }
                text x=(left - 6.0) y=(top + height) text-anchor="end" { (self.nodes) }
                @for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
                    text x=(left + share * width) y=(top + height + 18.0) text-anchor="middle" {
                        (((from + share * (to - from)) * 100.0).round() / 100.0) " h"
                    }
                }
            }
        }
    }
}

pub fn legend() -> Markup {
    html! {
        div.legend {
            @for (_, colour, name) in LEVELS { span { i style={ "background:" (colour) } {} (name) } }
        }
    }
}
