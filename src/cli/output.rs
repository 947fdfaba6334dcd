//! `-o table|json`, shared by every command that reports.

use std::io::{self, ErrorKind, Write};

use clap::{Args, ValueEnum};
use comfy_table::{Table, presets};
use serde::Serialize;

use crate::api::text::for_terminal;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Args)]
pub struct Output {
    /// How to print the result
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
}

impl Output {
    /// Prints `report` as JSON, or as the text that `describe` makes of it.
    pub fn print<T: Serialize>(
        &self,
        report: &T,
        describe: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        let text = match self.output {
            Format::Table => for_terminal(&describe(report)),
            Format::Json => serde_json::to_string_pretty(report)?,
        };
        match writeln!(io::stdout(), "{text}") {
            // `| head` has read all that it wants.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => Ok(result?),
        }
    }
}

/// Borderless columns, as kubectl prints them.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    let on_one_line = |cell: String| for_terminal(&cell).replace('\n', "\\n");
    let rows = rows.into_iter().map(|row| row.into_iter().map(on_one_line));
    table.set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.trim_fmt()
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
