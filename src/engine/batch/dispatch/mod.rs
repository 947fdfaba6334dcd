//! Dispatch to suppliers whose true speeds are not known, and change.

mod dyna;
mod record;
mod steer;
mod trial;

pub use dyna::{Learner, Offer, Rules, fitness};
pub use record::Record;
pub use steer::{Choices, Known, steer};
pub use trial::{Dispatcher, Trial};
