//! The host's own tables, in SQL that every database understands.

mod admin;
mod columns;
mod history;
mod work;

pub use self::{
    admin::{deployment, host, plugin, removal, setting, team, time_column, token, trigger},
    history::{audit, retention, run, search, stats},
    work::{
        backlog, changes::Changes, checkpoint, clock_jump, idempotency, lease, occurrences, queue, results, state,
        task, timer, timer_key, trigger_poll,
    },
};
