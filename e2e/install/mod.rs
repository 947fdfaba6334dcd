//! The life of an install: the chart's own containers, run by Docker against the loopback control plane.

mod arrivals;
mod container;
mod docker;
mod kubelet;
mod observe;
mod port_forward;
mod volumes;

use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::arrivals::{Arrivals, emulated_pod};
use self::kubelet::{Kubelet, NODE};
use self::observe::{Install, RETIRED, placements, pod_path, url};
use crate::harness::api::{NODES, name_of, path_of, pods_in};
use crate::harness::chart::{CHART, RELEASE, documents, helm, output_of, shipped};
use crate::harness::cluster::Cluster;
use crate::harness::http::{CLIENT, send, try_send};
use crate::harness::objects::Manifest;
use crate::harness::scheduler::{STOCK, stock_config};
use crate::harness::tools::repository;
use crate::harness::wait_until;

#[test]
#[ignore = "needs Docker and busybox: make test-install"]
fn the_chart_installs_upgrades_survives_failures_and_uninstalls() {
    let cluster = Cluster::start_empty();
    let _controllers = cluster.controllers("deployment,replicaset,garbagecollector");
    let _scheduler = cluster.scheduler(stock_config(STOCK));
    Kubelet::during(&cluster, |kubelet| {
        let mut trial = Command::new(repository().join("scripts/trial.sh"));
        trial.env("HELM", helm().get_program());
        output_of(trial.arg(&cluster.kubeconfig).arg("test"));

        let install = Install { kubelet };
        let mut arrivals = Arrivals::new(&cluster.api);
        install.runs_a_real_pod();
        install.shows_other_pods_only_its_metrics();
        install.learns_a_workload();
        install.upgrades(&mut arrivals);
        install.loses_its_leader(&mut arrivals);
        install.loses_its_sidecar(&mut arrivals);
        install.has_its_sidecar_hang(&mut arrivals);
        install.uninstalls();
        install.returns_as_an_extender();
    });
}

impl Install<'_> {
    fn runs_a_real_pod(&self) {
        self.cluster().api.create(&hello());
        let pod = self.serving_hello();
        assert_eq!(pod["spec"]["nodeName"], NODE);
        let explanation = self.ask(&["explain", name_of(&pod), "-n", "default"]);
        let chosen = format!("Plimsoll chose {NODE}");
        assert!(explanation.contains(&chosen), "{explanation}");
        let status = self.status();
        assert!(status.leader && status.shadow.as_safe > 0, "{status:?}");
    }

    fn shows_other_pods_only_its_metrics(&self) {
        for replica in self.replicas() {
            let get = |port, path| try_send(CLIENT.get(url(&replica, port, path)));
            assert!(get(8888, "/status").unwrap_err().is_connect());
            for path in ["/filter", "/status", "/explain", "/history"] {
                assert_eq!(get(8080, path).unwrap().status, 404, "{path}");
            }
        }
        let prometheus = &self.ready_pods("trial", "app=prometheus")[0];
        let query = url(prometheus, 9090, "/api/v1/query?query=sum(plimsoll_ready)");
        wait_until("the trial's Prometheus to scrape both replicas", || {
            send(CLIENT.get(&query)).json()["data"]["result"][0]["value"][1] == "2"
        });
    }

    fn learns_a_workload(&self) {
        let pod = emulated_pod(RETIRED).using("2", "1Gi");
        let api = &self.cluster().api;
        api.place(&pod);
        wait_until("both replicas to learn it", || self.all_remember());
        api.delete(&path_of(&pod));
        wait_until("it to go", || api.find(&path_of(&pod)).is_none());
    }

    fn upgrades(&self, arrivals: &mut Arrivals) {
        let old = self.replicas();
        let pause = arrivals.during("upgrade", 0, || {
            let upgrade = ["upgrade", RELEASE, CHART, "--reuse-values", "--wait"];
            let change = "--set-json=config.placement.overloadAt=0.95";
            output_of(self.cluster().helm().args(upgrade).arg(change));
            wait_until("the old pods to go", || {
                (old.iter()).all(|pod| self.cluster().api.find(&pod_path(pod)).is_none())
            });
        });
        assert!(pause < Duration::from_secs(10), "the lease ran out");
        self.is_whole_again();
    }

    fn loses_its_leader(&self, arrivals: &mut Arrivals) {
        let leader = self.leader();
        let pause = arrivals.during("leader killed", 400, || {
            self.kubelet.restarts.store(false, Relaxed);
            self.signal(&leader, "scheduler", "KILL");
            self.signal(&leader, "plimsoll", "KILL");
            wait_until("the pod to be unready", || self.ready().len() == 1);
            assert!(self.all_remember(), "the standby is cold");
            self.cluster().api.delete(&pod_path(&leader));
            wait_until("a replacement", || self.ready().len() == 2);
            self.kubelet.restarts.store(true, Relaxed);
            wait_until("the standby to place", || placements(&self.leader()) > 0.0);
        });
        assert!(pause < Duration::from_secs(20));
        self.is_whole_again();
    }

    fn loses_its_sidecar(&self, arrivals: &mut Arrivals) {
        self.kubelet.restarts.store(false, Relaxed);
        self.signal(&self.leader(), "plimsoll", "KILL");
        arrivals.during("sidecar dead", 100, || {});
        self.kubelet.restarts.store(true, Relaxed);
        self.is_whole_again();
    }

    fn has_its_sidecar_hang(&self, arrivals: &mut Arrivals) {
        let leader = self.leader();
        let restarts = || {
            let pod = self.cluster().api.get(&pod_path(&leader));
            pod["status"]["containerStatuses"][0]["restartCount"].clone()
        };
        let (before, start) = (restarts(), Instant::now());
        self.signal(&leader, "plimsoll", "STOP");
        let pause = arrivals.during("sidecar hung", 5, || {
            wait_until("the probe to restart it", || restarts() != before);
            println!("restarted after {:.1?}", start.elapsed());
        });
        assert!(
            pause < Duration::from_secs(10),
            "pods waited for the restart"
        );
        self.is_whole_again();
    }

    fn uninstalls(&self) {
        let api = &self.cluster().api;
        let before = self.serving_hello();
        output_of(self.cluster().helm().args(["uninstall", RELEASE, "--wait"]));
        wait_until("its pods to go", || api.list(&pods_in(RELEASE)).is_empty());
        for path in shipped().iter().map(path_of) {
            assert_eq!(api.find(&path), None, "{path}");
        }
        for node in api.list(NODES) {
            let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
            assert!(
                taints.all(|t| t["key"] == "plimsoll.dev/emulated"),
                "{node}"
            );
        }
        assert_eq!(self.serving_hello()["metadata"], before["metadata"]);

        // The way back that the install notes give.
        let patch = json!({}).with("spec.template.spec.schedulerName", STOCK);
        api.patch(&path_of(&hello()), &patch);
        wait_until("the default scheduler to take over", || {
            self.serving_hello()["spec"]["schedulerName"] == STOCK
        });
    }

    fn returns_as_an_extender(&self) {
        let install = ["install", RELEASE, CHART, "--wait", "--set=mode=extender"];
        output_of(self.cluster().helm().args(install));
        wait_until("it to lead", || self.status().leader);
        let metrics = url(&self.ready()[0], 8443, "/metrics").replace("http:", "https:");
        let refusal = format!("{:?}", try_send(CLIENT.get(metrics)).unwrap_err());
        assert!(refusal.contains("CertificateRequired"), "{refusal}");
    }
}

fn hello() -> Value {
    let manifest = documents(include_str!("../../examples/hello.yaml")).remove(0);
    manifest.with("metadata.namespace", "default")
}
