//! How many rows a run's last writes have changed, for `rows-changed`.

use std::collections::VecDeque;

use super::Fault;
use crate::{domain::invalid, run::Abort};

const KEPT: usize = 100_001;

#[derive(Default)]
pub(super) struct Counts {
    /// The newest comes first. A write that was merged with others has no count of its own.
    writes: VecDeque<Option<u64>>,
    /// The guest has asked for one, and will likely ask again.
    pub are_wanted: bool,
}

impl Counts {
    pub fn note(&mut self, rows: Option<u64>) {
        self.writes.truncate(KEPT - 1);
        self.writes.push_front(rows);
    }

    pub fn get(&mut self, back: u32) -> Result<u64, Fault> {
        self.are_wanted = true;
        let write = self.writes.get(back as usize).ok_or_else(|| invalid!("the host knows of no write so far back"))?;
        // No write is merged for a task that runs first.
        Ok(write.ok_or(Abort::NeedsOwnRun)?)
    }
}
