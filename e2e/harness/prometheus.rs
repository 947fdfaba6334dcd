//! A real Prometheus that already holds samples, and a gate in front of it.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::cluster::flag;
use super::http::{self, CLIENT, succeeds};
use super::sandbox::{Process, Sandbox, free_port};
use super::tools::tool;

/// Samples in the OpenMetrics format. They may lie in the future, which polls then reach.
#[derive(Default)]
pub struct Samples(String);

impl Samples {
    pub fn gauge(&mut self, series: &str, times: &[i64], mut value: impl FnMut(i64) -> f64) {
        for &time in times {
            writeln!(self.0, "{series} {} {time}", value(time)).unwrap();
        }
    }

    /// `rate` holds from each time until the next.
    pub fn counter(&mut self, series: &str, times: &[i64], rate: impl Fn(i64) -> f64) {
        let (mut total, mut last) = (1e6, times[0]);
        self.gauge(series, times, |time| {
            total += rate(last) * (time - last) as f64;
            last = time;
            total
        });
    }
}

pub fn scrapes(time: Range<i64>, every: usize) -> Vec<i64> {
    time.step_by(every).collect()
}

pub struct Prometheus {
    pub url: String,
    pub process: Process,
}

impl Prometheus {
    pub fn start(sandbox: &Sandbox, samples: Samples, arguments: &[&str]) -> Self {
        let (mut server, data) = (tool("prometheus"), sandbox.path("tsdb"));
        let loaded = tool("promtool")
            .args([
                "tsdb",
                "create-blocks-from",
                "openmetrics",
                "--max-block-duration=54h",
            ])
            .arg(sandbox.write("samples.txt", samples.0 + "# EOF\n"))
            .arg(&data)
            .output();
        assert!(loaded.as_ref().unwrap().status.success(), "{loaded:?}");
        let address = format!("127.0.0.1:{}", free_port());
        server
            .arg(flag("config.file", &sandbox.write("prometheus.yaml", "{}")))
            .arg(flag("storage.tsdb.path", &data))
            .arg(format!("--web.listen-address={address}"))
            .args(arguments);
        let (mut process, url) = (
            sandbox.spawn("prometheus", &mut server),
            format!("http://{address}"),
        );
        process.wait_ready(|_| succeeds(CLIENT.get(format!("{url}/-/ready"))));
        Self { url, process }
    }

    /// Returns the gate and its URL, which has a path prefix.
    pub fn gate(&self, token: &str) -> (Arc<Mutex<Gate>>, String) {
        let gate = Arc::new(Mutex::new(Gate {
            upstream: self.url.clone(),
            token: token.into(),
            fault: None,
        }));
        let routes = axum::Router::new().fallback(relay).with_state(gate.clone());
        (
            gate,
            http::serve(axum::Router::new().nest_service("/prefix", routes)) + "/prefix/",
        )
    }
}

/// Asks for a bearer token and a tenant, as Mimir's gateway does.
#[derive(Clone)]
pub struct Gate {
    upstream: String,
    pub token: String,
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Down,
    /// Answers hold a value near zero, and a warning.
    Partial,
}

async fn relay(State(gate): State<Arc<Mutex<Gate>>>, uri: Uri, headers: HeaderMap) -> Response {
    let gate = gate.lock().clone();
    let has = |name, value: &str| headers.get(name).is_some_and(|it| it == value);
    if !has("authorization", &format!("Bearer {}", gate.token)) || !has("x-scope-orgid", "team") {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let reply = CLIENT.get(format!("{}{uri}", gate.upstream)).send().await;
    let Some(reply) = reply.ok().filter(|_| gate.fault != Some(Fault::Down)) else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    let (status, mut body) = (reply.status(), reply.json::<Value>().await.unwrap());
    if gate.fault == Some(Fault::Partial) {
        body["warnings"] = json!(["a store is unreachable"]);
        for series in body["data"]["result"].as_array_mut().into_iter().flatten() {
            series["value"][1] = json!("0.001");
        }
    }
    (status, axum::Json(body)).into_response()
}
