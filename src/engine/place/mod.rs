//! Where a pod should go.
//!
//! A node's outlook is the sum of what its pods are expected to use, over the past
//! week and now. The nodes to which a pod adds least overload risk are safe, and
//! among those, taints, replica spread, slack and the fuzzy criteria decide,
//! in that order.

mod candidate;
mod choose;
mod criteria;
mod expect;
mod explain;
mod ledger;
mod neighbours;
mod outlook;
mod replicas;
mod risk;
mod room;
mod shadow;
mod starts;

pub use choose::{Decision, Outcome};
pub use expect::WARM_UP;
pub use explain::{Explanation, NodeVerdict, Verdict};
pub(super) use ledger::Ledger;
pub(super) use neighbours::Neighbours;
pub(super) use outlook::{Change, Outlook};
pub(super) use replicas::Replicas;
pub use risk::AT_RISK;
pub(super) use risk::{Ramp, SlotWeights};
pub use shadow::Shadow;
pub(super) use starts::StartRecord;
