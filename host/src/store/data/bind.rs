//! Matches a manifest with the live tables and functions, and says what is wrong if they differ.

use std::collections::HashMap;

use itertools::Itertools;
use sea_query::{Expr, Query};

use super::{
    Error, Result,
    catalogue::{self, LiveColumn, LiveFunction, LiveTable, quote},
    checks::{check_shape, missing_privileges, need, serves},
    column::Column,
    deadline::Watch,
    sample::{self, Sample},
    schema::{Function, Schema, Table},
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
        db::{Conn, Dialect, Row},
        time_column::{self, TimeColumn},
    },
};

struct Binder<'a> {
    conn: &'a mut Conn,
    manifest: &'a Manifest,
    zone: Option<&'a Zone>,
    formats: Vec<TimeColumn>,
    /// See [`Schema::has_more_to_learn`].
    unsampled: Vec<Expr>,
    /// The zones for which PostgreSQL is known to have the host's rules.
    agreed: Vec<Zone>,
    /// The privileges that the host's role lacks.
    missing: Vec<String>,
}

impl Schema {
    /// `zone` is that of the zone-less time columns for which no admin has said otherwise.
    pub async fn bind(conn: &mut Conn, manifest: &Manifest, zone: Option<&Zone>) -> Result<Self> {
        let (dialect, limits) = (conn.dialect(), conn.limits());
        let (tables, functions) = look_up(conn, manifest).await?;
        let names = (
            tables.into_iter().map(|table| table.name).collect_vec(),
            functions.into_iter().map(|function| function.name).collect_vec(),
        );
        let expression = catalogue::fingerprint(dialect, &names.0, &names.1);
        // Taken before anything is read for good, so that a change in between shows as a change.
        let fingerprint = conn.one(Query::select().expr(expression.clone()).take(), Row::take).await?;

        let (tables, functions) = look_up(conn, manifest).await?;
        let mut binder = Binder {
            formats: time_column::list(conn).await?,
            conn,
            manifest,
            zone,
            unsampled: Vec::new(),
            agreed: Vec::new(),
            missing: Vec::new(),
        };
        let mut schema = Self {
            dialect,
            limits,
            tables: HashMap::new(),
            functions: HashMap::new(),
            fingerprint: (expression, fingerprint),
            unsampled: Vec::new(),
        };
        for (declared, live) in manifest.tables.iter().zip(tables) {
            schema.tables.insert(declared.name.clone(), binder.table(declared, live).await?);
        }
        for (declared, live) in manifest.functions.iter().zip(functions) {
            schema.functions.insert(declared.name.clone(), binder.function(declared, live).await?);
        }
        schema.unsampled = binder.unsampled;
        need(binder.conn, binder.missing).await?;
        schema.try_deadlines(conn, manifest).await?;
        Ok(schema)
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
            match tried.await {
                Err(Error::Database(error)) if error.is_transient() => return Err(error.into()),
                tried => tried.map_err(|error| invalid!("trigger `{}`: {error}", trigger.name))?,
            };
        }
        Ok(())
    }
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

async fn find_table(conn: &mut Conn, name: &str) -> Result<LiveTable> {
    Ok(catalogue::table(conn, name).await?.ok_or_else(|| invalid!("the application has no table `{name}`"))?)
}

fn find_column<'a>(table: &'a LiveTable, name: &str) -> Result<&'a LiveColumn> {
    let column = table.columns.iter().find(|column| column.name == name);
    // It lists none, because they may not be granted.
    Ok(column.ok_or_else(|| invalid!("table `{}` has no column `{name}`; case counts", table.name.name))?)
}

async fn look_up(conn: &mut Conn, manifest: &Manifest) -> Result<(Vec<LiveTable>, Vec<LiveFunction>)> {
    let (mut tables, mut functions) = (Vec::new(), Vec::new());
    for declared in &manifest.tables {
        let table = find_table(conn, &declared.name).await?;
        let schema = quote(table.name.schema.as_deref().unwrap_or_default());
        need(conn, (!table.reachable).then(|| format!("USAGE ON SCHEMA {schema}"))).await?;
        tables.push(table);
    }
    for manifest::Function { name, .. } in &manifest.functions {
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
        need(conn, (!function.may_execute).then(|| format!("EXECUTE ON FUNCTION {}", function.name.quoted()))).await?;
        functions.push(function);
    }
    Ok((tables, functions))
}

impl Binder<'_> {
    fn deadlines(&self) -> impl Iterator<Item = &Deadline> {
        self.manifest.triggers.iter().filter_map(|trigger| trigger.source.deadline())
    }

    async fn table(&mut self, declared: &manifest::Table, live: LiveTable) -> Result<Table> {
        let mut columns = Vec::new();
        for column in &declared.columns {
            columns.push(self.column(declared, column, &live).await?);
        }
        let table =
            Table { name: declared.name.clone(), key: declared.key.clone(), deletable: declared.delete, live, columns };
        check_shape(&table)?;
        let is_watched = self.deadlines().any(|deadline| *deadline.locked_table() == table.name);
        self.missing.extend(missing_privileges(&table, is_watched));
        Ok(table)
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
        let zone = self.zone.cloned().or((self.conn.dialect() == Dialect::Sqlite).then_some(Zone::UTC));
        zone.map(TimeFormat::Local).ok_or_else(|| {
            Error::NeedsAdmin(format!(
                "`{label}` is a timestamp without a time zone: say which zone the application writes, with `tickhost serve --column-zone` or `tickhost time-column set`"
            ))
        })
    }

    async fn function(&mut self, declared: &manifest::Function, live: LiveFunction) -> Result<Function> {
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
