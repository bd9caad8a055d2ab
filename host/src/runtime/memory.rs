//! Bounds guests' memory, each alone and all together.

use wasmtime::{ResourceLimiter, Result, ensure};

use crate::{config::Size, db, domain::budget::Share, run::Abort};

/// The memory that a guest may always have, so that other guests cannot crowd it out.
const ASSURED: usize = 16 << 20;

/// Counts all of a guest's memories and tables together. Wasmtime's own limiter bounds each alone.
pub struct MemoryLimit {
    own_limit: Size,
    share: Share,
}

impl MemoryLimit {
    pub fn new(own_limit: Size, share: Share) -> Self {
        Self { own_limit, share }
    }

    /// Counts more memory. Past a limit it traps rather than refusing, so that the run's record names the cause.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        let limit = self.own_limit;
        let needed = self.share.bytes().saturating_add(bytes);
        ensure!(needed <= limit.0, "it needs more than its {limit} of memory");
        self.share.add(bytes);
        if self.share.is_too_much(ASSURED) {
            return Err(Abort::Database(db::Error::MemoryExhausted).into());
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        let elements = desired - current;
        self.grow(elements.saturating_mul(size_of::<usize>()))
    }

    /// A guest may have only a few memories, because each reserves gigabytes of address space.
    fn memories(&self) -> usize {
        4
    }
}
