//! The cursors of long jobs.

use crate::{
    db::{Conn, Result, Row, sql},
    domain::{
        id::{TaskId, TriggerId},
        task::Task,
        trigger::Trigger,
    },
};

/// Where a task's cursor is kept.
#[derive(Debug, Clone, Copy)]
pub enum Place {
    /// The cursor ends with the task.
    Task(TaskId),
    /// The cursor passes from a tick that fails to the next.
    Trigger(TriggerId),
}

impl Place {
    pub fn of(trigger: &Trigger, task: &Task) -> Option<Self> {
        let is_tick = trigger.source().is_ticking() && task.key.is_none();
        if is_tick { Some(Self::Trigger(trigger.id)) } else { task.id.map(Self::Task) }
    }
}

pub async fn read(conn: &mut Conn, place: Place) -> Result<Option<String>> {
    let read = match place {
        Place::Task(id) => sql!("SELECT checkpoint FROM tickhost.task WHERE id = {id}", id),
        Place::Trigger(id) => sql!("SELECT checkpoint FROM tickhost.trigger WHERE id = {id}", id),
    };
    Ok(conn.optional(read, Row::take).await?.flatten())
}

pub async fn write(conn: &mut Conn, place: Place, cursor: Option<&str>) -> Result<()> {
    let write = match place {
        Place::Task(id) => sql!("UPDATE tickhost.task SET checkpoint = {cursor} WHERE id = {id}", id, cursor),
        // Most ticks have nothing to clear, and then do not wait for a claim's lock.
        Place::Trigger(id) => {
            let to_change = sql!(
                "SELECT id FROM tickhost.trigger WHERE id = {id} AND coalesce(checkpoint, {cursor}) IS NOT NULL",
                id,
                cursor
            );
            let to_change = conn.subquery(to_change, 1).await?;
            sql!("UPDATE tickhost.trigger SET checkpoint = {cursor} WHERE id = {to_change}", cursor, to_change)
        }
    };
    conn.execute(write).await.map(drop)
}
