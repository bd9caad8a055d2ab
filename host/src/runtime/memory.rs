//! Bounds guests' memory, each alone and all together.

use wasmtime::{ResourceLimiter, Result, ensure};

use crate::{config::Size, db, domain::budget::Share, run::Abort};

/// A guest may always have this much, so that others cannot crowd it out.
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

    /// Traps rather than refusing, so that the run's record names the cause.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        let limit = self.own_limit;
        ensure!(self.share.bytes().saturating_add(bytes) <= limit.0, "it needs more than its {limit} of memory");
        self.share.add(bytes);
        if self.share.is_too_much(ASSURED) {
            return Err(Abort::Database(db::Error::Crowded).into());
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }

    /// Each memory reserves gigabytes of address space.
    fn memories(&self) -> usize {
        4
    }
}
