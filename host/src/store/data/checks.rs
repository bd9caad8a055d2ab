//! Whether a live table can serve what a plugin declares of it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Result, catalogue::quote, schema::Table};
use crate::{
    domain::{
        invalid,
        manifest::Access,
        require,
        value::{Kind, Value},
    },
    store::db::{Conn, Dialect, Row, sql},
};

/// The kind by which to treat a column that holds `live` values, if it can serve a plugin that wants these.
pub fn serves(live: Kind, wanted: Kind, dialect: Dialect) -> Option<Kind> {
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

pub fn check_shape(table: &Table) -> Result<()> {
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

    for (column, machine) in table.columns.iter().filter_map(|column| Some((column, column.machine.as_ref()?))) {
        for state in machine.edges.iter().flat_map(|(source, target)| [source, target]).chain(&machine.initial) {
            column.fit_to_store(Value::Text(state.clone()))?;
        }
    }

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

/// What the host's role must be granted. `watched` says that a deadline locks the table's rows.
pub fn missing_privileges(table: &Table, watched: bool) -> Vec<String> {
    let (quoted, mut missing) = (table.live.name.quoted(), Vec::new());
    for (access, privilege) in [(Access::Read, "SELECT"), (Access::Insert, "INSERT"), (Access::Update, "UPDATE")] {
        let lacking = table
            .columns
            .iter()
            .filter(|column| column.access.contains(&access) && !column.live.privileges.contains(&access));
        let lacking = lacking.map(|column| quote(&column.live.name)).join(", ");
        missing.extend((!lacking.is_empty()).then(|| format!("{privilege} ({lacking}) ON {quoted}")));
    }
    for (column, sequence) in &table.live.barred_sequences {
        let takes_default = table.allow(Access::Insert).is_ok() && table.column(column, Access::Insert).is_err();
        missing.extend(takes_default.then(|| format!("USAGE ON SEQUENCE {sequence}")));
    }
    missing.extend((table.deletable && !table.live.may_delete).then(|| format!("DELETE ON {quoted}")));
    // PostgreSQL lets a role lock rows only if it may update one of their columns.
    let may_lock = table.live.columns.iter().any(|column| column.privileges.contains(&Access::Update));
    if (watched || table.deletable) && !may_lock && table.allow(Access::Update).is_err() {
        let key = table.key.iter().map(|key| quote(key)).join(", ");
        missing.push(format!("UPDATE ({key}) /* or any column, to lock rows */ ON {quoted}"));
    }
    missing
}

/// Fails with the statements that grant them, if there are any.
pub async fn need(conn: &mut Conn, missing: impl IntoIterator<Item = String>) -> Result<()> {
    let missing = missing.into_iter().collect_vec();
    if missing.is_empty() {
        return Ok(());
    }
    let role = quote(&conn.one(sql!("SELECT CAST(current_user AS text)"), Row::take::<String>).await?);
    let grants = missing.iter().map(|privilege| format!("GRANT {privilege} TO {role};")).join(" ");
    Err(invalid!("the host's database role lacks privileges: {grants}").into())
}
