//! What a statement gives back, and how long the host waits for that.

use std::time::Duration;

use tokio::time::timeout;

use super::{Error, Result, Row};
use crate::domain::{budget::Share, data::value::Value};

/// The longest wait for a connection, or for a turn to write.
pub const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// A run may always have this much data in one place, however full the runs' memory is.
pub const ASSURED_BYTES: usize = 1 << 20;

/// Why a result was not read to its end.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cut {
    /// The result is longer than was asked for.
    TooLong,
    /// The runs together have used up their memory.
    MemoryExhausted,
}

pub struct Reply {
    pub rows: Vec<Row>,
    pub affected: u64,
    /// The id that an insert has generated, where the driver reports that.
    pub insert_id: Option<i64>,
    pub cut: Option<Cut>,
    /// How many rows have been passed over, if only their number is wanted.
    pub skipped: Option<u64>,
    /// The most bytes that are wanted, and those read so far, if the result may be long.
    room: Option<(usize, Share)>,
}

impl Reply {
    pub fn whole() -> Self {
        Self { rows: Vec::new(), affected: 0, insert_id: None, cut: None, skipped: None, room: None }
    }

    pub fn counting() -> Self {
        Self { skipped: Some(0), ..Self::whole() }
    }

    pub fn up_to(bytes: usize, share: Share) -> Self {
        Self { room: Some((bytes, share)), ..Self::whole() }
    }

    pub fn has_room(&self) -> bool {
        self.cut.is_none()
    }

    /// How many rows the statement has returned, or else changed.
    pub fn count(&self) -> u64 {
        let returned = self.skipped.unwrap_or(self.rows.len() as u64);
        if returned > 0 { returned } else { self.affected }
    }

    /// Forgets the rows of an attempt that has failed.
    pub fn clear(&mut self) {
        self.rows.clear();
        self.skipped = self.skipped.and(Some(0));
    }

    /// Adds a row, whose values are read only if they are wanted.
    pub fn push<E>(&mut self, read: impl FnOnce() -> Result<Vec<Value>, E>) -> Result<(), E> {
        if let Some(skipped) = &mut self.skipped {
            *skipped += 1;
            return Ok(());
        }
        let values = read()?;
        if let Some((most, share)) = &mut self.room {
            share.add(values.iter().map(Value::size).sum());
            if share.bytes() > *most {
                self.cut = Some(Cut::TooLong);
            } else if share.is_too_much(ASSURED_BYTES) {
                self.cut = Some(Cut::MemoryExhausted);
            }
        }
        self.rows.push(Row::new(values));
        Ok(())
    }
}

/// Awaits a call that should take no time. The call is boxed, because the drivers' futures are many kilobytes, and
/// every caller's would grow by as much.
pub(super) fn answered<T, E: Into<Error>>(call: impl Future<Output = Result<T, E>>) -> impl Future<Output = Result<T>> {
    let call = Box::pin(call);
    async {
        let answer = timeout(LONGEST_WAIT, call).await.map_err(|_| no_reply(LONGEST_WAIT))?;
        answer.map_err(Into::into)
    }
}

pub(super) fn no_reply(limit: Duration) -> Error {
    Error::Unavailable(format!("no reply within {limit:?}"))
}
