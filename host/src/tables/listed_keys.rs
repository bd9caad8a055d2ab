//! Locks the rows of a filter that lists their keys, where rows are otherwise found first and then locked.

use sea_query::{Expr, SelectStatement};

use super::{Result, expression, schema::Table};
use crate::{
    db::{Conn, IfLocked},
    domain::data::{filter::Filter, operation::Columns, value::Kind},
};

impl Table {
    /// How many keys a filter lists, if every row that it matches has one of them.
    pub fn listed_keys(&self, filter: &Filter) -> Option<usize> {
        let [key] = &self.key[..] else { return None };
        filter.listed(key).filter(|_| !self.live.is_view)
    }
}

/// Locks `rows`, a selection of no columns yet that has at most `listed` rows, and reads `outputs` of them.
///
/// It skips locked rows, because one that is listed need not match. `None` if it has skipped one that does.
pub async fn lock(
    conn: &mut Conn,
    table: &Table,
    mut rows: SelectStatement,
    listed: usize,
    (outputs, kinds): (Vec<Expr>, &[Kind]),
) -> Result<Option<Columns>> {
    let mut lock = rows.clone().exprs(outputs).take();
    table.lock_by_key(&mut lock, IfLocked::Skip);
    let locked = expression::run(conn, lock, kinds).await?.returned;
    let count = locked[0].len();
    let has_all =
        count == listed || conn.count(rows.expr(Expr::cust("1")).take().into()).await?.returned == count as u64;
    Ok(has_all.then_some(locked))
}
