//! From the labels of a series to the node or the workload that it belongs to.

use std::net::SocketAddr;

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::client::Series;
use crate::api::objects::Pod;
use crate::cluster::convert;
use crate::engine::model::Workload;

/// A namespace and a name.
pub type Path = (String, String);

/// `None` for a series that names no pod.
pub fn pod_of(series: &Series) -> Option<Path> {
    let is_name = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it))
    };
    let (namespace, pod) = (series.label("namespace"), series.label("pod"));
    (is_name(namespace) && is_name(pod)).then(|| (namespace.into(), pod.into()))
}

/// Node names by address.
#[derive(Default)]
pub struct Addresses(HashMap<String, String>);

impl Addresses {
    pub fn new(series: &[Series]) -> Self {
        let pair = |it: &Series| (it.label("internal_ip").into(), it.label("node").into());
        Self(series.iter().map(pair).collect())
    }

    /// `label` is a node's name or address, with or without a port.
    pub fn node<'a>(&'a self, label: &'a str) -> &'a str {
        let by_address = match label.parse::<SocketAddr>() {
            Ok(address) => self.0.get(&address.ip().to_string()),
            Err(_) => self.0.get(label),
        };
        let without_port = label.split_once(':').map_or(label, |(name, _)| name);
        by_address.map_or(without_port, String::as_str)
    }
}

/// Who owned each pod, by kube-state-metrics, which remembers pods that are gone.
pub struct Owners {
    pods: HashMap<Path, OwnerReference>,
    /// The kind of each ReplicaSet's owner.
    replica_sets: HashMap<Path, String>,
}

impl Owners {
    pub fn new(pods: &[Series], replica_sets: &[Series]) -> Self {
        let owner = |series: &Series| {
            let reference = OwnerReference {
                kind: series.label("owner_kind").into(),
                name: series.label("owner_name").into(),
                controller: Some(true),
                ..OwnerReference::default()
            };
            let is_owned = !matches!(&*reference.kind, "" | "<none>");
            Some((pod_of(series)?, reference)).filter(|_| is_owned)
        };
        let kind = |it: &Series| {
            let path = (it.label("namespace").into(), it.label("replicaset").into());
            (path, it.label("owner_kind").into())
        };
        Self {
            pods: pods.iter().filter_map(owner).collect(),
            replica_sets: replica_sets.iter().map(kind).collect(),
        }
    }

    /// As the watch would name it, from a pod rebuilt as far as that needs. `None` without an owner.
    pub fn workload(&self, path: &Path, node: &str) -> Option<Workload> {
        let (owner, mut pod) = (self.pods.get(path)?, Pod::default());
        let set = (path.0.clone(), owner.name.clone());
        let hash_label = self.replica_sets.get(&set).map(|kind| match &**kind {
            "Deployment" => "pod-template-hash",
            "Rollout" => "rollouts-pod-template-hash",
            _ => "",
        });
        let labels = hash_label.zip(owner.name.rsplit_once('-'));
        pod.metadata.labels = labels.map(|(label, (_, hash))| [(label.into(), hash.into())].into());
        (pod.metadata.namespace, pod.metadata.name) = (Some(set.0), Some(path.1.clone()));
        pod.metadata.owner_references = Some(vec![owner.clone()]);
        pod.spec.node_name = Some(node.into());
        Some(convert::workload(&pod))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_found_by_name_or_address() {
        let known = [("10.0.0.1", "a"), ("fd00::2", "b")];
        let addresses = Addresses(
            known
                .iter()
                .map(|&(ip, node)| (ip.into(), node.into()))
                .collect(),
        );
        for (label, node) in [
            ("a", "a"),
            ("a:9100", "a"),
            ("10.0.0.1:9100", "a"),
            ("10.0.0.1", "a"),
            ("[fd00::2]:9100", "b"),
        ] {
            assert_eq!(addresses.node(label), node);
        }
    }
}
