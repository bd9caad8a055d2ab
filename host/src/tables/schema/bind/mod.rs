//! Matches a manifest with the live tables and functions, and says what is wrong if they differ.

mod lookup;
mod table;
mod time_format;

use std::collections::HashMap;

use sea_query::Expr;
use tokio::time::Instant;

pub use self::lookup::{find_table, find_time_column, full_name, row_key};
use self::lookup::{usable_function, usable_table};
use super::{Function, Schema, checks::need, column::Column, fingerprint::Fingerprint};
use crate::{
    db,
    db::{Conn, catalogue::LiveColumn},
    domain::{
        data::value::Kind,
        id::TriggerId,
        invalid,
        plugin::{manifest, manifest::Manifest, query::Query},
        time::{Timestamp, zone::Zone},
    },
    store::{time_column, time_column::TimeColumn},
    tables::{Error, Result, deadline::DeadlineRows, query::BoundQuery},
};

/// What an admin has said about reading all tables.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// The zone of the zone-less time columns which have no format of their own.
    pub zone: Option<&'a Zone>,
    pub accepts_hidden_rows: bool,
}

struct Binder<'a> {
    conn: &'a mut Conn,
    manifest: &'a Manifest,
    reading: Reading<'a>,
    formats: Vec<TimeColumn>,
    /// See [`Schema::has_more_to_learn`].
    unsampled: Vec<Expr>,
    /// The zones for which the database is known to have the host's rules.
    agreed: Vec<Zone>,
    problems: Vec<Error>,
    missing: Vec<String>,
}

impl Schema {
    /// Matches a manifest with the database. A table, column or function that is not as declared is no error here.
    /// It is among the schema's problems, and keeps only what uses it waiting.
    pub async fn bind(conn: &mut Conn, manifest: &Manifest, reading: Reading<'_>) -> db::Result<Self> {
        let syntax = conn.syntax();
        let limits = conn.limits();
        let limits_key_length = conn.engine().limits_key_length;
        // The fingerprint is taken before anything is read for good, so that a change in between shows as a change.
        let fingerprint = fingerprint(conn, manifest).await?;

        let mut binder = Binder {
            formats: time_column::list(conn).await?,
            conn,
            manifest,
            reading,
            unsampled: Vec::new(),
            agreed: Vec::new(),
            problems: Vec::new(),
            missing: Vec::new(),
        };
        let mut tables = HashMap::new();
        let mut functions = HashMap::new();
        for declared in &manifest.tables {
            let table = binder.table(declared).await;
            tables.insert(declared.name.clone(), binder.note(table)?);
        }
        for declared in &manifest.functions {
            let function = binder.function(declared).await;
            functions.insert(declared.name.clone(), binder.note(function)?);
        }
        let column_zone = binder.column_zone();
        let Binder { conn, unsampled, problems, missing, .. } = binder;

        let mut schema = Self {
            syntax,
            limits,
            limits_key_length,
            tables,
            functions,
            queries: HashMap::new(),
            column_zone,
            problems,
            missing,
            bound_at: Instant::now(),
            fingerprint,
            unsampled,
        };
        for declared in &manifest.queries {
            schema.bind_query(conn, manifest, declared).await?;
        }
        Ok(schema)
    }

    async fn bind_query(&mut self, conn: &mut Conn, manifest: &Manifest, declared: &Query) -> db::Result<()> {
        let bound = match unless_transient(BoundQuery::bind(conn, self, manifest, declared).await)? {
            // What the query waits for is among the problems already.
            Err(Error::Waiting(reason)) => Err(Error::Waiting(reason)),
            Err(error) => {
                let problem = Error::from(invalid!("query `{}`: {error}", declared.name));
                self.problems.push(problem.clone());
                Err(problem)
            }
            bound => bound,
        };
        self.queries.insert(declared.name.clone(), bound);
        Ok(())
    }

    /// All that would keep some operation of the plugin's from working. What the plugin's team can mend comes first.
    pub async fn faults(&self, conn: &mut Conn, manifest: &Manifest) -> db::Result<Vec<Error>> {
        let mut faults = self.problems.clone();
        // One message has the statements for all tables.
        faults.retain(|fault| !matches!(fault, Error::Unprivileged { .. }));
        let privileges = need(conn, &self.missing).await;
        faults.extend(unless_transient(privileges)?.err());
        if faults.is_empty() {
            let deadlines = self.try_deadlines(conn, manifest).await;
            faults.extend(unless_transient(deadlines)?.err());
        }
        faults.sort_by_key(|fault| matches!(fault, Error::NeedsAdmin(_)));
        Ok(faults)
    }

    /// Sends each deadline's query, because only the database knows whether it accepts a filter.
    async fn try_deadlines(&self, conn: &mut Conn, manifest: &Manifest) -> Result<()> {
        for trigger in &manifest.triggers {
            let Some(deadline) = trigger.source.deadline() else { continue };
            let tried = async {
                let rows = DeadlineRows::new(self, deadline, &trigger.settings, Timestamp::UNIX_EPOCH)?;
                rows.due(conn, TriggerId(0), None, &[], 0).await
            };
            unless_transient(tried.await)?.map_err(|error| invalid!("trigger `{}`: {error}", trigger.name))?;
        }
        Ok(())
    }
}

/// Takes out an error that says nothing about the tables.
fn unless_transient<T>(result: Result<T>) -> db::Result<Result<T>> {
    match result {
        Err(Error::Database(error)) if error.is_transient() => Err(error),
        lasting => Ok(lasting),
    }
}

/// The fingerprint of the tables and functions that can be found.
async fn fingerprint(conn: &mut Conn, manifest: &Manifest) -> db::Result<Fingerprint> {
    let mut tables = Vec::new();
    for declared in &manifest.tables {
        let table = usable_table(conn, &declared.name).await;
        tables.extend(unless_transient(table)?.map(|table| table.name));
    }
    let mut functions = Vec::new();
    for declared in &manifest.functions {
        let function = usable_function(conn, &declared.name).await;
        functions.extend(unless_transient(function)?.map(|function| function.name));
    }
    Fingerprint::take(conn, tables, &functions).await
}

impl Binder<'_> {
    /// Keeps the error of a part that cannot be used among the problems.
    fn note<T>(&mut self, bound: Result<T>) -> db::Result<Result<T>> {
        let bound = unless_transient(bound)?;
        if let Err(Error::Unprivileged { missing, .. }) = &bound {
            self.missing.extend_from_slice(missing);
        }
        self.problems.extend(bound.as_ref().err().cloned());
        Ok(bound)
    }

    async fn function(&mut self, declared: &manifest::Function) -> Result<Function> {
        let live = usable_function(self.conn, &declared.name).await?;
        let mut arguments = Vec::new();
        for argument in live.arguments {
            let label = format!("{}, argument {}", declared.name, argument.name);
            arguments.push(self.parameter(label, argument).await?);
        }
        let result = if live.returns_rows { LiveColumn { kind: Kind::Json, ..live.result } } else { live.result };
        Ok(Function {
            name: live.name,
            arguments,
            result: self.parameter(format!("{}, result", declared.name), result).await?,
            returns_rows: live.returns_rows,
            is_volatile: live.is_volatile,
            time_limit: Ord::min(declared.time_limit, self.conn.limits().run_time).duration(),
        })
    }

    async fn parameter(&mut self, label: String, live: LiveColumn) -> Result<Column> {
        let format = if live.zoneless { Some(self.format(&label, None).await?) } else { None };
        Ok(Column { label, ..Column::new(self.conn.catalogue(), live, format) })
    }
}
