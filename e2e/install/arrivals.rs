//! A stream of pods for Plimsoll's scheduler, to see what a disruption costs them.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::api::{Api, pods_in};
use crate::harness::objects::{Manifest, namespace, pod};
use crate::harness::wait_until;

const NAMESPACE: &str = "arrivals";

/// A small pod for the trial's emulated nodes.
pub fn emulated_pod(name: &str) -> Value {
    let key = "plimsoll.dev/emulated";
    pod(name)
        .using("10m", "8Mi")
        .with("spec.nodeSelector", json!({key: "true"}))
        .with(
            "spec.tolerations",
            json!([{"key": key, "operator": "Exists"}]),
        )
}

pub struct Arrivals<'a> {
    api: &'a Api,
    created: usize,
}

impl<'a> Arrivals<'a> {
    pub fn new(api: &'a Api) -> Self {
        api.create(&namespace(NAMESPACE));
        Self { api, created: 0 }
    }

    /// Creates `burst` pods, then about four a second while `disrupt` runs, and waits until all are bound.
    /// Returns the longest time in which none was.
    pub fn during(&mut self, what: &str, burst: usize, disrupt: impl FnOnce() + Send) -> Duration {
        let first = self.created;
        self.create(burst);
        let (mut bound, mut last_binding) = (0, Instant::now());
        let mut longest_pause = Duration::ZERO;
        thread::scope(|scope| {
            let disruption = scope.spawn(disrupt);
            wait_until(&format!("every pod to be bound ({what})"), || {
                let over = disruption.is_finished();
                self.create(usize::from(!over));
                let unbound = format!("{}?fieldSelector=spec.nodeName=", pods_in(NAMESPACE));
                let pending = self.api.list(&unbound).len();
                longest_pause = longest_pause.max(last_binding.elapsed());
                if self.created - pending > bound {
                    (bound, last_binding) = (self.created - pending, Instant::now());
                }
                over && pending == 0
            });
        });
        let pods = self.created - first;
        println!("{what}: all {pods} pods bound, longest pause {longest_pause:.1?}");
        longest_pause
    }

    fn create(&mut self, count: usize) {
        let pod = |n| emulated_pod(&format!("pod-{n}")).with("metadata.namespace", NAMESPACE);
        let pods: Vec<Value> = (self.created..self.created + count).map(pod).collect();
        self.api.create_all(&pods);
        self.created += count;
    }
}
