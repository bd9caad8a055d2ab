//! Tasks and what their runs hold: the tables that change with each run.

pub mod backlog;
pub mod changes;
pub mod checkpoint;
pub mod clock_jump;
pub mod idempotency;
pub mod lease;
pub mod occurrences;
pub mod queue;
pub mod results;
pub mod state;
pub mod task;
pub mod timer;
pub mod timer_key;
pub mod trigger_poll;
