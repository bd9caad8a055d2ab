//! The queries, and what uses them.

use tickhost_sdk::{prelude::*, uuid::Uuid};

use crate::{ID, ITEM, STATUS, note};

tickhost_sdk::query! {
    pub struct Totals(ids: &[i64], except: &str) { status: String, items: i64, total: Option<i64> } = "
        SELECT status, count(*) AS items, sum(n) AS total FROM item
        WHERE id IN (:ids) AND status <> :except GROUP BY status ORDER BY status";
}

tickhost_sdk::query! {
    pub struct Found(token: Uuid, at: Instant) { id: i64, token: Uuid, at: Instant, flag: Option<bool> } =
        "SELECT * FROM sample WHERE token = :token AND at <= :at";
}

tickhost_sdk::query! {
    pub struct Ripe() { id: i64, due_at: Instant, words: String } =
        "SELECT i.id, s.at AS due_at, s.words FROM item i JOIN sample s ON s.whole = i.id WHERE i.status = 'NEW'";
}

pub fn totals(id: i64, ids: &[i64], except: &str) -> Result<()> {
    ITEM.insert(ID, [id])?;
    for Totals { status, items, total } in Totals::fetch(ids, except)? {
        note(format_args!("{status} {items} {}", total.map_or("none".into(), |total| total.to_string())))?;
    }
    Ok(())
}

pub fn find(token: Uuid, at: Instant) -> Result<()> {
    for Found { id, token, at, flag } in Found::fetch(token, at)? {
        note(format_args!("{id} {token} {} {}", at.timestamp_micros(), flag == Some(true)))?;
    }
    Ok(())
}

pub fn ripen(task: Task<Ripe>) -> Result<()> {
    let Ripe { id, words, .. } = task.data;
    STATUS.transition("NEW", "DONE").filter(ID.eq(id)).run()?;
    note(format_args!("ripe {id} {words}"))
}
