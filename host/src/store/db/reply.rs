//! What a statement gives back, and how long the host waits for that.

use std::time::Duration;

use futures_util::{TryStreamExt, stream::BoxStream};
use sqlx::Either;
use tokio::time::timeout;

use super::{Error, Result, Row};
use crate::domain::value::Value;

/// For a connection, or for a turn to write.
pub const LONGEST_WAIT: Duration = Duration::from_secs(15);

pub(super) struct Reply {
    pub rows: Vec<Row>,
    pub affected: u64,
    /// How many more bytes of rows are wanted. `None` once there have been too many.
    pub room: Option<usize>,
}

impl Reply {
    pub fn with_room(bytes: usize) -> Self {
        Self { rows: Vec::new(), affected: 0, room: Some(bytes) }
    }

    /// Reads until the rows end, or there is no room for another.
    pub async fn fill<Done, R: sqlx::Row>(
        mut self,
        mut steps: BoxStream<'_, sqlx::Result<Either<Done, R>>>,
        affected: fn(&Done) -> u64,
        decode: impl Fn(&R, usize) -> sqlx::Result<Value>,
    ) -> sqlx::Result<Self> {
        while self.room.is_some()
            && let Some(step) = steps.try_next().await?
        {
            match step {
                Either::Left(done) => self.affected += affected(&done),
                Either::Right(row) => {
                    let row = Row::new((0..row.len()).map(|index| decode(&row, index)).collect::<Result<_, _>>()?);
                    self.room = self.room.and_then(|room| room.checked_sub(row.size()));
                    self.rows.push(row);
                }
            }
        }
        Ok(self)
    }
}

/// For calls that should take no time. Boxed, because sqlx's futures are many kilobytes, and every
/// caller's would grow by as much.
pub(super) fn answered<T>(call: impl Future<Output = sqlx::Result<T>>) -> impl Future<Output = Result<T>> {
    answered_within(LONGEST_WAIT, Box::pin(call))
}

pub(super) async fn answered_within<T>(limit: Duration, call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(timeout(limit, call).await.map_err(|_| Error::Unavailable(format!("no reply within {limit:?}")))??)
}
