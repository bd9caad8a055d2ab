//! Declares where a handler's tasks come from.

use std::time::Duration;

use chrono::TimeDelta;
use serde::de::DeserializeOwned;

use crate::{
    Column, Columns, Error, Field, Filter, Instant, Result, Table, Task, Value,
    bindings::{
        micros,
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
    declared: manifest::Trigger,
    /// A deadline's table and filter.
    rows: Option<(Table, Filter)>,
    decode: Decode<T>,
}

type Decode<T> = Box<dyn Fn(&mut handler::Task) -> Result<T>>;

/// What a dead event does to the later events of its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnDead {
    /// They wait until someone retries or discards it. This is the default.
    Hold,
    /// They go on without it.
    Continue,
}

impl Trigger<()> {
    /// Fires every so often, on a grid that does not drift. The next tick is a failed one's retry.
    pub fn fixed_rate(name: &str, every: Duration) -> Self {
        Self::new(name, Source::FixedRate(micros(every)), Box::new(|_| Ok(())))
    }

    /// Fires so long after the last run ended. The next tick is a failed one's retry.
    pub fn fixed_delay(name: &str, delay: Duration) -> Self {
        Self::new(name, Source::FixedDelay(micros(delay)), Box::new(|_| Ok(())))
    }
}

impl<T> Trigger<T> {
    fn new(name: &str, source: Source, decode: Decode<T>) -> Self {
        let settings = manifest::Settings {
            batch: None,
            concurrency: None,
            attempts: None,
            backoff: None,
            timeout: None,
            on_dead: None,
        };
        let declared =
            manifest::Trigger { name: name.to_owned(), source, delivery: manifest::Delivery::Each, settings };
        Self { declared, rows: None, decode }
    }

    /// A payload that does not fit `T` will never fit, so its task fails for good.
    pub(crate) fn with_payload(name: &str, source: Source) -> Self
    where
        T: DeserializeOwned,
    {
        let decode = |task: &mut handler::Task| {
            let payload = task.payload.as_deref().unwrap_or("null");
            serde_json::from_str(payload)
                .map_err(|error| Error::permanent(format_args!("the payload is not valid: {error}")))
        };
        Self::new(name, source, Box::new(decode))
    }

    /// Fires for each row when it reaches the time in the column `at`. Its task carries `columns`.
    ///
    /// The row is locked and checked again before anything commits, and is delivered once for each
    /// time that it has.
    pub fn deadline<A: Field, C: Columns<Row = T>>(name: &str, at: Column<A>, columns: C) -> Self {
        let table = at.info.table;
        let deadline = manifest::Deadline {
            table: table.0.to_owned(),
            column: at.info.name.to_owned(),
            filter: Vec::new(),
            columns: row::names(columns, table),
            offset: 0,
            since: None,
        };
        let decode = move |task: &mut handler::Task| {
            let mut values = task.row.drain(..);
            columns.read(&mut || values.next().map_or(Value::Null, Value::from_wit))
        };
        Self { rows: Some((table, Filter::all())), ..Self::new(name, Source::Deadline(deadline), Box::new(decode)) }
    }

    /// For a deadline: fires only for rows that also meet this.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.deadline_mut("filter");
        self.rows = self.rows.map(|(table, before)| (table, before.and(filter)));
        self
    }

    /// For a deadline: fires so long after the row's time, or before it if negative.
    pub fn offset(mut self, offset: TimeDelta) -> Self {
        self.deadline_mut("offset").offset = offset.num_microseconds().unwrap_or(i64::MAX);
        self
    }

    /// For a deadline: leaves out rows that were due before this.
    pub fn since(mut self, since: Instant) -> Self {
        self.deadline_mut("since").since = Some(since.timestamp_micros());
        self
    }

    fn deadline_mut(&mut self, setting: &str) -> &mut manifest::Deadline {
        match &mut self.declared.source {
            Source::Deadline(deadline) => deadline,
            _ => panic!("trigger `{}` is not a deadline, so it takes no `{setting}`", self.declared.name),
        }
    }

    /// The most tasks in one run.
    pub fn batch_size(mut self, tasks: u32) -> Self {
        self.declared.settings.batch = Some(tasks);
        self
    }

    /// The most runs at once, across all hosts.
    pub fn concurrency(mut self, runs: u32) -> Self {
        self.declared.settings.concurrency = Some(runs);
        self
    }

    /// Attempts before a task is dead.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.declared.settings.attempts = Some(attempts);
        self
    }

    /// The first retry's delay, which doubles each time up to an hour.
    pub fn backoff(mut self, first: Duration) -> Self {
        self.declared.settings.backoff = Some(micros(first));
        self
    }

    /// The longest that a run may take.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.declared.settings.timeout = Some(micros(limit));
        self
    }

    /// For a queue: what a dead event does to the later events of its key.
    pub fn on_dead(mut self, on_dead: OnDead) -> Self {
        self.declared.settings.on_dead = Some(match on_dead {
            OnDead::Hold => manifest::OnDead::Hold,
            OnDead::Continue => manifest::OnDead::Continue,
        });
        self
    }

    /// The declaration, and the function that makes a typed task of the host's.
    pub(crate) fn finish(mut self) -> (manifest::Trigger, impl Fn(u32, handler::Task) -> Result<Task<T>>) {
        if let Some((table, filter)) = self.rows.take() {
            self.deadline_mut("filter").filter = filter.into_wit(table);
        }
        let typed = move |index, mut task: handler::Task| {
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
        (self.declared, typed)
    }
}
