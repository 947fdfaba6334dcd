//! The granular network alone, forecasting the next step of CPU, as its paper uses it.

use anyhow::Result;
use rand::Rng;

use super::Usage;
use super::granular::{self, Granular};
use super::inputs::Inputs;
use super::network::{Batch, Lesson, draw_moments};
use crate::engine::model::Resource;

const MOMENTS: usize = 4000;
/// As many as the paper's epochs.
const STEPS: usize = 400;

pub struct NextStep(Granular);

impl NextStep {
    pub fn fit(series: &[Usage], rng: &mut impl Rng) -> Result<Self> {
        let end = series.iter().map(Usage::end).max().unwrap_or(0);
        let moments = draw_moments(series, &(0..end), MOMENTS, rng);
        let lessons = Lesson::all(&moments, Resource::Cpu, &mut || ())?;
        Granular::fit((&moments, &lessons), Resource::Cpu, STEPS, rng, &mut || ()).map(Self)
    }

    /// The step after the series' last.
    pub fn predict(&self, usage: &Usage) -> Result<f32> {
        let rows = [Inputs::new(usage, Resource::Cpu, usage.end())];
        let predictions =
            (self.0.weights).predict(granular::forward, &Batch::new(&rows)?, &rows)?;
        Ok(predictions[0].next)
    }
}
