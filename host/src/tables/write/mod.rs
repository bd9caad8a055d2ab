//! Writes to the application's tables.
//!
//! [`change`], [`insert`] and [`upsert`] check a guest's call, and describe what it means. One of two
//! strategies then turns that into statements: [`returning`] where a write can return its rows, and
//! [`lock_first`] where it cannot.

pub mod change;
pub mod insert;
mod lock_first;
pub mod merge;
mod returning;
pub mod upsert;

use async_trait::async_trait;

use self::{change::TableChange, insert::NewRows, lock_first::LockFirst, returning::Returning, upsert::Upsert};
use super::{Result, expression::Written, schema::column::Column};
use crate::db::Conn;

#[async_trait]
trait Strategy: Sync {
    /// Updates or deletes rows, and reads these columns of each: as they are after an update, or were before a delete.
    async fn change(&self, conn: &mut Conn, change: TableChange<'_>, returned: &[&Column]) -> Result<Written>;

    /// Adds rows, and reads these columns of those that were added.
    async fn insert(
        &self,
        conn: &mut Conn,
        rows: &NewRows<'_>,
        skips_conflicts: bool,
        returned: &[&Column],
    ) -> Result<Written>;

    /// Adds each row, or replaces a stored one that is not newer. Returns the indexes of those that were written.
    async fn upsert(&self, conn: &mut Conn, upsert: &Upsert<'_>) -> Result<Vec<usize>>;
}

fn strategy(conn: &Conn) -> &'static dyn Strategy {
    if conn.engine().has_returning { &Returning } else { &LockFirst }
}
