//! Installed triggers.

use sea_query::{Expr, ExprTrait};

use crate::{
    db::{Conn, Json, List, Result, Row, sql},
    domain::{
        id::{PluginId, TriggerId},
        schedule::BACKFILL,
        task::event,
        time::Timestamp,
        trigger::{Declaration, Owner, Source, Trigger, settings::Settings},
    },
    store::{removal, removal::Removed},
};

/// A trigger's row, under its lock.
#[derive(Debug)]
pub struct Locked {
    pub revision: i64,
    pub cursor: Option<Timestamp>,
    /// Under a rate limit, no run starts before this.
    pub rest_until: Option<Timestamp>,
    pub database_now: Timestamp,
}

async fn select(conn: &mut Conn, condition: Expr, is_one: bool) -> Result<Vec<Trigger>> {
    let select = sql!(
        "SELECT t.id, t.revision, team.id, team.name, p.id, p.name,
                p.active_version, p.revision, p.disabled_by IS NOT NULL,
                t.name, t.declared, t.overrides, t.retired, t.old_rows
         FROM tickhost.trigger t
         JOIN tickhost.plugin p ON p.id = t.plugin_id
         JOIN tickhost.team team ON team.id = p.team_id
         WHERE {condition} ORDER BY t.id",
        condition,
    );
    let read = |row: &mut Row| {
        Ok(Trigger {
            id: row.take()?,
            revision: row.take()?,
            owner: Owner {
                team_id: row.take()?,
                team: row.take()?,
                plugin_id: row.take()?,
                plugin: row.take()?,
                version: row.take()?,
                revision: row.take()?,
                disabled: row.take()?,
            },
            name: row.take()?,
            declared: row.json()?,
            overrides: row.json()?,
            retired: row.take()?,
            old_rows: row.take()?,
        })
    };
    conn.all(select.point_if(is_one), read).await
}

pub async fn find(conn: &mut Conn, team: &str, plugin: &str, name: &str) -> Result<Option<Trigger>> {
    let named = |table: &'static str, name: &str| Expr::col((table, "name")).eq(name);
    let is_named = named("team", team).and(named("p", plugin)).and(named("t", name));
    Ok(select(conn, is_named, true).await?.pop())
}

pub async fn by_ids(conn: &mut Conn, ids: impl IntoIterator<Item = TriggerId>) -> Result<Vec<Trigger>> {
    let listed = conn.syntax().one_of(Expr::col(("t", "id")), List::of(ids));
    select(conn, listed, false).await
}

pub async fn of_plugin(conn: &mut Conn, plugin: PluginId) -> Result<Vec<Trigger>> {
    select(conn, Expr::col(("p", "id")).eq(plugin.0), false).await
}

/// Lists one team's triggers, or every team's.
pub async fn of_team(conn: &mut Conn, team: Option<&str>) -> Result<Vec<Trigger>> {
    let condition = match team {
        Some(team) => Expr::col(("team", "name")).eq(team),
        None => Expr::Constant(true.into()),
    };
    select(conn, condition, false).await
}

/// The JSON paths of a queue's order key and id, for the SQL that adds events.
fn paths(conn: &Conn, declared: &Declaration) -> [Option<String>; 2] {
    let Source::Queue(pointers) = &declared.source else { return [None, None] };
    [&pointers.order_key, &pointers.id].map(|pointer| {
        let steps = event::pointer_tokens(pointer.as_ref()?).collect();
        Some(conn.syntax().json_path(steps))
    })
}

/// Installs a trigger. A schedule starts from `now`.
pub async fn create(
    conn: &mut Conn,
    plugin: PluginId,
    name: &str,
    declared: &Declaration,
    overrides: &Settings,
    now: Timestamp,
) -> Result<TriggerId> {
    let [order_path, id_path] = paths(conn, declared);
    let create = sql!(
        "INSERT INTO tickhost.trigger
             (plugin_id, name, declared, overrides, cursor, edited_at, kind, order_path, id_path)
         VALUES ({plugin}, {name}, {declared}, {overrides}, {now}, {now}, {kind}, {order_path}, {id_path})",
        kind = declared.source.to_string(),
        order_path,
        id_path,
        plugin,
        name,
        now,
        declared = Json(declared),
        overrides = Json(overrides),
    );
    conn.insert_returning_id(create, "id").await
}

/// Keeps a trigger from being removed until the transaction ends, so that tasks may be added to it.
/// Returns the database's time, or `None` if the trigger has gone.
pub async fn keep(tx: &mut Conn, id: TriggerId) -> Result<Option<Timestamp>> {
    let keep =
        sql!("SELECT CASE WHEN {is_kept} THEN {database_now} END", is_kept = tx.syntax().keep_row("trigger", id.0));
    tx.one(keep.point(), Row::take).await
}

/// Ends a trigger's intake and its runs, before its removal. Its tasks are final afterwards. The
/// caller holds its [`lock`].
pub async fn close(tx: &mut Conn, id: TriggerId) -> Result<()> {
    if let Some(wait) = tx.syntax().await_row("trigger", id.0) {
        tx.execute(wait).await?;
    }
    tx.execute(sql!("DELETE FROM tickhost.lease WHERE trigger_id = {id}", id)).await.map(drop)
}

/// Deletes a trigger that has been closed, with its tokens, tasks, records and idempotency keys.
pub async fn remove(tx: &mut Conn, id: TriggerId) -> Result<()> {
    tx.execute(sql!("DELETE FROM tickhost.token WHERE trigger_id = {id}", id)).await?;
    tx.execute(sql!("DELETE FROM tickhost.trigger WHERE id = {id}", id)).await?;
    removal::start(tx, Removed::Trigger(id)).await
}

/// Stores what can change about a trigger, as its next revision.
pub async fn save(conn: &mut Conn, trigger: &Trigger) -> Result<()> {
    let [order_path, id_path] = paths(conn, &trigger.declared);
    let save = sql!(
        "UPDATE tickhost.trigger
         SET revision = revision + 1, declared = {declared}, overrides = {overrides}, retired = {retired},
             old_rows = {old_rows}, order_path = {order_path}, id_path = {id_path}
         WHERE id = {id}",
        id = trigger.id,
        declared = Json(&trigger.declared),
        overrides = Json(&trigger.overrides),
        retired = trigger.retired,
        old_rows = trigger.old_rows,
        order_path,
        id_path,
    );
    conn.execute(save).await.map(drop)
}

/// Waits for the trigger's other claims and edits. Later statements see all that they did.
pub async fn lock(conn: &mut Conn, id: TriggerId) -> Result<Option<Locked>> {
    // The subquery makes the database read the time after the wait.
    let lock = sql!(
        "SELECT t.*, {database_now}
         FROM (SELECT revision, cursor, rest_until FROM tickhost.trigger WHERE id = {id} {for_update}) AS t",
        id
    );
    let read = |row: &mut Row| {
        Ok(Locked { revision: row.take()?, cursor: row.take()?, rest_until: row.take()?, database_now: row.take()? })
    };
    conn.optional(lock.point(), read).await
}

pub async fn note_edit(conn: &mut Conn, id: TriggerId, now: Timestamp) -> Result<()> {
    conn.execute(sql!("UPDATE tickhost.trigger SET edited_at = {now} WHERE id = {id}", id, now)).await.map(drop)
}

/// Starts the count by which a backfill's progress is told, from the tasks that it has now.
pub async fn note_backfill(conn: &mut Conn, id: TriggerId) -> Result<()> {
    let note = sql!(
        "UPDATE tickhost.trigger SET backfilled = (
             SELECT count(*) FROM tickhost.task WHERE trigger_id = {id} AND state = 'pending' AND key = {key})
         WHERE id = {id}",
        id,
        key = BACKFILL,
    );
    conn.execute(note).await.map(drop)
}

pub async fn cursor(conn: &mut Conn, id: TriggerId) -> Result<Option<Timestamp>> {
    let select = sql!("SELECT cursor FROM tickhost.trigger WHERE id = {id}", id);
    Ok(conn.optional(select, Row::take).await?.flatten())
}

pub async fn set_cursor(conn: &mut Conn, id: TriggerId, cursor: Option<Timestamp>) -> Result<()> {
    conn.execute(sql!("UPDATE tickhost.trigger SET cursor = {cursor} WHERE id = {id}", id, cursor)).await.map(drop)
}

pub async fn rest(conn: &mut Conn, id: TriggerId, until: Option<Timestamp>) -> Result<()> {
    conn.execute(sql!("UPDATE tickhost.trigger SET rest_until = {until} WHERE id = {id}", id, until)).await.map(drop)
}
