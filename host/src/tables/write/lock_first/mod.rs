//! Carries out a write without `RETURNING`: it locks the rows, writes them by key, and reads them back.

mod change;
mod insert;

use async_trait::async_trait;

use super::{Strategy, change::TableChange, insert::NewRows, upsert::Upsert};
use crate::{
    db::Conn,
    tables::{Result, expression::Written, schema::column::Column},
};

pub struct LockFirst;

#[async_trait]
impl Strategy for LockFirst {
    async fn change(&self, conn: &mut Conn, change: TableChange<'_>, returned: &[&Column]) -> Result<Written> {
        change::run(conn, change, returned).await
    }

    async fn insert(
        &self,
        conn: &mut Conn,
        rows: &NewRows<'_>,
        skips_conflicts: bool,
        returned: &[&Column],
    ) -> Result<Written> {
        insert::insert(conn, rows, skips_conflicts, returned).await
    }

    async fn upsert(&self, conn: &mut Conn, upsert: &Upsert<'_>) -> Result<Vec<usize>> {
        insert::upsert(conn, upsert).await
    }
}
