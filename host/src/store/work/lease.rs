//! Leases. A run may commit for as long as its lease's row exists, and no longer.

use std::ops::Range;

use sea_query::{Expr, ExprTrait};
use serde::{Deserialize, Serialize};

use crate::{
    db::{Conn, Json, Lock, Result, Row, Statement, sql},
    domain::{
        id::{LeaseToken, PluginId, TaskId, TriggerId},
        task::{Task, record::Record},
        time::Timestamp,
    },
    store::run,
};

#[derive(Debug)]
pub struct Lease {
    pub token: LeaseToken,
    pub trigger: TriggerId,
    pub host: String,
    pub taken_at: Timestamp,
    pub expires_at: Timestamp,
    pub held: Held,
    /// What the run had logged by its last checkpoint.
    pub log: Option<String>,
}

/// What a lease keeps other claims from.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Held {
    pub ids: Vec<TaskId>,
    pub keys: Vec<String>,
    /// The time of each key in microseconds, if the tasks are a deadline's rows and have no ids.
    times: Vec<i64>,
}

impl Held {
    pub fn of(tasks: &[Task]) -> Self {
        let mut keys: Vec<_> = tasks.iter().filter_map(|task| task.key.clone()).collect();
        let unstored = tasks.iter().filter(|task| task.id.is_none());
        let times: Vec<_> = unstored.map(|task| task.scheduled_at.timestamp_micros()).collect();
        if times.is_empty() {
            keys.dedup();
        }
        let ids = tasks.iter().filter_map(|task| task.id).collect();
        Self { ids, keys, times }
    }

    pub fn includes(&self, task: &Task) -> bool {
        match task.id {
            Some(id) => self.ids.contains(&id),
            None => task.key.as_ref().is_some_and(|key| self.keys.contains(key)),
        }
    }

    pub fn count(&self) -> usize {
        self.ids.len() + self.times.len()
    }

    /// The tasks that are not stored.
    pub fn rows(self) -> impl Iterator<Item = Task> {
        let task = |(key, micros)| Some(Task::new(Some(key), Timestamp::from_timestamp_micros(micros)?, None));
        self.keys.into_iter().zip(self.times).filter_map(task)
    }
}

pub async fn create(
    conn: &mut Conn,
    trigger: TriggerId,
    host: &str,
    held: &Held,
    term: Range<Timestamp>,
) -> Result<LeaseToken> {
    let create = sql!(
        "INSERT INTO tickhost.lease (trigger_id, host, taken_at, expires_at, held)
         VALUES ({trigger}, {host}, {taken_at}, {expires_at}, {held})",
        trigger,
        host,
        taken_at = term.start,
        expires_at = term.end,
        held = Json(held),
    );
    conn.insert_returning_id(create, "token").await
}

/// A trigger's leases, by token. The trigger's lock makes tokens rise in the order of their commits.
pub async fn list(conn: &mut Conn, trigger: TriggerId, from: Option<LeaseToken>) -> Result<Vec<Lease>> {
    let first_token = from.map_or(0, |from| from.0);
    let condition = Expr::col("trigger_id").eq(trigger.0).and(Expr::col("token").gte(first_token));
    select(conn, condition).await
}

pub async fn all(conn: &mut Conn) -> Result<Vec<Lease>> {
    select(conn, Expr::Constant(true.into())).await
}

async fn select(conn: &mut Conn, condition: Expr) -> Result<Vec<Lease>> {
    let select = sql!(
        "SELECT token, trigger_id, host, taken_at, expires_at, held, log FROM tickhost.lease
         WHERE {condition} ORDER BY token",
        condition
    );
    let read = |row: &mut Row| {
        Ok(Lease {
            token: row.take()?,
            trigger: row.take()?,
            host: row.take()?,
            taken_at: row.take()?,
            expires_at: row.take()?,
            held: row.json()?,
            log: row.take()?,
        })
    };
    conn.all(select, read).await
}

/// The fence: ends the lease, and tells whether it was still there to end. It never waits for a lock.
pub async fn end(conn: &mut Conn, token: LeaseToken) -> Result<bool> {
    let locked = lock(conn, token, Lock::ForDeleteUnlessLocked).await?;
    let end = sql!("DELETE FROM tickhost.lease WHERE token = {locked}", locked);
    Ok(conn.execute(end.point()).await? > 0)
}

/// The fence of a checkpoint: tells whether the lease is still there, and keeps it from being ended
/// before the commit. From here on the lease holds the task as it is now stored, and the run's log.
pub async fn keep(conn: &mut Conn, token: LeaseToken, task: &Task, log: &str) -> Result<bool> {
    let locked = lock(conn, token, Lock::ForShareUnlessDeleted).await?;
    // This waits only for a renewal, which is one statement.
    let keep = sql!(
        "UPDATE tickhost.lease SET held = {held}, log = {log} WHERE token = {locked}",
        locked,
        log = Some(log).filter(|log| !log.is_empty()),
        held = Json(Held::of(std::slice::from_ref(task))),
    );
    Ok(conn.execute(keep).await? > 0)
}

/// Tells whether it renewed the lease, or `None` if that has gone. It never waits for a lock.
pub async fn renew(conn: &mut Conn, token: LeaseToken, expires_at: Timestamp) -> Result<Option<bool>> {
    let locked = lock(conn, token, Lock::ForUpdateUnlessLocked).await?;
    let renew = sql!("UPDATE tickhost.lease SET expires_at = {expires_at} WHERE token = {locked}", locked, expires_at);
    if conn.execute(renew).await? > 0 {
        return Ok(Some(true));
    }
    Ok(exists(conn, token).await?.then_some(false))
}

/// The lease's token if it can be locked so without waiting, as a subquery.
async fn lock(conn: &mut Conn, token: LeaseToken, lock: Lock) -> Result<Statement> {
    let clause = Expr::cust(conn.syntax().lock_clause(lock));
    conn.subquery(sql!("SELECT token FROM tickhost.lease WHERE token = {token} {clause}", token, clause), 1).await
}

pub async fn exists(conn: &mut Conn, token: LeaseToken) -> Result<bool> {
    conn.one(sql!("SELECT EXISTS (SELECT 1 FROM tickhost.lease WHERE token = {token})", token), Row::take).await
}

/// Keeps a plugin's runs from committing. Their tasks run again, and use up no attempt. What the runs had
/// logged by a checkpoint goes on record.
pub async fn revoke(conn: &mut Conn, plugin: PluginId, now: Timestamp) -> Result<()> {
    let leases = sql!(
        "SELECT token FROM tickhost.lease
         WHERE trigger_id IN (SELECT id FROM tickhost.trigger WHERE plugin_id = {plugin})",
        plugin
    );
    let is_its = sql!("token IN {leases}", leases = conn.subquery(leases, 1).await?);
    let columns =
        sql!("trigger_id, (SELECT active_version FROM tickhost.plugin WHERE id = {plugin}), taken_at, log", plugin);
    let read = |row: &mut Row| Ok((row.take()?, row.take()?, row.take()?, row.take::<Option<String>>()?));
    for (trigger, version, taken_at, log) in
        conn.delete_returning(("lease", "token", "trigger_id"), is_its, columns, read).await?
    {
        if let Some(log) = log {
            run::insert(conn, trigger, version, &Record::stopped(log, taken_at, now)).await?;
        }
    }
    Ok(())
}

/// Makes every lease expire at once. Only a host that knows that it is the only one may do so.
pub async fn expire_all(conn: &mut Conn) -> Result<()> {
    conn.execute(sql!("UPDATE tickhost.lease SET expires_at = 0")).await.map(drop)
}
