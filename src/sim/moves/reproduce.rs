//! The set-up of the literature on VM consolidation: a PlanetLab day on CloudSim's 800 hosts.

use anyhow::ensure;

use crate::engine::model::{MIB, Resources};
use crate::sim::fleet::Fleet;
use crate::sim::policy::Policy;
use crate::sim::trace::Trace;
use crate::sim::world::{Cluster, NodeId, Outcome, PodSpec, Scenario};

/// CloudSim's VM types: cores of 1,000 MIPS, and megabytes.
const VM_TYPES: [(f64, f64); 4] = [(2.5, 870.0), (2.0, 1740.0), (1.0, 1740.0), (0.5, 613.0)];
const CORES_A_HOST: f64 = 2.0;

/// First fit by each VM's full size and RAM, with no moves: CloudSim's `Dvfs`, which checks the
/// accounting of energy. The trace's CPU requests must be the VMs' full sizes.
pub fn first_fit(scenario: &Scenario) -> anyhow::Result<Outcome> {
    let mut trace: Trace = scenario.trace.clone();
    for pod in &mut trace.pods {
        let size = VM_TYPES
            .iter()
            .find(|(cores, _)| *cores == pod.requests.cpu);
        ensure!(size.is_some(), "{} is not a PlanetLab VM", pod.workload);
        pod.requests = size.map_or(pod.requests, |&(cores, megabytes)| {
            Resources::new(cores, megabytes * MIB)
        });
    }
    // CloudSim numbers its two kinds of host in turn.
    let (first, second) = (scenario.fleet.nodes).split_at(scenario.fleet.nodes.len() / 2);
    let fleet = Fleet {
        nodes: first
            .iter()
            .zip(second)
            .flat_map(<[_; 2]>::from)
            .cloned()
            .collect(),
        negligible_requests: false,
    };
    let scenario = Scenario {
        trace: &trace,
        fleet: &fleet,
        ..scenario.clone()
    };
    Ok(scenario.run_policy(&mut FirstFit, &mut ()))
}

struct FirstFit;

impl Policy for FirstFit {
    /// Only the first host that fits, so that the scheduler's sampling plays no part.
    fn admits(&self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> bool {
        let takes = |&host: &NodeId| {
            pod.requests.cpu <= cluster.nodes[host].capacity.cpu / CORES_A_HOST
                && cluster.fits(pod, host)
        };
        (0..=node).find(takes) == Some(node)
    }

    fn choose(&mut self, _cluster: &Cluster, _pod: &PodSpec, offered: &[NodeId]) -> NodeId {
        offered[0]
    }
}
