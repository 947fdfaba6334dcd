//! Input that is too large, garbled, or named to do harm.

mod fuzz;
mod limits;
mod names;

use std::fs;
use std::process::Command;

use tempfile::TempDir;

const SUPPLIER: &str = "{kind: EdgeSupplier, metadata: {name: s}, spec: {capacity: {cpu: 4}}}";

struct Run {
    /// Standard output, then standard error.
    text: String,
    is_success: bool,
    folder: TempDir,
}

/// Runs a command in a folder that holds these files.
fn run(arguments: &str, files: &[(&str, &[u8])]) -> Run {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command.current_dir(&folder).args(arguments.split(' '));
    let output = command.output().unwrap();
    assert!(matches!(output.status.code(), Some(0..=2)), "{output:?}");
    Run {
        text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        is_success: output.status.success(),
        folder,
    }
}

impl Run {
    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }
}
