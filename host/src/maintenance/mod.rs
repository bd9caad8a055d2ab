//! The loops that keep the host's tables in order, and tell teams of troubles. None of them runs a task.

mod clock_jump;
mod deadline_cleaner;
mod notices;
pub mod presence;
mod retention;

use std::sync::Arc;

use tokio::sync::watch;

use crate::{
    domain::trigger::Trigger,
    host::{Host, supervise},
};

/// A deadline trigger that is not paused.
pub struct ActiveDeadline {
    pub trigger: Arc<Trigger>,
    /// The trigger has dead or spent tasks.
    pub has_ended_tasks: bool,
}

/// Runs all the loops, and never returns. `outboxes` are those of the teams that want notices.
pub async fn run(
    host: &Host,
    deadlines: &watch::Sender<Vec<ActiveDeadline>>,
    outboxes: &watch::Sender<Vec<Arc<Trigger>>>,
) {
    tokio::join!(
        supervise("deadline cleaner", || deadline_cleaner::run(host, deadlines.subscribe())),
        supervise("notices", || notices::run(host, outboxes.subscribe())),
        supervise("clock jump", || clock_jump::run(host)),
        supervise("retention", || retention::run(host)),
    );
}
