//! The champion's forecasts of one series, against what came.

use maud::html;

use super::plot::{FAINT_INK, INK};
use crate::engine::forecast::{HOUR, Point};

const WIDTH: f32 = 920.0;
const HEIGHT: f32 = 400.0;
const LEFT: f32 = 70.0;
const RIGHT: f32 = 900.0;
const TOP: f32 = 64.0;
const BOTTOM: f32 = 350.0;
/// More than two days would blur.
const MOST_POINTS: usize = 48 * HOUR;

/// A name, a colour and the amount to draw.
type Line = (&'static str, &'static str, fn(&Point) -> f32);

/// An SVG document. Amounts are shown in `unit`s, each of `size`.
pub fn draw(points: &[Point], unit: &str, size: f32) -> String {
    let points = &points[points.len().saturating_sub(MOST_POINTS)..];
    let highest = points
        .iter()
        .map(|it| it.bound.max(it.load) / size)
        .fold(1e-3, f32::max);
    let power = 10f32.powf((highest / 5.0).log10().floor());
    let tick = [1.0, 2.0, 5.0]
        .map(|it| it * power)
        .into_iter()
        .find(|it| it * 6.0 >= highest);
    let tick = tick.unwrap_or(10.0 * power);
    let ticks = (highest / tick).ceil();
    let y = |amount: f32| (BOTTOM - amount / (ticks * tick) * (BOTTOM - TOP)).round();
    let x = |index: usize| LEFT + index as f32 / points.len().max(1) as f32 * (RIGHT - LEFT);
    let decimals = (-tick.log10()).ceil().max(0.0) as usize;
    let lines: [Line; 3] = [
        ("90% bound", "#e69f00", |it| it.bound),
        ("next hour's peak, as forecast", "#0b5cad", |it| it.peak),
        ("observed", FAINT_INK, |it| it.load),
    ];
    let hours_a_mark = 1 + points.len() / (12 * HOUR);
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img"
            aria-label="Forecast and observed load" font-family="system-ui, sans-serif" font-size="13" fill=(FAINT_INK) {
            rect width=(WIDTH) height=(HEIGHT) fill="#fff" {}
            text x="16" y="24" font-size="15" fill=(INK) { "The champion on the busiest series, in " (unit) }
            @for amount in (0..=ticks as u32).map(|it| it as f32 * tick) {
                line x1=(LEFT) x2=(RIGHT) y1=(y(amount)) y2=(y(amount)) stroke="#e4e7eb" {}
                text x=(LEFT - 10.0) y=(y(amount) + 4.0) text-anchor="end" { (format!("{amount:.decimals$}")) }
            }
            @for (index, point) in points.iter().enumerate() {
                @if point.bucket % (hours_a_mark * HOUR) == 0 {
                    text x=(x(index)) y=(BOTTOM + 18.0) text-anchor="middle" { (point.bucket / HOUR) }
                }
            }
            text x=(RIGHT) y=(BOTTOM + 40.0) text-anchor="end" { "Hours from the trace's start" }
            @for ((name, colour, of), left) in lines.into_iter().zip([LEFT, 170.0, 400.0]) {
                text x=(left) y="48" fill=(colour) font-weight="600" { (name) }
                polyline fill="none" stroke=(colour) stroke-width="1.4" points={
                    @for (index, point) in points.iter().enumerate() { (format!("{:.1},{} ", x(index), y(of(point) / size))) }
                } {}
            }
        }
    };
    svg.into_string()
}
