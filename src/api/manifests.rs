//! EdgeSuppliers and Workflows in files, as kubectl would take them.

use anyhow::{Context, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::supplier::EdgeSupplierSpec;
use super::workflow::WorkflowSpec;

pub struct Manifest {
    pub name: String,
    pub namespace: Option<String>,
    pub spec: Spec,
}

pub enum Spec {
    Supplier(anyhow::Result<EdgeSupplierSpec>),
    Workflow(anyhow::Result<WorkflowSpec>),
}

/// Lists are opened, and objects of other API groups are passed over.
pub fn read(documents: Vec<Value>) -> anyhow::Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for (index, document) in documents.into_iter().enumerate() {
        add(document, &mut manifests).with_context(|| format!("document {}", index + 1))?;
    }
    Ok(manifests)
}

fn add(document: Value, manifests: &mut Vec<Manifest>) -> anyhow::Result<()> {
    let mut object = match document {
        Value::Null => return Ok(()),
        Value::Array(items) => {
            let add_item =
                |(index, item)| add(item, manifests).with_context(|| format!("item {}", index + 1));
            return items
                .into_iter()
                .enumerate()
                .try_for_each::<_, anyhow::Result<()>>(add_item);
        }
        Value::Object(_) => document,
        _ => bail!("it is not a Kubernetes object"),
    };
    let kind = object["kind"]
        .as_str()
        .context("it has no kind")?
        .to_owned();
    if kind.ends_with("List") {
        return add(object["items"].take(), manifests);
    }
    let is_foreign = object["apiVersion"]
        .as_str()
        .is_some_and(|it| !it.starts_with("plimsoll.dev/"));
    let spec = match kind.as_str() {
        "EdgeSupplier" | "Workflow" if is_foreign => {
            bail!("the apiVersion of this {kind} is not plimsoll.dev/v1alpha1")
        }
        "EdgeSupplier" => Spec::Supplier(spec(&mut object)),
        "Workflow" => Spec::Workflow(spec(&mut object)),
        _ if is_foreign => return Ok(()),
        _ => bail!("its kind is {kind}, not EdgeSupplier or Workflow"),
    };
    let metadata = &object["metadata"];
    manifests.push(Manifest {
        name: metadata["name"]
            .as_str()
            .with_context(|| format!("this {kind} has no metadata.name"))?
            .into(),
        namespace: metadata["namespace"].as_str().map(String::from),
        spec,
    });
    Ok(())
}

fn spec<T: DeserializeOwned>(object: &mut Value) -> anyhow::Result<T> {
    let known = ["apiVersion", "kind", "metadata", "spec", "status"];
    let mut keys = object.as_object().into_iter().flat_map(|it| it.keys());
    if let Some(key) = keys.find(|it| !known.contains(&it.as_str())) {
        bail!("unknown field `{key}` beside spec");
    }
    serde_path_to_error::deserialize(object["spec"].take())
        .map_err(|error| anyhow!("spec: {error}"))
}
