//! The problem that the files of `plan` describe.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::api::graphs::MOST_TASKS;
use crate::api::manifests::{self, Manifest, Spec};
use crate::api::{graphs, yaml};
use crate::cluster::convert;
use crate::engine::batch::{Problem, Workflow};

const MOST_MIB: u64 = 64;
const MOST_SUPPLIERS: usize = 10_000;
/// In all files together.
const MOST_SHARDS: usize = 5_000_000;

#[derive(Default)]
pub struct Input {
    pub problem: Problem,
    /// By workflow.
    pub namespaces: Vec<Option<String>>,
    pub invalid: Vec<Invalid>,
    tasks: usize,
    shards: usize,
    /// Kind, namespace and name.
    seen: HashSet<(&'static str, Option<String>, String)>,
}

/// A workflow that cannot be planned. It holds up no other.
pub struct Invalid {
    pub name: String,
    pub namespace: Option<String>,
    pub file: String,
    pub error: String,
}

impl Input {
    pub fn read(&mut self, path: &Path) -> anyhow::Result<()> {
        let file = path.display().to_string();
        self.add_file(path, &file).context(file)
    }

    fn add_file(&mut self, path: &Path, file: &str) -> anyhow::Result<()> {
        let text = yaml::read_text(path, MOST_MIB)?;
        ensure!(!text.trim().is_empty(), "it is empty");
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let graph = match extension.to_str() {
            Some("xml" | "dax") => graphs::dax(&text),
            Some("txt") => graphs::gocj(&text),
            _ => match &mut yaml::documents(&text)?[..] {
                [only] if only["workflow"].is_object() => {
                    graphs::wfcommons(only["workflow"].take())
                }
                documents => {
                    return self
                        .add_manifests(documents.iter_mut().map(|it| it.take()).collect(), file);
                }
            },
        };
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        self.add_workflow(
            name.to_string(),
            None,
            graph.map(|it| Workflow::new(name, it)),
            file,
        )
    }

    fn add_manifests(&mut self, documents: Vec<Value>, file: &str) -> anyhow::Result<()> {
        for Manifest {
            name,
            namespace,
            spec,
        } in manifests::read(documents)?
        {
            match spec {
                Spec::Supplier(spec) => {
                    let supplier = spec.and_then(|it| convert::batch::supplier(&name, &it));
                    let supplier = supplier.with_context(|| format!("EdgeSupplier {name}"))?;
                    ensure!(
                        supplier.capacity.cpu.is_finite(),
                        "EdgeSupplier {name}: capacity.cpu is needed to plan without a cluster"
                    );
                    ensure!(
                        self.seen.insert(("EdgeSupplier", None, name.clone())),
                        "EdgeSupplier {name} is given twice"
                    );
                    ensure!(
                        self.problem.suppliers.len() < MOST_SUPPLIERS,
                        "a plan takes at most {MOST_SUPPLIERS} EdgeSuppliers"
                    );
                    self.problem.suppliers.push(supplier);
                }
                Spec::Workflow(spec) => {
                    let workflow = spec.and_then(|it| convert::batch::workflow(&name, &it));
                    self.add_workflow(name, namespace, workflow, file)?;
                }
            }
        }
        Ok(())
    }

    fn add_workflow(
        &mut self,
        name: String,
        namespace: Option<String>,
        workflow: anyhow::Result<Workflow>,
        file: &str,
    ) -> anyhow::Result<()> {
        ensure!(
            self.seen
                .insert(("Workflow", namespace.clone(), name.clone())),
            "Workflow {name} is given twice"
        );
        match workflow {
            Ok(workflow) => {
                self.tasks += workflow.tasks.len();
                self.shards += workflow
                    .tasks
                    .iter()
                    .map(|it| it.shards as usize)
                    .sum::<usize>();
                ensure!(
                    self.tasks <= MOST_TASKS && self.shards <= MOST_SHARDS,
                    "with Workflow {name}, the plan is over its limit of {MOST_TASKS} tasks and {MOST_SHARDS} shards"
                );
                self.problem.workflows.push(workflow);
                self.namespaces.push(namespace);
            }
            Err(error) => self.invalid.push(Invalid {
                name,
                namespace,
                file: file.into(),
                error: format!("{error:#}"),
            }),
        }
        Ok(())
    }
}
