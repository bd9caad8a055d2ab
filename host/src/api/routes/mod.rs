//! The handlers, one file for each kind of resource.

pub mod configuration;
pub mod dry_runs;
pub mod health;
pub mod intake;
pub mod jobs;
pub mod plugins;
pub mod schedules;
pub mod settings;
pub mod tasks;
pub mod teams;
pub mod time_columns;
pub mod tokens;
pub mod triggers;
