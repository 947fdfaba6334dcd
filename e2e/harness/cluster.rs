//! etcd, kube-apiserver and kube-controller-manager.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use nix::sys::signal::Signal;
use rand::distr::{Alphanumeric, SampleString};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::Api;
use super::chart::Accounts;
use super::http::{CLIENT, send, succeeds};
use super::sandbox::{Process, Sandbox, free_port};
use super::tools::tool;

pub struct Cluster {
    pub api: Api,
    /// An administrator's kubeconfig.
    pub kubeconfig: PathBuf,
    pub certificate: PathBuf,
    pub(super) accounts: OnceLock<Accounts>,
    api_server_command: Command,
    api_server: Process,
    etcd: Process,
    etcd_url: String,
    // Last, so that it is dropped after the processes.
    pub sandbox: Sandbox,
}

impl Cluster {
    /// Starts an empty cluster and gives it the chart's RBAC.
    pub fn start() -> Self {
        let cluster = Self::start_empty();
        cluster.accounts();
        cluster
    }

    /// Starts etcd and an API server with RBAC and service-account tokens, and nothing else.
    pub fn start_empty() -> Self {
        Self::start_in(Sandbox::new(), &[])
    }

    /// The same, with more flags for the API server.
    pub fn start_in(sandbox: Sandbox, flags: &[String]) -> Self {
        let etcd_url = format!("http://127.0.0.1:{}", free_port());
        let etcd = sandbox.spawn("etcd", &mut etcd_command(&sandbox, &etcd_url));

        let port = free_port();
        let api = Api {
            url: format!("https://127.0.0.1:{port}"),
            token: Alphanumeric.sample_string(&mut rand::rng(), 32),
        };
        let hosts = ["127.0.0.1", "kubernetes.default.svc"].map(str::to_owned);
        let identity = rcgen::generate_simple_self_signed(hosts).unwrap();
        let certificate = sandbox.write("server.crt", identity.cert.pem());
        let key = sandbox.write("server.key", identity.signing_key.serialize_pem());
        let public_key = sandbox.write("server.pub", identity.signing_key.public_key_pem());
        let users = format!("{},admin,1,system:masters\n", api.token);

        let mut api_server_command = tool("kube-apiserver");
        api_server_command
            .args(["--etcd-servers", &etcd_url])
            .args(["--secure-port", &port.to_string()])
            .args([
                flag("tls-cert-file", &certificate),
                flag("tls-private-key-file", &key),
                flag("service-account-signing-key-file", &key),
                flag("service-account-key-file", &public_key),
                flag("token-auth-file", &sandbox.write("tokens.csv", users)),
            ])
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://localhost",
                "--service-cluster-ip-range=127.100.0.0/16",
                // These two rely on controllers that may not be running.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            ])
            .args(flags);
        let mut cluster = Self {
            kubeconfig: write_kubeconfig(&sandbox, &api.url, &certificate, &api.token, "default"),
            api,
            certificate,
            accounts: OnceLock::new(),
            api_server: sandbox.spawn("kube-apiserver", &mut api_server_command),
            api_server_command,
            etcd,
            etcd_url,
            sandbox,
        };
        cluster.wait_for_api_server();
        cluster
    }

    fn wait_for_api_server(&mut self) {
        self.api_server.wait_ready(|_| {
            self.etcd.assert_running();
            ["/readyz", "/api/v1/namespaces/default"]
                .iter()
                .all(|path| succeeds(self.api.request(Method::GET, path)))
        });
    }

    pub fn kill_api_server(&mut self) {
        self.api_server.kill();
    }

    pub fn signal_api_server(&self, signal: Signal) {
        self.api_server.signal(signal);
    }

    pub fn restart_api_server(&mut self) {
        self.kill_api_server();
        self.api_server = (self.sandbox).spawn("kube-apiserver", &mut self.api_server_command);
        self.wait_for_api_server();
    }

    /// Makes etcd forget every change so far, so that no watch can be taken up from one.
    pub fn compact(&self) {
        let call = |verb, body: Value| {
            let url = format!("{}/v3/kv/{verb}", self.etcd_url);
            send(CLIENT.post(url).json(&body)).json()
        };
        let revision = call("range", json!({"key": "AA=="}))["header"]["revision"].take();
        call("compaction", json!({"revision": revision}));
    }

    /// A kubeconfig for another identity, such as a service account.
    pub fn kubeconfig_for(&self, token: &str) -> PathBuf {
        self.kubeconfig_in("default", token)
    }

    pub fn kubeconfig_in(&self, namespace: &str, token: &str) -> PathBuf {
        write_kubeconfig(
            &self.sandbox,
            &self.api.url,
            &self.certificate,
            token,
            namespace,
        )
    }

    /// Starts kube-controller-manager with the named controllers, such as `deployment,replicaset`.
    pub fn controllers(&self, names: &str) -> Process {
        let mut command = tool("kube-controller-manager");
        command
            .arg(flag("kubeconfig", &self.kubeconfig))
            .args(["--controllers", names])
            .args(["--secure-port=0", "--leader-elect=false"])
            .args(["--kube-api-qps=2000", "--kube-api-burst=2000"])
            .arg("--concurrent-replicaset-syncs=16");
        self.sandbox.spawn("kube-controller-manager", &mut command)
    }
}

pub fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

fn etcd_command(sandbox: &Sandbox, url: &str) -> Command {
    let peer_url = format!("http://127.0.0.1:{}", free_port());
    let mut command = tool("etcd");
    command
        .arg(flag("data-dir", &sandbox.path("etcd")))
        .args(["--listen-client-urls", url, "--advertise-client-urls", url])
        .args(["--listen-peer-urls", &peer_url])
        .args(["--initial-advertise-peer-urls", &peer_url])
        .args(["--initial-cluster", &format!("default={peer_url}")])
        .arg("--unsafe-no-fsync");
    command
}

pub fn write_kubeconfig(
    sandbox: &Sandbox,
    url: &str,
    certificate: &Path,
    token: &str,
    namespace: &str,
) -> PathBuf {
    let context = json!({"cluster": "loopback", "user": "user", "namespace": namespace});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "loopback",
        "contexts": [{"name": "loopback", "context": context}],
        "clusters": [
            {"name": "loopback", "cluster": {"server": url, "certificate-authority": certificate}},
        ],
        "users": [{"name": "user", "user": {"token": token}}],
    });
    sandbox.write("kubeconfig", config.to_string())
}
