//! Tickhost runs scheduled jobs, uploaded as WebAssembly components, against the tables of an
//! application's own database.
//!
//! The modules are layers. Each uses only those in the groups before it.

mod domain;

mod bindings;
mod config;

mod telemetry;

mod egress;
mod store;

mod capability;

mod runtime;

mod service;

mod worker;

mod api;
mod scheduler;

mod app;

mod scenario;

pub mod cli;

pub use app::Server;
pub use config::Config;
pub use domain::clock::Clock;
