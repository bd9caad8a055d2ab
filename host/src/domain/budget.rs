//! Memory that many requests, or many runs, share.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::sync::Notify;

/// A limit on memory, and a count of how much is in use. Clones share both.
#[derive(Debug, Clone)]
pub struct Budget(Arc<Usage>);

#[derive(Debug)]
struct Usage {
    size: usize,
    used: AtomicUsize,
    freed: Notify,
}

/// A part of a budget, which goes back when this is dropped.
#[derive(Debug)]
pub struct Share {
    budget: Budget,
    bytes: usize,
    /// This share has taken the budget past its size. It may go on growing, or all shares might wait for each other.
    has_overdrawn: bool,
}

impl Budget {
    pub fn new(size: usize) -> Self {
        Self(Arc::new(Usage { size, used: AtomicUsize::new(0), freed: Notify::new() }))
    }

    /// An empty share.
    pub fn share(&self) -> Share {
        Share { budget: self.clone(), bytes: 0, has_overdrawn: false }
    }

    fn is_exceeded(&self) -> bool {
        self.0.used.load(Ordering::Relaxed) > self.0.size
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Counts memory that is in use already, whether or not there is room.
    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.budget.0.used.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Whether the budget is exceeded, and this share is more than the `assured` that any may have.
    pub fn is_too_much(&self, assured: usize) -> bool {
        self.bytes > assured && self.budget.is_exceeded()
    }

    /// Waits until the budget is not exceeded, and then adds to the share.
    pub async fn wait_and_add(&mut self, bytes: usize) {
        let usage = Arc::clone(&self.budget.0);
        loop {
            let freed = usage.freed.notified();
            let take = |used| {
                let may_grow = used <= usage.size || self.has_overdrawn;
                may_grow.then_some(used + bytes)
            };
            if let Ok(before) = usage.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take) {
                self.bytes += bytes;
                self.has_overdrawn = before + bytes > usage.size;
                return;
            }
            freed.await;
        }
    }

    /// Gives back all but so many bytes.
    pub fn shrink_to(&mut self, bytes: usize) {
        let freed = self.bytes.saturating_sub(bytes);
        if freed == 0 {
            return;
        }
        self.bytes -= freed;
        let usage = &self.budget.0;
        let used_before = usage.used.fetch_sub(freed, Ordering::Relaxed);
        if used_before > usage.size {
            usage.freed.notify_waiters();
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_the_share_that_has_overdrawn_goes_on() {
        let budget = Budget::new(100);
        let mut first = budget.share();
        let mut second = budget.share();
        assert!(first.wait_and_add(60).now_or_never().is_some());
        assert!(second.wait_and_add(60).now_or_never().is_some());
        assert!(second.wait_and_add(60).now_or_never().is_some());

        let mut waiting = Box::pin(first.wait_and_add(1));
        assert!(waiting.as_mut().now_or_never().is_none());
        drop(second);
        assert!(waiting.now_or_never().is_some());
    }

    #[test]
    fn a_small_share_is_never_too_much() {
        let budget = Budget::new(100);
        let mut large = budget.share();
        let mut small = budget.share();
        large.add(100);
        assert!(!large.is_too_much(10));
        small.add(10);
        assert_eq!([large.is_too_much(10), small.is_too_much(10)], [true, false]);
    }
}
