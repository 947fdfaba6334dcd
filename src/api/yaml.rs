//! Reads a YAML or JSON file that a person wrote.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::de::DeserializeOwned;
use serde_json::Value;

const MOST_BYTES: u64 = 4 << 20;

/// An error names the file, and the key or the line.
pub fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let load = || {
        let mut text = String::new();
        let file = DecodeReaderBytes::new(File::open(path)?);
        file.take(MOST_BYTES + 1).read_to_string(&mut text)?;
        ensure!(text.len() as u64 <= MOST_BYTES, "it is larger than 4 MiB");
        parse(&text)
    };
    load().with_context(|| path.display().to_string())
}

/// An empty document is an empty mapping.
pub fn parse<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    let document: Option<Value> = serde_saphyr::from_str(text)?;
    let document = document.unwrap_or(Value::Object(Default::default()));
    serde_path_to_error::deserialize(document).map_err(|error| anyhow!("{error}"))
}
