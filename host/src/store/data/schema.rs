//! A manifest's tables, matched with the live ones.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use sea_query::{IntoTableRef, TableRef};

use super::{
    Error, Result,
    catalogue::{self, LiveColumn, LiveTable},
    column::Column,
};
use crate::{
    domain::{
        invalid,
        manifest::{self, Access, Manifest},
        require,
        time_format::TimeFormat,
        trigger::Source,
        value::Kind,
        zone::Zone,
    },
    store::db::{self, Conn, Dialect},
};

/// What an admin has said about time columns that do not say it themselves.
#[derive(Debug, Clone, Default)]
pub struct TimeFormats {
    pub zone: Option<Zone>,
}

#[derive(Debug)]
pub struct Schema {
    pub(super) dialect: Dialect,
    tables: HashMap<String, Table>,
    quoted_names: Vec<String>,
    fingerprint: String,
}

#[derive(Debug)]
pub(super) struct Table {
    /// As the manifest spells it.
    pub name: String,
    pub live: LiveTable,
    key: Vec<String>,
    columns: Vec<Column>,
}

impl Schema {
    /// Checks that everything the manifest declares exists, and learns its types.
    pub async fn bind(conn: &mut Conn, manifest: &Manifest, formats: &TimeFormats) -> Result<Self> {
        let dialect = conn.dialect();
        let quoted_names: Vec<_> = describe_all(conn, manifest).await?.iter().map(LiveTable::quoted_name).collect();
        // Taken before the types are read, so that a change in between shows as a change.
        let fingerprint = catalogue::fingerprint(conn, &quoted_names).await?;
        let mut tables = HashMap::new();
        for (declared, live) in manifest.tables.iter().zip(describe_all(conn, manifest).await?) {
            let bind = |column| bind_column(dialect, manifest, declared, column, &live, formats);
            let columns = declared.columns.iter().map(bind).try_collect()?;
            let table = Table { name: declared.name.clone(), key: declared.key.clone(), live, columns };
            table.check_key()?;
            tables.insert(declared.name.clone(), table);
        }
        Ok(Self { dialect, tables, quoted_names, fingerprint })
    }

    /// Whether the tables are still as they were bound. A transaction that has used a table keeps
    /// it from changing, so the answer at its end holds for all that it did.
    pub async fn is_current(&self, conn: &mut Conn) -> db::Result<bool> {
        Ok(self.tables.is_empty() || catalogue::fingerprint(conn, &self.quoted_names).await? == self.fingerprint)
    }

    pub(super) fn table(&self, name: &str) -> Result<&Table> {
        self.tables.get(name).ok_or_else(|| Error::Denied(format!("the manifest does not declare table `{name}`")))
    }
}

async fn describe_all(conn: &mut Conn, manifest: &Manifest) -> Result<Vec<LiveTable>> {
    let mut tables = Vec::new();
    for manifest::Table { name, .. } in &manifest.tables {
        let live = catalogue::describe(conn, name).await?;
        tables.push(live.ok_or_else(|| invalid!("the application has no table `{name}`"))?);
    }
    Ok(tables)
}

fn bind_column(
    dialect: Dialect,
    manifest: &Manifest,
    table: &manifest::Table,
    declared: &manifest::Column,
    live: &LiveTable,
    formats: &TimeFormats,
) -> Result<Column> {
    let label = format!("{}.{}", table.name, declared.name);
    let mut column: LiveColumn =
        live.columns.iter().find(|column| column.name == declared.name).cloned().ok_or_else(|| {
            let known = live.columns.iter().map(|column| &column.name).join(", ");
            invalid!("table `{}` has no column `{}`; it has {known}", table.name, declared.name)
        })?;
    let writes = declared.access.iter().any(|&access| access != Access::Read);
    require!(!(writes && column.generated), "column `{label}` is generated, so it cannot be written");
    require!(
        declared.machine.is_none() || column.kind == Kind::Text,
        "column `{label}` needs text or an enum for its state machine"
    );

    let is_deadline = manifest.triggers.iter().any(|trigger| {
        matches!(&trigger.source, Source::Deadline(deadline) if deadline.table == table.name && deadline.column == declared.name)
    });
    let numeric = matches!(column.kind, Kind::Integer | Kind::Float | Kind::Decimal);
    if (declared.instant || is_deadline) && column.kind != Kind::Instant {
        let can_hold = dialect == Dialect::Sqlite && (numeric || matches!(column.kind, Kind::Text | Kind::Untyped));
        require!(can_hold, "column `{label}` must hold instants, but its type is {}", column.sql_type);
        column = LiveColumn { kind: Kind::Instant, zoneless: true, size: None, ..column };
    }
    let format = match (dialect, &formats.zone) {
        _ if !column.zoneless => None,
        _ if numeric => return Err(invalid!("column `{label}` holds times as numbers, whose unit is not known").into()),
        (_, Some(zone)) => Some(TimeFormat::Local(zone.clone())),
        (Dialect::Sqlite, None) => Some(TimeFormat::Local(Zone::UTC)),
        (Dialect::Postgres, None) => {
            return Err(Error::UnknownTimeFormat(format!(
                "column `{label}` is a timestamp without a time zone: start the host with --column-zone to say which zone the application writes"
            )));
        }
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

impl LiveTable {
    pub fn quoted_name(&self) -> String {
        self.schema.iter().chain([&self.name]).map(|part| quote(part)).join(".")
    }
}

pub(super) fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

impl Table {
    pub fn reference(&self, alias: &str) -> TableRef {
        let name = self.live.name.clone();
        let table = match self.live.schema.clone() {
            Some(schema) => (schema, name).into_table_ref(),
            None => name.into_table_ref(),
        };
        table.alias(alias.to_owned())
    }

    pub fn column(&self, name: &str, access: Access) -> Result<&Column> {
        let column = self.columns.iter().find(|column| column.live.name == name && column.access.contains(&access));
        column.ok_or_else(|| {
            Error::Denied(format!("the manifest does not declare {access} access to `{}.{name}`", self.name))
        })
    }

    pub fn readable(&self, names: &[String]) -> Result<Vec<&Column>> {
        names.iter().map(|name| self.column(name, Access::Read)).collect()
    }

    pub fn key(&self) -> Result<Vec<&Column>> {
        require!(!self.key.is_empty(), "the manifest declares no key for table `{}`", self.name);
        self.readable(&self.key)
    }

    /// Checks for some access to any column, for operations that name none.
    pub fn allow(&self, access: Access) -> Result<()> {
        let allowed = self.columns.iter().any(|column| column.access.contains(&access));
        allowed.then_some(()).ok_or_else(|| {
            Error::Denied(format!("the manifest does not declare {access} access to table `{}`", self.name))
        })
    }

    fn check_key(&self) -> Result<()> {
        let key: BTreeSet<_> = self.key.iter().collect();
        let unique =
            self.live.indexes.iter().any(|index| index.unique && index.columns.iter().collect::<BTreeSet<_>>() == key);
        require!(
            key.is_empty() || unique,
            "table `{}` has no primary key or unique index on ({})",
            self.name,
            self.key.join(", ")
        );
        Ok(())
    }
}
