//! Where the programs are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A command for an outside program, which `get-tools.sh` fetches if need be.
pub fn tool(program: &str) -> Command {
    static FETCHING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = FETCHING.lock();
    let folder = env::var_os("PLIMSOLL_TOOLS").map_or(repository().join(".tools"), PathBuf::from);
    let path = folder.join("bin").join(program);
    if !path.exists() {
        let group = match program {
            _ if program.starts_with("kube-") => "control-plane",
            _ => program,
        };
        let fetched = Command::new(repository().join("e2e/get-tools.sh"))
            .arg(group)
            .status();
        assert!(fetched.unwrap().success(), "cannot get {program}");
    }
    isolated(&path)
}

/// A command for the `plimsoll` of this build, or for `PLIMSOLL_BINARY`, run from its own folder.
pub fn plimsoll() -> Command {
    if let Some(installed) = env::var_os("PLIMSOLL_BINARY").map(PathBuf::from) {
        let mut command = isolated(&installed);
        command.current_dir(installed.parent().unwrap());
        return command;
    }
    // Cargo tells tests and benchmarks where it is. Examples lie one folder below it.
    isolated(&option_env!("CARGO_BIN_EXE_plimsoll").map_or_else(
        || {
            let example = env::current_exe().unwrap();
            example.parent().unwrap().with_file_name("plimsoll")
        },
        PathBuf::from,
    ))
}

/// Keeps the program from finding the user's own cluster or proxy.
pub fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("KUBECONFIG", "/dev/null");
    for name in [
        "KUBERNETES_SERVICE_HOST",
        "PLIMSOLL_URL",
        "POD_NAME",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "ALL_PROXY",
    ] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    command
}
