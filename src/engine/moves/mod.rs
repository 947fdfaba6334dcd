//! Which running pods should move, and where to.
//!
//! A round of planning (`plan`) empties failing nodes (`evacuate`), relieves hot ones (`relieve`)
//! and empties idle ones (`consolidate`). A planned [`Move`] holds room on
//! its destination at once. The caller then evicts what `evict` lets through, `steer` sends
//! the replacement to the held room, and `follow` records how it ended.

mod advice;
mod book;
mod census;
mod consolidate;
mod destination;
mod eligible;
mod evacuate;
mod evict;
mod follow;
mod heat;
mod legal;
mod load;
mod plan;
mod relieve;
mod savings;
mod selection;
mod settings;
mod steer;
mod storm;

use std::ops::DerefMut;
use std::sync::Arc;

pub use advice::{Advice, Oversized};
pub use book::{Move, Phase, Reason, Replacement};
pub(super) use census::Portrait;
pub use eligible::{Pause, REMOVAL_TAINTS};
pub use evict::{Answer, UNREADY_SHARE};
use foldhash::HashMap;
pub use follow::follow;
pub use legal::VolumeRule;
pub use plan::{Round, Stuck, plan};
pub use savings::Savings;
pub use selection::{Selection, correlation_with_rest};
pub use settings::{Mode, Settings};

use super::Engine;
use super::model::Seconds;

/// Put on an emptied node, as `PreferNoSchedule`. The prefix keeps it out of the templates
/// that cluster-autoscaler makes of nodes.
pub const EMPTIED_TAINT: &str = "status-taint.cluster-autoscaler.kubernetes.io/plimsoll-emptied";

/// The engine, as a long job holds it. Nodes and pods may come and go in each pause.
pub trait Turns: DerefMut<Target = Engine> {
    /// Lets waiting placements run.
    fn pause(&mut self) {}

    /// Lets go of the engine for as long as `work` takes.
    fn aside<T>(&mut self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

impl Turns for &mut Engine {}

#[derive(Default)]
pub(super) struct Moves {
    census: census::Census,
    book: book::Book,
    weights: Option<load::Weights>,
    pause: Pause,
    /// By pod UID. `None` for a pod whose volumes are wanted and not looked up yet.
    volumes: HashMap<Arc<str>, Option<Vec<VolumeRule>>>,
    savings: savings::Meter,
    last_drain: Option<Seconds>,
    /// No node is emptied until then.
    drains_rest_until: Seconds,
    is_evacuation_halted: bool,
}

/// What moves keep about a node.
#[derive(Default)]
pub struct Standing {
    /// Its pods and holds, other than those that belong to the node.
    tenants: usize,
    holds: usize,
    /// Since when it has had tenants.
    in_use_since: Seconds,
    /// Whether it has been emptied, or is being emptied. `None` until it is first surveyed.
    is_set_aside: Option<bool>,
    heat: heat::Heat,
    /// Planning leaves it alone until then.
    relief_rests_until: Seconds,
    evacuation_rests_until: Seconds,
    drain_rests_until: Seconds,
}

impl Standing {
    fn is_in_use(&self) -> bool {
        self.tenants > 0 && self.is_set_aside != Some(true)
    }
}
