//! The fleet file: groups of equal nodes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Fleet, Node, Taint, check_count};
use crate::api::quantity;
use crate::engine::model::{PowerModel, Resources};

/// Each node gets its own copy of its group's text.
const MAX_LABELS: usize = 1_000_000;
/// The longest label key that Kubernetes takes.
const MAX_TEXT_BYTES: usize = 317;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FleetFile {
    groups: Vec<Group>,
    #[serde(default)]
    negligible_requests: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    name: String,
    count: u32,
    cpu: Value,
    memory: Value,
    pods: Option<usize>,
    /// Dealt to the group's nodes in turn.
    #[serde(default)]
    zones: Vec<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    taints: Vec<Taint>,
    power: Option<Power>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Power {
    table: Option<[f64; 11]>,
    idle: Option<f64>,
    max: Option<f64>,
}

impl Power {
    fn model(&self) -> anyhow::Result<PowerModel> {
        let watts = self
            .table
            .iter()
            .flatten()
            .chain(&self.idle)
            .chain(&self.max);
        ensure!(
            watts.into_iter().all(|watts| (0.0..1e9).contains(watts)),
            "watts must be between 0 and 1e9"
        );
        match (self.table, self.idle, self.max) {
            (Some(table), None, None) => Ok(PowerModel::Table(table)),
            (None, Some(idle), Some(max)) if idle <= max => Ok(PowerModel::Cubic { idle, max }),
            _ => Err(anyhow!(
                "give either table, or idle and a max that is no lower"
            )),
        }
    }
}

impl Group {
    fn nodes(&self) -> anyhow::Result<Vec<Node>> {
        let labels = self.labels.iter().flat_map(|(key, value)| [key, value]);
        let taints = self
            .taints
            .iter()
            .flat_map(|it| it.value.iter().chain([&it.key]));
        let mut texts = labels.chain(taints).chain(&self.zones).chain([&self.name]);
        ensure!(
            texts.all(|text| text.len() <= MAX_TEXT_BYTES),
            "a name, zone, label or taint is longer than {MAX_TEXT_BYTES} bytes"
        );
        let capacity = Resources::new(
            positive(&self.cpu).context("cpu")?,
            positive(&self.memory).context("memory")?,
        );
        let power = self
            .power
            .as_ref()
            .map(Power::model)
            .transpose()
            .context("power")?;
        let mut zones = self.zones.iter().cycle();
        let node = |index| {
            let plain = Node::new(format!("{}-{index}", self.name), capacity);
            Node {
                max_pods: self.pods,
                zone: zones.next().cloned(),
                labels: self.labels.clone(),
                taints: self.taints.clone(),
                power: power.unwrap_or(plain.power),
                ..plain
            }
        };
        Ok((0..self.count).map(node).collect())
    }
}

/// A quantity, which YAML may have read as a number.
fn positive(value: &Value) -> anyhow::Result<f64> {
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    quantity::size(&text)
}

impl FleetFile {
    pub fn fleet(&self) -> anyhow::Result<Fleet> {
        check_count(self.groups.iter().map(|group| group.count as usize).sum())?;
        let marks = |it: &Group| it.count as usize * (it.labels.len() + it.taints.len());
        ensure!(
            self.groups.iter().map(marks).sum::<usize>() <= MAX_LABELS,
            "its nodes have over {MAX_LABELS} labels and taints in all"
        );
        let mut names = BTreeSet::new();
        let mut nodes = Vec::new();
        for group in &self.groups {
            let name = &group.name;
            ensure!(names.insert(name), "two groups are named {name:?}");
            let members = group.nodes().with_context(|| format!("group {name:?}"))?;
            nodes.extend(members.into_iter().enumerate());
        }
        // Groups take turns, so that any run of nodes that the scheduler samples holds some of each.
        nodes.sort_by_key(|&(index, _)| index);
        Ok(Fleet {
            nodes: nodes.into_iter().map(|(_, node)| node).collect(),
            negligible_requests: self.negligible_requests,
        })
    }
}
