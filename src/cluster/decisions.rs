//! The latest decisions, for `explain`.

use std::collections::VecDeque;

use crate::api::reports::{PodReport, Source};
use crate::engine::model::Pod;
use crate::engine::place::Explanation;

/// About 20 MiB. An older pod is explained by what would be chosen now.
const KEPT: usize = 5000;

#[derive(Default)]
pub struct Decisions(VecDeque<PodReport>);

impl Decisions {
    pub fn record(&mut self, pod: &Pod, source: Source, explanation: Explanation) {
        self.0.truncate(KEPT - 1);
        self.0.push_front(PodReport::new(pod, source, explanation));
    }

    pub fn latest(&self, namespace: &str, name: &str) -> Option<&PodReport> {
        self.0
            .iter()
            .find(|it| it.pod == name && it.namespace == namespace)
    }
}
