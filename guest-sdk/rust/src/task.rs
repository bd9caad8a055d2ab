//! What a handler is given.

use std::{fmt::Display, str::FromStr};

use crate::{Error, Instant, Result, bindings::wit::idempotency};

/// One unit of due work.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Task<T = ()> {
    /// An event, a timer's payload, a deadline's row, or a schedule's [`Tick`](crate::Tick).
    pub data: T,
    /// A timer's key, an event's order key, or a deadline row's key.
    pub key: Option<String>,
    /// When the task was due. Retries and jitter do not change it.
    pub scheduled_at: Instant,
    /// The number of this attempt, counted from 1.
    pub attempt: u32,
    pub(crate) index: u32,
}

impl<T> Task<T> {
    /// The key as a number or another type. If it is not one, the task fails for good.
    pub fn parse_key<K: FromStr<Err: Display>>(&self) -> Result<K> {
        let key = self.key.as_deref().unwrap_or_default();
        key.parse().map_err(|error| {
            let invalid = Error::permanent(format_args!("the key `{key}` is not valid: {error}"));
            self.blame(invalid)
        })
    }

    /// A key that is the same in every attempt, and is no other task's.
    /// Send it with a request that must take effect once.
    pub fn idempotency_key(&self) -> Result<String> {
        idempotency::task_key(self.index).map_err(Error::from_host)
    }

    /// Makes an error this task's alone, so that the rest of its batch runs again at once.
    /// Otherwise the host splits the batch to find the task at fault.
    pub fn blame(&self, mut error: Error) -> Error {
        error.task = Some(self.index);
        error
    }
}
