//! What kube-scheduler sends to an extender, and what it expects back.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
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
    pub node_names: Option<Offered<Name<'a>>>,
}

/// Ten times the largest supported cluster.
pub const MOST_NODES: usize = 50_000;

/// A list of nodes that is refused as soon as it is too long, before it fills the memory.
#[derive(Serialize)]
pub struct Offered<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Offered<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Offered<T> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list of nodes")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut nodes: A) -> Result<Self, A::Error> {
        while let Some(node) = nodes.next_element()? {
            if self.0.len() == MOST_NODES {
                return Err(A::Error::custom(format!(
                    "more than {MOST_NODES} nodes are offered"
                )));
            }
            self.0.push(node);
        }
        Ok(self)
    }
}

/// Borrowed from the body unless it holds an escape.
#[derive(Deserialize)]
pub struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Nodes as they were sent, so that they go back unchanged.
#[derive(Deserialize, Serialize)]
pub struct NodeList<'a> {
    #[serde(borrow)]
    pub items: Option<Offered<&'a RawValue>>,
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
