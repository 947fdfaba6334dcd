//! Reads a YAML or JSON file that a person wrote.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::Error;
use serde_saphyr::budget::BudgetBreach;

/// An error names the file, and the key or the line.
pub fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let parsed = read_text(path, 4).and_then(|text| parse(&text));
    parsed.with_context(|| path.display().to_string())
}

pub fn read_text(path: &Path, most_mib: u64) -> anyhow::Result<String> {
    let (mut text, most) = (String::new(), most_mib << 20);
    let file = DecodeReaderBytes::new(File::open(path)?);
    file.take(most + 1).read_to_string(&mut text)?;
    ensure!(
        text.len() as u64 <= most,
        "it is larger than {most_mib} MiB"
    );
    Ok(text)
}

/// Keys, values, lists and mappings in one file. Each takes up to 250 bytes.
pub(super) const MOST_NODES: usize = 4_000_000;

/// Nesting, and what aliases may expand to, keep the parser's own limits.
fn options() -> serde_saphyr::Options {
    let (mut options, mut budget) = (
        serde_saphyr::Options::default(),
        serde_saphyr::Budget::default(),
    );
    (budget.max_nodes, budget.max_events) = (MOST_NODES, 4 * MOST_NODES);
    budget.max_documents = MOST_NODES;
    budget.max_aliases = MOST_NODES;
    budget.max_anchors = MOST_NODES;
    budget.max_merge_keys = MOST_NODES;
    budget.enforce_alias_anchor_ratio = false;
    options.budget = Some(budget);
    // As in YAML 1.2: a task or a namespace may be named `y` or `no`.
    options.strict_booleans = true;
    options
}

/// The parser names a broken limit only as its code does.
fn in_words(error: Error) -> anyhow::Error {
    let mut cause = error.without_snippet();
    while let Error::AliasError { error, .. } = cause {
        cause = error.without_snippet();
    }
    let Error::Budget { breach, .. } = cause else {
        return error.into();
    };
    let limit = match breach {
        BudgetBreach::Depth { .. } => "is nested more than 64 deep",
        BudgetBreach::Nodes { .. } | BudgetBreach::Documents { .. } => {
            "has over 4 million keys and values"
        }
        BudgetBreach::ScalarBytes { .. } => "expands to over 64 MiB of text",
        _ => return error.into(),
    };
    let line = error.location().map_or(1, |it| it.line());
    anyhow!("line {line}: it {limit}")
}

pub fn documents(text: &str) -> anyhow::Result<Vec<Value>> {
    serde_saphyr::from_multiple_with_options(text, options()).map_err(in_words)
}

/// An empty document is an empty mapping.
pub fn parse<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    let document: Option<Value> =
        serde_saphyr::from_str_with_options(text, options()).map_err(in_words)?;
    let document = document.unwrap_or(Value::Object(Default::default()));
    serde_path_to_error::deserialize(document).map_err(|error| anyhow!("{error}"))
}
