//! Tasks whose dependencies are known to be sound.

use std::ops::Deref;

use foldhash::HashMap;

use super::problem::{Input, Task};
use crate::engine::model::Seconds;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum GraphError {
    #[error("it has no tasks")]
    Empty,
    #[error("two tasks are named {0}")]
    Twice(String),
    #[error("task {task} depends on {missing}, which is not one of the tasks")]
    Unknown { task: String, missing: String },
    #[error("the tasks depend on each other in a cycle: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Graph {
    tasks: Vec<Task>,
    order: Vec<usize>,
    tails: Vec<Seconds>,
}

impl Deref for Graph {
    type Target = [Task];

    fn deref(&self) -> &[Task] {
        &self.tasks
    }
}

impl Graph {
    /// Each task comes with the names of those that it depends on, and the bytes that they send it.
    pub fn link(named: Vec<(Task, Vec<(String, f64)>)>) -> Result<Self, GraphError> {
        let mut indexes = HashMap::default();
        for (index, (task, _)) in named.iter().enumerate() {
            if indexes.insert(task.name.clone(), index).is_some() {
                return Err(GraphError::Twice(task.name.clone()));
            }
        }
        let mut tasks = Vec::with_capacity(named.len());
        for (mut task, parents) in named {
            for (missing, bytes) in parents {
                let Some(&parent) = indexes.get(&missing) else {
                    return Err(GraphError::Unknown {
                        task: task.name,
                        missing,
                    });
                };
                task.inputs.push(Input {
                    task: parent,
                    bytes,
                });
            }
            task.inputs.sort_by_key(|it| it.task);
            task.inputs.dedup_by_key(|it| it.task);
            tasks.push(task);
        }
        Self::new(tasks)
    }

    pub fn new(tasks: Vec<Task>) -> Result<Self, GraphError> {
        if tasks.is_empty() {
            return Err(GraphError::Empty);
        }
        let mut children = vec![0; tasks.len()];
        let inputs = tasks.iter().flat_map(|task| &task.inputs);
        inputs.for_each(|input| children[input.task] += 1);
        let mut free: Vec<_> = (0..tasks.len()).filter(|&it| children[it] == 0).collect();
        let mut order = Vec::with_capacity(tasks.len());
        while let Some(task) = free.pop() {
            order.push(task);
            for input in &tasks[task].inputs {
                children[input.task] -= 1;
                if children[input.task] == 0 {
                    free.push(input.task);
                }
            }
        }
        if let Some(stuck) = children.iter().position(|&count| count > 0) {
            return Err(GraphError::Cycle(cycle(&tasks, &children, stuck)));
        }
        order.reverse();
        let mut graph = Self {
            tasks,
            order,
            tails: Vec::new(),
        };
        graph.rank();
        Ok(graph)
    }

    /// Takes shards that have begun, and will have ended by these times, out of the planning.
    pub fn set_started(
        &mut self,
        progress: impl IntoIterator<Item = (u32, Vec<(usize, Seconds)>)>,
    ) {
        for (task, (left, started)) in self.tasks.iter_mut().zip(progress) {
            (task.shards, task.started) = (left, started);
        }
        self.rank();
    }

    fn rank(&mut self) {
        let duration = |_, task: &Task| if task.shards > 0 { task.duration } else { 0.0 };
        let tails = self.longest_paths(duration, |_| 0.0);
        // The sort is stable, so a task of no length stays before its children.
        self.order.sort_by(|&a, &b| tails[b].total_cmp(&tails[a]));
        self.tails = tails;
    }

    /// For each task, the longest path from its start to the end.
    pub fn longest_paths(
        &self,
        mut length: impl FnMut(usize, &Task) -> Seconds,
        gap: impl Fn(&Input) -> Seconds,
    ) -> Vec<Seconds> {
        let mut tails = vec![0.0_f64; self.len()];
        for &index in self.order.iter().rev() {
            tails[index] += length(index, &self[index]);
            for input in &self[index].inputs {
                tails[input.task] = tails[input.task].max(tails[index] + gap(input));
            }
        }
        tails
    }

    /// Parents first, and longest path to the end first.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// At speed 1.
    pub fn critical_path(&self) -> Seconds {
        self.tails[self.order[0]]
    }

    pub fn has_edges(&self) -> bool {
        self.iter().any(|task| !task.inputs.is_empty())
    }
}

/// Every task that is stuck has a child that is, so following those comes round.
fn cycle(tasks: &[Task], children: &[usize], stuck: usize) -> Vec<String> {
    const MOST_NAMED: usize = 12;
    let mut next = vec![stuck; tasks.len()];
    for (child, task) in tasks.iter().enumerate().filter(|(it, _)| children[*it] > 0) {
        task.inputs
            .iter()
            .for_each(|input| next[input.task] = child);
    }
    let first = (0..tasks.len()).fold(stuck, |at, _| next[at]);
    let mut names = vec![tasks[first].name.clone()];
    let mut at = next[first];
    while at != first && names.len() < MOST_NAMED {
        names.push(tasks[at].name.clone());
        at = next[at];
    }
    names.extend((at != first).then(|| "...".into()));
    names.push(tasks[first].name.clone());
    names
}
