//! A Node, with what its labels and conditions tell the ranking criteria.

use kube::ResourceExt;

use super::constraints::taint_effect;
use super::health;
use super::requests::amount;
use crate::api::objects;
use crate::api::quantity;
use crate::engine::model::{Node, NodeTraits, Resources, Taint};

pub fn node(object: &objects::Node) -> Node {
    let status = &object.status;
    let read = |amounts| Resources::from_fn(|it| amount(amounts, it).ok().flatten().unwrap_or(0.0));
    let allocatable = read(&status.allocatable);
    let max_pods = status
        .allocatable
        .get("pods")
        .and_then(|it| quantity::parse(it).ok());
    let taints = object.spec.taints.iter().filter_map(|taint| {
        Some(Taint {
            key: taint.key.clone(),
            value: taint.value.clone().unwrap_or_default(),
            effect: taint_effect(&taint.effect)?,
        })
    });
    Node {
        name: object.name_any(),
        capacity: read(&status.capacity).max(allocatable),
        allocatable,
        max_pods: max_pods.unwrap_or(0.0) as usize,
        cordoned: object.spec.unschedulable,
        is_down: (status.conditions.iter()).any(|it| it.kind == "Ready" && it.status != "True"),
        may_be_stopped: health::may_be_stopped(object),
        zone: object.labels().get("topology.kubernetes.io/zone").cloned(),
        labels: object.labels().clone(),
        taints: taints.collect(),
        traits: traits(object),
        rules: super::rules::node_rules(object),
    }
}

fn traits(object: &objects::Node) -> NodeTraits {
    let warn = |label: &str| {
        let node = object.name_any();
        tracing::warn!(node, label, "label ignored: not a number in its range");
    };

    NodeTraits {
        ailing: health::is_ailing(object),
        faults: health::faults(object),
        ..NodeTraits::from_labels(object.labels(), warn)
    }
}

#[cfg(test)]
mod tests {
    use super::super::parsed;
    use super::*;

    #[test]
    fn labels_and_conditions_feed_the_criteria_and_bad_ones_are_neutral() {
        let yaml = "metadata:
          labels: {plimsoll.dev/price: '0.34', plimsoll.dev/security: '7', plimsoll.dev/traffic: 'NaN'}\n\
          status:
            conditions: [{type: KernelReady, status: 'True'}, {type: KernelDeadlock, status: 'False'}]";
        let expected = NodeTraits {
            price_per_hour: Some(0.34),
            ..NodeTraits::default()
        };
        assert_eq!(node(&parsed(yaml)).traits, expected);
        assert!(!node(&parsed(yaml)).is_down);
        assert!(node(&parsed(&yaml.replace("KernelDeadlock", "Ready"))).is_down);
        assert!(node(&parsed(&yaml.replace("False", "True"))).traits.ailing);
    }
}
