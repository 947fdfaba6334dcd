//! Reads a YAML or JSON file that a person wrote.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::de::DeserializeOwned;
use serde_json::Value;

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

/// Every document of a text that may be long. What aliases may expand to is still limited.
pub fn documents(text: &str) -> anyhow::Result<Vec<Value>> {
    let (mut options, mut budget) = (
        serde_saphyr::Options::default(),
        serde_saphyr::Budget::default(),
    );
    let most = text.len().max(budget.max_events);
    (budget.max_documents, budget.max_nodes, budget.max_events) = (most, most, most);
    (
        budget.max_aliases,
        budget.max_anchors,
        budget.max_merge_keys,
    ) = (most, most, most);
    budget.enforce_alias_anchor_ratio = false;
    options.budget = Some(budget);
    // As in YAML 1.2: a task may be named `y` or `no`.
    options.strict_booleans = true;
    Ok(serde_saphyr::from_multiple_with_options(text, options)?)
}

/// An empty document is an empty mapping.
pub fn parse<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    let document: Option<Value> = serde_saphyr::from_str(text)?;
    let document = document.unwrap_or(Value::Object(Default::default()));
    serde_path_to_error::deserialize(document).map_err(|error| anyhow!("{error}"))
}
