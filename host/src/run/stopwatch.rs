//! How long a run and its transaction may last.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

use crate::domain::time::Period;

pub struct Stopwatch {
    timeout: Period,
    transaction_limit: Duration,
    expiry: watch::Sender<Expiry>,
}

/// When each of the two limits passes.
#[derive(Clone, Copy)]
struct Expiry {
    run: Instant,
    /// Empty until the transaction opens.
    transaction: Option<Instant>,
}

/// A guard whose lifetime counts against neither limit, up to `at_most`.
pub struct Suspended {
    expiry: watch::Sender<Expiry>,
    before: Expiry,
    since: Instant,
    at_most: Duration,
}

impl Expiry {
    fn from_now(timeout: Period) -> Self {
        Self { run: Instant::now() + timeout.duration(), transaction: None }
    }

    fn later_by(self, time: Duration) -> Self {
        Self { run: self.run + time, transaction: self.transaction.map(|end| end + time) }
    }

    fn first(self) -> Instant {
        self.transaction.map_or(self.run, |end| end.min(self.run))
    }
}

impl Stopwatch {
    pub fn start(timeout: Period, transaction_limit: Duration) -> Self {
        Self { timeout, transaction_limit, expiry: watch::Sender::new(Expiry::from_now(timeout)) }
    }

    pub fn restart(&self) {
        self.expiry.send_replace(Expiry::from_now(self.timeout));
    }

    pub fn transaction_opened(&self) {
        self.expiry.send_modify(|expiry| expiry.transaction = Some(Instant::now() + self.transaction_limit));
    }

    /// Stops the clock for a call that has a time limit of its own.
    pub fn suspend(&self, at_most: Duration) -> Suspended {
        let before = *self.expiry.borrow();
        self.expiry.send_replace(before.later_by(at_most));
        Suspended { expiry: self.expiry.clone(), before, since: Instant::now(), at_most }
    }

    /// Completes once a limit has passed, and says which.
    pub fn exceeded(&self) -> impl Future<Output = String> + use<> {
        let timeout = self.timeout;
        let transaction_limit = self.transaction_limit;
        let sender = self.expiry.clone();
        async move {
            let mut updates = sender.subscribe();
            let passed = loop {
                let expiry = *updates.borrow_and_update();
                tokio::select! {
                    biased;
                    _ = updates.changed() => {}
                    () = tokio::time::sleep_until(expiry.first()) => break expiry,
                }
            };
            if passed.first() == passed.run {
                format!("the run took longer than its timeout of {timeout}")
            } else {
                format!("the run kept its transaction open for longer than {transaction_limit:?}")
            }
        }
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        let suspended_for = self.since.elapsed().min(self.at_most);
        self.expiry.send_replace(self.before.later_by(suspended_for));
    }
}
