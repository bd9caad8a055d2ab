//! What time it is. The database decides, unless a test has replaced the clock.

use std::{sync::Arc, time::Duration};

use chrono::{SubsecRound, TimeDelta, Utc};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use super::Timestamp;

/// The largest step back of the clock that is simply waited out.
pub const TOLERANCE: TimeDelta = TimeDelta::minutes(1);

/// Whether a time that should have passed lies so far ahead that the clock must have been wrong then.
pub fn is_ahead(time: Timestamp, now: Timestamp) -> bool {
    time - now > TOLERANCE
}

/// A handle to the host's clock. Clones share it.
#[derive(Debug, Clone)]
pub struct Clock(Arc<Source>);

#[derive(Debug)]
enum Source {
    /// The database's last reading, and when it arrived. Counting on from its arrival errs late,
    /// never early, and does not depend on this machine's wall clock.
    Database(Mutex<(Timestamp, Instant)>),
    Manual(watch::Sender<Timestamp>),
}

/// The time as one run sees it, which is never before the moment at which its tasks were found due.
#[derive(Debug, Clone)]
pub struct RunClock {
    pub clock: Clock,
    pub claimed_at: Timestamp,
}

impl RunClock {
    pub fn now(&self) -> Timestamp {
        self.clock.now().max(self.claimed_at)
    }
}

impl Clock {
    /// A clock that follows the database's.
    pub fn database() -> Self {
        let reading = Mutex::new((Utc::now(), Instant::now()));
        Self(Arc::new(Source::Database(reading)))
    }

    /// A clock that stands still until [`Clock::set`] moves it.
    pub fn manual(start: Timestamp) -> Self {
        Self(Arc::new(Source::Manual(watch::Sender::new(start))))
    }

    pub fn now(&self) -> Timestamp {
        match &*self.0 {
            Source::Database(reading) => {
                let (time, arrived) = *reading.lock();
                (time + arrived.elapsed()).trunc_subsecs(6)
            }
            Source::Manual(time) => *time.borrow(),
        }
    }

    /// Moves a manual clock. The database's clock cannot be moved from here.
    pub fn set(&self, now: Timestamp) {
        if let Source::Manual(time) = &*self.0 {
            time.send_replace(now);
        }
    }

    /// Takes a reading of the database's clock, and returns the time that counts as now.
    pub(crate) fn observe(&self, database: Timestamp) -> Timestamp {
        match &*self.0 {
            Source::Database(reading) => {
                *reading.lock() = (database, Instant::now());
                database
            }
            Source::Manual(time) => *time.borrow(),
        }
    }

    pub(crate) async fn sleep_until(&self, at: Timestamp) {
        match &*self.0 {
            Source::Database(_) => {
                let remaining = (at - self.now()).to_std().unwrap_or(Duration::ZERO);
                tokio::time::sleep(remaining).await;
            }
            Source::Manual(time) => {
                // The sender is `self`, so the channel cannot close.
                let _ = time.subscribe().wait_for(|now| *now >= at).await;
            }
        }
    }

    /// Waits for the next turn of a loop that last looked at `since`: `interval` of real time, or
    /// less if a manual clock has moved.
    pub(crate) async fn pause(&self, since: Timestamp, interval: Duration) {
        match &*self.0 {
            Source::Database(_) => tokio::time::sleep(interval).await,
            Source::Manual(time) => {
                let mut time = time.subscribe();
                let _ = tokio::time::timeout(interval, time.wait_for(|now| *now != since)).await;
            }
        }
    }
}
