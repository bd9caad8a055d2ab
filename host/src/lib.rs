//! Tickhost runs scheduled jobs, uploaded as WebAssembly components, against the tables of an
//! application's own database.
//!
//! The modules are layers. Each uses only those in the groups before it.

mod domain;

mod protocol;

mod bindings;
mod config;

mod telemetry;

mod db;
mod egress;
mod signals;

mod store;

mod quota;
mod tables;

mod run;

mod capability;

mod runtime;

mod host;

mod maintenance;
mod worker;

mod scheduler;
mod service;

mod api;

mod app;

mod scenario;

pub mod cli;

#[cfg(test)]
#[path = "../../tests/contract/mod.rs"]
mod contract;

pub use crate::{app::Server, config::Config, domain::time::clock::Clock};
