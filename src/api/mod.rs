//! Formats that others write or read: quantities, configuration and wire types.

pub mod quantity;
