//! Machines' signals and failures: a Backblaze folder, or any CSV with the same three key columns.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use rayon::prelude::*;

use super::folder::{data_files, is_table};
use super::table::{self, Columns, Row};
use crate::engine::failure::{Log, MOST_SIGNALS};
use crate::engine::model::Seconds;

const COLUMNS: Columns = Columns {
    names: &["time or date", "node or serial_number", "failure"],
    required: 3,
};
const TIME: usize = 0;
const NODE: usize = 1;
const FAILURE: usize = 2;
/// Above a quarter of Backblaze's fleet today.
const MOST_ROWS: usize = 40_000_000;
const MOST_VALUES: usize = 2_000_000_000;
const FILES_AT_ONCE: usize = 8;
const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "nan", "null", "-"];

#[derive(Default)]
struct Sheet {
    /// By position, once a cell has shown what the column holds.
    columns: Vec<Option<Holds>>,
    signals: Vec<String>,
    rows: Vec<SheetRow>,
    /// Each with its place in `signals`.
    values: Vec<(u16, f32)>,
    last_time: (String, Seconds),
}

#[derive(Clone, Copy)]
enum Holds {
    Signal(u16),
    Text { since_line: u64 },
}

struct SheetRow {
    node: String,
    time: Seconds,
    has_failed: bool,
    values: usize,
}

pub fn read(path: &Path) -> anyhow::Result<Log> {
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        files = data_files(path)?;
        files.retain(|it| is_table(it));
        ensure!(!files.is_empty(), "{} holds no CSV file", path.display());
    }
    let (mut log, mut rows, mut values) = (Log::default(), 0, 0);
    for files in files.chunks(FILES_AT_ONCE) {
        let sheets: Vec<_> = files.par_iter().map(|it| Sheet::read(it)).collect();
        for sheet in sheets {
            let sheet = sheet?;
            (rows, values) = (rows + sheet.rows.len(), values + sheet.values.len());
            sheet.add_to(&mut log);
            check_size(rows, values, log.signals.len())
                .with_context(|| path.display().to_string())?;
        }
    }
    ensure!(rows > 0, "{} has no rows", path.display());
    ensure!(
        values > 0,
        "{} has no column of numbers to learn from",
        path.display()
    );
    log.machines.values_mut().for_each(|it| it.sort());
    Ok(log)
}

fn check_size(rows: usize, values: usize, signals: usize) -> anyhow::Result<()> {
    ensure!(
        signals <= MOST_SIGNALS,
        "over the limit of {MOST_SIGNALS} signals"
    );
    ensure!(rows <= MOST_ROWS, "over the limit of {MOST_ROWS} rows");
    ensure!(
        values <= MOST_VALUES,
        "over the limit of {MOST_VALUES} values"
    );
    Ok(())
}

fn truth(text: &str) -> Option<bool> {
    let is = |words: [&str; 2]| words.iter().any(|it| text.eq_ignore_ascii_case(it));
    is(["true", "yes"])
        .then_some(true)
        .or(is(["false", "no"]).then_some(false))
}

impl Sheet {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let mut sheet = Self::default();
        table::read(path, &COLUMNS, |row| sheet.add(row))?;
        Ok(sheet)
    }

    fn add(&mut self, row: &Row) -> anyhow::Result<()> {
        let (time, node, failure) = (row.text(TIME), row.text(NODE), row.text(FAILURE));
        // A file of one day has one date, which is slow to parse.
        if self.rows.is_empty() || self.last_time.0 != time {
            self.last_time = (time.into_owned(), row.time(TIME)?);
        }
        ensure!(!node.is_empty(), row.fault(NODE, "the cell is empty"));
        let flag = truth(&failure)
            .map(f64::from)
            .or_else(|| row.amount(FAILURE).ok());
        let Some(flag @ (0.0 | 1.0)) = flag else {
            bail!(row.fault(FAILURE, format!("{failure:?} is neither 0 nor 1")));
        };
        let before = self.values.len();
        for position in row.other_filled_cells() {
            self.add_cell(row, position)?;
        }
        self.rows.push(SheetRow {
            node: node.into_owned(),
            time: self.last_time.1,
            has_failed: flag == 1.0,
            values: self.values.len() - before,
        });
        check_size(self.rows.len(), self.values.len(), self.signals.len())
    }

    fn add_cell(&mut self, row: &Row, position: usize) -> anyhow::Result<()> {
        self.columns
            .resize(self.columns.len().max(position + 1), None);
        let (text, holds) = (row.text_at(position), self.columns[position]);
        if MISSING.iter().any(|it| text.eq_ignore_ascii_case(it)) {
            return Ok(());
        }
        let may_be_number = text.starts_with(|it: char| it.is_ascii_digit() || "+-.,".contains(it));
        let number = match (truth(&text), holds) {
            (Some(truth), _) => Ok(truth.into()),
            (None, Some(Holds::Text { .. })) if !may_be_number => return Ok(()),
            (None, _) => row.number_at(position),
        };
        let holds = match (holds, &number) {
            (Some(holds), _) => holds,
            (None, Ok(_)) => self.new_signal(row, position)?,
            (None, Err(_)) => Holds::Text {
                since_line: row.line,
            },
        };
        self.columns[position] = Some(holds);
        match holds {
            Holds::Signal(signal) => self.values.push((signal, number? as f32)),
            Holds::Text { since_line } => ensure!(
                number.is_err(),
                row.fault_at(
                    position,
                    format!("a number, but line {since_line} has text in this column")
                )
            ),
        }
        Ok(())
    }

    /// `SMART 5 Raw` is `smart_5_raw`.
    fn new_signal(&mut self, row: &Row, position: usize) -> anyhow::Result<Holds> {
        let heading = row.heading(position).to_lowercase();
        let words = heading.split(|it: char| !it.is_alphanumeric());
        let name = words
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join("_");
        // Spreadsheets and data frames number their rows in a column with no name.
        ensure!(
            !name.is_empty(),
            row.fault_at(position, "the column has no name; name or remove it")
        );
        ensure!(
            !self.signals.contains(&name),
            row.fault_at(position, "another column has this name")
        );
        self.signals.push(name);
        Ok(Holds::Signal(self.signals.len() as u16 - 1))
    }

    fn add_to(self, log: &mut Log) {
        let places: Vec<_> = self.signals.iter().map(|it| log.signal(it)).collect();
        let values = self.values.into_iter();
        let mut values = values.map(|(signal, value)| (places[usize::from(signal)], value));
        for row in self.rows {
            let machine = log.machines.entry(row.node).or_default();
            machine.push(row.time, values.by_ref().take(row.values));
            machine.failures.extend(row.has_failed.then_some(row.time));
        }
    }
}
