//! Matches a manifest with the live tables and functions, and says what is wrong if they differ.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Func, Query};

use super::{
    Error, Result,
    catalogue::{self, LiveColumn, LiveFunction, LiveTable, Name, quote},
    column::Column,
    schema::{Function, Schema, Table},
    scope::MAIN,
};
use crate::{
    domain::{
        invalid,
        manifest::{self, Access, Manifest},
        require,
        time_format::TimeFormat,
        trigger::Deadline,
        value::Kind,
        zone::Zone,
    },
    store::{
        db::{Conn, Dialect, Row},
        time_column::{self, TimeColumn},
    },
};

/// How many of a SQLite column's values show whether it holds its times as numbers.
const SAMPLE: u64 = 100;

struct Binder<'a> {
    conn: &'a mut Conn,
    manifest: &'a Manifest,
    zone: Option<&'a Zone>,
    formats: Vec<TimeColumn>,
}

impl Schema {
    /// `zone` is that of the zone-less time columns for which no admin has said otherwise.
    pub async fn bind(conn: &mut Conn, manifest: &Manifest, zone: Option<&Zone>) -> Result<Self> {
        let dialect = conn.dialect();
        let (tables, functions) = look_up(conn, manifest).await?;
        let names = (
            tables.into_iter().map(|table| table.name).collect_vec(),
            functions.into_iter().map(|function| function.name).collect_vec(),
        );
        let expression = catalogue::fingerprint(dialect, &names.0, &names.1);
        // Taken before anything is read for good, so that a change in between shows as a change.
        let fingerprint = conn.one(Query::select().expr(expression.clone()).take(), Row::take).await?;

        let (tables, functions) = look_up(conn, manifest).await?;
        let mut binder = Binder { formats: time_column::list(conn).await?, conn, manifest, zone };
        let mut schema =
            Self { dialect, tables: HashMap::new(), functions: HashMap::new(), fingerprint: (expression, fingerprint) };
        for (declared, live) in manifest.tables.iter().zip(tables) {
            schema.tables.insert(declared.name.clone(), binder.table(declared, live).await?);
        }
        for (declared, live) in manifest.functions.iter().zip(functions) {
            schema.functions.insert(declared.name.clone(), binder.function(declared, live)?);
        }
        Ok(schema)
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
    let known = || table.columns.iter().map(|column| &column.name).join(", ");
    let column = table.columns.iter().find(|column| column.name == name);
    Ok(column.ok_or_else(|| invalid!("table `{}` has no column `{name}`; it has {}", table.name.name, known()))?)
}

async fn look_up(conn: &mut Conn, manifest: &Manifest) -> Result<(Vec<LiveTable>, Vec<LiveFunction>)> {
    let (mut tables, mut functions) = (Vec::new(), Vec::new());
    for declared in &manifest.tables {
        let table = find_table(conn, &declared.name).await?;
        need(table.reachable, || {
            format!("USAGE ON SCHEMA {}", quote(table.name.schema.as_deref().unwrap_or_default()))
        })?;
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
        need(function.may_execute, || format!("EXECUTE ON FUNCTION {}", function.name.quoted()))?;
        functions.push(function);
    }
    Ok((tables, functions))
}

fn need(held: bool, privilege: impl FnOnce() -> String) -> Result<()> {
    require!(held, "the host's database role lacks a privilege: GRANT {} TO the role", privilege());
    Ok(())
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
        check_privileges(&table, self.deadlines().any(|deadline| *deadline.locked_table() == table.name))?;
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
        let column = LiveColumn {
            kind,
            zoneless: found.zoneless || kind == Kind::Instant && dialect == Dialect::Sqlite,
            ..found.clone()
        };

        let named =
            self.formats.iter().find(|named| named.table == live.name.to_string() && named.column == column.name);
        let format = match named.map(|named| named.format.clone()) {
            _ if !column.zoneless => None,
            Some(format) => Some(format),
            None if dialect == Dialect::Sqlite && self.holds_numbers(&live.name, found).await? => {
                return Err(Error::UnknownTimeFormat(format!(
                    r#"column `{label}` holds times as numbers: say their unit with PUT /v1/time-columns/{}/{} and {{"format":"milliseconds"}}"#,
                    table.name, column.name
                )));
            }
            None => Some(self.default_format(&label)?),
        };
        Ok(Column {
            label,
            dialect,
            live: column,
            format,
            access: declared.access.clone(),
            machine: declared.machine.clone(),
        })
    }

    /// The host never guesses a zone. SQLite itself reads text without an offset as UTC.
    fn default_format(&self, label: &str) -> Result<TimeFormat> {
        let zone = self.zone.cloned().or((self.conn.dialect() == Dialect::Sqlite).then_some(Zone::UTC));
        zone.map(TimeFormat::Local).ok_or_else(|| {
            Error::UnknownTimeFormat(format!(
                "`{label}` is a timestamp without a time zone: say which zone the application writes, with --column-zone or PUT /v1/time-columns"
            ))
        })
    }

    /// Some ORMs write numbers into columns that they declare as `DATETIME`.
    async fn holds_numbers(&mut self, table: &Name, column: &LiveColumn) -> Result<bool> {
        let value = || Expr::col((MAIN, column.name.clone()));
        let mut sample = Query::select();
        sample
            .expr(Func::cust("typeof").arg(value()))
            .from(table.reference(MAIN))
            .and_where(value().is_not_null())
            .limit(SAMPLE);
        let types = self.conn.all(sample, Row::take::<String>).await?;
        let declared_numeric = matches!(column.kind, Kind::Integer | Kind::Float | Kind::Decimal);
        Ok(!types.iter().any(|stored| stored == "text") && (declared_numeric || !types.is_empty()))
    }

    fn function(&self, declared: &manifest::Function, live: LiveFunction) -> Result<Function> {
        let bind = |live: LiveColumn, label: String| -> Result<Column> {
            let format = live.zoneless.then(|| self.default_format(&label)).transpose()?;
            Ok(Column { label, dialect: Dialect::Postgres, live, format, access: Vec::new(), machine: None })
        };
        let argument = |argument: LiveColumn| {
            let label = format!("{}, argument {}", declared.name, argument.name);
            bind(argument, label)
        };
        let result = if live.returns_rows { LiveColumn { kind: Kind::Json, ..live.result } } else { live.result };
        Ok(Function {
            name: live.name,
            arguments: live.arguments.into_iter().map(argument).try_collect()?,
            result: bind(result, format!("{}, result", declared.name))?,
            returns_rows: live.returns_rows,
            time_limit: declared.time_limit.duration(),
        })
    }
}

/// The kind by which to treat a column that holds `live` values, if it can serve a plugin that wants these.
fn serves(live: Kind, wanted: Kind, dialect: Dialect) -> Option<Kind> {
    use Kind::{Boolean, Date, Decimal, Float, Instant, Integer, Json, Text, Untyped, Uuid};
    match (live, wanted, dialect) {
        _ if live == wanted => Some(live),
        // SQLite has few types of its own, so the plugin's word counts.
        (Untyped, ..) | (Text, Uuid | Json | Date | Instant, Dialect::Sqlite) => Some(wanted),
        (Integer, Boolean, Dialect::Sqlite) | (Integer | Float | Decimal, Instant, Dialect::Sqlite) => Some(wanted),
        (Integer, Decimal, _) | (Decimal, Integer, _) | (Uuid | Json, Text, _) | (Text, Uuid | Json, _) => Some(live),
        _ => None,
    }
}

fn check_shape(table: &Table) -> Result<()> {
    let (name, live) = (&table.name, &table.live);
    let writes = [Access::Insert, Access::Update, Access::Delete].into_iter().any(|access| table.allow(access).is_ok());
    require!(!(live.is_view && writes), "`{name}` is a view, so it can only be read");

    let key: BTreeSet<_> = table.key.iter().collect();
    let unique = live.indexes.iter().any(|index| index.unique && index.columns.iter().collect::<BTreeSet<_>>() == key);
    require!(
        key.is_empty() || unique || live.is_view,
        "table `{name}` has no primary key or unique index on ({})",
        table.key.join(", ")
    );

    let unfilled =
        live.columns.iter().find(|column| column.required && table.column(&column.name, Access::Insert).is_err());
    if let Some(column) = unfilled.filter(|_| table.allow(Access::Insert).is_ok() && !live.fills_rows) {
        return Err(invalid!(
            "the plugin's inserts leave out `{name}.{}`, which cannot be null and has no default",
            column.name
        )
        .into());
    }
    Ok(())
}

/// `watched` says that a deadline locks the table's rows.
fn check_privileges(table: &Table, watched: bool) -> Result<()> {
    let quoted = table.live.name.quoted();
    for (access, privilege) in [(Access::Read, "SELECT"), (Access::Insert, "INSERT"), (Access::Update, "UPDATE")] {
        let lacking = table
            .columns
            .iter()
            .filter(|column| column.access.contains(&access) && !column.live.privileges.contains(&access));
        let lacking = lacking.map(|column| quote(&column.live.name)).join(", ");
        need(lacking.is_empty(), || format!("{privilege} ({lacking}) ON {quoted}"))?;
    }
    need(!table.deletable || table.live.may_delete, || format!("DELETE ON {quoted}"))?;
    // PostgreSQL lets a role lock rows only if it may update one of their columns.
    let may_lock = table.live.columns.iter().any(|column| column.privileges.contains(&Access::Update));
    need(may_lock || !(watched || table.deletable), || {
        format!("UPDATE ({}) ON {quoted}", table.key.iter().map(|key| quote(key)).join(", "))
    })
}
