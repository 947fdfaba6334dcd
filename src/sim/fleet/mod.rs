//! The nodes of a simulated or emulated cluster.

mod file;

use std::collections::BTreeMap;

use std::path::Path;

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::api::yaml;
pub use crate::engine::model::TaintEffect;
use crate::engine::model::{PowerModel, Resources};
use file::FleetFile;

pub const MAX_NODES: usize = 100_000;

const NAMED: [(&str, &str); 3] = [
    ("demo", include_str!("demo.yaml")),
    ("planetlab-800", include_str!("planetlab-800.yaml")),
    ("ivpfs-30", include_str!("ivpfs-30.yaml")),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Fleet {
    pub nodes: Vec<Node>,
    /// Pods request next to nothing here, so that only their use binds.
    pub negligible_requests: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// `GROUP-N`, counted from 0.
    pub name: String,
    /// All of it is allocatable.
    pub capacity: Resources,
    pub max_pods: Option<usize>,
    pub zone: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub power: PowerModel,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    pub effect: TaintEffect,
}

impl Node {
    /// A plain node, with a power model in proportion to its cores.
    fn new(name: String, capacity: Resources) -> Self {
        Self {
            name,
            capacity,
            max_pods: None,
            zone: None,
            labels: BTreeMap::new(),
            taints: Vec::new(),
            power: PowerModel::typical(capacity.cpu),
        }
    }

    /// Whether a pod with no tolerations may run here.
    pub fn is_schedulable(&self) -> bool {
        let mut effects = self.taints.iter().map(|taint| taint.effect);
        effects.all(|effect| effect == TaintEffect::PreferNoSchedule)
    }
}

impl Fleet {
    /// A named fleet, or one from a YAML or JSON file.
    pub fn load(name_or_path: &str) -> anyhow::Result<Self> {
        if let Some((_, text)) = NAMED.iter().find(|(name, _)| *name == name_or_path) {
            return yaml::parse::<FleetFile>(text)?.fleet();
        }
        let path = Path::new(name_or_path);
        let names = NAMED.map(|(name, _)| name).join(", ");
        ensure!(
            path.exists(),
            "{name_or_path} is neither a named fleet ({names}) nor a file"
        );
        let file: FleetFile = yaml::read(path)?;
        file.fleet().with_context(|| name_or_path.to_owned())
    }

    /// The same mix of nodes: the first `count`, going round again if need be.
    pub fn resized(&self, count: usize) -> Self {
        let mut sizes = BTreeMap::<String, usize>::new();
        // Policies know a node by its name, so a copy takes the next free one in its group.
        let renamed = |node: &Node| {
            let group = node.name.trim_end_matches(|c: char| c.is_ascii_digit());
            let size = sizes.entry(group.into()).or_default();
            let name = format!("{group}{size}");
            *size += 1;
            Node {
                name,
                ..node.clone()
            }
        };
        Self {
            nodes: self.nodes.iter().cycle().take(count).map(renamed).collect(),
            negligible_requests: self.negligible_requests,
        }
    }

    /// Of the nodes that take pods.
    pub fn capacity(&self) -> Resources {
        let open = self.nodes.iter().filter(|node| node.is_schedulable());
        open.map(|node| node.capacity).sum()
    }

    pub fn equal(count: usize, capacity: Resources) -> anyhow::Result<Self> {
        check_count(count)?;
        let node = |index| Node::new(format!("node-{index}"), capacity);
        Ok(Self {
            nodes: (0..count).map(node).collect(),
            negligible_requests: false,
        })
    }
}

fn check_count(nodes: usize) -> anyhow::Result<()> {
    ensure!(
        (1..=MAX_NODES).contains(&nodes),
        "a fleet has 1 to {MAX_NODES} nodes, not {nodes}"
    );
    Ok(())
}
