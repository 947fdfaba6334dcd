//! The file that `failures train` writes and `serve` loads.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::yaml;
use crate::engine::failure::Model;

const FORMAT: u32 = 1;
const MOST_MIB: u64 = 16;

#[derive(Serialize, Deserialize)]
struct File<M> {
    format: u32,
    model: M,
}

pub fn read(path: &Path) -> anyhow::Result<Model> {
    let text = yaml::read_text(path, MOST_MIB)?;
    let parse = || {
        let File::<serde::de::IgnoredAny> { format, .. } = serde_json::from_str(&text)?;
        ensure!(
            format == FORMAT,
            "it has format {format}, and this release reads format {FORMAT}"
        );
        let File::<Model> { model, .. } = serde_json::from_str(&text)?;
        model.check().map(|()| model)
    };
    parse().with_context(|| format!("{} is no failure model", path.display()))
}

/// An earlier file is replaced only by a whole new one.
pub fn write(path: &Path, model: &Model) -> anyhow::Result<()> {
    let write = || {
        let folder = std::path::absolute(path)?.with_file_name("");
        let mut draft =
            tempfile::Builder::new().make_in(folder, |it| std::fs::File::create_new(it))?;
        draft.write_all(&serde_json::to_vec(&File {
            format: FORMAT,
            model,
        })?)?;
        draft.persist(path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
