//! The affinity terms of the pods already placed.
//!
//! The engine does not score them. It notices when one bears on a new pod, and then
//! leaves the choice among safe nodes to the scheduler, which does.

use foldhash::HashMap;

use super::replicas::count_down;
use crate::engine::model::{Pod, PodMatcher};

/// Distinct terms and how many pods have each, by the namespace that they are about.
#[derive(Default)]
pub struct Neighbours(HashMap<Option<String>, HashMap<PodMatcher, usize>>);

impl Neighbours {
    pub fn add(&mut self, terms: &[PodMatcher]) {
        for term in terms {
            let counts = self.0.entry(term.namespace.clone()).or_default();
            *counts.entry(term.clone()).or_default() += 1;
        }
    }

    pub fn remove(&mut self, terms: &[PodMatcher]) {
        for term in terms {
            if let Some(counts) = self.0.get_mut(&term.namespace) {
                count_down(counts, term);
                if counts.is_empty() {
                    self.0.remove(&term.namespace);
                }
            }
        }
    }

    /// The terms that may bear on the pod.
    pub fn about<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a PodMatcher> {
        [Some(pod.workload.namespace.clone()), None]
            .into_iter()
            .filter_map(|namespace| self.0.get(&namespace))
            .flat_map(HashMap::keys)
            .filter(|term| term.selector.matches(&pod.labels))
    }
}
