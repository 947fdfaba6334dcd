//! What the chart installs, so that Plimsoll and its scheduler run with its rights and settings.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::api::name_of;
use super::cluster::Cluster;
use super::http::{CLIENT, succeeds};
use super::objects::{Manifest, namespace};
use super::tools::{isolated, repository, tool};
use super::wait_until;

/// The name of the release, its namespace and most of its objects.
pub const RELEASE: &str = "plimsoll";
/// The account of [`Accounts::plimsoll`].
pub const SIDECAR: &str = "sidecar";
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/plimsoll");

/// The chart's default objects, less its CRDs. A test keeps this file equal to what helm renders.
pub fn shipped() -> Vec<Value> {
    documents(include_str!("../../manifests/plimsoll.yaml"))
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

#[track_caller]
pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind}"))
}

/// A YAML file in the chart's ConfigMap.
pub fn config_file(objects: &[Value], name: &str) -> Value {
    let text = &of_kind(objects, "ConfigMap")["data"][name];
    serde_saphyr::from_str(text.as_str().unwrap()).unwrap()
}

/// helm, or the one that `HELM` names.
pub fn helm() -> Command {
    env::var_os("HELM").map_or_else(|| tool("helm"), |path| isolated(&repository().join(path)))
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|b| String::from_utf8_lossy(b));
    assert!(output.status.success(), "{command:?}\n{stdout}{stderr}");
    stdout.trim().to_owned()
}

/// Kubeconfigs.
pub struct Accounts {
    /// Has the chart's own roles but not the stock scheduler's, which would hide a missing right.
    pub plimsoll: PathBuf,
    pub scheduler: PathBuf,
}

impl Cluster {
    /// Creates the chart's service account, RBAC and custom resource definitions, once.
    pub fn accounts(&self) -> &Accounts {
        self.accounts.get_or_init(|| {
            self.api.create(&namespace(RELEASE));
            for mut object in shipped() {
                let kind = object["kind"].as_str().unwrap();
                if kind == "ServiceAccount" {
                    let copy = object.clone().with("metadata.name", SIDECAR);
                    self.api.create(&copy);
                } else if !kind.contains("Role") && !kind.contains("AdmissionPolicy") {
                    continue;
                } else if kind.ends_with("RoleBinding")
                    && object["roleRef"]["name"] == name_of(&object)
                {
                    let subjects = object["subjects"].as_array_mut().unwrap();
                    subjects.push(subjects[0].clone().with("name", SIDECAR));
                }
                self.api.create(&object);
            }
            let [plimsoll, scheduler] = [SIDECAR, RELEASE].map(|account| {
                let token = self.token_for(RELEASE, account);
                let nodes = format!("{}/api/v1/nodes", self.api.url);
                wait_until("the roles to take effect", || {
                    succeeds(CLIENT.get(&nodes).bearer_auth(&token))
                });
                self.kubeconfig_in(RELEASE, &token)
            });
            for definition in plimsoll::api::crds::all() {
                self.api.create(&json!(definition));
                let path = format!(
                    "/apis/plimsoll.dev/v1alpha1/{}",
                    definition.spec.names.plural
                );
                wait_until(&path, || self.api.find(&path).is_some());
            }
            Accounts {
                plimsoll,
                scheduler,
            }
        })
    }

    /// Gives Plimsoll the chart's rights to evict and to taint.
    pub fn allow_moves(&self) {
        let values = "--set=moves.rebalance=on,moves.consolidate=true";
        let arguments = ["template", RELEASE, CHART, "--kube-version=1.34.0", values];
        let rendered = documents(&output_of(helm().args(arguments)));
        let role = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{RELEASE}");
        let rules = &of_kind(&rendered, "ClusterRole")["rules"];
        self.api.patch(&role, &json!({"rules": rules}));
    }

    pub fn token_for(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"spec": {"expirationSeconds": 365 * 24 * 3600}});
        let reply = self.api.post(&path, &request);
        reply["status"]["token"].as_str().unwrap().to_owned()
    }

    /// helm, aimed at the release's namespace in this cluster.
    pub fn helm(&self) -> Command {
        let mut command = helm();
        command.env("KUBECONFIG", &self.kubeconfig);
        command.args(["--namespace", RELEASE]);
        command
    }
}

pub fn secret_files(secret: &Value) -> Vec<(String, Vec<u8>)> {
    let secret: Secret = serde_json::from_value(secret.clone()).unwrap();
    let files = secret.data.unwrap().into_iter();
    files.map(|(name, bytes)| (name, bytes.0)).collect()
}
