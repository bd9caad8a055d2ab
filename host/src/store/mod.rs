//! Everything that speaks SQL: the host's own tables, one file each, and the application's in [`data`].

pub mod audit;
pub mod backlog;
mod changes;
pub mod checkpoint;
pub mod clock_jump;
pub mod data;
pub mod db;
pub mod deployment;
pub mod diagnosis;
pub mod gauge;
pub mod history;
pub mod host;
pub mod idempotency;
pub mod lease;
pub mod plugin;
pub mod queue;
pub mod removal;
pub mod retention;
pub mod run;
pub mod scratch;
pub mod setting;
pub mod state;
pub mod survey;
pub mod task;
pub mod team;
pub mod time_column;
pub mod timer;
pub mod token;
pub mod trigger;
pub mod vitals;
pub mod watchdog;

pub use changes::Changes;
pub use db::{Conn, Db, Result};
