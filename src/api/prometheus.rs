//! The `prometheus` section of the configuration file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use crate::engine::duration;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Prometheus {
    /// With any path prefix. Without it, usage comes from metrics.k8s.io.
    pub url: Option<String>,
    /// Trusted in place of the system's authorities.
    pub ca_file: Option<PathBuf>,
    /// Read again for every query, as tokens rotate.
    pub bearer_token_file: Option<PathBuf>,
    pub basic_auth: Option<BasicAuth>,
    pub headers: BTreeMap<String, String>,
    #[serde(deserialize_with = "timeout")]
    pub timeout: Duration,
    /// How much of the past to read at start. History holds a week at most.
    #[serde(deserialize_with = "duration::deserialize")]
    pub backfill: Duration,
    /// The label that names the node in the answers to the node queries.
    pub node_label: String,
    pub queries: Queries,
}

fn timeout<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let timeout: Duration = duration::deserialize(input)?;
    match (1.0..=3600.0).contains(&timeout.as_secs_f64()) {
        true => Ok(timeout),
        false => Err(de::Error::custom("must be from 1s to 1h")),
    }
}

impl Default for Prometheus {
    fn default() -> Self {
        Self {
            url: None,
            ca_file: None,
            bearer_token_file: None,
            basic_auth: None,
            headers: BTreeMap::new(),
            timeout: Duration::from_secs(60),
            backfill: Duration::from_secs(7 * 86_400),
            node_label: "instance".into(),
            queries: Queries::default(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct BasicAuth {
    pub username: String,
    pub password_file: PathBuf,
}

/// In cores, bytes and bytes a second. An empty query is not sent.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Queries {
    pub pod_cpu: String,
    pub pod_memory: String,
    pub pod_network: String,
    pub pod_disk: String,
    pub pod_requests: String,
    pub pod_owners: String,
    pub replica_set_owners: String,
    pub node_cpu: String,
    pub node_memory: String,
    pub node_network: String,
    pub node_disk: String,
    pub node_addresses: String,
}

/// Without this, a pod's total and its pause container would count too.
const CONTAINERS: &str = r#"{container!="",container!="POD"}"#;
/// Virtual devices repeat the traffic of the real ones.
const LINKS: &str = r#"{device=~"(en|eth|em|ib|wl).*",device!~"eni.*"}"#;
const DISKS: &str = r#"{device!~"(dm-|md|loop).*"}"#;

impl Default for Queries {
    /// For cAdvisor, node-exporter and kube-state-metrics, as kube-prometheus labels them.
    fn default() -> Self {
        // A container that has restarted, or is scraped twice, has two series.
        let by_pod = |part: &str, series: String| {
            format!("sum by (namespace,pod,node) (max by (namespace,pod,node,{part}) ({series}))")
        };
        let by_node = |part: &str, series: String| {
            format!("sum by (instance) (max by (instance,{part}) ({series}))")
        };
        // Like metrics-server, from the last two scrapes. `rate` would read low beside a gap.
        let rate = |counter: &str, only: &str| format!("irate({counter}{only}[2m])");
        let both = |[first, second]: [&str; 2], only| {
            format!("{} + {}", rate(first, only), rate(second, only))
        };
        // A plain selector would repeat the last sample of a dead target for five minutes.
        let latest = |gauge: &str, only: &str| format!("last_over_time({gauge}{only}[2m])");
        let pod_network = [
            "container_network_receive_bytes_total",
            "container_network_transmit_bytes_total",
        ];
        let pod_disk = [
            "container_fs_reads_bytes_total",
            "container_fs_writes_bytes_total",
        ];
        let node_network = [
            "node_network_receive_bytes_total",
            "node_network_transmit_bytes_total",
        ];
        let node_disk = [
            "node_disk_read_bytes_total",
            "node_disk_written_bytes_total",
        ];
        let busy = r#"{mode!~"idle|iowait|steal"}"#;
        let [total, available] =
            ["MemTotal", "MemAvailable"].map(|it| latest(&format!("node_memory_{it}_bytes"), ""));
        Self {
            pod_cpu: by_pod("container", rate("container_cpu_usage_seconds_total", CONTAINERS)),
            pod_memory: by_pod("container", latest("container_memory_working_set_bytes", CONTAINERS)),
            pod_network: by_pod("interface", both(pod_network, r#"{pod!=""}"#)),
            pod_disk: by_pod("container", both(pod_disk, CONTAINERS)),
            pod_requests: r#"sum by (namespace,pod,resource) (max by (namespace,pod,container,resource) (kube_pod_container_resource_requests{resource=~"cpu|memory"}))"#.into(),
            pod_owners: r#"max by (namespace,pod,owner_kind,owner_name) (kube_pod_owner{owner_is_controller!="false"})"#.into(),
            replica_set_owners: "max by (namespace,replicaset,owner_kind) (kube_replicaset_owner)".into(),
            node_cpu: by_node("cpu,mode", rate("node_cpu_seconds_total", busy)),
            node_memory: format!("max by (instance) ({total} - {available})"),
            node_network: by_node("device", both(node_network, LINKS)),
            node_disk: by_node("device", both(node_disk, DISKS)),
            node_addresses: "max by (node,internal_ip) (kube_node_info)".into(),
        }
    }
}
