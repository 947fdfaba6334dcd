//! What nodes and pods show of a node's health.

use kube::ResourceExt;

use crate::api::objects::{Node, Pod};
use crate::engine::moves::REMOVAL_TAINTS;

/// Parts of the names of the conditions, from the kubelet and node-problem-detector, that report
/// trouble when true. Others, such as `KernelReady`, are good news.
const FAULTS: [&str; 9] = [
    "Deadlock",
    "Readonly",
    "ReadOnly",
    "Frequent",
    "Unhealthy",
    "Problem",
    "Corrupt",
    "Fatal",
    "XfsShutdown",
];
/// These come with load, or while a node starts.
const STRAINS: [&str; 2] = ["Pressure", "Unavailable"];

/// Beginnings of the keys with which clouds and their agents announce a shutdown.
const SHUTDOWN_TAINTS: [&str; 3] = [
    "node.cloudprovider.kubernetes.io/shutdown",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
];
const SPOT_LABELS: [(&str, &str); 6] = [
    ("karpenter.sh/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "spot"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
    ("node.kubernetes.io/lifecycle", "spot"),
];

pub fn faults(node: &Node) -> usize {
    count_true(node, &FAULTS)
}

pub fn is_ailing(node: &Node) -> bool {
    faults(node) + count_true(node, &STRAINS) > 0
}

fn count_true(node: &Node, words: &[&str]) -> usize {
    let conditions = node
        .status
        .conditions
        .iter()
        .filter(|it| it.status == "True");
    conditions
        .filter(|it| words.iter().any(|word| it.kind.contains(word)))
        .count()
}

pub fn may_be_stopped(node: &Node) -> bool {
    let has = |(key, value): &(&str, &str)| {
        (node.labels().get(*key)).is_some_and(|it| it.eq_ignore_ascii_case(value))
    };
    let announces =
        |key: &str| (REMOVAL_TAINTS.iter().chain(&SHUTDOWN_TAINTS)).any(|it| key.starts_with(it));
    node.metadata.deletion_timestamp.is_some()
        || SPOT_LABELS.iter().any(has)
        || node.spec.taints.iter().any(|it| announces(&it.key))
        || (node.status.conditions.iter())
            .flat_map(|it| [&it.reason, &it.message])
            .any(|it| it.contains("node is shutting down"))
}

/// How often its containers have restarted, and whether one was last killed for memory.
pub fn restarts(pod: &Pod) -> (u32, bool) {
    let containers = || pod.status.container_statuses.iter();
    let ends = containers().filter_map(|it| it.last_state.terminated.as_ref());
    (
        containers().fold(0, |sum, it| it.restart_count.saturating_add(sum)),
        ends.into_iter().any(|it| it.reason == "OOMKilled"),
    )
}

#[cfg(test)]
mod tests {
    use super::super::parsed;
    use super::*;

    #[test]
    fn planned_stops_are_told_from_failures() {
        for (yaml, is_planned) in [
            (
                "status: {conditions: [{type: Ready, status: Unknown, message: Kubelet stopped posting node status.}]}",
                false,
            ),
            (
                "spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}",
                false,
            ),
            (
                "metadata: {labels: {eks.amazonaws.com/capacityType: ON_DEMAND}}",
                false,
            ),
            (
                "metadata: {labels: {eks.amazonaws.com/capacityType: SPOT}}",
                true,
            ),
            (
                "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}",
                true,
            ),
            (
                "spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}",
                true,
            ),
            (
                "spec: {taints: [{key: aws-node-termination-handler/spot-itn, effect: NoSchedule}]}",
                true,
            ),
            (
                "status: {conditions: [{type: Ready, status: 'False', message: node is shutting down}]}",
                true,
            ),
        ] {
            assert_eq!(may_be_stopped(&parsed(yaml)), is_planned, "{yaml}");
        }
    }

    #[test]
    fn pressure_is_no_fault() {
        let node = parsed("status: {conditions: [{type: MemoryPressure, status: 'True'}]}");
        assert_eq!((faults(&node), is_ailing(&node)), (0, true));
    }

    #[test]
    fn restarts_are_summed_over_containers() {
        let pod = parsed(
            "status: {containerStatuses: [{restartCount: 2}, {restartCount: 1, lastState: {terminated: {reason: OOMKilled}}}]}",
        );
        assert_eq!(restarts(&pod), (3, true));
    }
}
