//! The deployment's own row.

use crate::{
    db::{Conn, Result, Row, sql},
    domain::task::deployment::Deployment,
};

pub async fn read(conn: &mut Conn) -> Result<Deployment> {
    let read = |row: &mut Row| {
        Ok(Deployment { id: row.take()?, upgraded_at: row.take()?, last_trigger: row.take()?, last_task: row.take()? })
    };
    conn.one(sql!("SELECT id, upgraded_at, last_trigger, last_task FROM tickhost.deployment"), read).await
}

pub async fn set_id(conn: &mut Conn, id: &str) -> Result<()> {
    conn.execute(sql!("UPDATE tickhost.deployment SET id = {id}", id)).await.map(drop)
}
