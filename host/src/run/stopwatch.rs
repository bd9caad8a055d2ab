//! How long a run and its transaction may last.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

use crate::domain::time::Period;

pub struct Stopwatch {
    timeout: Period,
    transaction: Duration,
    ends: watch::Sender<Ends>,
}

#[derive(Clone, Copy)]
struct Ends {
    run: Instant,
    transaction: Option<Instant>,
}

/// Gives back to both limits the time for which it lives, up to its own.
pub struct Suspended {
    ends: watch::Sender<Ends>,
    before: Ends,
    since: Instant,
    at_most: Duration,
}

impl Ends {
    fn later_by(self, time: Duration) -> Self {
        Self { run: self.run + time, transaction: self.transaction.map(|end| end + time) }
    }
}

impl Stopwatch {
    pub fn start(timeout: Period, transaction: Duration) -> Self {
        Self {
            timeout,
            transaction,
            ends: watch::Sender::new(Ends { run: Instant::now() + timeout.duration(), transaction: None }),
        }
    }

    pub fn restart(&self) {
        self.ends.send_replace(Ends { run: Instant::now() + self.timeout.duration(), transaction: None });
    }

    pub fn transaction_opened(&self) {
        self.ends.send_modify(|ends| ends.transaction = Some(Instant::now() + self.transaction));
    }

    /// Stops the clock for a call that has a time limit of its own.
    pub fn suspend(&self, at_most: Duration) -> Suspended {
        let before = *self.ends.borrow();
        self.ends.send_replace(before.later_by(at_most));
        Suspended { ends: self.ends.clone(), before, since: Instant::now(), at_most }
    }

    /// Completes once a limit has passed, and says which.
    pub fn exceeded(&self) -> impl Future<Output = String> + use<> {
        let (timeout, transaction, sender) = (self.timeout, self.transaction, self.ends.clone());
        async move {
            let mut ends = sender.subscribe();
            loop {
                let Ends { run, transaction: open_until } = *ends.borrow_and_update();
                let first = open_until.map_or(run, |end| end.min(run));
                tokio::select! {
                    biased;
                    _ = ends.changed() => {}
                    () = tokio::time::sleep_until(first) => break match first == run {
                        true => format!("the run took longer than its timeout of {timeout}"),
                        false => format!("the run kept its transaction open for longer than {transaction:?}"),
                    },
                }
            }
        }
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        self.ends.send_replace(self.before.later_by(self.since.elapsed().min(self.at_most)));
    }
}
