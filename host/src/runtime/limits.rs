//! Bounds a guest's memory.

use wasmtime::{ResourceLimiter, Result, ensure};

/// Counts all of a guest's memories and tables together. Wasmtime's own limiter bounds each alone.
pub struct MemoryLimit {
    limit: usize,
    used: usize,
}

impl MemoryLimit {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0 }
    }

    /// Traps rather than refusing, so that the run's record names the cause.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        self.used = self.used.saturating_add(bytes);
        ensure!(self.used <= self.limit, "it needs more than its {} MiB of memory", self.limit >> 20);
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
