//! Bounds guests' memory, each alone and all together.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use wasmtime::{ResourceLimiter, Result, ensure};

use crate::{capability::Interrupt, config::Limits};

/// A guest may always have this much, so that others cannot crowd it out.
const ASSURED: usize = 16 << 20;

/// Counts all of a guest's memories and tables together. Wasmtime's own limiter bounds each alone.
pub struct MemoryLimit {
    limits: Limits,
    used: usize,
    used_by_all: Arc<AtomicUsize>,
}

impl MemoryLimit {
    pub fn new(limits: Limits, used_by_all: Arc<AtomicUsize>) -> Self {
        Self { limits, used: 0, used_by_all }
    }

    /// Traps rather than refusing, so that the run's record names the cause.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        let Limits { guest_memory, total_guest_memory, .. } = self.limits;
        ensure!(self.used.saturating_add(bytes) <= guest_memory.0, "it needs more than its {guest_memory} of memory");
        self.used += bytes;
        if self.used_by_all.fetch_add(bytes, Ordering::Relaxed) + bytes > total_guest_memory.0 && self.used > ASSURED {
            return Err(Interrupt::Crowded.into());
        }
        Ok(true)
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        self.used_by_all.fetch_sub(self.used, Ordering::Relaxed);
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
