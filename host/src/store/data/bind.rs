//! Matches a manifest with the live tables and functions, and says what is wrong if they differ.

use std::collections::HashMap;

use sea_query::Expr;
use tokio::time::Instant;

use super::{
    Error, Result,
    catalogue::{self, LiveColumn, LiveFunction, LiveTable, quote},
    checks::{self, need, serves},
    column::Column,
    deadline::Watch,
    sample::{self, Sample},
    schema::{self, Function, Part, Schema, Table},
};
use crate::{
    domain::{
        id::TriggerId,
        invalid,
        manifest::{self, Access, Manifest},
        require,
        time::Timestamp,
        time_format::{TimeFormat, Unit},
        trigger::Deadline,
        value::Kind,
        zone::Zone,
    },
    store::{
        db::{self, Conn, Dialect},
        time_column::{self, TimeColumn},
    },
};

/// What an admin has said about reading all tables.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// That of the zone-less time columns which have no format of their own.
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
    /// The zones for which PostgreSQL is known to have the host's rules.
    agreed: Vec<Zone>,
    problems: Vec<Error>,
    missing: Vec<String>,
}

impl Schema {
    /// A table, column or function that is not as the manifest declares it is no error here. It is among
    /// the schema's problems, and keeps only what uses it waiting.
    pub async fn bind(conn: &mut Conn, manifest: &Manifest, reading: Reading<'_>) -> db::Result<Self> {
        let (dialect, limits) = (conn.dialect(), conn.limits());
        let expression = fingerprint(conn, manifest).await?;
        // Taken before anything is read for good, so that a change in between shows as a change.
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
        let (mut tables, mut functions) = (HashMap::new(), HashMap::new());
        for declared in &manifest.tables {
            let table = binder.table(declared).await;
            tables.insert(declared.name.clone(), binder.note(table)?);
        }
        for declared in &manifest.functions {
            let function = binder.function(declared).await;
            functions.insert(declared.name.clone(), binder.note(function)?);
        }
        let Binder { unsampled, problems, missing, .. } = binder;
        let (fingerprint, bound_at) = ((expression, fingerprint), Instant::now());
        Ok(Self { dialect, limits, tables, functions, problems, missing, bound_at, fingerprint, unsampled })
    }

    /// All that would keep some operation of the plugin's from working. What the plugin's team can mend comes first.
    pub async fn faults(&self, conn: &mut Conn, manifest: &Manifest) -> db::Result<Vec<Error>> {
        let mut faults = self.problems.clone();
        // One message has the statements for all tables.
        faults.retain(|fault| !matches!(fault, Error::Unprivileged { .. }));
        faults.extend(unless_transient(need(conn, &self.missing).await)?.err());
        if faults.is_empty() {
            faults.extend(unless_transient(self.try_deadlines(conn, manifest).await)?.err());
        }
        faults.sort_by_key(|fault| matches!(fault, Error::NeedsAdmin(_)));
        Ok(faults)
    }

    /// Only the database knows whether it accepts a filter.
    async fn try_deadlines(&self, conn: &mut Conn, manifest: &Manifest) -> Result<()> {
        for trigger in &manifest.triggers {
            let Some(deadline) = trigger.source.deadline() else { continue };
            let tried = async {
                Watch::new(self, deadline, &trigger.settings, Timestamp::UNIX_EPOCH)?
                    .due(conn, TriggerId(0), None, &[], 0)
                    .await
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
    let (mut tables, mut functions) = (Vec::new(), Vec::new());
    for declared in &manifest.tables {
        tables.extend(unless_transient(reach_table(conn, &declared.name).await)?.map(|table| table.name));
    }
    for declared in &manifest.functions {
        functions.extend(unless_transient(reach_function(conn, &declared.name).await)?.map(|function| function.name));
    }
    Ok(catalogue::fingerprint(conn.dialect(), &tables, &functions))
}

/// The full name of a table that has this column, which must be able to hold times in this format.
pub async fn find_time_column(conn: &mut Conn, table: &str, column: &str, format: &TimeFormat) -> Result<String> {
    let live = find_table(conn, table).await?;
    let column = find_column(&live, column)?;
    let fits = conn.dialect() == Dialect::Sqlite || column.zoneless && matches!(format, TimeFormat::Local(_));
    require!(
        fits,
        "on PostgreSQL only a `timestamp` column takes a format, and that is a zone; `{}` is {}",
        column.name,
        column.sql_type
    );
    Ok(live.name.to_string())
}

/// A table's name with its schema, if the application has such a table.
pub async fn full_name(conn: &mut Conn, table: &str) -> db::Result<Option<String>> {
    Ok(catalogue::table(conn, table).await?.map(|live| live.name.to_string()))
}

async fn find_table(conn: &mut Conn, name: &str) -> Result<LiveTable> {
    Ok(catalogue::table(conn, name).await?.ok_or_else(|| invalid!("the application has no table `{name}`"))?)
}

fn find_column<'a>(table: &'a LiveTable, name: &str) -> Result<&'a LiveColumn> {
    let column = table.columns.iter().find(|column| column.name == name);
    // It lists none, because they may not be granted.
    Ok(column.ok_or_else(|| invalid!("table `{}` has no column `{name}`; case counts", table.name.name))?)
}

async fn reach_table(conn: &mut Conn, name: &str) -> Result<LiveTable> {
    let table = find_table(conn, name).await?;
    if !table.reachable {
        need(conn, &[format!("USAGE ON SCHEMA {}", quote(table.name.schema.as_deref().unwrap_or_default()))]).await?;
    }
    Ok(table)
}

async fn reach_function(conn: &mut Conn, name: &str) -> Result<LiveFunction> {
    require!(
        conn.dialect() == Dialect::Postgres,
        "the plugin calls function `{name}`, and SQLite has no stored functions"
    );
    let found = catalogue::functions(conn, name).await?;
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
        let live = reach_table(self.conn, &declared.name).await?;
        let (mut columns, mut checked) = (Vec::new(), Vec::new());
        for column in &declared.columns {
            let bound = self.column(declared, column, &live).await;
            checked.push((Part::Column(column.name.clone()), bound.map(|column| columns.push(column))));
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
            obstacles.extend(self.note(result)?.err().map(|problem| (part, problem.to_string())));
        }
        self.missing.extend(checks::missing_for_some(declared, &live));
        let manifest::Table { name, key, delete, .. } = declared.clone();
        Ok(Table { name, key, deletable: delete, live, columns, obstacles })
    }

    async fn check_privileges(&mut self, declared: &manifest::Table, live: &LiveTable) -> Result<()> {
        let is_watched = self.deadlines().any(|deadline| *deadline.locked_table() == declared.name);
        need(self.conn, &checks::missing_privileges(declared, live, is_watched)).await
    }

    fn check_hidden_rows(&self, declared: &manifest::Table, live: &LiveTable) -> Result<()> {
        if live.hides_rows && !self.reading.accepts_hidden_rows {
            return Err(Error::NeedsAdmin(format!(
                "row-level security may hide rows of `{}`, which a plugin would take for absent: give the host's role BYPASSRLS, or start the hosts with --accept-row-security",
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
        let (label, dialect) = (format!("{}.{}", table.name, declared.name), self.conn.dialect());
        let found = find_column(live, &declared.name)?;
        let writes = declared.access.iter().any(|&access| access != Access::Read);
        require!(!(writes && found.generated), "column `{label}` is generated, so it cannot be written");

        let is_deadline =
            self.deadlines().any(|deadline| deadline.table == table.name && deadline.column == declared.name);
        let wanted = declared
            .kind
            .or(declared.machine.as_ref().map(|_| Kind::Text))
            .or((is_deadline && found.kind != Kind::Date).then_some(Kind::Instant));
        let kind = wanted.map_or(Some(found.kind), |wanted| serves(found.kind, wanted, dialect));
        let kind = kind.ok_or_else(|| {
            invalid!(
                "the plugin takes `{label}` for {} values, but its type is {}",
                wanted.unwrap_or(found.kind),
                found.sql_type
            )
        })?;
        let zoneless = found.zoneless || kind == Kind::Instant && dialect == Dialect::Sqlite;
        let mut column = Column::new(label, dialect, LiveColumn { kind, zoneless, ..found.clone() });
        (column.access, column.machine) = (declared.access.clone(), declared.machine.clone());

        let mut sample = Sample::default();
        if dialect == Dialect::Sqlite && matches!(kind, Kind::Instant | Kind::Uuid) {
            sample = Sample::take(self.conn, &live.name, &column).await?;
            self.unsampled.extend(sample.is_empty().then(|| sample::has_value(&live.name, &column)));
        }
        // Some ORMs write numbers into columns that they declare as `DATETIME`.
        let is_numeric = matches!(found.kind, Kind::Integer | Kind::Float | Kind::Decimal) || !sample.is_empty();
        let named =
            self.formats.iter().find(|named| named.table == live.name.to_string() && named.column == found.name);
        column.format = match named.map(|named| named.format.clone()) {
            _ if !zoneless => None,
            None if is_numeric && sample.texts.is_empty() => {
                return Err(unknown_unit(&table.name, &found.name, &sample));
            }
            named => Some(self.format(&column.label, named).await?),
        };
        sample.teach(&mut column);
        checks::check_states(&column)?;
        Ok(column)
    }

    /// PostgreSQL converts by rules of its own. If either's are out of date, a time may be read too early.
    async fn format(&mut self, label: &str, named: Option<TimeFormat>) -> Result<TimeFormat> {
        let format = named.map_or_else(|| self.default_format(label), Ok)?;
        if let (TimeFormat::Local(zone), Dialect::Postgres) = (&format, self.conn.dialect())
            && !self.agreed.contains(zone)
        {
            if let Some(date) = catalogue::first_disagreement(self.conn, zone).await? {
                return Err(Error::NeedsAdmin(format!(
                    "`{label}` is in {zone}, whose clocks PostgreSQL and this host set differently on {date}: update the tzdata of whichever is older"
                )));
            }
            self.agreed.push(zone.clone());
        }
        Ok(format)
    }

    /// The host never guesses a zone. SQLite itself reads text without an offset as UTC.
    fn default_format(&self, label: &str) -> Result<TimeFormat> {
        if let Some(stored) = self.formats.iter().find(|named| named.table == time_column::ANY) {
            return Ok(stored.format.clone());
        }
        let zone = self.reading.zone.cloned().or((self.conn.dialect() == Dialect::Sqlite).then_some(Zone::UTC));
        zone.map(TimeFormat::Local).ok_or_else(|| {
            Error::NeedsAdmin(format!(
                "`{label}` is a timestamp without a time zone: say which zone the application writes, with `tickhost serve --column-zone` or `tickhost time-column set`"
            ))
        })
    }

    async fn function(&mut self, declared: &manifest::Function) -> Result<Function> {
        let live = reach_function(self.conn, &declared.name).await?;
        let mut arguments = Vec::new();
        for argument in live.arguments {
            arguments.push(self.parameter(format!("{}, argument {}", declared.name, argument.name), argument).await?);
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
        Ok(Column { format, ..Column::new(label, Dialect::Postgres, live) })
    }
}

fn unknown_unit(table: &str, column: &str, sample: &Sample) -> Error {
    let likely = sample.numbers.iter().copied().reduce(f64::max).and_then(|count| {
        let unit = Unit::likely(count);
        let at = Timestamp::from_timestamp_micros((count * unit.micros() as f64) as i64)?;
        Some(format!("{unit}`, if {count} means {at:?}"))
    });
    Error::NeedsAdmin(format!(
        "column `{table}.{column}` holds times as numbers: say their unit with `tickhost time-column set {table} {column} {}",
        likely.as_deref().unwrap_or("UNIT`, which is seconds, milliseconds or microseconds")
    ))
}
