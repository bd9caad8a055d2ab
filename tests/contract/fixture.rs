//! What a case is given, and the rows that many cases start from.

use super::suite::Result;
use crate::{
    db::{Conn, Db, Purpose},
    domain::{
        data::{filter::Filter, value::Kind},
        id::{TaskId, TeamId, TriggerId},
        plugin::manifest::Manifest,
        task::{
            Standing, State, Task,
            event::Pointers,
            record::{Outcome, Record},
        },
        time::Timestamp,
        trigger::{Deadline, Declaration, Delivery, Source, Trigger, settings::Settings, timing::Timing},
    },
    store::{
        plugin::{self, Plugin, Version},
        run,
        task::{self, TaskFilter},
        team, trigger,
    },
};

/// The name of the plugin that [`add_trigger`] adds to.
pub const PLUGIN: &str = "jobs";
/// The time that cases give the store as the present.
pub const NOW: Timestamp = at(0);
/// Keys that some collations take for one, in the order of their bytes.
pub const LOOKALIKES: [&str; 4] = ["E", "e", "e ", "é"];

/// A database that has only been migrated.
pub struct Fixture {
    pub db: Db,
    pub url: String,
    pub dialect: Dialect,
}

/// How an application writes SQL for one database. `sql!` spells the names of the views, by `Syntax::table_prefix`.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// A column type for each kind of values that the database has.
    pub types: &'static [(Kind, &'static str)],
    pub time_literal: fn(Timestamp) -> String,
    /// The `sql!` text that adds an event, with the holes `plugin`, `name`, `payload` and `at`.
    pub add_event: &'static str,
    /// The same for a timer, which also has a `key`.
    pub set_timer: &'static str,
    /// The same for cancelling one, with the holes `plugin`, `name` and `key`.
    pub cancel_timer: &'static str,
    /// What goes before the password in `CREATE USER`, where there are users.
    pub password_clause: Option<&'static str>,
}

impl Fixture {
    pub async fn begin(&self) -> Result<Conn> {
        Ok(self.db.begin(Purpose::Bookkeeping).await?)
    }

    /// Commits SQL of the application's.
    pub async fn commit_sql(&self, sql: &str) -> Result {
        let mut tx = self.db.begin(Purpose::Migration).await?;
        tx.script(sql).await?;
        Ok(tx.commit().await?)
    }
}

/// The time so many seconds after the start of 2030.
pub const fn at(seconds: i64) -> Timestamp {
    Timestamp::from_timestamp(1_893_456_000 + seconds, 0).unwrap()
}

pub async fn default_team(tx: &mut Conn) -> Result<TeamId> {
    Ok(team::find(tx, "default").await?.expect("the migration adds this team"))
}

pub fn new_version(digest: &str) -> Version {
    let manifest = Manifest { name: PLUGIN.into(), ..Manifest::default() };
    Version { digest: digest.into(), manifest, uploaded_at: NOW }
}

/// Adds a plugin that has an active version to the default team, unless that has it already.
pub async fn add_plugin(tx: &mut Conn, name: &str) -> Result<Plugin> {
    let team = default_team(tx).await?;
    plugin::create(tx, team, name).await?;
    let mut added = plugin::find(tx, team, name).await?.expect("the plugin has been added");
    added.active = Some(plugin::add_version(tx, added.id, &new_version("first"), b"code").await?);
    plugin::save(tx, &added).await?;
    Ok(added)
}

pub async fn add_trigger(tx: &mut Conn, name: &str, source: Source) -> Result<Trigger> {
    let owner = add_plugin(tx, PLUGIN).await?;
    let settings = Settings::default();
    let declared =
        Declaration { name: name.into(), source, delivery: Delivery::Each, calls_http: false, settings, job: None };
    trigger::create(tx, owner.id, name, &declared, &Settings::default(), NOW).await?;
    Ok(trigger::find(tx, "default", PLUGIN, name).await?.expect("the trigger has been added"))
}

pub async fn add_queue(tx: &mut Conn, name: &str) -> Result<Trigger> {
    add_trigger(tx, name, Source::Queue(Pointers::default())).await
}

/// A deadline on the column `due` of the table `item`.
pub fn item_deadline(filter: Filter, columns: Vec<String>) -> Deadline {
    Deadline { table: "item".into(), base: None, column: "due".into(), filter, columns, chosen: None }
}

/// A pending task.
pub fn new_task(key: &str, due_at: Timestamp) -> Task {
    Task::new(Some(key.into()), due_at, None)
}

/// A task in a state that has no due time.
pub fn task_in(state: State, key: &str) -> Task {
    Task { standing: Standing::new(state, None), ..new_task(key, NOW) }
}

/// A task that has used up three attempts.
pub fn dead_task(key: &str, error: &str) -> Task {
    let standing = Standing { attempts: 3, error: Some(error.into()), ..Standing::new(State::Dead, None) };
    Task { standing, ..new_task(key, NOW) }
}

/// The record of a run of one task that was due, started and ended at one time.
pub fn new_record(outcome: Outcome, key: &str, time: Timestamp) -> Record {
    let cancelled = Record::cancelled(&[new_task(key, time)], &Timing::default(), "", time);
    Record { outcome, succeeded: u64::from(outcome == Outcome::Succeeded), reason: None, ..cancelled }
}

/// Stores a [`new_record`], and returns its id.
pub async fn add_record(tx: &mut Conn, trigger: &Trigger, outcome: Outcome, key: &str, time: Timestamp) -> Result<i64> {
    Ok(run::insert(tx, trigger.id, trigger.owner.version, &new_record(outcome, key, time)).await?)
}

/// A trigger's tasks, by id.
pub async fn stored_tasks(tx: &mut Conn, trigger: TriggerId) -> Result<Vec<Task>> {
    Ok(task::list(tx, trigger, TaskFilter::default(), TaskId(0), 1000).await?)
}

/// A trigger's records, the newest first.
pub async fn stored_records(tx: &mut Conn, trigger: TriggerId) -> Result<Vec<Record>> {
    let stored = run::list(tx, trigger, None, i64::MAX, 1000).await?;
    Ok(stored.into_iter().map(|stored| stored.record).collect())
}

pub fn ids(tasks: &[Task]) -> Vec<TaskId> {
    tasks.iter().map(|task| task.id.expect("the task is stored")).collect()
}

/// The tasks' keys, with empty text for none.
pub fn keys(tasks: &[Task]) -> Vec<&str> {
    tasks.iter().map(|task| task.key.as_deref().unwrap_or_default()).collect()
}

pub fn states(tasks: &[Task]) -> Vec<State> {
    tasks.iter().map(|task| task.standing.state).collect()
}
