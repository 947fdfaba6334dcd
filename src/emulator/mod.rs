//! Emulated nodes for a real control plane: a stand-in for their kubelets and for metrics-server.

mod demand;
mod kubelet;
mod metrics_api;
mod nodes;
mod pod;
mod registration;
mod world;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::sim::fleet::Fleet;
use crate::sim::incidents::Incident;
use crate::sim::trace::Trace;
use nodes::Nodes;
use registration::Registration;
pub use registration::ServicePort;
use world::World;
pub use world::{NodeReport, Report};

/// The label, set to `true`, on every object that the emulator makes. Also the key of its taint.
const EMULATED: &str = "plimsoll.dev/emulated";

const CONCURRENT_WRITES: usize = 16;
const CLEANUP_LIMIT: Duration = Duration::from_secs(120);

type SharedWorld = Arc<Mutex<World>>;

pub struct Options {
    pub fleet: Fleet,
    pub trace: Trace,
    pub incidents: Vec<Incident>,
    pub time_scale: f64,
    /// Keeps pods off the nodes unless they tolerate the emulator's taint.
    pub taint: bool,
    pub heartbeat: Duration,
    pub listen: SocketAddr,
    /// Where the API server finds `listen`, if not on its own loopback.
    pub service: Option<ServicePort>,
}

/// Runs the fleet until `stop`, then removes what it made.
pub async fn run(
    client: Client,
    options: Options,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<Report> {
    let listener = TcpListener::bind(options.listen)
        .with_context(|| format!("cannot listen on {}", options.listen))?;
    let address = listener.local_addr()?;
    let nodes = Nodes::new(client.clone(), &options);
    let registration = Registration::new(client.clone(), address.port(), options.service);
    let world = World::new(&options.fleet, options.trace, options.time_scale);
    let world = Arc::new(Mutex::new(world));

    let work = async {
        // Both checks come before the first write.
        registration.check().await?;
        let earlier = nodes.check().await?;
        nodes.create(&earlier).await?;
        world.lock().start_clock();
        let count = options.fleet.nodes.len();
        tracing::info!(nodes = count, %address, "emulating");
        let background = async {
            tokio::join!(
                nodes.keep_ready(&world),
                nodes.play(&options.incidents, &world),
                nodes.renew_leases(&world, options.heartbeat),
                kubelet::run(client.clone(), &world, options.time_scale),
                keep_accounts(&world),
            );
            Ok(())
        };
        tokio::try_join!(
            metrics_api::serve(listener, client.clone(), world.clone()),
            registration.create(),
            background,
        )
        .map(drop)
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = stop => Ok(()),
    };
    let report = world.lock().report();

    let cleanup = async {
        let (registration, nodes) = tokio::join!(registration.remove(), nodes.remove());
        registration.and(nodes)
    };
    let cleaned = tokio::time::timeout(CLEANUP_LIMIT, cleanup).await;
    outcome?;
    cleaned
        .unwrap_or_else(|late| Err(late.into()))
        .with_context(|| format!("objects labelled {EMULATED}=true may be left"))?;
    Ok(report)
}

/// Spreads the work of accounting over time, which would otherwise fall on the next request.
async fn keep_accounts(world: &SharedWorld) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        world.lock().settle();
    }
}

fn is_emulated(object: &impl Resource) -> bool {
    object.labels().get(EMULATED).is_some_and(|v| v == "true")
}

fn refuse_foreign<K: Resource<DynamicType = ()>>(object: &K) -> anyhow::Result<()> {
    ensure!(
        is_emulated(object),
        "{} {} exists and was not made by the emulator, which will not replace it",
        K::kind(&()),
        object.name_any()
    );
    Ok(())
}

/// Deletes that very object at once, and never another of the same name.
async fn delete_now<K>(api: &Api<K>, name: &str, uid: Option<String>) -> kube::Result<()>
where
    K: Clone + DeserializeOwned + std::fmt::Debug,
{
    let params = DeleteParams::default()
        .grace_period(0)
        .preconditions(Preconditions {
            uid,
            resource_version: None,
        });
    unless_gone(api.delete(name, &params).await)
}

/// Treats a write to an object that has been deleted or replaced as done.
fn unless_gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        result => result.map(drop),
    }
}

fn now() -> k8s_openapi::jiff::Timestamp {
    k8s_openapi::jiff::Timestamp::now()
}
