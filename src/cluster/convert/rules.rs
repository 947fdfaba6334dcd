//! What keeps a pod where it is, and the hard rules that its replacement must meet.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolume, PodAffinityTerm};
use kube::ResourceExt;

use super::constraints::{PodTerm, label_selector, matchers, node_term, pod_terms};
use super::workload::controller;
use crate::api::objects::{Amounts, Node, Pod, SpreadConstraint};
use crate::api::quantity;
use crate::engine::model::{
    NodeRules, Operator, PeerRule, Requirement, Resource, Rules, Selector, SpreadRule, Stay,
};
use crate::engine::moves::VolumeRule;

/// The owners that replace an evicted pod and lose nothing by it. A Job's pod would lose its work.
const REPLACING_KINDS: [&str; 3] = ["ReplicaSet", "StatefulSet", "ReplicationController"];
const SYSTEM_CRITICAL: i32 = 2_000_000_000;

const NO_MOVE: &str = "plimsoll.dev/no-move";
const PREFER_NO_EVICTION: &str = "descheduler.alpha.kubernetes.io/prefer-no-eviction";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const DO_NOT_EVICT: &str = "karpenter.sh/do-not-evict";

pub fn rules(pod: &Pod, namespace: &str) -> Rules {
    let spec = &pod.spec;
    let containers = || (spec.containers.iter().flatten()).chain(&spec.init_containers);
    let ports = containers().flat_map(|it| &it.ports).map(|it| it.host_port);
    let requests = containers().map(|it| &it.resources.requests);
    let claims = spec
        .volumes
        .iter()
        .flat_map(|it| &it.persistent_volume_claim);
    let peer = |it: &PodTerm| PeerRule {
        pods: matchers(it, namespace),
        topology_key: it.term.topology_key.clone(),
        repels: it.repels,
    };
    let hard = |it: &&SpreadConstraint| it.when_unsatisfiable == "DoNotSchedule";
    let spreads = spec.topology_spread_constraints.iter().filter(hard);
    Rules {
        anchor: anchor(pod),
        scheduler: spec.scheduler_name.clone(),
        peers: required_terms(pod).iter().map(peer).collect(),
        spreads: spreads.map(|it| spread(it, pod)).collect(),
        host_ports: ports.filter(|&port| port != 0).collect(),
        // Init containers are summed with the others, which can only ask for too much.
        other_requests: other_amounts(requests.chain([&spec.overhead])),
        claims: claims.map(|it| it.claim_name.clone()).collect(),
    }
}

fn required_terms(pod: &Pod) -> Vec<PodTerm<'_>> {
    let terms = pod.spec.affinity.as_deref().map(pod_terms);
    let terms = terms.into_iter().flatten();
    terms.filter(|term| term.is_required).collect()
}

/// A mark counts whatever its value, unless that is `false`.
fn is_marked(object: &impl ResourceExt, mark: &str) -> bool {
    let values = [object.annotations().get(mark), object.labels().get(mark)];
    (values.into_iter().flatten()).any(|value| !value.eq_ignore_ascii_case("false"))
}

fn anchor(pod: &Pod) -> Option<Stay> {
    let (spec, owner) = (&pod.spec, controller(pod).map_or("", |it| &it.kind));
    let safe_to_evict = pod.annotations().get(SAFE_TO_EVICT);
    let is_safe_to_evict = safe_to_evict.map(|it| it.eq_ignore_ascii_case("true"));
    let marks = [NO_MOVE, PREFER_NO_EVICTION, DO_NOT_DISRUPT, DO_NOT_EVICT];
    let opts_out = is_safe_to_evict == Some(false) || marks.iter().any(|it| is_marked(pod, it));
    let volumes = || spec.volumes.iter();
    let has_local_data = volumes().any(|it| it.empty_dir.is_some() || it.host_path.is_some());
    let is_unready =
        (pod.status.conditions.iter()).any(|it| it.kind == "Ready" && it.status != "True");
    let anchors = [
        (owner == "DaemonSet" || owner == "Node", Stay::Resident),
        (pod.metadata.deletion_timestamp.is_some(), Stay::Leaving),
        (is_unready, Stay::Unready),
        (!REPLACING_KINDS.contains(&owner), Stay::NoReplacement),
        (opts_out, Stay::OptedOut),
        (spec.priority >= SYSTEM_CRITICAL, Stay::Critical),
        (
            has_local_data && is_safe_to_evict.is_none(),
            Stay::LocalStorage,
        ),
        (is_unverifiable(pod), Stay::Unverifiable),
    ];
    let first = anchors.into_iter().find(|(holds, _)| *holds);
    first.map(|(_, stay)| stay)
}

fn is_unverifiable(pod: &Pod) -> bool {
    let spec = &pod.spec;
    let nodes = spec
        .affinity
        .as_ref()
        .and_then(|it| it.node_affinity.as_ref());
    let required = nodes.and_then(|it| {
        it.required_during_scheduling_ignored_during_execution
            .as_ref()
    });
    let mut node_terms = required.iter().flat_map(|it| &it.node_selector_terms);
    // Namespaces are not watched. Taking such a term to cover all is safe only if it repels.
    let picks_namespaces = |term: &PodAffinityTerm| {
        (term.namespace_selector.as_ref()).is_some_and(|it| !label_selector(it).0.is_empty())
    };
    !spec.resource_claims.is_empty()
        || spec.volumes.iter().any(|it| it.ephemeral.is_some())
        || node_terms.any(|term| node_term(term).is_none())
        || (required_terms(pod).iter()).any(|it| !it.repels && picks_namespaces(it.term))
}

fn spread(constraint: &SpreadConstraint, pod: &Pod) -> SpreadRule {
    // No selector matches no pod.
    let nothing = Selector(vec![Requirement {
        key: String::new(),
        operator: Operator::In,
        values: Vec::new(),
    }]);
    let mut selector = constraint
        .label_selector
        .as_ref()
        .map_or(nothing, label_selector);
    let own = |key: &String| Some(Requirement::equals(key, pod.labels().get(key)?));
    (selector.0).extend(constraint.match_label_keys.iter().filter_map(own));
    SpreadRule {
        selector,
        topology_key: constraint.topology_key.clone(),
        max_skew: constraint.max_skew,
        min_domains: constraint.min_domains,
        honours_selectors: constraint.node_affinity_policy != "Ignore",
        honours_taints: constraint.node_taints_policy == "Honor",
    }
}

fn other_amounts<'a>(lists: impl IntoIterator<Item = &'a Amounts>) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for (name, text) in lists.into_iter().flatten() {
        let amount = quantity::parse(text).map_or(u64::MAX, |it| it.ceil() as u64);
        if amount > 0 && Resource::ALL.iter().all(|it| it.name() != name) {
            let sum: &mut u64 = sums.entry(name.clone()).or_default();
            *sum = sum.saturating_add(amount);
        }
    }
    sums
}

pub fn node_rules(node: &Node) -> NodeRules {
    NodeRules {
        other_allocatable: other_amounts([&node.status.allocatable]),
        is_undisruptable: is_marked(node, NO_MOVE) || is_marked(node, DO_NOT_DISRUPT),
        is_kept: is_marked(node, SCALE_DOWN_DISABLED),
    }
}

/// Where a volume can be reached: by its node affinity, and by the zone labels of older volumes.
pub fn volume_rules(volume: &PersistentVolume) -> Vec<VolumeRule> {
    let spec = volume.spec.as_ref();
    let required = spec.and_then(|it| it.node_affinity.as_ref()?.required.as_ref());
    let affinity = required.map(|it| {
        it.node_selector_terms
            .iter()
            .filter_map(node_term)
            .collect()
    });
    let labelled = volume.labels().iter().filter_map(|(key, places)| {
        let level = (key.strip_prefix("topology.kubernetes.io/"))
            .or(key.strip_prefix("failure-domain.beta.kubernetes.io/"))?;
        Some(vec![Selector(vec![Requirement {
            key: format!("topology.kubernetes.io/{level}"),
            operator: Operator::In,
            values: places.split("__").map(String::from).collect(),
        }])])
    });
    // A host path with no affinity is other data on every node.
    let is_host_path = spec.is_some_and(|it| it.host_path.is_some());
    let affinity = affinity.or(is_host_path.then(Vec::new));
    affinity.into_iter().chain(labelled).collect()
}

#[cfg(test)]
mod tests {
    use super::super::parsed;
    use super::*;
    use crate::engine::model::Labels;

    #[test]
    fn pods_that_an_eviction_would_harm_are_anchored() {
        let anchor_of = |kind: &str, annotations: &str, spec: &str| {
            anchor(&parsed(&format!(
                "metadata:
                   annotations: {{{annotations}}}
                   ownerReferences: [{{apiVersion: v1, uid: u, name: web, controller: true, kind: {kind}}}]\n\
                 spec: {{{spec}}}"
            )))
        };
        let scratch = "volumes: [{emptyDir: {}}]";
        let (safe, not_safe) = (
            format!("{SAFE_TO_EVICT}: 'true'"),
            format!("{SAFE_TO_EVICT}: 'false'"),
        );
        for (kind, annotations, spec, expected) in [
            ("ReplicaSet", "", "", None),
            ("DaemonSet", "", "", Some(Stay::Resident)),
            ("Job", &safe, "", Some(Stay::NoReplacement)),
            ("StatefulSet", &not_safe, "", Some(Stay::OptedOut)),
            (
                "ReplicaSet",
                "karpenter.sh/do-not-disrupt: 30m",
                "",
                Some(Stay::OptedOut),
            ),
            (
                "ReplicaSet",
                "karpenter.sh/do-not-disrupt: 'false'",
                "",
                None,
            ),
            (
                "ReplicaSet",
                &format!("{PREFER_NO_EVICTION}: ''"),
                "",
                Some(Stay::OptedOut),
            ),
            (
                "ReplicaSet",
                "plimsoll.dev/no-move: 'true'",
                "",
                Some(Stay::OptedOut),
            ),
            (
                "ReplicaSet",
                "",
                "priority: 2000000000",
                Some(Stay::Critical),
            ),
            ("ReplicaSet", "", scratch, Some(Stay::LocalStorage)),
            ("ReplicaSet", &safe, scratch, None),
            (
                "ReplicaSet",
                "",
                "resourceClaims: [{name: gpu}]",
                Some(Stay::Unverifiable),
            ),
        ] {
            assert_eq!(
                anchor_of(kind, annotations, spec),
                expected,
                "{kind} {annotations} {spec}"
            );
        }
    }

    #[test]
    fn a_volume_is_reached_only_from_its_zones() {
        let reaches = |volume: &str, zone: &str| {
            let labels = Labels::from([("topology.kubernetes.io/zone".into(), zone.into())]);
            let rules = volume_rules(&parsed(volume));
            (rules.iter()).all(|rule| rule.iter().any(|term| term.matches(&labels)))
        };
        let old = "metadata: {labels: {failure-domain.beta.kubernetes.io/zone: a__b}}";
        assert!(reaches(old, "b") && !reaches(old, "c"));
        assert!(reaches("spec: {nfs: {server: s, path: /}}", "c"));
        assert!(!reaches("spec: {hostPath: {path: /data}}", "c"));
    }
}
