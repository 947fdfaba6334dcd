//! Guesses for a workload with no history, from those that have one.

use foldhash::HashMap;

use crate::engine::model::{MIB, PerResource, Resource, Resources, Workload};

/// The guess for a pod that requests nothing, where nothing has been measured.
const UNREQUESTED: Resources = Resources::new(0.25, 256.0 * MIB);
/// Idle neighbours never make such a pod look free.
const LEAST_UNREQUESTED: Resources = Resources::new(0.1, 128.0 * MIB);
/// Tiny requests give huge ratios, which say little of a pod with a large one.
const LARGEST_RATIO: f64 = 4.0;

/// Usage pooled by owner, by namespace and over the cluster. The closest pool with data speaks.
#[derive(Default)]
pub struct Similar {
    cluster: Pool,
    namespaces: HashMap<String, Namespace>,
}

#[derive(Default)]
struct Namespace {
    pool: Pool,
    owners: HashMap<String, Pool>,
}

type Pool = PerResource<Totals>;

#[derive(Clone, Copy, Default)]
struct Totals {
    workloads: f64,
    used: f64,
    requested: f64,
    used_where_requested: f64,
}

impl Totals {
    fn add(&mut self, used: f64, request: f64) {
        self.workloads += 1.0;
        self.used += used;
        if request > 0.0 {
            self.requested += request;
            self.used_where_requested += used;
        }
    }

    fn guess(&self, request: f64) -> Option<f64> {
        if request > 0.0 {
            let ratio = self.used_where_requested / self.requested;
            (self.requested > 0.0).then(|| request * ratio.min(LARGEST_RATIO))
        } else {
            (self.workloads > 0.0).then(|| self.used / self.workloads)
        }
    }
}

impl Similar {
    pub fn add(&mut self, workload: &Workload, resource: Resource, used: f64, request: f64) {
        self.cluster[resource].add(used, request);
        let namespace = self
            .namespaces
            .entry(workload.namespace.clone())
            .or_default();
        namespace.pool[resource].add(used, request);
        if workload.member.is_some() {
            let owner = namespace.owners.entry(workload.owner.clone()).or_default();
            owner[resource].add(used, request);
        }
    }

    /// What a pod of this workload is likely to use. It is never zero where nothing is requested.
    pub fn guess(&self, workload: &Workload, resource: Resource, request: f64) -> f64 {
        let namespace = self.namespaces.get(&workload.namespace);
        let owner = namespace.and_then(|it| it.owners.get(&workload.owner));
        let pools = [owner, namespace.map(|it| &it.pool), Some(&self.cluster)];
        let mut pools = pools.into_iter().flatten();
        match pools.find_map(|pool| pool[resource].guess(request)) {
            guess if request > 0.0 => guess.unwrap_or(request),
            Some(guess) => guess.max(LEAST_UNREQUESTED[resource]),
            None => UNREQUESTED[resource],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_pool_speaks() {
        let member = |name: &str| Workload {
            member: Some(name.into()),
            ..Workload::new("shop", "StatefulSet/db")
        };
        let mut similar = Similar::default();
        similar.add(&member("db-0"), Resource::Cpu, 3.0, 1.0);
        similar.add(&Workload::new("shop", "web"), Resource::Cpu, 1.0, 1.0);
        similar.add(&Workload::new("lab", "idle"), Resource::Cpu, 0.0, 2.0);

        let guess = |workload, request| similar.guess(&workload, Resource::Cpu, request);
        assert_eq!(guess(member("db-1"), 1.0), 3.0);
        assert_eq!(guess(Workload::new("shop", "new"), 1.0), 2.0);
        assert_eq!(guess(Workload::new("other", "new"), 1.0), 1.0);
        assert_eq!(guess(Workload::new("lab", "new"), 0.0), 0.1);
    }
}
