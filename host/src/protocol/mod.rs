//! The requests, queries and answers of the HTTP API, which the host and the CLI share.
//!
//! A request denies unknown fields, so that a mistyped name is refused. An answer allows them, so that an older CLI
//! can read a newer host. The few types that are both, such as a team or a configuration, count as requests.
//!
//! Doc comments on schemas and on their fields are published in `/openapi.json`, of which `tests/openapi.json` is a
//! snapshot.

pub mod audit;
pub mod configuration;
pub mod dry_run;
pub mod host;
pub mod intake;
pub mod job;
mod lenient;
pub mod page;
pub mod plugin;
pub mod problem;
pub mod removal;
pub mod run;
pub mod schedule;
pub mod search;
pub mod setting;
pub mod task;
pub mod team;
pub mod time_column;
pub mod token;
pub mod trigger;
pub mod unchecked;
