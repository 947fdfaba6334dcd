//! Dispatch to suppliers whose true speeds are not known, and change.

mod dyna;
mod record;
mod trial;

pub use record::Record;
pub use trial::{Dispatcher, Trial};
