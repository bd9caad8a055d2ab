//! Memory that many requests, or many runs, share.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::sync::Notify;

/// Clones share it.
#[derive(Debug, Clone)]
pub struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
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
        Self(Arc::new(Account { size, used: AtomicUsize::new(0), freed: Notify::new() }))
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
        let account = Arc::clone(&self.budget.0);
        loop {
            let freed = account.freed.notified();
            let take = |used| (used <= account.size || self.has_overdrawn).then_some(used + bytes);
            if let Ok(before) = account.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take) {
                self.bytes += bytes;
                self.has_overdrawn = before + bytes > account.size;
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
        let Account { size, used, freed: waiters } = &*self.budget.0;
        if used.fetch_sub(freed, Ordering::Relaxed) > *size {
            waiters.notify_waiters();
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
        let [mut first, mut second] = [budget.share(), budget.share()];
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
        let [mut large, mut small] = [budget.share(), budget.share()];
        large.add(100);
        assert!(!large.is_too_much(10));
        small.add(10);
        assert_eq!([large.is_too_much(10), small.is_too_much(10)], [true, false]);
    }
}
