//! Serves metrics.k8s.io, and the emulator's own report.

use std::collections::HashSet;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::Status;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{SharedWorld, now};
use crate::engine::model::{PerResource, Resources};

const VERSION: &str = "metrics.k8s.io/v1beta1";

/// Requests this close together get one sample, so that a client's nodes and pods add up.
const SAMPLE_LIFE: Duration = Duration::from_millis(50);

struct Server {
    client: Client,
    world: SharedWorld,
    latest: Mutex<Option<(Instant, Arc<Sample>)>>,
}

struct Sample {
    nodes: Vec<Metrics>,
    pods: Vec<Metrics>,
}

/// A NodeMetrics or a PodMetrics.
#[derive(Serialize)]
struct Metrics {
    metadata: Name,
    timestamp: Arc<str>,
    window: &'static str,
    #[serde(flatten)]
    body: Body,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Name {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Body {
    Usage(PerResource<String>),
    Containers(Vec<ContainerMetrics>),
}

#[derive(Serialize)]
struct ContainerMetrics {
    name: String,
    usage: PerResource<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Typed<T> {
    api_version: &'static str,
    kind: String,
    #[serde(flatten)]
    object: T,
}

#[derive(Serialize)]
struct List<'a> {
    items: Vec<&'a Metrics>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Plural {
    Nodes,
    Pods,
}

#[derive(Deserialize)]
struct Target {
    plural: Plural,
    namespace: Option<String>,
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selectors {
    label_selector: Option<String>,
    field_selector: Option<String>,
}

pub async fn serve(
    listener: TcpListener,
    client: Client,
    world: SharedWorld,
) -> anyhow::Result<()> {
    let server = Server {
        client,
        world: world.clone(),
        latest: Mutex::new(None),
    };
    let group = Router::new()
        .route("/", get(async || Json(discovery())))
        .route("/{plural}", get(read))
        .route("/{plural}/{name}", get(read))
        .route("/namespaces/{namespace}/{plural}", get(read))
        .route("/namespaces/{namespace}/{plural}/{name}", get(read));
    let routes = Router::new()
        .nest(&format!("/apis/{VERSION}"), group)
        .route("/healthz", get("ok"))
        .route("/report", get(async move || Json(world.lock().report())))
        .with_state(Arc::new(server));

    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let key = identity.signing_key.serialize_der();
    let tls = RustlsConfig::from_der(vec![identity.cert.der().to_vec()], key).await?;
    listener.set_nonblocking(true)?;
    axum_server::from_tcp(listener)?
        .acceptor(
            axum_server::tls_rustls::RustlsAcceptor::new(tls)
                .acceptor(axum_server::accept::NoDelayAcceptor),
        )
        .serve(routes.into_make_service())
        .await
        .context("the metrics API failed")
}

fn discovery() -> Value {
    let resource = |name, kind, namespaced| {
        json!({
            "name": name,
            "singularName": "",
            "kind": kind,
            "namespaced": namespaced,
            "verbs": ["get", "list"],
        })
    };
    json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": VERSION,
        "resources": [resource("nodes", "NodeMetrics", false), resource("pods", "PodMetrics", true)],
    })
}

async fn read(
    State(server): State<Arc<Server>>,
    Path(target): Path<Target>,
    Query(selectors): Query<Selectors>,
) -> Response {
    let selected = match server.select(&target, selectors).await {
        Ok(selected) => selected,
        Err(error) => return failure(StatusCode::BAD_REQUEST, "BadRequest", &error.to_string()),
    };
    let sample = server.sample();
    let (kind, all) = match target.plural {
        Plural::Nodes => ("NodeMetrics", &sample.nodes),
        Plural::Pods => ("PodMetrics", &sample.pods),
    };
    let mut items = all.iter().filter(|Metrics { metadata, .. }| {
        (target.namespace.is_none() || target.namespace == metadata.namespace)
            && selected.as_ref().is_none_or(|set| set.contains(metadata))
    });
    let Some(name) = &target.name else {
        let items = items.collect();
        return typed(format!("{kind}List"), List { items });
    };
    match items.find(|item| item.metadata.name == *name) {
        Some(item) => typed(kind.to_owned(), item),
        None => failure(
            StatusCode::NOT_FOUND,
            "NotFound",
            &format!("no {kind} {name:?}"),
        ),
    }
}

fn typed(kind: String, object: impl Serialize) -> Response {
    Json(Typed {
        api_version: VERSION,
        kind,
        object,
    })
    .into_response()
}

fn failure(code: StatusCode, reason: &str, message: &str) -> Response {
    let mut status = json!(Status::failure(message, reason).with_code(code.as_u16()));
    (status["apiVersion"], status["kind"]) = (json!("v1"), json!("Status"));
    (code, Json(status)).into_response()
}

impl Server {
    /// The objects that the selectors match, if there are any selectors. The API server evaluates them.
    async fn select(&self, target: &Target, by: Selectors) -> kube::Result<Option<HashSet<Name>>> {
        if by.label_selector.is_none() && by.field_selector.is_none() {
            return Ok(None);
        }
        let params = ListParams {
            label_selector: by.label_selector,
            field_selector: by.field_selector,
            ..ListParams::default()
        };
        let kind = match target.plural {
            Plural::Nodes => ApiResource::erase::<Node>(&()),
            Plural::Pods => ApiResource::erase::<Pod>(&()),
        };
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &kind);
        let matching = api.list_metadata(&params).await?;
        let names = matching.iter().map(|object| Name {
            name: object.name_any(),
            namespace: object.namespace(),
        });
        Ok(Some(names.collect()))
    }

    fn sample(&self) -> Arc<Sample> {
        let mut latest = self.latest.lock();
        latest.take_if(|(taken, _)| taken.elapsed() > SAMPLE_LIFE);
        let take = || (Instant::now(), Arc::new(Sample::of(&self.world)));
        latest.get_or_insert_with(take).1.clone()
    }
}

impl Sample {
    fn of(world: &SharedWorld) -> Self {
        let usage = world.lock().usage();
        let timestamp: Arc<str> = format!("{:.6}", now()).into();
        let metrics = |name, namespace, body| Metrics {
            metadata: Name { name, namespace },
            timestamp: timestamp.clone(),
            window: "50ms",
            body,
        };
        let (mut nodes, mut pods) = (Vec::new(), Vec::new());
        for node in usage {
            nodes.push(metrics(node.name, None, Body::Usage(quantities(node.used))));
            for pod in node.pods {
                let usage = quantities(pod.used * (1.0 / pod.containers.len() as f64));
                let containers = pod.containers.into_iter().map(|name| ContainerMetrics {
                    name,
                    usage: usage.clone(),
                });
                let body = Body::Containers(containers.collect());
                pods.push(metrics(pod.name, Some(pod.namespace), body));
            }
        }
        Self { nodes, pods }
    }
}

/// In metrics-server's units.
fn quantities(used: Resources) -> PerResource<String> {
    PerResource::new(
        format!("{:.0}n", used.cpu * 1e9),
        format!("{:.0}Ki", used.memory / 1024.0),
    )
}
