//! Formats that others write or read: quantities, configuration and wire types.

pub mod config;
pub mod extender;
pub mod objects;
pub mod quantity;
pub mod reports;
pub mod yaml;
