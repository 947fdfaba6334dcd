//! A plan as a Gantt chart, on a page that needs nothing else.

use std::collections::HashMap;

use maud::{DOCTYPE, html};

use super::summary::{Assignment, Summary};

const LEFT: f64 = 150.0;
const WIDTH: f64 = 1000.0;
const ROW: f64 = 16.0;
const TICKS: u32 = 8;

/// Bars that overlap in time go on different rows. Returns each one's row, and how many there are.
fn stack(assignments: &[&Assignment]) -> (Vec<usize>, usize) {
    let mut free_from: Vec<f64> = Vec::new();
    let rows = assignments.iter().map(|it| {
        let row = free_from
            .iter()
            .position(|&from| from <= it.start + 1e-6)
            .unwrap_or(free_from.len());
        free_from.resize(free_from.len().max(row + 1), 0.0);
        free_from[row] = it.end;
        row
    });
    (rows.collect(), free_from.len())
}

pub fn page(summary: &Summary) -> String {
    let x = |time: f64| LEFT + time / summary.makespan.max(1e-9) * WIDTH;
    let mut by_supplier: HashMap<&str, Vec<_>> = HashMap::new();
    summary
        .assignments
        .iter()
        .for_each(|it| by_supplier.entry(&it.supplier).or_default().push(it));
    // One colour a workflow or, in a lone one, a kind of task.
    let mut hues = HashMap::new();
    let mut colour = |it: &Assignment| {
        let kind = it.task.trim_end_matches(|it: char| it.is_ascii_digit());
        let key = if summary.workflows.len() > 1 {
            &it.name.workflow
        } else {
            kind
        };
        let next = (210 + 137 * hues.len()) % 360;
        format!(
            "hsl({} 55% 60%)",
            hues.entry(key.to_owned()).or_insert(next)
        )
    };
    let (mut bands, mut top) = (Vec::new(), 2.0 * ROW);
    for supplier in &summary.suppliers {
        let assignments = by_supplier
            .remove(supplier.name.as_str())
            .unwrap_or_default();
        let (rows, count) = stack(&assignments);
        bands.push(html! {
            line x1="0" x2=(LEFT + WIDTH) y1=(top - 3.0) y2=(top - 3.0) stroke="#ccc" {}
            text x="0" y=(top + 12.0) { (supplier.name.chars().take(22).collect::<String>()) }
            @for (it, row) in assignments.iter().zip(rows) {
                rect x=(format!("{:.2}", x(it.start))) y=(top + row as f64 * ROW) width=(format!("{:.2}", (x(it.end) - x(it.start)).max(0.5)))
                    height=(ROW - 2.0) fill=(colour(it)) stroke="#fff" stroke-width="0.3" {
                    title { (it.name) " " (it.task) (format!(": {} shards, {:.1}s to {:.1}s", it.shards, it.start, it.end)) }
                }
            }
        });
        top += count.max(1) as f64 * ROW + 6.0;
    }
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head { meta charset="utf-8"; title { "Plimsoll plan" } }
            body style="font-family: system-ui, sans-serif; margin: 2rem" {
                h1 { "Plan" }
                p { (summary.headline()) " Point at a bar for its task." }
                svg viewBox=(format!("0 0 {} {top}", LEFT + WIDTH + 40.0)) font-size="12" role="img" aria-label="When each task runs on each supplier" {
                    @for time in (0..=TICKS).map(|it| summary.makespan * f64::from(it) / f64::from(TICKS)) {
                        line x1=(x(time)) x2=(x(time)) y1=(ROW) y2=(top) stroke="#e4e4e4" {}
                        text x=(x(time)) y="12" text-anchor="middle" { (format!("{time:.0}s")) }
                    }
                    @for band in bands { (band) }
                }
            }
        }
    };
    page.into_string()
}
