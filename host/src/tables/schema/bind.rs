//! Matches a manifest with the live tables and functions, and says what is wrong if they differ.

use std::collections::HashMap;

use sea_query::Expr;
use tokio::time::Instant;

use super::{Function, Part, Schema, Table, checks, checks::need, column::Column, sample, sample::Sample};
use crate::{
    db,
    db::{
        Conn,
        catalogue::{LiveColumn, LiveFunction, LiveTable, quote},
    },
    domain::{
        data::{
            time_format::{TimeFormat, Unit},
            value::Kind,
        },
        id::TriggerId,
        invalid,
        plugin::{
            manifest,
            manifest::{Access, Manifest},
        },
        require,
        time::{Timestamp, zone::Zone},
        trigger::Deadline,
    },
    store::{time_column, time_column::TimeColumn},
    tables::{Error, Result, deadline::DeadlineRows, schema},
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
        let expression = fingerprint(conn, manifest).await?;
        // The fingerprint is taken before anything is read for good, so that a change in between shows as a change.
        let fingerprint = schema::evaluate(conn, &expression).await?;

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
        let Binder { unsampled, problems, missing, .. } = binder;

        Ok(Self {
            syntax,
            limits,
            limits_key_length,
            tables,
            functions,
            problems,
            missing,
            bound_at: Instant::now(),
            fingerprint: (expression, fingerprint),
            unsampled,
        })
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

/// The fingerprint's expression, for the tables and functions that can be found.
async fn fingerprint(conn: &mut Conn, manifest: &Manifest) -> db::Result<Expr> {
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
    Ok(conn.catalogue().fingerprint(&tables, &functions))
}

/// The full name of a table that has this column, which must be able to hold times in this format.
pub async fn find_time_column(conn: &mut Conn, table: &str, column: &str, format: &TimeFormat) -> Result<String> {
    let live = find_table(conn, table).await?;
    let column = find_column(&live, column)?;
    conn.catalogue().check_format(column, format)?;
    Ok(live.name.to_string())
}

/// A table's name with its schema, if the application has such a table.
pub async fn full_name(conn: &mut Conn, table: &str) -> db::Result<Option<String>> {
    Ok(conn.catalogue().table(conn, table).await?.map(|live| live.name.to_string()))
}

async fn find_table(conn: &mut Conn, name: &str) -> Result<LiveTable> {
    let table = conn.catalogue().table(conn, name).await?;
    Ok(table.ok_or_else(|| invalid!("the application has no table `{name}`"))?)
}

fn find_column<'a>(table: &'a LiveTable, name: &str) -> Result<&'a LiveColumn> {
    let column = table.columns.iter().find(|column| column.name == name);
    // The message lists no other columns, because they may not be granted.
    Ok(column.ok_or_else(|| invalid!("table `{}` has no column `{name}`; case counts", table.name.name))?)
}

/// Finds a table, and fails unless the host's role may use its schema.
async fn usable_table(conn: &mut Conn, name: &str) -> Result<LiveTable> {
    let table = find_table(conn, name).await?;
    if !table.reachable {
        let schema = quote(table.name.schema.as_deref().unwrap_or_default());
        need(conn, &[format!("USAGE ON SCHEMA {schema}")]).await?;
    }
    Ok(table)
}

/// Finds the one function of this name, and fails unless the host's role may execute it.
async fn usable_function(conn: &mut Conn, name: &str) -> Result<LiveFunction> {
    let database = conn.engine().name;
    let found = conn.catalogue().functions(conn, name).await?;
    let found =
        found.ok_or_else(|| invalid!("the plugin calls function `{name}`, and {database} has no stored functions"))?;
    require!(
        found.len() <= 1,
        "{} functions are named `{name}`: name the schema, or wrap one in a function of its own",
        found.len()
    );
    let function = found.into_iter().next().ok_or_else(|| invalid!("the application has no function `{name}`"))?;
    if !function.may_execute {
        let schema = quote(function.name.schema.as_deref().unwrap_or_default());
        let missing = [format!("EXECUTE ON FUNCTION {}", function.name.quoted()), format!("USAGE ON SCHEMA {schema}")];
        need(conn, &missing).await?;
    }
    Ok(function)
}

impl Binder<'_> {
    fn deadlines(&self) -> impl Iterator<Item = &Deadline> {
        self.manifest.triggers.iter().filter_map(|trigger| trigger.source.deadline())
    }

    /// Keeps the error of a part that cannot be used among the problems.
    fn note<T>(&mut self, bound: Result<T>) -> db::Result<Result<T>> {
        let bound = unless_transient(bound)?;
        if let Err(Error::Unprivileged { missing, .. }) = &bound {
            self.missing.extend_from_slice(missing);
        }
        self.problems.extend(bound.as_ref().err().cloned());
        Ok(bound)
    }

    async fn table(&mut self, declared: &manifest::Table) -> Result<Table> {
        let live = usable_table(self.conn, &declared.name).await?;
        let mut columns = Vec::new();
        let mut checked = Vec::new();
        for column in &declared.columns {
            let bound = self.column(declared, column, &live).await;
            let result = bound.map(|column| columns.push(column));
            checked.push((Part::Column(column.name.clone()), result));
        }
        checked.extend([
            (Part::Whole, checks::check_writable(declared, &live)),
            (Part::Key, checks::check_key(declared, &live)),
            (Part::Inserts, checks::check_inserts(declared, &live)),
            (Part::Whole, self.check_privileges(declared, &live).await),
            (Part::Whole, self.check_hidden_rows(declared, &live)),
        ]);

        let mut obstacles = Vec::new();
        for (part, result) in checked {
            if let Err(problem) = self.note(result)? {
                obstacles.push((part, problem.to_string()));
            }
        }
        self.missing.extend(checks::missing_for_some(declared, &live));
        let manifest::Table { name, key, delete, .. } = declared.clone();
        Ok(Table { syntax: self.conn.syntax(), name, key, deletable: delete, live, columns, obstacles })
    }

    async fn check_privileges(&mut self, declared: &manifest::Table, live: &LiveTable) -> Result<()> {
        let is_locked_by_deadline = self.deadlines().any(|deadline| *deadline.locked_table() == declared.name);
        need(self.conn, &checks::missing_privileges(declared, live, is_locked_by_deadline)).await
    }

    fn check_hidden_rows(&self, declared: &manifest::Table, live: &LiveTable) -> Result<()> {
        if live.hides_rows && !self.reading.accepts_hidden_rows {
            return Err(Error::NeedsAdmin(format!(
                "row-level security may hide rows of `{}`, which a plugin would take for absent: \
                 give the host's role BYPASSRLS, or start the hosts with --accept-row-security",
                declared.name
            )));
        }
        Ok(())
    }

    async fn column(
        &mut self,
        table: &manifest::Table,
        declared: &manifest::Column,
        live: &LiveTable,
    ) -> Result<Column> {
        let label = format!("{}.{}", table.name, declared.name);
        let catalogue = self.conn.catalogue();
        let found = find_column(live, &declared.name)?;
        let writes = declared.access.iter().any(|&access| access != Access::Read);
        require!(!(writes && found.generated), "column `{label}` is generated, so it cannot be written");

        let is_deadline =
            self.deadlines().any(|deadline| deadline.table == table.name && deadline.column == declared.name);
        let wanted = match declared.kind {
            Some(kind) => kind,
            None if declared.machine.is_some() => Kind::Text,
            None if is_deadline && found.kind != Kind::Date => Kind::Instant,
            None => found.kind,
        };
        let served = checks::serve(catalogue, found, wanted).ok_or_else(|| {
            invalid!("the plugin takes `{label}` for {wanted} values, but its type is {}", found.sql_type)
        })?;

        let mut sample = Sample::default();
        if catalogue.needs_sample(served.kind) {
            sample = Sample::take(self.conn, &live.name, found).await?;
            if sample.is_empty() {
                self.unsampled.push(sample::has_value(&live.name, found));
            }
        }
        // Some ORMs write numbers into columns that they declare as `DATETIME`.
        let is_numeric = matches!(found.kind, Kind::Integer | Kind::Float | Kind::Decimal) || !sample.is_empty();
        let named =
            self.formats.iter().find(|named| named.table == live.name.to_string() && named.column == found.name);
        let format = match named.map(|named| named.format.clone()) {
            _ if !served.zoneless => None,
            None if is_numeric && sample.texts.is_empty() => {
                return Err(unknown_unit(&table.name, &found.name, &sample));
            }
            named => Some(self.format(&label, named).await?),
        };
        let column = Column {
            label,
            codec: catalogue.codec(served.clone(), format.clone(), &sample.texts),
            live: served,
            format,
            access: declared.access.clone(),
            machine: declared.machine.clone(),
        };
        checks::check_states(&column)?;
        Ok(column)
    }

    /// The named format, or else the default. A database may convert by zone rules of its own, so they are compared
    /// with the host's: if either is out of date, a time may be read too early.
    async fn format(&mut self, label: &str, named: Option<TimeFormat>) -> Result<TimeFormat> {
        let format = named.map_or_else(|| self.default_format(label), Ok)?;
        let database = self.conn.engine().name;
        if let TimeFormat::Local(zone) = &format
            && !self.agreed.contains(zone)
        {
            if let Some(date) = self.conn.catalogue().first_disagreement(self.conn, zone).await? {
                return Err(Error::NeedsAdmin(format!(
                    "`{label}` is in {zone}, whose clocks {database} and this host set differently on {date}: \
                     update the tzdata of whichever is older"
                )));
            }
            self.agreed.push(zone.clone());
        }
        Ok(format)
    }

    /// The format of a column that has none of its own. The host never guesses a zone.
    fn default_format(&self, label: &str) -> Result<TimeFormat> {
        if let Some(stored) = self.formats.iter().find(|named| named.table == time_column::ANY) {
            return Ok(stored.format.clone());
        }
        let zone = self.reading.zone.cloned().or(self.conn.catalogue().default_zone());
        zone.map(TimeFormat::Local).ok_or_else(|| {
            Error::NeedsAdmin(format!(
                "`{label}` is a timestamp without a time zone: say which zone the application writes, \
                 with `tickhost serve --column-zone` or `tickhost time-column set`"
            ))
        })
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
            time_limit: Ord::min(declared.time_limit, self.conn.limits().run_time).duration(),
        })
    }

    async fn parameter(&mut self, label: String, live: LiveColumn) -> Result<Column> {
        let format = if live.zoneless { Some(self.format(&label, None).await?) } else { None };
        let codec = self.conn.catalogue().codec(live.clone(), format.clone(), &[]);
        Ok(Column { label, live, format, codec, access: Vec::new(), machine: None })
    }
}

fn unknown_unit(table: &str, column: &str, sample: &Sample) -> Error {
    let likely = sample.numbers.iter().copied().reduce(f64::max).and_then(|count| {
        let unit = Unit::likely(count);
        let at = Timestamp::from_timestamp_micros((count * unit.micros() as f64) as i64)?;
        Some(format!("{unit}`, if {count} means {at:?}"))
    });
    Error::NeedsAdmin(format!(
        "column `{table}.{column}` holds times as numbers: \
         say their unit with `tickhost time-column set {table} {column} {}",
        likely.as_deref().unwrap_or("UNIT`, which is seconds, milliseconds or microseconds")
    ))
}
