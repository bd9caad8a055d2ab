//! Stored tasks of every kind of trigger.

mod due;
mod list;
mod write;

use sea_query::Expr;

pub(in crate::store) use self::write::{fitting, rows};
pub use self::{
    due::{after_key, due, first, next_due, occurrences},
    list::{TaskFilter, list, scheduled_between},
    write::{insert, lock_and_find_moved, remove, remove_occurrences, revive, save, update},
};
use crate::{
    db::{Conn, List, Result, Row, sql},
    domain::{
        data::value::Value,
        id::{TaskId, TriggerId},
        task::{Standing, Task},
    },
};

/// The columns that [`read`] takes.
pub(in crate::store) fn columns() -> Expr {
    Expr::cust(
        "id, key, scheduled_at, payload, trace, state, due_at, planned_at, attempts, setbacks, batch_limit, error",
    )
}

pub(in crate::store) fn read(row: &mut Row) -> Result<Task> {
    let mut is_garbled = false;
    let mut text = |value| match value {
        Value::Text(text) => Some(text),
        Value::Bytes(bytes) => {
            is_garbled |= str::from_utf8(&bytes).is_err();
            Some(String::from_utf8_lossy(&bytes).into_owned())
        }
        _ => None,
    };
    Ok(Task {
        id: row.take()?,
        key: text(row.take()?),
        scheduled_at: row.take()?,
        payload: text(row.take()?),
        is_garbled,
        row: Vec::new(),
        trace: row.take()?,
        standing: Standing {
            state: row.take()?,
            due_at: row.take()?,
            planned_at: row.take()?,
            attempts: row.take()?,
            setbacks: row.take()?,
            batch_limit: row.take()?,
            error: row.take()?,
        },
    })
}

pub async fn by_ids(conn: &mut Conn, ids: &[TaskId]) -> Result<Vec<Task>> {
    let listed = conn.syntax().one_of(Expr::col("id"), List::of(ids.iter().copied()));
    let select = sql!("SELECT {columns} FROM tickhost.task WHERE {listed} ORDER BY id", columns = columns(), listed);
    conn.all(select, read).await
}

pub async fn find(conn: &mut Conn, trigger: TriggerId, id: TaskId) -> Result<Option<Task>> {
    let find = sql!(
        "SELECT {columns} FROM tickhost.task WHERE id = {id} AND trigger_id = {trigger}",
        columns = columns(),
        trigger,
        id
    );
    conn.optional(find, read).await
}
