//! The harness itself, and the script that gets its programs.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use axum::extract::Request;
use axum::http::StatusCode;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::sandbox::Sandbox;
use crate::harness::tools::repository;
use crate::harness::{http, wait_for, wait_until};

fn shell(folder: &Path, script: &str) {
    fs::create_dir_all(folder).unwrap();
    let status = Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder)
        .status();
    assert!(status.unwrap().success(), "{script}");
}

/// A machine with only basic utilities on PATH, and a download site on loopback.
struct BareMachine {
    path: PathBuf,
    site: PathBuf,
    tools: PathBuf,
    url: String,
    _sandbox: Sandbox,
}

impl BareMachine {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let (path, site) = (sandbox.path("path"), sandbox.path("site"));
        fs::create_dir(&path).unwrap();
        for name in "awk bash chmod curl gzip ln mkdir rm sha256sum tar uname".split(' ') {
            let found = env::split_paths(&env::var_os("PATH").unwrap())
                .map(|folder| folder.join(name))
                .find(|program| program.exists());
            symlink(found.expect(name), path.join(name)).unwrap();
        }
        // The site serves by the end of the name, whatever the version and architecture.
        shell(
            &site,
            r"for name in kube-apiserver kube-controller-manager kube-scheduler; do
                printf '#!/bin/sh\necho %s\n' $name > $name
                sha256sum $name | cut -c-64 | tr -d '\n' > $name.sha256
              done
              mkdir release; printf '#!/bin/sh\necho etcd\n' > release/etcd; chmod +x release/etcd
              for arch in amd64 arm64; do tar -czf etcd-v3.6.5-linux-$arch.tar.gz release; done
              sha256sum kube-scheduler *.tar.gz > SHA256SUMS",
        );
        let root = site.clone();
        let url = http::serve(axum::Router::new().fallback(move |request: Request| {
            let name = request.uri().path().rsplit('/').next().unwrap();
            std::future::ready(fs::read(root.join(name)).or(Err(StatusCode::NOT_FOUND)))
        }));
        Self {
            path,
            site,
            tools: sandbox.path("tools"),
            url,
            _sandbox: sandbox,
        }
    }

    fn get_tools(&self) -> Output {
        Command::new(repository().join("e2e/get-tools.sh"))
            .env_clear()
            .envs([("PATH", &self.path), ("PLIMSOLL_TOOLS", &self.tools)])
            .envs([("KUBERNETES_MIRROR", &self.url), ("ETCD_MIRROR", &self.url)])
            .output()
            .unwrap()
    }

    fn output_of(&self, program: &str) -> Option<String> {
        let output = Command::new(self.tools.join("bin").join(program)).output();
        Some(String::from_utf8(output.ok()?.stdout).unwrap())
    }
}

#[test]
#[cfg(target_os = "linux")]
fn programs_come_from_path_or_else_from_releases_and_only_once() {
    let machine = BareMachine::new();
    shell(
        &machine.path,
        r"printf '#!/bin/sh\necho mine\n' > etcd; cp etcd kube-apiserver; chmod +x etcd kube-*",
    );
    assert!(machine.get_tools().status.success());
    assert_eq!(machine.output_of("etcd").unwrap(), "mine\n");
    // A lone API server on PATH might not match the downloaded scheduler.
    for program in ["kube-apiserver", "kube-scheduler"] {
        assert_eq!(machine.output_of(program).unwrap().trim(), program);
    }

    fs::remove_file(machine.path.join("etcd")).unwrap();
    assert!(machine.get_tools().status.success());
    assert_eq!(machine.output_of("etcd").unwrap(), "etcd\n");

    fs::remove_dir_all(&machine.site).unwrap();
    assert!(machine.get_tools().status.success());
}

#[test]
#[cfg(target_os = "linux")]
fn a_download_that_fails_its_checksum_is_not_installed() {
    let machine = BareMachine::new();
    shell(&machine.site, "echo damage >> kube-scheduler");
    let output = machine.get_tools();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success());
    assert!(errors.contains("kube-scheduler does not match"), "{errors}");
    assert_eq!(machine.output_of("kube-scheduler"), None);
}

/// Runs itself again as the process that gets the signal.
#[test]
fn a_sandbox_is_swept_whatever_ends_its_owner() {
    const REPORT: &str = "PLIMSOLL_TEST_SANDBOX_REPORT";
    let sandbox = Sandbox::new();
    if let Some(report) = env::var_os(REPORT) {
        let mut child = sandbox.spawn("sleep", Command::new("sleep").arg("600"));
        let file = sandbox.write("file", "");
        fs::write(report, format!("{} {}\n", child.id(), file.display())).unwrap();
        child.wait_exit();
        return;
    }
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let report = sandbox.write("report", "");
        let mut again = Command::new(env::current_exe().unwrap());
        again.env(REPORT, &report).arg("a_sandbox_is_swept");
        let owner = sandbox.spawn("owner", &mut again);
        let (child, file) = wait_for("the owner to start its child", || {
            let line = fs::read_to_string(&report).unwrap();
            let (id, file) = line.strip_suffix('\n')?.split_once(' ')?;
            Some((Pid::from_raw(id.parse().unwrap()), PathBuf::from(file)))
        });
        assert!(file.exists() && kill(child, None).is_ok());
        owner.signal(signal);
        wait_until("the child and its folder to go", || {
            // Where nothing reaps orphans, a dead child stays as a zombie.
            let state = fs::read_to_string(format!("/proc/{child}/stat")).unwrap_or_default();
            (kill(child, None).is_err() || state.contains(") Z"))
                && !file.parent().unwrap().exists()
        });
    }
}
