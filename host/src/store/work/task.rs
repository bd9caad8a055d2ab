//! Stored tasks of every kind of trigger.

use std::{borrow::Borrow, collections::HashSet};

use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Order, Query, SelectStatement};
use strum::VariantNames;

use crate::{
    db::{Conn, List, Lock, Page, Result, Row, Syntax, pages, sql},
    domain::{
        data::value::Value,
        id::{TaskId, TriggerId},
        task::{BATCH_BYTES, Standing, State, Task},
        time,
        time::Timestamp,
        trigger::{Source, Trigger},
    },
    store::backlog,
};

/// About the most that one statement stores, so that a large request needs little more memory than its events.
const INSERTED_BYTES: usize = 4 << 20;

/// Chooses some of a trigger's tasks. A field that is `None` matches every task.
#[derive(Debug, Clone, Copy, Default)]
pub struct TaskFilter<'a> {
    pub state: Option<State>,
    pub key: Option<&'a str>,
    /// A part of the error's text.
    pub error: Option<&'a str>,
    /// The task is scheduled in the second that starts here.
    pub second: Option<Timestamp>,
}

impl TaskFilter<'_> {
    /// To a schedule, a key that is a time means the occurrence at that time.
    pub fn of(self, trigger: &Trigger) -> Self {
        let second = self.key.filter(|_| trigger.source().is_schedule()).and_then(|key| time::parse(key).ok());
        Self { second, key: self.key.filter(|_| second.is_none()), ..self }
    }

    fn condition(self, syntax: &'static dyn Syntax) -> Expr {
        let conditions = [
            self.state.map(|state| Expr::col("state").eq(<&str>::from(state))),
            // Naming every state lets the index on state and key find a key.
            self.key.map(|key| Expr::col("state").is_in(State::VARIANTS.iter().copied()).and(Expr::col("key").eq(key))),
            self.error.map(|part| Expr::col("error").is_not_null().and(syntax.contains("error", part))),
            self.second.map(|at| at.timestamp_micros()).map(|at| Expr::col("scheduled_at").between(at, at + 999_999)),
        ];
        conditions.into_iter().flatten().fold(Expr::Constant(true.into()), Expr::and)
    }
}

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
pub async fn out_of_reach(conn: &mut Conn, trigger: &Trigger, tasks: &[Task]) -> Result<HashSet<TaskId>> {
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

/// Stores the standing of tasks that have ids, and are not [`out_of_reach`].
pub async fn update(conn: &mut Conn, tasks: &[Task]) -> Result<()> {
    if tasks.is_empty() {
        return Ok(());
    }
    let ids = List::of(tasks.iter().map(|task| task.id));
    let tasks = tasks.iter().collect_vec();
    let columns = [("id", ids)].into_iter().chain(start_columns(&tasks)).chain(history_columns(&tasks));
    let update = sql!(
        "UPDATE tickhost.task AS task
         SET state = new.state, due_at = new.due_at, planned_at = new.planned_at,
             attempts = new.attempts, setbacks = new.setbacks, batch_limit = new.batch_limit, error = new.error
         FROM {rows} AS new WHERE task.id = new.id",
        rows = conn.syntax().rows(columns),
    );
    conn.execute(update).await.map(drop)
}

/// Stores one task, new or not, and returns its id. `None` if it is [`out_of_reach`].
pub async fn save(conn: &mut Conn, trigger: &Trigger, task: &Task) -> Result<Option<TaskId>> {
    let one = std::slice::from_ref(task);
    if !out_of_reach(conn, trigger, one).await?.is_empty() {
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

pub async fn remove(conn: &mut Conn, ids: &[TaskId]) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let listed = conn.syntax().one_of(Expr::col("id"), List::of(ids.iter().copied()));
    conn.execute(sql!("DELETE FROM tickhost.task WHERE {listed}", listed)).await.map(drop)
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

/// Pending tasks that are due, and are leased neither by id nor by key. The longest due come first,
/// or those after a due time and id.
pub async fn due(
    conn: &mut Conn,
    trigger: &Trigger,
    (ids, keys): (&[TaskId], &[&str]),
    after: Option<(Timestamp, TaskId)>,
    now: Timestamp,
    limit: usize,
) -> Result<Page<Task>> {
    let syntax = conn.syntax();
    let past_the_start = match after {
        Some((due_at, id)) => {
            let position = Expr::tuple([Expr::col("due_at"), Expr::col("id")]);
            let start = Expr::tuple([due_at.timestamp_micros(), id.0].map(Expr::val));
            position.gt(start)
        }
        None => Expr::Constant(true.into()),
    };
    // A timer that an open transaction has moved is left until that ends.
    let is_timer = *trigger.source() == Source::Timer;
    let unless_moving = if is_timer { syntax.lock_clause(Lock::ForShareUnlessLocked) } else { "" };
    // `state = 'pending'` would tempt the planner to the index on state, and to sort.
    let due = sql!(
        "SELECT {columns} FROM tickhost.task
         WHERE trigger_id = {trigger} AND due_at <= {now} AND {past_the_start} AND state <> 'delayed'
           AND {free_id} AND (key IS NULL OR {free_key})
         ORDER BY due_at, id LIMIT {limit} {unless_moving}",
        now,
        limit,
        past_the_start,
        trigger = trigger.id,
        columns = columns(),
        free_id = syntax.none_of(Expr::col("id"), List::of(ids.iter().copied())),
        free_key = syntax.none_of(Expr::col("key"), List::of(keys.iter().copied())),
        unless_moving = Expr::cust(unless_moving),
    );
    conn.page(due, BATCH_BYTES, read).await
}

/// Tasks in one state whose keys sort after `after`, key by key.
pub async fn after_key(
    conn: &mut Conn,
    trigger: TriggerId,
    state: State,
    after: &str,
    limit: usize,
) -> Result<Page<Task>> {
    let page = sql!(
        "SELECT {columns} FROM tickhost.task WHERE trigger_id = {trigger} AND state = {state} AND key > {after}
         ORDER BY key, id LIMIT {limit}",
        trigger,
        state,
        after,
        limit,
        columns = columns(),
    );
    conn.page(page, BATCH_BYTES, read).await
}

/// The first due time after `now`.
pub async fn next_due(conn: &mut Conn, trigger: TriggerId, now: Timestamp) -> Result<Option<Timestamp>> {
    let next =
        sql!("SELECT min(due_at) FROM tickhost.task WHERE trigger_id = {trigger} AND due_at > {now}", trigger, now);
    conn.one(next, Row::take).await
}

/// Counts a schedule's own occurrences that are not leased: those that have yet to start, and
/// those between attempts.
pub async fn occurrences(conn: &mut Conn, trigger: TriggerId, leased: &[TaskId]) -> Result<(u64, u64)> {
    let count = sql!(
        "SELECT count(*) - count(coalesce(error, checkpoint)), count(coalesce(error, checkpoint)) FROM tickhost.task
         WHERE trigger_id = {trigger} AND state = 'pending' AND key IS NULL AND {free}",
        trigger,
        free = conn.syntax().none_of(Expr::col("id"), List::of(leased.iter().copied())),
    );
    conn.one(count, |row| Ok((row.take()?, row.take()?))).await
}

/// Deletes a schedule's own occurrences that are scheduled after a time, and returns their times.
pub async fn remove_occurrences(conn: &mut Conn, trigger: TriggerId, after: Timestamp) -> Result<Vec<Timestamp>> {
    let remove = sql!(
        "DELETE FROM tickhost.task
         WHERE trigger_id = {trigger} AND state = 'pending' AND key IS NULL AND scheduled_at > {after}
         RETURNING scheduled_at",
        trigger,
        after,
    );
    conn.all(remove, Row::take).await
}

/// The oldest pending task that has this key, due or not.
pub async fn first(conn: &mut Conn, trigger: TriggerId, key: Option<&str>) -> Result<Option<Task>> {
    let first = sql!(
        "SELECT {columns} FROM tickhost.task WHERE trigger_id = {trigger} AND state = 'pending' AND {keyed}
         ORDER BY key, id LIMIT 1",
        trigger,
        columns = columns(),
        keyed = key.map_or(Expr::col("key").is_null(), |key| Expr::col("key").eq(key)),
    );
    conn.optional(first, read).await
}

/// The times in a range for which a trigger has a task.
pub async fn scheduled_between(
    conn: &mut Conn,
    trigger: TriggerId,
    from: Timestamp,
    to: Timestamp,
) -> Result<Vec<Timestamp>> {
    let times = sql!(
        "SELECT scheduled_at FROM tickhost.task WHERE trigger_id = {trigger} AND scheduled_at BETWEEN {from} AND {to}",
        trigger,
        from,
        to
    );
    conn.all(times, Row::take).await
}

/// A page of a trigger's tasks, by id.
pub async fn list(
    conn: &mut Conn,
    trigger: TriggerId,
    filter: TaskFilter<'_>,
    mut after: TaskId,
    limit: u32,
) -> Result<Vec<Task>> {
    let syntax = conn.syntax();
    let indexed = TaskFilter { state: filter.state, key: filter.key, ..TaskFilter::default() };
    let mut candidates = backlog::tasks_of(syntax, &[trigger]).and_where(indexed.condition(syntax)).take();
    let is_few = pages::fit_in_one(conn, &candidates).await?;
    if !is_few {
        // No index has a trigger's tasks by id, so many are found sooner among all tasks, a page at a time.
        candidates = Query::select().from(syntax.own_table("task")).take();
    }
    candidates.expr(Expr::cust("*")).order_by("id", Order::Asc).limit(pages::ROWS);

    let mut tasks = Vec::new();
    loop {
        let page = candidates.clone().and_where(Expr::col("id").gt(after.0)).take();
        let list = sql!(
            "SELECT {columns} FROM {page} AS page WHERE trigger_id = {trigger} AND {chosen} ORDER BY id LIMIT {limit}",
            page = page.clone(),
            trigger,
            limit = limit as usize - tasks.len(),
            columns = columns(),
            chosen = filter.condition(syntax),
        );
        let bytes_so_far: usize = tasks.iter().map(Task::size).sum();
        let found = conn.page(list, BATCH_BYTES.saturating_sub(bytes_so_far), read).await?;
        tasks.extend(found.rows);
        if is_few || found.cut.is_some() || tasks.len() == limit as usize {
            return Ok(tasks);
        }
        match conn.one(sql!("SELECT max(id) FROM {page} AS page", page), Row::take).await? {
            Some(last) => after = last,
            None => return Ok(tasks),
        }
    }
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
