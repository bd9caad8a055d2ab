//! Records the statements that a run makes on the application's tables, for its author to look at.

use std::{cell::RefCell, time::Duration};

use crate::domain::excerpt;

const MAX_STATEMENTS: usize = 200;
const MAX_BYTES: usize = 4000;

tokio::task_local! {
    static LOG: RefCell<StatementLog>;
}

#[derive(Debug, Default)]
pub struct StatementLog {
    pub statements: Vec<Logged>,
    pub left_out: usize,
}

#[derive(Debug)]
pub struct Logged {
    /// The statement without its values, which may be from columns that are not granted.
    pub sql: String,
    pub time: Duration,
    /// How many rows it changed or returned. `None` if it failed.
    pub rows: Option<u64>,
}

/// Does some work, and returns the statements that it has made too.
pub async fn record<T>(work: impl Future<Output = T>) -> (T, StatementLog) {
    LOG.scope(RefCell::default(), async { (work.await, LOG.with(RefCell::take)) }).await
}

pub(super) fn is_recording() -> bool {
    LOG.try_with(|_| ()).is_ok()
}

pub(super) fn add(sql: &str, time: Duration, rows: Option<u64>) {
    LOG.with(|log| {
        let log = &mut *log.borrow_mut();
        if log.statements.len() == MAX_STATEMENTS {
            log.left_out += 1;
        } else {
            log.statements.push(Logged { sql: excerpt(sql, MAX_BYTES), time, rows });
        }
    });
}
