//! Delimited text as programs and spreadsheets save it.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use csv::{ByteRecord, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::cell;
use super::grid::MAX_SAMPLES;
use super::marks::Marks;
use crate::engine::model::Seconds;

const MAX_LINE_BYTES: usize = 64 * 1024;
/// With the empty lines before it, and any line breaks within its quotes.
const MAX_ROW_BYTES: u64 = 1 << 20;
const MAX_TITLE_LINES: usize = 50;

/// The file's text, with every line ended by `\n`.
pub fn open(path: &Path) -> anyhow::Result<impl BufRead + use<>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let gzipped = path
        .extension()
        .is_some_and(|e| e.eq_ignore_ascii_case("gz"));
    let bytes: Box<dyn Read> = match gzipped {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
    Ok(BufReader::new(Lines {
        text: text.chain(&b"\r"[..]),
        after_return: false,
        line_bytes: 0,
    }))
}

/// Unifies line ends, which keeps line numbers true, and bounds a line's length.
struct Lines<R> {
    text: R,
    after_return: bool,
    line_bytes: usize,
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.text.read(buffer)?;
            let mut kept = read;
            if self.after_return || buffer[..read].contains(&b'\r') {
                kept = 0;
                for index in 0..read {
                    let byte = buffer[index];
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += usize::from(!(self.after_return && byte == b'\n'));
                    self.after_return = byte == b'\r';
                }
            }
            let open_line = buffer[..kept].iter().rev().position(|&byte| byte == b'\n');
            self.line_bytes = open_line.unwrap_or(self.line_bytes + kept);
            if self.line_bytes > MAX_LINE_BYTES {
                return Err(io::Error::other("a line is longer than 64 KiB"));
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

/// The columns to look for. Rows are indexed by position in `names`. A name may be `this or that`.
pub struct Columns {
    pub names: &'static [&'static str],
    /// So many of the first names must be present.
    pub required: usize,
}

struct Header {
    delimiter: u8,
    cells: ByteRecord,
    positions: Vec<Option<usize>>,
}

impl Header {
    /// Reads `line` with the delimiter that reveals most columns.
    fn of(line: &[u8], columns: &Columns) -> Option<Self> {
        let candidates = b"|\t;,".iter().filter_map(|&delimiter| {
            let cells = reader(line, delimiter).byte_records().next()?.ok()?;
            let position = |name: &&str| cells.iter().position(|c| same_name(c, name));
            let positions = columns.names.iter().map(position).collect();
            Some(Self {
                delimiter,
                cells,
                positions,
            })
        });
        candidates.max_by_key(Self::found)
    }

    fn found(&self) -> usize {
        self.positions.iter().flatten().count()
    }

    fn missing(&self, columns: &Columns) -> Option<&'static str> {
        let required = &self.positions[..columns.required];
        Some(columns.names[required.iter().position(Option::is_none)?])
    }
}

fn same_name(cell: &[u8], name: &str) -> bool {
    fn letters(text: &[u8]) -> impl Iterator<Item = u8> {
        let letters = text.iter().filter(|b| b.is_ascii_alphanumeric());
        letters.map(u8::to_ascii_lowercase)
    }
    (name.split(" or ")).any(|name| letters(cell).eq(letters(name.as_bytes())))
}

fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text)
}

/// The header and its line number, past any title.
fn find_header(text: &mut impl BufRead, columns: &Columns) -> anyhow::Result<(Header, u64)> {
    let mut closest = (0, String::new());
    for (line, number) in text.split(b'\n').take(MAX_TITLE_LINES).zip(1..) {
        let Some(header) = Header::of(&line?, columns) else {
            continue;
        };
        match header.missing(columns) {
            None => {
                for name in columns.names {
                    let count = header.cells.iter().filter(|c| same_name(c, name)).count();
                    ensure!(count < 2, "line {number}: two columns are named {name:?}");
                }
                return Ok((header, number));
            }
            Some(name) if header.found() > closest.0 => {
                let fault = format!("line {number}: the header has no column {name:?}");
                closest = (header.found(), fault);
            }
            Some(_) => {}
        }
    }
    ensure!(closest.0 == 0, closest.1);
    let required = columns.names[..columns.required].join(", ");
    bail!("found no header with the columns {required}")
}

pub struct Row<'a> {
    pub line: u64,
    columns: &'a Columns,
    header: &'a Header,
    cells: &'a ByteRecord,
    marks: &'a Marks,
}

impl Row<'_> {
    pub fn has(&self, column: usize) -> bool {
        self.header.positions[column].is_some()
    }

    /// Empty if the cell or its column is absent.
    pub fn text(&self, column: usize) -> Cow<'_, str> {
        self.header.positions[column].map_or("".into(), |at| self.text_at(at))
    }

    pub fn amount(&self, column: usize) -> anyhow::Result<f64> {
        let text = self.text(column);
        self.marks.note(&text, |cause| self.fault(column, cause));
        cell::amount(&text, self.header.delimiter == b';')
            .map_err(|cause| self.fault(column, cause))
    }

    pub fn time(&self, column: usize) -> anyhow::Result<Seconds> {
        let text = self.text(column);
        if cell::is_seconds(&text) {
            self.marks.note(&text, |cause| self.fault(column, cause));
        }
        cell::time(&text, self.header.delimiter == b';').map_err(|cause| self.fault(column, cause))
    }

    pub fn fault(&self, column: usize, cause: impl Display) -> anyhow::Error {
        let position = self.header.positions[column].map_or(0, |at| at + 1);
        self.fault_in(position, self.columns.names[column], cause)
    }

    fn fault_in(&self, number: usize, name: &str, cause: impl Display) -> anyhow::Error {
        anyhow!("line {}, column {number} ({name}): {cause}", self.line)
    }
}

/// Calls `visit` for each row of data, and returns the optional columns that are absent.
/// Errors name the file.
pub fn read(
    path: &Path,
    columns: &Columns,
    visit: impl FnMut(&Row) -> anyhow::Result<()>,
) -> anyhow::Result<Vec<usize>> {
    read_rows(open(path)?, columns, visit).with_context(|| path.display().to_string())
}

fn read_rows(
    mut text: impl BufRead,
    columns: &Columns,
    mut visit: impl FnMut(&Row) -> anyhow::Result<()>,
) -> anyhow::Result<Vec<usize>> {
    let (header, header_line) = find_header(&mut text, columns)?;
    let mut reader = reader(text.take(MAX_ROW_BYTES), header.delimiter);
    let (mut cells, marks, mut line) = (ByteRecord::new(), Marks::default(), header_line);
    loop {
        let has_row = reader.read_byte_record(&mut cells)?;
        ensure!(
            reader.get_ref().limit() > 0,
            "after line {line}, no row ends within 1 MiB; does a quote open and not close?"
        );
        if !has_row {
            break;
        }
        reader.get_mut().set_limit(MAX_ROW_BYTES);
        line = header_line + reader.position().line() - 1;
        ensure!(
            line <= MAX_SAMPLES as u64,
            "over the limit of {MAX_SAMPLES} lines"
        );
        if cells.as_slice().ends_with(b"\n") {
            let lines = cells
                .as_slice()
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count();
            bail!(
                "line {}: a quote opens and does not close on that line",
                line + 1 - lines as u64
            );
        }
        let filled = |cell: &[u8]| !cell.trim_ascii().is_empty();
        // Files joined end to end repeat their header.
        if !cells.iter().any(filled) || cells == header.cells {
            continue;
        }
        ensure!(
            !cells.iter().skip(header.cells.len()).any(filled),
            "line {line}: {} cells, but the header has {}; quote any cell that holds the separator",
            cells.len(),
            header.cells.len()
        );
        visit(&Row {
            line,
            columns,
            header: &header,
            cells: &cells,
            marks: &marks,
        })?;
    }
    marks.settle(header.delimiter == b';')?;
    let columns = 0..columns.names.len();
    Ok(columns
        .filter(|&at| header.positions[at].is_none())
        .collect())
}

/// The columns that were not asked for, by their position in the file.
impl Row<'_> {
    pub fn other_filled_cells(&self) -> impl Iterator<Item = usize> {
        let filled = (self.cells.iter().enumerate()).filter(|(_, it)| !it.trim_ascii().is_empty());
        (filled.map(|(at, _)| at)).filter(|&at| !self.header.positions.contains(&Some(at)))
    }

    pub fn heading(&self, position: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.header.cells[position])
    }

    pub fn text_at(&self, position: usize) -> Cow<'_, str> {
        let cell = self.cells.get(position).unwrap_or_default().trim_ascii();
        str::from_utf8(cell).map_or_else(|_| String::from_utf8_lossy(cell), |t| t.trim().into())
    }

    pub fn number_at(&self, position: usize) -> anyhow::Result<f64> {
        let text = self.text_at(position);
        self.marks
            .note(&text, |cause| self.fault_at(position, cause));
        cell::number(&text, self.header.delimiter == b';')
            .map_err(|cause| self.fault_at(position, cause))
    }

    pub fn fault_at(&self, position: usize, cause: impl Display) -> anyhow::Error {
        self.fault_in(position + 1, &self.heading(position), cause)
    }
}
