//! What has happened: run records and the audit log.

pub mod audit;
pub mod retention;
pub mod run;
pub mod search;
pub mod stats;
