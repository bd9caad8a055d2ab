//! Adds, changes and deletes stored tasks.

use std::{borrow::Borrow, collections::HashSet};

use itertools::Itertools;
use sea_query::{Expr, SelectStatement};

use crate::{
    db::{Conn, JoinedWrite, List, Result, Row, Syntax, sql},
    domain::{
        id::{TaskId, TriggerId},
        task::Task,
        time::Timestamp,
        trigger::{Source, Trigger},
    },
};

/// About the most that one statement stores, so that a large request needs little more memory than its events.
const INSERTED_BYTES: usize = 2 << 20;

/// The columns that say whether and when each task may run.
fn start_columns(tasks: &[&Task]) -> [(&'static str, List); 3] {
    let standings = || tasks.iter().map(|task| &task.standing);
    [
        ("state", List::of(standings().map(|standing| standing.state))),
        ("due_at", List::of(standings().map(|standing| standing.due_at))),
        ("planned_at", List::of(standings().map(|standing| standing.planned_at))),
    ]
}

/// The columns that say how each task's earlier runs went.
fn history_columns(tasks: &[&Task]) -> [(&'static str, List); 4] {
    let standings = || tasks.iter().map(|task| &task.standing);
    [
        ("attempts", List::of(standings().map(|standing| standing.attempts))),
        ("setbacks", List::of(standings().map(|standing| standing.setbacks))),
        ("batch_limit", List::of(standings().map(|standing| standing.batch_limit))),
        ("error", List::of(standings().map(|standing| standing.error.as_deref()))),
    ]
}

/// The names of the columns in which new tasks differ from the table's defaults, and the tasks as a table of those.
pub(in crate::store) fn rows(syntax: &'static dyn Syntax, tasks: &[impl Borrow<Task>]) -> (Expr, SelectStatement) {
    let tasks: &[&Task] = &tasks.iter().map(Borrow::borrow).collect_vec();
    let mut columns = vec![
        ("key", List::of(tasks.iter().map(|task| task.key.as_deref()))),
        ("scheduled_at", List::of(tasks.iter().map(|task| task.scheduled_at))),
        ("payload", List::of(tasks.iter().map(|task| task.payload.as_deref()))),
    ];
    columns.extend(start_columns(tasks));
    if tasks.iter().any(|task| task.trace.is_some()) {
        columns.push(("trace", List::of(tasks.iter().map(|task| task.trace.as_deref()))));
    }
    if tasks.iter().any(|task| task.standing.has_history()) {
        columns.extend(history_columns(tasks));
    }
    let names = columns.iter().map(|(name, _)| name).join(", ");
    (Expr::cust(names), syntax.rows(columns))
}

/// Stores new tasks. Their ids rise in the order given.
pub async fn insert(conn: &mut Conn, trigger: TriggerId, tasks: &[impl Borrow<Task>]) -> Result<()> {
    let mut rest = tasks;
    while !rest.is_empty() {
        let count = fitting(rest.iter().map(|task| task.borrow().size()), INSERTED_BYTES);
        let (part, later) = rest.split_at(count);
        let (names, rows) = rows(conn.syntax(), part);
        let insert = sql!(
            "INSERT INTO tickhost.task (trigger_id, {names}) SELECT {trigger}, new.* FROM {rows} AS new",
            trigger,
            names,
            rows
        );
        conn.execute(insert.point()).await?;
        rest = later;
    }
    Ok(())
}

/// How many items of these sizes it takes to reach `bytes`. The first always counts.
pub(in crate::store) fn fitting(sizes: impl Iterator<Item = usize>, bytes: usize) -> usize {
    let mut total = 0;
    let has_room = |size: &usize| {
        let had_room = total < bytes;
        total += size;
        had_room
    };
    sizes.take_while(has_room).count()
}

/// Locks a trigger's tasks before their results are written, and returns the ids of those that cannot have one.
/// These are timers that have been moved or cancelled, perhaps by a transaction that is still open.
pub async fn lock_and_find_moved(conn: &mut Conn, trigger: &Trigger, tasks: &[Task]) -> Result<HashSet<TaskId>> {
    if *trigger.source() != Source::Timer {
        return Ok(HashSet::new());
    }
    let mut ids: HashSet<_> = tasks.iter().filter_map(|task| task.id).collect();
    let listed = conn.syntax().one_of(Expr::col("id"), List::of(ids.iter().copied()));
    let lock = sql!("SELECT id FROM tickhost.task WHERE {listed} {for_delete_unless_locked}", listed);
    for locked in conn.all(lock, Row::take).await? {
        ids.remove(&locked);
    }
    Ok(ids)
}

/// Stores the standing of tasks that have ids, and that [`lock_and_find_moved`] has locked.
pub async fn update(conn: &mut Conn, tasks: &[Task]) -> Result<()> {
    if tasks.is_empty() {
        return Ok(());
    }
    let ids = List::of(tasks.iter().map(|task| task.id));
    let tasks = tasks.iter().collect_vec();
    let standings = start_columns(&tasks).into_iter().chain(history_columns(&tasks)).collect_vec();
    let set = standings.iter().map(|&(name, _)| (name.to_owned(), Expr::col(("input", name)))).collect();
    let input = conn.syntax().rows([("id", ids)].into_iter().chain(standings));
    let write = JoinedWrite {
        table: sql!("tickhost.task"),
        index: Some("PRIMARY".into()),
        input: Some(input),
        condition: Expr::cust("t.id = input.id"),
    };
    let update = conn.syntax().update(write, set);
    conn.execute(update).await.map(drop)
}

/// Stores one task, new or not, and returns its id. Returns `None` for a timer that has been moved or cancelled.
pub async fn save(conn: &mut Conn, trigger: &Trigger, task: &Task) -> Result<Option<TaskId>> {
    let one = std::slice::from_ref(task);
    if !lock_and_find_moved(conn, trigger, one).await?.is_empty() {
        return Ok(None);
    }
    if task.id.is_some() {
        return update(conn, one).await.map(|()| task.id);
    }
    insert(conn, trigger.id, one).await?;
    let find = sql!(
        "SELECT max(id) FROM tickhost.task WHERE trigger_id = {trigger} AND state = {state} AND key = {key}",
        trigger = trigger.id,
        state = task.standing.state,
        key = task.key.as_deref(),
    );
    conn.one(find, Row::take).await
}

/// Gives tasks all of their attempts again, from now. Each keeps its error, by which a schedule knows
/// that the occurrence has started, and may not give way to a later one.
pub async fn revive(conn: &mut Conn, tasks: &[Task], now: Timestamp) -> Result<()> {
    let revive = sql!(
        "UPDATE tickhost.task SET state = 'pending', due_at = {now}, planned_at = {now}, attempts = 0, setbacks = 0
         WHERE {listed}",
        now,
        listed = conn.syntax().one_of(Expr::col("id"), List::of(tasks.iter().map(|task| task.id))),
    );
    conn.execute(revive).await.map(drop)
}

pub async fn remove(conn: &mut Conn, ids: &[TaskId]) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let listed = conn.syntax().one_of(Expr::col("id"), List::of(ids.iter().copied()));
    conn.execute(conn.syntax().delete_by_key(sql!("tickhost.task"), "state", sql!("{listed}", listed))).await.map(drop)
}

/// Deletes a schedule's own occurrences that are scheduled after a time, and returns their times.
pub async fn remove_occurrences(conn: &mut Conn, trigger: TriggerId, after: Timestamp) -> Result<Vec<Timestamp>> {
    let later = sql!(
        "SELECT id FROM tickhost.task
         WHERE trigger_id = {trigger} AND state = 'pending' AND key IS NULL AND scheduled_at > {after}",
        trigger,
        after,
    );
    let is_later = sql!("id IN {later}", later = conn.subquery(later, 1).await?);
    conn.delete_returning(("task", "id", "trigger_id"), is_later, sql!("scheduled_at"), Row::take).await
}
