//! Takes turns at SQLite's one write lock, and leaves gaps in which the application can have it.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, sleep_until},
};

use crate::db::{Error, Result, reply::answered};

/// After writing for this long, the host leaves a gap.
const LONGEST_STREAK: Duration = Duration::from_millis(50);
/// The gap is a share of the streak, because a writer that has waited for long looks only every 100 ms.
const GAP: f64 = 0.3;

pub struct Turns(Arc<Mutex<Streak>>);

/// The writes since the last gap.
pub struct Streak {
    began: Instant,
    ended: Instant,
}

/// The right to write. Turns are given in the order in which they were asked for.
pub struct Turn(OwnedMutexGuard<Streak>);

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.ended = Instant::now();
    }
}

impl Turns {
    pub fn new() -> Self {
        let now = Instant::now();
        Self(Arc::new(Mutex::new(Streak { began: now, ended: now })))
    }

    pub async fn take(&self) -> Result<Turn> {
        let mut streak = answered(async { Ok::<_, Error>(self.hold().await) }).await?;
        let length = streak.ended.saturating_duration_since(streak.began);
        let gap_ends = streak.ended + length.max(LONGEST_STREAK).mul_f64(GAP);
        if length > LONGEST_STREAK && gap_ends > Instant::now() {
            sleep_until(gap_ends).await;
        }
        if gap_ends <= Instant::now() {
            streak.began = Instant::now();
        }
        Ok(Turn(streak))
    }

    /// Keeps the host from writing, without counting as a write.
    pub async fn hold(&self) -> OwnedMutexGuard<Streak> {
        Arc::clone(&self.0).lock_owned().await
    }
}
