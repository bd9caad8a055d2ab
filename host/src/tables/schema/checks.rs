//! Whether a live table can serve what a plugin declares of it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Schema, column::Column};
use crate::{
    db::{
        Catalogue, Conn, Syntax,
        catalogue::{Index, LiveColumn, LiveTable},
    },
    domain::{
        data::{
            filter::Filter,
            value::{Kind, Value},
        },
        invalid,
        plugin::{manifest, manifest::Access},
        require,
        trigger::Deadline,
    },
    tables::{Error, Result},
};

/// The column as the host treats it, if it can serve a plugin that wants this kind of values.
pub fn serve(catalogue: &dyn Catalogue, live: &LiveColumn, wanted: Kind) -> Option<LiveColumn> {
    use Kind::{Decimal, Integer, Json, Text, Uuid};

    if live.kind == wanted {
        return Some(live.clone());
    }
    let converts = matches!(
        (live.kind, wanted),
        (Integer, Decimal) | (Decimal, Integer) | (Uuid | Json, Text) | (Text, Uuid | Json)
    );
    catalogue.reinterpret(live, wanted).or_else(|| converts.then(|| live.clone()))
}

pub fn check_writable(declared: &manifest::Table, live: &LiveTable) -> Result<()> {
    let writes = [Access::Insert, Access::Update, Access::Delete].into_iter().any(|access| declared.allows(access));
    require!(!(live.is_view && writes), "`{}` is a view, so it can only be read", declared.name);
    Ok(())
}

pub fn check_transactional(declared: &manifest::Table, live: &LiveTable) -> Result<()> {
    require!(
        live.is_transactional,
        "table `{}` would ignore a rollback: give it an engine that has transactions",
        declared.name
    );
    Ok(())
}

pub fn check_key(declared: &manifest::Table, live: &LiveTable) -> Result<()> {
    let key: BTreeSet<_> = declared.key.iter().collect();
    let unique = live.indexes.iter().any(|index| index.unique && index.columns.iter().collect::<BTreeSet<_>>() == key);
    require!(
        key.is_empty() || unique || live.is_view,
        "table `{}` has no primary key or unique index on ({})",
        declared.name,
        declared.key.join(", ")
    );
    Ok(())
}

pub fn check_states(column: &Column) -> Result<()> {
    let Some(machine) = &column.machine else { return Ok(()) };
    for state in machine.edges.iter().flat_map(|(source, target)| [source, target]).chain(&machine.initial) {
        column.fit_to_store(Value::Text(state.clone()))?;
    }
    Ok(())
}

pub fn check_inserts(declared: &manifest::Table, live: &LiveTable) -> Result<()> {
    let is_unfilled = |column: &&LiveColumn| column.required && !declared.allows_on(&column.name, Access::Insert);
    match live.columns.iter().find(is_unfilled) {
        Some(column) if declared.allows(Access::Insert) && !live.fills_rows => {
            let label = format!("{}.{}", declared.name, column.name);
            Err(invalid!("the plugin's inserts leave out `{label}`, which cannot be null and has no default").into())
        }
        _ => Ok(()),
    }
}

/// What the host's role must be granted to use a table at all. `watched` says that a deadline locks its rows.
pub fn missing_privileges(
    syntax: &dyn Syntax,
    declared: &manifest::Table,
    live: &LiveTable,
    watched: bool,
) -> Vec<String> {
    let quoted = live.name.quoted_for(syntax);
    let mut missing = Vec::new();
    for (access, privilege) in [(Access::Read, "SELECT"), (Access::Insert, "INSERT"), (Access::Update, "UPDATE")] {
        let lacks = |column: &&manifest::Column| match live.columns.iter().find(|live| live.name == column.name) {
            Some(live) => !live.privileges.contains(&access),
            None => live.hides_columns,
        };
        let needed = declared.columns.iter().filter(|column| column.access.contains(&access));
        missing.extend(on_columns(syntax, privilege, needed.filter(lacks), live));
    }
    for (column, sequence) in &live.barred_sequences {
        let takes_default = declared.allows(Access::Insert) && !declared.allows_on(column, Access::Insert);
        if takes_default {
            missing.push(format!("USAGE ON SEQUENCE {sequence}"));
        }
    }
    if declared.delete && !live.may_delete {
        missing.push(format!("DELETE ON {quoted}"));
    }
    // A role may lock rows only if it may update one of their columns.
    let may_lock = live.columns.iter().any(|column| column.privileges.contains(&Access::Update));
    if (watched || declared.delete) && !may_lock && !declared.allows(Access::Update) {
        let any = syntax.quote(declared.key.first().unwrap_or(&declared.columns[0].name));
        missing.push(format!("UPDATE ({any}) /* or any column, to lock rows */ ON {quoted}"));
    }
    missing
}

/// What only some operations need beside [`missing_privileges`]. An increase and an upsert count as reads
/// of their columns, and a value's cast as a use of its type's schema.
pub fn missing_for_some(syntax: &dyn Syntax, declared: &manifest::Table, live: &LiveTable) -> Vec<String> {
    let is_read_by_write = |column: &&manifest::Column| {
        let has = |access| column.access.contains(&access);
        let (kind, is_granted) = match live.columns.iter().find(|live| live.name == column.name) {
            Some(live) => (Some(live.kind), live.privileges.contains(&Access::Read)),
            None => (column.kind, !live.hides_columns),
        };
        let is_reread = has(Access::Update) && (kind.is_none_or(Kind::is_number) || has(Access::Insert));
        is_reread && !has(Access::Read) && !is_granted
    };
    let schemas = paired(declared, live).filter_map(|(_, live)| live.barred_schema.as_ref());
    let reread = declared.columns.iter().filter(is_read_by_write);
    let reads = on_columns(syntax, "SELECT", reread, live);
    schemas.map(|schema| format!("USAGE ON SCHEMA {schema}")).chain(reads).collect()
}

/// The declared columns that the table has.
fn paired<'a>(
    declared: &'a manifest::Table,
    live: &'a LiveTable,
) -> impl Iterator<Item = (&'a manifest::Column, &'a LiveColumn)> {
    declared.columns.iter().filter_map(|column| {
        let found = live.columns.iter().find(|live| live.name == column.name)?;
        Some((column, found))
    })
}

fn on_columns<'a>(
    syntax: &dyn Syntax,
    privilege: &str,
    columns: impl Iterator<Item = &'a manifest::Column>,
    table: &LiveTable,
) -> Option<String> {
    let names = columns.map(|column| syntax.quote(&column.name)).join(", ");
    (!names.is_empty()).then(|| format!("{privilege} ({names}) ON {}", table.name.quoted_for(syntax)))
}

/// Fails if any privileges are missing, with the statements that grant them.
pub async fn need(conn: &mut Conn, missing: &[String]) -> Result<()> {
    if missing.is_empty() {
        return Ok(());
    }
    let role = conn.catalogue().role(conn).await?;
    Err(Error::Unprivileged { role, missing: missing.to_vec() })
}

impl Schema {
    /// The statement that creates the index that every look at a deadline needs, if there is none.
    pub fn missing_index(&self, deadline: &Deadline) -> Option<String> {
        let table = &self.tables.get(&deadline.table)?.as_ref().ok()?.live;
        let column = &deadline.column;
        let pinned = deadline.filter.pinned();
        let serves = |index: &Index| {
            if matches!(deadline.filter, Filter::Sql(_)) {
                return index.columns.contains(column);
            }
            let is_pinned = |name: &&String| pinned.iter().any(|(pinned, _)| pinned == *name);
            // A partial index must name each text that the filter asks of a column in its condition.
            let mut conditioned = pinned.iter().filter(|(name, _)| index.predicate.contains(name)).peekable();
            let is_named = |value: &Value| match value {
                Value::Text(text) => index.predicate.contains(&format!("'{text}'")),
                _ => true,
            };
            let has_the_rows = index.predicate.is_empty()
                || index.predicate.contains(column)
                || conditioned.peek().is_some() && conditioned.all(|(_, values)| values.iter().all(is_named));
            let first_unpinned = index.columns.iter().find(|name| !is_pinned(name));
            has_the_rows && first_unpinned == Some(column)
        };
        let indexed = table.is_view || table.indexes.iter().any(serves);
        let name = self.syntax.quote(&format!("{}_{column}_idx", table.name.name));
        let (table, column) = (table.name.quoted_for(self.syntax), self.syntax.quote(column));
        (!indexed).then(|| format!("CREATE INDEX {name} ON {table} ({column})"))
    }
}
