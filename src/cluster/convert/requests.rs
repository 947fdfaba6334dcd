//! A pod's requests, added up as kube-scheduler does.

use anyhow::{Context, ensure};

use crate::api::objects::{Amounts, Container, ContainerStatus, Pod};
use crate::api::quantity;
use crate::engine::model::{Resource, Resources};

/// No machine comes near this, and sums of such amounts stay finite.
const MOST: Resources = Resources::new(1e6, 1e18);

pub fn requests(pod: &Pod) -> anyhow::Result<Resources> {
    let (cpu, memory) = (total(pod, Resource::Cpu)?, total(pod, Resource::Memory)?);
    Ok(Resources::new(cpu, memory))
}

pub(super) fn amount(amounts: &Amounts, resource: Resource) -> anyhow::Result<Option<f64>> {
    let Some(text) = amounts.get(resource.name()) else {
        return Ok(None);
    };
    let value = quantity::parse(text).context(resource.name())?;
    ensure!(value >= 0.0, "{} is negative", resource.name());
    Ok(Some(value.min(MOST[resource])))
}

fn total(pod: &Pod, resource: Resource) -> anyhow::Result<f64> {
    let of = |amounts| Ok::<_, anyhow::Error>(amount(amounts, resource)?.unwrap_or(0.0));
    let resize_is_infeasible = (pod.status.conditions.iter())
        .any(|it| it.kind == "PodResizePending" && it.reason == "Infeasible");
    // A container that is being resized holds the larger of its old and new sizes.
    let held = |container: &Container, statuses: &[ContainerStatus]| {
        let asked = amount(&container.resources.requests, resource)
            .with_context(|| format!("container {:?}", container.name))?;
        let asked = asked.unwrap_or(0.0);
        let status = statuses.iter().find(|status| status.name == container.name);
        let Some((status, actual)) = status.and_then(|it| Some((it, it.resources.as_ref()?)))
        else {
            return Ok(asked);
        };
        let granted =
            [&actual.requests, &status.allocated_resources].map(|it| amount(it, resource));
        let least = if resize_is_infeasible { 0.0 } else { asked };
        granted
            .into_iter()
            .try_fold(least, |most, it| anyhow::Ok(most.max(it?.unwrap_or(0.0))))
    };

    let (mut running, mut init_peak) = (0.0, 0.0f64);
    for container in &pod.spec.init_containers {
        if container.restart_policy.as_deref() == Some("Always") {
            running += held(container, &pod.status.init_container_statuses)?;
        } else {
            init_peak = init_peak.max(running + held(container, &[])?);
        }
    }
    for container in pod.spec.containers.iter().flatten() {
        running += held(container, &pod.status.container_statuses)?;
    }
    let pod_level = amount(&pod.spec.resources.requests, resource)?;
    Ok(pod_level.unwrap_or(running.max(init_peak)) + of(&pod.spec.overhead)?)
}

#[cfg(test)]
mod tests {
    use super::super::parsed;
    use super::requests;

    fn millicores(yaml: &str) -> f64 {
        (requests(&parsed(yaml)).unwrap().cpu * 1000.0).round()
    }

    #[test]
    fn a_sidecar_counts_beside_later_init_containers() {
        let pod = "spec:
          overhead: {cpu: 100m}
          containers: [{name: app, resources: {requests: {cpu: '1'}}}]
          initContainers:
          - {name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 500m}}}
          - {name: init, resources: {requests: {cpu: 1200m}}}";
        assert_eq!(millicores(pod), 1800.0);
        assert_eq!(millicores(&pod.replace("1200m", "200m")), 1600.0);
    }

    #[test]
    fn a_pod_level_request_replaces_the_containers() {
        let pod = "spec:
          resources: {requests: {cpu: '3'}}
          containers: [{name: app, resources: {requests: {cpu: '1', memory: 1Ki}}}]";
        assert_eq!(millicores(pod), 3000.0);
        assert_eq!(requests(&parsed(pod)).unwrap().memory, 1024.0);
    }

    #[test]
    fn a_resize_holds_the_larger_size_unless_it_is_infeasible() {
        let pod = |asked: &str, reason: &str| {
            format!(
                "spec: {{containers: [{{name: app, resources: {{requests: {{cpu: {asked}}}}}}}]}}\n\
                 status:
                   conditions: [{{type: PodResizePending, reason: {reason}}}]
                   containerStatuses: [{{name: app, resources: {{requests: {{cpu: 500m}}}}}}]"
            )
        };
        assert_eq!(millicores(&pod("100m", "Deferred")), 500.0);
        assert_eq!(millicores(&pod("900m", "Deferred")), 900.0);
        assert_eq!(millicores(&pod("900m", "Infeasible")), 500.0);
    }

    #[test]
    fn a_bad_request_names_its_container() {
        let pod = "spec: {containers: [{name: app, resources: {requests: {memory: -1Gi}}}]}";
        let error = requests(&parsed(pod)).unwrap_err();
        assert_eq!(
            format!("{error:#}"),
            "container \"app\": memory is negative"
        );
    }
}
