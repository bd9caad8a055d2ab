//! Tries a change again while a transaction of the application's holds a lock that it needs.

use std::time::Duration;

use tokio::time::Instant;

use super::{Error, Result};
use crate::db;

/// How long a request may wait for a transaction of the application's.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// Makes an attempt, and more while a lock is in the way.
pub async fn while_locked<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let began = Instant::now();
    let first = attempt().await;
    resume(began, first, attempt).await
}

/// Goes on after a first `answer`, while that is that a lock was in the way. It holds no connection between attempts.
pub async fn resume<T, F: Future<Output = Result<T>>>(
    began: Instant,
    mut answer: Result<T>,
    attempt: impl Fn() -> F,
) -> Result<T> {
    while matches!(answer, Err(Error::Database(db::Error::Conflict(_)))) && began.elapsed() < LOCK_WAIT {
        tokio::time::sleep(began.elapsed() / 4).await;
        answer = attempt().await;
    }
    answer
}
