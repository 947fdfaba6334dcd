//! A pod's rules and preferences about nodes and other pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, NodeSelectorTerm, PodAffinityTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::api::objects::{Pod, PodSpec};
use crate::engine::model::{
    Constraints, Operator, PodMatcher, Requirement, Resource, Selector, TaintEffect, Toleration,
};

pub fn constraints(pod: &Pod, namespace: &str) -> Constraints {
    let spec = &pod.spec;
    let affinity = spec.affinity.as_deref();
    let nodes = affinity.and_then(|it| it.node_affinity.as_ref());
    let required = nodes.and_then(|it| {
        it.required_during_scheduling_ignored_during_execution
            .as_ref()
    });
    let required = required.map_or(&[][..], |it| &it.node_selector_terms);
    let preferred = nodes.and_then(|it| {
        it.preferred_during_scheduling_ignored_during_execution
            .as_deref()
    });
    let preferred = preferred.unwrap_or_default();
    let pod_terms = affinity.map(pod_terms).unwrap_or_default();
    let spreads =
        |when| (spec.topology_spread_constraints.iter()).any(|it| it.when_unsatisfiable == when);

    Constraints {
        tolerations: spec.tolerations.iter().map(toleration).collect(),
        node_selector: Selector(equalities(&spec.node_selector).collect()),
        required_nodes: required.iter().filter_map(node_term).collect(),
        preferred_nodes: (preferred.iter())
            .filter_map(|it| Some((it.weight, node_term(&it.preference)?)))
            .collect(),
        has_preferences: !preferred.is_empty()
            || spreads("ScheduleAnyway")
            || pod_terms.iter().any(|term| !term.is_required),
        has_opaque_rules: required.iter().any(|term| node_term(term).is_none())
            || spreads("DoNotSchedule")
            || pod_terms.iter().any(|term| term.is_required)
            || needs_more_than_cpu_and_memory(spec),
        neighbours: (pod_terms.iter())
            .flat_map(|term| matchers(term, namespace))
            .collect(),
    }
}

pub fn taint_effect(name: &str) -> Option<TaintEffect> {
    match name {
        "PreferNoSchedule" => Some(TaintEffect::PreferNoSchedule),
        "NoSchedule" => Some(TaintEffect::NoSchedule),
        "NoExecute" => Some(TaintEffect::NoExecute),
        _ => None,
    }
}

pub(super) fn toleration(toleration: &core::Toleration) -> Toleration {
    let any_value = toleration.operator.as_deref() == Some("Exists");
    Toleration {
        key: toleration.key.clone().filter(|key| !key.is_empty()),
        value: (!any_value).then(|| toleration.value.clone().unwrap_or_default()),
        effect: toleration.effect.as_deref().and_then(taint_effect),
    }
}

fn needs_more_than_cpu_and_memory(spec: &PodSpec) -> bool {
    let is_other = |name: &String| Resource::ALL.iter().all(|it| it.name() != name);
    let mut containers = spec
        .containers
        .iter()
        .flatten()
        .chain(&spec.init_containers);
    let mut volumes = spec.volumes.iter();
    !spec.resource_claims.is_empty()
        || volumes.any(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some())
        || containers.any(|container| {
            container.ports.iter().any(|port| port.host_port != 0)
                || container.resources.requests.keys().any(is_other)
        })
}

fn equalities(labels: &BTreeMap<String, String>) -> impl Iterator<Item = Requirement> {
    labels
        .iter()
        .map(|(key, value)| Requirement::equals(key, value))
}

fn requirement(key: &str, operator: &str, values: &Option<Vec<String>>) -> Option<Requirement> {
    let operator = match operator {
        "In" => Operator::In,
        "NotIn" => Operator::NotIn,
        "Exists" => Operator::Exists,
        "DoesNotExist" => Operator::DoesNotExist,
        "Gt" => Operator::Gt,
        "Lt" => Operator::Lt,
        _ => return None,
    };
    Some(Requirement {
        key: key.to_owned(),
        operator,
        values: values.clone().unwrap_or_default(),
    })
}

/// `None` for a term that is not about labels alone. An empty term matches no node.
pub fn node_term(term: &NodeSelectorTerm) -> Option<Selector> {
    let by_fields = term.match_fields.as_ref().is_some_and(|it| !it.is_empty());
    let rules = term
        .match_expressions
        .as_ref()
        .filter(|it| !it.is_empty() && !by_fields)?;
    let rules = rules
        .iter()
        .map(|it| requirement(&it.key, &it.operator, &it.values));
    rules.collect::<Option<_>>().map(Selector)
}

pub struct PodTerm<'a> {
    pub term: &'a PodAffinityTerm,
    pub is_required: bool,
    pub repels: bool,
}

pub fn pod_terms(affinity: &core::Affinity) -> Vec<PodTerm<'_>> {
    macro_rules! terms_of {
        ($rules:expr, $repels:expr) => {
            $rules.iter().flat_map(|rules| {
                let required = rules
                    .required_during_scheduling_ignored_during_execution
                    .iter();
                let preferred = rules
                    .preferred_during_scheduling_ignored_during_execution
                    .iter();
                let required = required.flatten().map(|term| (term, true));
                let preferred = preferred.flatten().map(|it| (&it.pod_affinity_term, false));
                required
                    .chain(preferred)
                    .map(|(term, is_required)| PodTerm {
                        term,
                        is_required,
                        repels: $repels,
                    })
            })
        };
    }
    let attracting = terms_of!(affinity.pod_affinity, false);
    attracting
        .chain(terms_of!(affinity.pod_anti_affinity, true))
        .collect()
}

pub fn label_selector(labels: &LabelSelector) -> Selector {
    let expressions = (labels.match_expressions.iter().flatten())
        .filter_map(|it| requirement(&it.key, &it.operator, &it.values));
    let rules = labels.match_labels.iter().flat_map(equalities);
    Selector(rules.chain(expressions).collect())
}

/// Namespaces are not watched, so a term that selects them by label is taken to cover all.
pub fn matchers(pod_term: &PodTerm, own_namespace: &str) -> Vec<PodMatcher> {
    let term = pod_term.term;
    let Some(labels) = &term.label_selector else {
        return Vec::new();
    };
    let selector = label_selector(labels);
    let namespaces = match term.namespaces.as_deref().unwrap_or_default() {
        _ if term.namespace_selector.is_some() => vec![None],
        [] => vec![Some(own_namespace.to_owned())],
        named => named.iter().cloned().map(Some).collect(),
    };
    let matcher = |namespace| PodMatcher {
        namespace,
        selector: selector.clone(),
        forbids: pod_term.is_required && pod_term.repels,
    };
    namespaces.into_iter().map(matcher).collect()
}

#[cfg(test)]
mod tests {
    use super::super::{node, parsed};
    use super::*;

    fn of(spec: &str) -> Constraints {
        constraints(&parsed(&format!("spec: {spec}")), "ns")
    }

    #[test]
    fn soft_and_opaque_rules_are_told_apart() {
        let term = "{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}";
        let cases = [
            ("{nodeSelector: {disk: ssd}}".to_owned(), (false, false)),
            (
                "{topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}]}".into(),
                (true, false),
            ),
            (
                "{topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]}".into(),
                (false, true),
            ),
            (
                "{volumes: [{persistentVolumeClaim: {claimName: a}}]}".into(),
                (false, true),
            ),
            (
                "{containers: [{ports: [{hostPort: 80}]}]}".into(),
                (false, true),
            ),
            (
                "{containers: [{resources: {requests: {example.com/gpu: '1'}}}]}".into(),
                (false, true),
            ),
            (
                format!(
                    "{{affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}"
                ),
                (false, true),
            ),
            (
                format!(
                    "{{affinity: {{podAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 1, podAffinityTerm: {term}}}]}}}}}}"
                ),
                (true, false),
            ),
        ];
        for (spec, expected) in cases {
            let found = of(&spec);
            assert_eq!(
                (found.has_preferences, found.has_opaque_rules),
                expected,
                "{spec}"
            );
        }
    }

    #[test]
    fn selectors_and_tolerations_admit_the_right_nodes() {
        let node = node(&parsed(
            "metadata: {labels: {disk: ssd}}\n\
             spec: {taints: [{key: team, value: a, effect: NoSchedule}]}",
        ));
        for (spec, expected) in [
            ("{}", false),
            ("{tolerations: [{operator: Exists}]}", true),
            ("{tolerations: [{key: team, value: a}]}", true),
            ("{tolerations: [{key: team, value: b}]}", false),
            (
                "{tolerations: [{key: team, operator: Exists, effect: NoExecute}]}",
                false,
            ),
            (
                "{tolerations: [{operator: Exists}], nodeSelector: {disk: hdd}}",
                false,
            ),
        ] {
            assert_eq!(of(spec).allow(&node), expected, "{spec}");
        }
    }
}
