//! Declares where a handler's tasks come from.

use std::time::Duration;

use chrono::TimeDelta;
use serde::de::DeserializeOwned;

use crate::{
    Column, Columns, Error, Field, Filter, Instant, Result, Table, Task, Value,
    bindings::{
        choices, micros,
        wit::{
            handler,
            manifest::{self, Source},
        },
    },
    row, value,
};

/// A source of tasks that carry a `T`. Queues and timers make theirs with
/// [`Queue::trigger`](crate::Queue::trigger) and [`Timers::trigger`](crate::Timers::trigger).
///
/// An admin may override any setting.
#[must_use]
pub struct Trigger<T> {
    pub(crate) declared: manifest::Trigger,
    /// A deadline's table and filter.
    rows: Option<(Table, Filter)>,
    decode: Decode<T>,
}

type Decode<T> = Box<dyn Fn(&mut handler::Task) -> Result<T>>;

choices! {
    /// What a dead event does to the later events of its key.
    OnDead {
        /// The later events wait until someone retries or discards the dead one. This is the default.
        Hold,
        /// The later events go on without the dead one.
        Continue,
    }
}

impl<T> Trigger<T> {
    pub(crate) fn new(name: &str, source: Source, decode: Decode<T>) -> Self {
        let settings = manifest::Settings {
            batch: None,
            concurrency: None,
            attempts: None,
            backoff: None,
            timeout: None,
            rate: None,
            on_dead: None,
            depth: None,
            envelope: None,
            zone: None,
            missed: None,
            overlap: None,
            jitter: None,
            start: None,
            end: None,
            exclude: Vec::new(),
        };
        let declared = manifest::Trigger {
            name: name.to_owned(),
            source,
            delivery: manifest::Delivery::Each,
            calls_http: false,
            settings,
        };
        Self { declared, rows: None, decode }
    }

    /// A trigger whose tasks carry JSON. A task whose payload does not fit `T` is dead, so that it can be
    /// retried with a version that it fits.
    pub(crate) fn with_payload(name: &str, source: Source) -> Self
    where
        T: DeserializeOwned,
    {
        let decode = |task: &mut handler::Task| {
            let payload = task.payload.as_deref().unwrap_or("null");
            // Only a payload that fails is parsed again, by a slower parser whose error names the field.
            serde_json::from_str(payload)
                .or_else(|_| serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(payload)))
                .map_err(|error| Error::dead(format_args!("the payload is not valid: {error}")))
        };
        Self::new(name, source, Box::new(decode))
    }

    /// A handler for which admins add triggers of any kind. A task's `T` is its payload, or else `null`.
    pub fn open(name: &str) -> Self
    where
        T: DeserializeOwned,
    {
        Self::with_payload(name, Source::Open)
    }

    /// Fires for each row when it reaches the time in the column `at`. Its task carries `columns`.
    ///
    /// The row is locked and checked again before anything commits, and is delivered once for each
    /// time that it has.
    pub fn deadline<A: Field, C: Columns<Row = T>>(name: &str, at: Column<A>, columns: C) -> Self {
        let table = at.info.table;
        let deadline = manifest::Deadline {
            table: table.0.to_owned(),
            base: None,
            column: at.info.name_in(table),
            filter: Vec::new(),
            columns: row::names(columns, table),
            offset: 0,
            since: None,
        };
        let decode = move |task: &mut handler::Task| {
            let mut values = task.row.drain(..);
            columns.read(&mut || values.next().map_or(Value::Null, Value::from_wit))
        };
        let trigger = Self::new(name, Source::Deadline(deadline), Box::new(decode));
        Self { rows: Some((table, Filter::all())), ..trigger }
    }

    /// For a deadline: fires only for rows that also match this filter.
    pub fn filter(mut self, filter: Filter) -> Self {
        // This call only checks that the trigger is a deadline.
        self.deadline_mut("filter");
        self.rows = self.rows.map(|(table, before)| (table, before.and(filter)));
        self
    }

    /// For a deadline: fires `offset` after the row's time, or before it if negative.
    pub fn offset(mut self, offset: TimeDelta) -> Self {
        let saturated = if offset < TimeDelta::zero() { i64::MIN } else { i64::MAX };
        self.deadline_mut("offset").offset = offset.num_microseconds().unwrap_or(saturated);
        self
    }

    /// For a deadline: leaves out rows that were due before this instant.
    pub fn since(mut self, since: Instant) -> Self {
        self.deadline_mut("since").since = Some(since.timestamp_micros());
        self
    }

    /// For a deadline on a view or a query: the table that has one row for each of its keys. That row is
    /// the one that is locked.
    pub fn base(mut self, table: Table) -> Self {
        self.deadline_mut("base").base = Some(table.0.to_owned());
        self
    }

    /// For a schedule, or a deadline on a date column: the zone of its times and dates, such as `Europe/Paris`.
    pub fn zone(self, name: &str) -> Self {
        self.with_settings(|settings| settings.zone = Some(name.to_owned()))
    }

    fn deadline_mut(&mut self, setting: &str) -> &mut manifest::Deadline {
        match &mut self.declared.source {
            Source::Deadline(deadline) => deadline,
            _ => panic!("trigger `{}` is not a deadline, so it takes no `{setting}`", self.declared.name),
        }
    }

    /// The most tasks in one run.
    pub fn batch_size(self, tasks: u32) -> Self {
        self.with_settings(|settings| settings.batch = Some(tasks))
    }

    /// The most runs at once, across all hosts.
    pub fn concurrency(self, runs: u32) -> Self {
        self.with_settings(|settings| settings.concurrency = Some(runs))
    }

    /// The number of attempts before a task is dead.
    pub fn attempts(self, attempts: u32) -> Self {
        self.with_settings(|settings| settings.attempts = Some(attempts))
    }

    /// The first retry's delay, which doubles each time up to an hour.
    pub fn backoff(self, first: Duration) -> Self {
        self.with_settings(|settings| settings.backoff = Some(micros(first)))
    }

    /// The longest that a run may take.
    pub fn timeout(self, limit: Duration) -> Self {
        self.with_settings(|settings| settings.timeout = Some(micros(limit)))
    }

    /// Declares that the handler calls [`http`](crate::http). A handler for one task then has a run for each, so
    /// that no request is repeated because another task failed.
    pub fn calls_http(mut self) -> Self {
        self.declared.calls_http = true;
        self
    }

    /// The most tasks that start in a time, across all hosts.
    pub fn rate(self, tasks: u32, per: Duration) -> Self {
        self.with_settings(|settings| settings.rate = Some((tasks, micros(per))))
    }

    /// For a queue: the number of stored events at which requests are turned away.
    pub fn depth(self, events: u32) -> Self {
        self.with_settings(|settings| settings.depth = Some(events))
    }

    /// For a queue: a JSON pointer to the events inside each document that is posted.
    pub fn envelope(self, pointer: &str) -> Self {
        self.with_settings(|settings| settings.envelope = Some(pointer.to_owned()))
    }

    /// For a queue or an outbox: what a dead event does to the later events of its key.
    pub fn on_dead(self, on_dead: OnDead) -> Self {
        self.with_settings(|settings| settings.on_dead = Some(on_dead.into_wit()))
    }

    pub(crate) fn with_settings(mut self, change: impl FnOnce(&mut manifest::Settings)) -> Self {
        change(&mut self.declared.settings);
        self
    }

    /// The declaration, and the function that turns the host's task into a typed one.
    pub(crate) fn finish(mut self) -> (manifest::Trigger, impl Fn(u32, handler::Task) -> Result<Task<T>>) {
        if let Some((table, filter)) = self.rows.take() {
            let terms = filter.into_wit(table).unwrap_or_else(|error| panic!("{error}"));
            self.deadline_mut("filter").filter = terms;
        }
        let decode_task = move |index, mut task: handler::Task| {
            let data = (self.decode)(&mut task).map_err(|mut error| {
                error.task = Some(index);
                error
            })?;
            Ok(Task {
                data,
                key: task.key,
                scheduled_at: value::instant(task.scheduled_at),
                attempt: task.attempt,
                index,
            })
        };
        (self.declared, decode_task)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOLD: Table = Table::named("hold");
    const ID: Column<i64> = HOLD.column("id");
    const AT: Column<Instant> = HOLD.column("at");

    #[test]
    #[should_panic(expected = "an aggregate of `hold.at` can only be selected")]
    fn an_aggregate_is_not_taken_for_a_deadlines_column() {
        let _ = Trigger::deadline("expire", AT.max(), ID);
    }

    #[test]
    fn an_offset_that_overflows_keeps_its_sign() {
        for (offset, micros) in [(TimeDelta::MIN, i64::MIN), (TimeDelta::MAX, i64::MAX)] {
            let mut trigger = Trigger::deadline("expire", AT, ID).offset(offset);
            assert_eq!(trigger.deadline_mut("offset").offset, micros);
        }
    }
}
