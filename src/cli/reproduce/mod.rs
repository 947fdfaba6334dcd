//! `plimsoll reproduce`: one file a paper.

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Paper {}

impl Paper {
    pub fn run(self) -> anyhow::Result<()> {
        match self {}
    }
}
