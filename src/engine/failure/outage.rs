//! Which of a node's outages are failures.

use serde::{Deserialize, Serialize};

use crate::engine::model::Seconds;

/// A node has failed once it has been down this long, which is when Kubernetes gives up on its pods.
const FAILED_AFTER: Seconds = 300.0;
/// A drain ends in a reboot, and the mark may go before the node is seen to go down.
const PLANNED_FOR: Seconds = 600.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The node came back by itself, in a short while.
    Flap,
    Failure {
        at: Seconds,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Outage {
    /// The node has not been seen up, or its outage is settled.
    #[default]
    Uncounted,
    Up,
    /// The node may go down until then, and it is no failure.
    Planned {
        until: Seconds,
    },
    Down {
        since: Seconds,
    },
}

impl Outage {
    /// `is_excused` says that the node is meant to go down, or that too many have for it to be theirs.
    pub fn follow(&mut self, is_down: bool, is_excused: bool, now: Seconds) -> Option<Ending> {
        let (next, ending) = match (*self, is_down) {
            (_, false) if is_excused => (
                Self::Planned {
                    until: now + PLANNED_FOR,
                },
                None,
            ),
            (_, true) if is_excused => (Self::Uncounted, None),
            (Self::Planned { until }, false) if now < until => (*self, None),
            (Self::Down { .. }, false) => (Self::Up, Some(Ending::Flap)),
            (_, false) => (Self::Up, None),
            (Self::Up, true) => (Self::Down { since: now }, None),
            (Self::Down { since }, true) if now < since + FAILED_AFTER => (*self, None),
            (Self::Down { since }, true) => (Self::Uncounted, Some(Ending::Failure { at: since })),
            (Self::Planned { .. } | Self::Uncounted, true) => (Self::Uncounted, None),
        };
        *self = next;
        ending
    }
}

/// Whether so many nodes have just gone down that the control plane or the network is the cause.
pub fn is_widespread(newly_down: usize, nodes: usize) -> bool {
    newly_down >= 2 && 5 * newly_down > nodes
}

/// For how long a node counts as newly down.
pub const NEWLY: Seconds = FAILED_AFTER;
