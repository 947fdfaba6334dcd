//! The arguments that make nodes fail, for `simulate`, `compare` and `emulate`.

use std::path::PathBuf;

use clap::Args;

use super::replay::{positive_duration, share};
use crate::engine::model::Seconds;
use crate::engine::settings::within;
use crate::sim::incidents::{Incident, Outages, Warnings};

#[derive(Args)]
#[command(next_help_heading = "Node failures")]
pub struct IncidentArgs {
    /// Each node fails at random, this often on average [default: never]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, group = "outages")]
    fail_every: Option<Seconds>,

    /// Take the failures from a JSON fault trace in InfiniteHBD's form
    #[arg(long, value_name = "FILE", group = "outages")]
    faults: Option<PathBuf>,

    /// The share of failures that give warning
    #[arg(long, value_name = "SHARE", value_parser = share, default_value_t = Warnings::LIKE_DISKS.share, requires = "outages")]
    warned: f64,

    /// How many false warnings there are for each failure
    #[arg(long, value_name = "N", value_parser = false_ones, default_value_t = Warnings::LIKE_DISKS.false_ones, requires = "outages")]
    false_warnings: f64,
}

fn false_ones(text: &str) -> anyhow::Result<f64> {
    within(text.parse()?, 0.0, 100.0).map_err(anyhow::Error::msg)
}

impl IncidentArgs {
    pub fn draw(&self, nodes: usize, span: Seconds, seed: u64) -> anyhow::Result<Vec<Incident>> {
        let outages = match (self.fail_every, &self.faults) {
            (Some(mean_life), _) => Outages::random(nodes, span, mean_life, seed)?,
            (None, Some(path)) => Outages::read(path, nodes, span, seed)?,
            (None, None) => return Ok(Vec::new()),
        };
        Ok(outages.with(Warnings {
            share: self.warned,
            false_ones: self.false_warnings,
        }))
    }
}
