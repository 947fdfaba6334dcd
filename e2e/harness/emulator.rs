//! `plimsoll emulate`, and a way to tamper with what its metrics API says.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use parking_lot::Mutex;
use plimsoll::emulator::Report;
use serde_json::{Value, json};

use super::cluster::{Cluster, flag};
use super::http::{CLIENT, send, serve_tls};
use super::sandbox::{Process, free_port};
use super::tools::plimsoll;

pub const METRICS: &str = "/apis/metrics.k8s.io/v1beta1";

/// A fleet file's group of nodes with 8 CPU and 32Gi, named `NAME-0` and up and labelled `pool=NAME`.
pub fn pool(name: &str, count: usize) -> Value {
    json!({"name": name, "count": count, "cpu": 8, "memory": "32Gi", "labels": {"pool": name}})
}

pub struct Emulator {
    pub process: Process,
    url: String,
}

impl Emulator {
    pub fn report(&self) -> Report {
        let reply = send(CLIENT.get(format!("{}/report", self.url)));
        serde_json::from_value(reply.json()).unwrap()
    }
}

impl Cluster {
    pub fn emulate_command(&self, groups: &[Value]) -> Command {
        let fleet = json!({"groups": groups}).to_string();
        let mut command = plimsoll();
        command
            .args(["emulate", &flag("kubeconfig", &self.kubeconfig)])
            .arg(flag("fleet", &self.sandbox.write("fleet.yaml", fleet)));
        command
    }

    /// Starts the emulator, and waits until the API server passes its metrics on.
    pub fn emulate(&self, groups: &[Value], args: &[&str]) -> Emulator {
        self.emulate_on(free_port(), groups, args)
    }

    fn emulate_on(&self, port: u16, groups: &[Value], args: &[&str]) -> Emulator {
        let address = format!("127.0.0.1:{port}");
        let mut command = self.emulate_command(groups);
        command.args(["--listen", &address]).args(args);
        let mut process = self.sandbox.spawn("plimsoll-emulate", &mut command);
        process.wait_ready(|_| self.api.find(&format!("{METRICS}/nodes")).is_some());
        let url = format!("https://{address}");
        Emulator { process, url }
    }

    /// As [`Self::emulate`], with the metrics passing through a script on their way.
    pub fn emulate_scripted(&self, groups: &[Value]) -> (Emulator, MetricsScript) {
        self.emulate_scripted_with(groups, &[])
    }

    pub fn emulate_scripted_with(
        &self,
        groups: &[Value],
        args: &[&str],
    ) -> (Emulator, MetricsScript) {
        let (port, script) = (free_port(), MetricsScript::default());
        self.api.create(&json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "metrics", "namespace": "default"},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        }));
        let service = format!("--service=default/metrics:{}", script.serve(port));
        let args = [args, &[&service]].concat();
        (self.emulate_on(port, groups, &args), script)
    }
}

type Edit = Box<dyn FnMut(&mut Value) + Send>;

#[derive(Clone, Default)]
pub struct MetricsScript(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    edit: Option<Edit>,
    down: bool,
    stalled: bool,
}

impl MetricsScript {
    /// From now on, `edit` sees each listed NodeMetrics and PodMetrics. One that it sets to null is left out.
    pub fn edit(&self, edit: impl FnMut(&mut Value) + Send + 'static) {
        self.0.lock().edit = Some(Box::new(edit));
    }

    pub fn set_down(&self, down: bool) {
        self.0.lock().down = down;
    }

    /// Lists get no answer until this is undone.
    pub fn set_stalled(&self, stalled: bool) {
        self.0.lock().stalled = stalled;
    }

    /// Returns the port of a proxy for the emulator at `upstream`.
    fn serve(&self, upstream: u16) -> u16 {
        let routes = axum::Router::new().fallback(relay);
        serve_tls(routes.with_state((self.clone(), upstream))).0
    }
}

async fn relay(
    State((script, upstream)): State<(MetricsScript, u16)>,
    uri: Uri,
) -> Result<Json<Value>, StatusCode> {
    let url = format!("https://127.0.0.1:{upstream}{}", uri.path());
    let reply = CLIENT.get(url).send().await;
    let reply = reply.or(Err(StatusCode::BAD_GATEWAY))?;
    let mut body: Value = reply.json().await.or(Err(StatusCode::NOT_FOUND))?;
    while body.get("items").is_some() && script.0.lock().stalled {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let mut script = script.0.lock();
    if let Some(Value::Array(items)) = body.get_mut("items") {
        if script.down {
            return Err(StatusCode::SERVICE_UNAVAILABLE);
        }
        if let Some(edit) = &mut script.edit {
            items.iter_mut().for_each(edit);
        }
        items.retain(|item| !item.is_null());
    }
    Ok(Json(body))
}
