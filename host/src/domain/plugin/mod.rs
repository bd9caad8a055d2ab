//! What a plugin declares, and what its team sets for it.

pub mod manifest;
pub mod notice;
pub mod query;
pub mod settings;
