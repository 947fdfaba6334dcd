//! Task graphs in the formats of workflow research. Each task is one shard on one core.
//!
//! The bytes on an edge are those of the files that the parent writes and the child reads.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::yaml::MOST_NODES;
use crate::engine::batch::{Graph, Task};

/// Speed 1, for sizes in millions of instructions.
pub const MIPS: f64 = 1000.0;
/// In all the files of one plan.
pub const MOST_TASKS: usize = 200_000;
const MOST_NAMESPACES: usize = 256;

#[derive(Default)]
struct Node<'a> {
    name: &'a str,
    seconds: f64,
    parents: Vec<&'a str>,
    reads: BTreeSet<&'a str>,
    writes: BTreeMap<&'a str, f64>,
}

/// Each file's writers, with the bytes that they write.
type Writers<'a> = HashMap<&'a str, HashMap<&'a str, f64>>;

impl Node<'_> {
    /// Its parents, with the bytes that each sends.
    fn inputs(&self, writers: &Writers) -> Vec<(String, f64)> {
        let mut inputs: BTreeMap<_, _> = self.parents.iter().map(|&it| (it, 0.0)).collect();
        for writers in self.reads.iter().filter_map(|it| writers.get(it)) {
            // Thousands of tasks may write one log, and one task may have thousands of parents.
            if writers.len() > inputs.len() {
                for (parent, sum) in &mut inputs {
                    *sum += writers.get(parent).unwrap_or(&0.0);
                }
            } else {
                for (writer, bytes) in writers {
                    inputs.entry(writer).and_modify(|sum| *sum += bytes);
                }
            }
        }
        let owned = |(name, bytes): (&str, f64)| (name.into(), bytes);
        inputs.into_iter().map(owned).collect()
    }
}

fn graph(nodes: &[Node]) -> anyhow::Result<Graph> {
    let mut writers = Writers::new();
    for node in nodes {
        for (file, &bytes) in &node.writes {
            ensure!(
                (0.0..1e18).contains(&bytes),
                "task {}: its file {file} has a size of {bytes}",
                node.name
            );
            writers.entry(file).or_default().insert(node.name, bytes);
        }
    }
    let task = |node: &Node| {
        ensure!(
            (0.0..1e9).contains(&node.seconds),
            "task {}: its runtime of {}s is not from 0 to 1e9",
            node.name,
            node.seconds
        );
        Ok((Task::new(node.name, node.seconds), node.inputs(&writers)))
    };
    Ok(Graph::link(
        nodes.iter().map(task).collect::<anyhow::Result<_>>()?,
    )?)
}

/// The `workflow` object of WfFormat 1.5.
pub fn wfcommons(workflow: Value) -> anyhow::Result<Graph> {
    #[derive(Deserialize)]
    struct Workflow {
        specification: Part,
        execution: Part,
    }
    #[derive(Deserialize)]
    struct Part {
        tasks: Vec<Item>,
        #[serde(default)]
        files: Vec<Item>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Item {
        id: String,
        parents: Vec<String>,
        input_files: Vec<String>,
        output_files: Vec<String>,
        runtime_in_seconds: Value,
        size_in_bytes: f64,
    }
    let Workflow {
        specification,
        execution,
    } = serde_path_to_error::deserialize(workflow)
        .map_err(|error| anyhow!("it is not WfFormat 1.5: workflow: {error}"))?;
    let runtimes: HashMap<_, _> = execution
        .tasks
        .iter()
        .map(|it| (&it.id, &it.runtime_in_seconds))
        .collect();
    let sizes: HashMap<_, _> = specification
        .files
        .iter()
        .map(|it| (&it.id, it.size_in_bytes))
        .collect();
    let mut nodes = Vec::new();
    for task in &specification.tasks {
        let seconds = runtimes.get(&task.id).and_then(|it| it.as_f64());
        nodes.push(Node {
            name: &task.id,
            seconds: seconds.with_context(|| {
                format!(
                    "task {}: it has no number for runtimeInSeconds under execution",
                    task.id
                )
            })?,
            parents: task.parents.iter().map(String::as_str).collect(),
            reads: task.input_files.iter().map(String::as_str).collect(),
            writes: task
                .output_files
                .iter()
                .map(|it| (it.as_str(), sizes.get(it).copied().unwrap_or(0.0)))
                .collect(),
        });
    }
    graph(&nodes)
}

/// Pegasus DAX.
pub fn dax(text: &str) -> anyhow::Result<Graph> {
    // The parser copies all namespaces in scope for each element that declares one.
    ensure!(
        text.matches("xmlns").count() <= MOST_NAMESPACES,
        "it declares over {MOST_NAMESPACES} XML namespaces"
    );
    let options = roxmltree::ParsingOptions {
        nodes_limit: MOST_NODES as u32,
        ..Default::default()
    };
    let document = roxmltree::Document::parse_with_options(text.trim_start(), options)?;
    let tagged = |tag| {
        document
            .root_element()
            .children()
            .filter(move |it| it.has_tag_name(tag))
    };
    let (mut nodes, mut indexes) = (Vec::new(), HashMap::new());
    for job in tagged("job") {
        let line = || document.text_pos_at(job.range().start).row;
        let name = job
            .attribute("id")
            .with_context(|| format!("line {}: the job has no id", line()))?;
        let number = |text: &str, what| {
            text.trim()
                .parse::<f64>()
                .map_err(|_| anyhow!("task {name}: its {what} is {text:?}, not a number"))
        };
        let mut node = Node {
            name,
            seconds: number(job.attribute("runtime").unwrap_or_default(), "runtime")?,
            ..Node::default()
        };
        for file in job.children().filter(|it| it.has_tag_name("uses")) {
            let path = file
                .attribute("file")
                .or(file.attribute("name"))
                .unwrap_or_default();
            match file.attribute("link") {
                Some("input") => drop(node.reads.insert(path)),
                _ => drop(node.writes.insert(
                    path,
                    number(file.attribute("size").unwrap_or("0"), "file size")?,
                )),
            }
        }
        indexes.insert(name, nodes.len());
        nodes.push(node);
    }
    for child in tagged("child") {
        let name = child.attribute("ref").unwrap_or_default();
        let index = indexes
            .get(name)
            .with_context(|| format!("task {name} has parents, but is not one of the jobs"))?;
        let parents = child.children().filter(|it| it.has_tag_name("parent"));
        nodes[*index]
            .parents
            .extend(parents.map(|it| it.attribute("ref").unwrap_or_default()));
    }
    graph(&nodes)
}

/// GoCJ: independent jobs, one size a line, in millions of instructions.
pub fn gocj(text: &str) -> anyhow::Result<Graph> {
    let mut tasks = Vec::new();
    for (index, line) in text
        .replace("\r\n", "\n")
        .split(['\r', '\n'])
        .map(str::trim)
        .enumerate()
        .filter(|it| !it.1.is_empty())
    {
        let size = line.parse::<u32>().map_err(|_| {
            anyhow!(
                "line {}: {:?} is not a whole number of millions of instructions",
                index + 1,
                &line[..line.floor_char_boundary(40)]
            )
        })?;
        ensure!(tasks.len() < MOST_TASKS, "it has over {MOST_TASKS} jobs");
        tasks.push(Task::new(
            format!("job-{}", tasks.len() + 1),
            f64::from(size) / MIPS,
        ));
    }
    Ok(Graph::new(tasks)?)
}
