//! What kube-scheduler sends to an extender, and what it expects back.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The body of a filter or prioritize call. With `nodeCacheCapable` it has names, else whole nodes.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Args<'a> {
    #[serde(borrow, alias = "pod")]
    pub pod: &'a RawValue,
    #[serde(borrow, alias = "nodes")]
    pub nodes: Option<NodeList<'a>>,
    #[serde(borrow, alias = "nodenames", alias = "nodeNames")]
    pub node_names: Option<Vec<Name<'a>>>,
}

/// Borrowed from the body unless it holds an escape.
#[derive(Deserialize)]
pub struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Nodes as they were sent, so that they go back unchanged.
#[derive(Deserialize, Serialize)]
pub struct NodeList<'a> {
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
pub struct NamedObject<'a> {
    #[serde(borrow)]
    pub metadata: NameOnly<'a>,
}

#[derive(Deserialize)]
pub struct NameOnly<'a> {
    #[serde(borrow)]
    pub name: Name<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct FilterResult<'a> {
    pub nodes: Option<NodeList<'a>>,
    pub node_names: Option<Vec<&'a str>>,
    /// Stays empty: a node named here invites preemption, which cannot lower its load.
    pub failed_nodes: BTreeMap<&'a str, &'a str>,
    pub failed_and_unresolvable_nodes: BTreeMap<&'a str, &'a str>,
    pub error: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct HostPriority<'a> {
    pub host: &'a str,
    pub score: u8,
}
