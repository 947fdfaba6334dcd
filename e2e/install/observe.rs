//! Ways to look at a running install, and to hurt it.

use plimsoll::api::reports::Status;
use plimsoll::cluster::snapshot;
use serde_json::Value;

use super::arrivals::emulated_pod;
use super::docker::docker;
use super::kubelet::{Kubelet, pause_container};
use crate::harness::api::{name_of, pods_in};
use crate::harness::chart::{RELEASE, output_of};
use crate::harness::cluster::Cluster;
use crate::harness::http::{CLIENT, try_send};
use crate::harness::serve::metric_at;
use crate::harness::tools::plimsoll;
use crate::harness::wait_for;

/// A workload that ends before the first disruption, so that only kept history can know it.
pub const RETIRED: &str = "retired";

pub struct Install<'a> {
    pub kubelet: &'a Kubelet<'a>,
}

impl Install<'_> {
    /// Two ready replicas with the old history, of which the leader places the next pod.
    pub fn is_whole_again(&self) {
        assert_eq!(self.replicas().len(), 2);
        assert!(self.all_remember(), "history was lost");
        let leader = self.leader();
        let before = placements(&leader);
        let name = format!("probe-{}", rand::random::<u32>());
        self.cluster().api.place(&emulated_pod(&name));
        assert!(placements(&leader) > before);
    }

    pub fn cluster(&self) -> &Cluster {
        self.kubelet.cluster
    }

    pub fn ready_pods(&self, namespace: &str, selector: &str) -> Vec<Value> {
        let path = format!("{}?labelSelector={selector}", pods_in(namespace));
        let mut pods = self.cluster().api.list(&path);
        pods.retain(|pod| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && pod["status"]["conditions"][0]["type"] == "Ready"
                && pod["status"]["conditions"][0]["status"] == "True"
        });
        pods
    }

    pub fn ready(&self) -> Vec<Value> {
        self.ready_pods(RELEASE, "app.kubernetes.io/name=plimsoll")
    }

    pub fn replicas(&self) -> Vec<Value> {
        wait_for("two replicas that answer", || {
            let answers = |pod| try_send(CLIENT.get(url(pod, 8080, "/readyz")));
            let pods = self.ready();
            let all_answer = (pods.iter()).all(|pod| answers(pod).is_ok_and(|r| r.status == 200));
            (pods.len() == 2 && all_answer).then_some(pods)
        })
    }

    pub fn leader(&self) -> Value {
        wait_for("one leader", || {
            let mut leaders = self.replicas();
            leaders.retain(|pod| metric_at(&url(pod, 8080, ""), "leader", &[]) == 1.0);
            <[Value; 1]>::try_from(leaders).ok().map(|[leader]| leader)
        })
    }

    pub fn all_remember(&self) -> bool {
        let pods = self.ready();
        let remembers = |pod| {
            let pause = pause_container(&self.kubelet.docker.name, name_of(pod));
            let url = "http://127.0.0.1:8888/history";
            let mut get = docker(["exec", &pause, "busybox", "wget", "-qO-", url]);
            let history = snapshot::decode(&get.output().unwrap().stdout).unwrap();
            (history.workloads.iter()).any(|saved| saved.workload.owner.ends_with(RETIRED))
        };
        !pods.is_empty() && pods.iter().all(remembers)
    }

    pub fn serving_hello(&self) -> Value {
        wait_for("the example to serve", || {
            let pod = self.ready_pods("default", "app=hello").pop()?;
            let page = try_send(CLIENT.get(url(&pod, 8000, "/hostname"))).ok()?;
            (page.body.trim() == name_of(&pod)).then_some(pod)
        })
    }

    /// Runs a command that must find the leader through the kubeconfig.
    pub fn ask(&self, arguments: &[&str]) -> String {
        let mut command = plimsoll();
        command.env("KUBECONFIG", &self.cluster().kubeconfig);
        output_of(command.args(arguments))
    }

    pub fn status(&self) -> Status {
        serde_json::from_str(&self.ask(&["status", "-o=json"])).unwrap()
    }

    pub fn signal(&self, pod: &Value, container: &str, signal: &str) {
        let container = self.kubelet.container_of(name_of(pod), container);
        output_of(&mut docker(["kill", "--signal", signal, &container]));
    }
}

pub fn url(pod: &Value, port: u16, path: &str) -> String {
    let address = pod["status"]["podIP"].as_str().unwrap();
    format!("http://{address}:{port}{path}")
}

pub fn pod_path(replica: &Value) -> String {
    format!("{}/{}", pods_in(RELEASE), name_of(replica))
}

pub fn placements(replica: &Value) -> f64 {
    metric_at(&url(replica, 8080, ""), "placements_total", &[])
}
