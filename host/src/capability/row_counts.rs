//! How many rows a run's last writes have changed, for `rows-changed`.

use std::collections::VecDeque;

use super::ImportError;
use crate::{domain::invalid, run::Abort};

/// How many writes back a guest can ask.
const KEPT: usize = 100_001;

#[derive(Default)]
pub(super) struct RowCounts {
    /// Each write's count, the newest first. A write that was merged with others has no count of its own.
    writes: VecDeque<Option<u64>>,
    /// The guest has asked for a count, and will likely ask again.
    pub are_wanted: bool,
}

impl RowCounts {
    pub fn note(&mut self, rows: Option<u64>) {
        self.writes.truncate(KEPT - 1);
        self.writes.push_front(rows);
    }

    pub fn get(&mut self, back: u32) -> Result<u64, ImportError> {
        self.are_wanted = true;
        let write = self.writes.get(back as usize).ok_or_else(|| invalid!("the host knows of no write so far back"))?;
        // No write is merged for a task that runs first, so in a run of its own the task will get its count.
        Ok(write.ok_or(Abort::NeedsOwnRun)?)
    }
}
