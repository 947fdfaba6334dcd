//! A scratch folder and child processes that cannot outlive this process.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::tools::repository;
use super::{wait_for, wait_until};

/// Children join one process group. A janitor outside it waits on a pipe from this process, then
/// kills the group and removes the folder. The pipe closes however we end, even by `kill -9`.
pub struct Sandbox {
    folder: PathBuf,
    /// Keeps the group's id in use while children come and go.
    group_leader: Child,
    janitor: Child,
    names_given: AtomicUsize,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::TempDir::with_prefix("plimsoll-").unwrap().keep();
        let waiting_on_pipe = |command: &mut Command| {
            let command = command.stdin(Stdio::piped()).process_group(0);
            command.spawn().unwrap()
        };
        let group_leader = waiting_on_pipe(&mut Command::new("cat"));
        let sweep = r#"read -r _; kill -KILL "-$0"; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
        let janitor = waiting_on_pipe(
            Command::new("sh")
                .args(["-c", sweep, &group_leader.id().to_string()])
                .arg(&folder)
                .stderr(Stdio::null()),
        );
        Self {
            folder,
            group_leader,
            janitor,
            names_given: AtomicUsize::new(0),
        }
    }

    /// A path in the folder that no other call returns.
    pub fn path(&self, name: &str) -> PathBuf {
        let number = self.names_given.fetch_add(1, Ordering::Relaxed);
        self.folder.join(format!("{number:02}-{name}"))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// Starts `command` with its output in a log file.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let log = self.path(&format!("{name}.log"));
        let file = File::create(&log).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .process_group(self.group_leader.id() as i32)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Process {
            name: name.to_owned(),
            child,
            log,
        }
    }

    fn keep_logs(&self) -> std::io::Result<()> {
        let name = thread::current().name().unwrap_or("run").replace("::", "-");
        let kept = repository().join("target/e2e-logs").join(name);
        if kept.exists() {
            fs::remove_dir_all(&kept)?;
        }
        fs::create_dir_all(&kept)?;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if entry.path().extension().is_some_and(|end| end == "log") {
                fs::copy(entry.path(), kept.join(entry.file_name()))?;
            }
        }
        eprintln!("The logs are in {}", kept.display());
        Ok(())
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if thread::panicking()
            && let Err(error) = self.keep_logs()
        {
            eprintln!("cannot keep the logs: {error}");
        }
        // Waiting closes the child's pipe first.
        let _ = self.janitor.wait();
        let _ = self.group_leader.wait();
    }
}

/// A child that is killed when dropped.
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        read_lossy(&self.log)
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// Waits until `ready` holds, and fails at once if the process ends first.
    pub fn wait_ready(&mut self, mut ready: impl FnMut(&Self) -> bool) {
        wait_until(&format!("{} to be ready", self.name), || {
            self.assert_running();
            ready(self)
        });
    }

    pub fn assert_running(&mut self) {
        if let Some(status) = self.child.try_wait().unwrap() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(15)..].join("\n");
            panic!("{} ended with {status}:\n{tail}", self.name);
        }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait_exit(&mut self) -> ExitStatus {
        wait_for(&format!("{} to end", self.name), || {
            self.child.try_wait().unwrap()
        })
    }

    /// Sends SIGTERM and waits.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.wait_exit()
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}

/// A loopback port that stays ours until this process ends.
///
/// It lies below the range that outgoing connections draw from, and holding its UDP twin
/// keeps other runs of this harness off it.
pub fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    let claim = |port| {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        CLAIMS.lock().push(claim);
        Some(port)
    };
    (21_000..30_000).find_map(claim).expect("a free port")
}

/// A figure of a process's memory, such as `VmRSS`, in MiB. Only Linux has them.
pub fn memory_of(process: u32, figure: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|it| it.starts_with(figure));
    let kibibytes = line.and_then(|it| it.split_whitespace().nth(1)?.parse::<f64>().ok());
    kibibytes.expect("the process has ended") / 1024.0
}
