//! What the database says about the application's tables and functions.

mod postgres;
mod sqlite;

use itertools::Itertools;
use sea_query::Expr;

pub use postgres::{first_disagreement, functions};

use crate::{
    domain::{manifest::Access, value::Kind},
    store::db::{Conn, Dialect, Result, Row, Statement},
};

/// A table's or function's name, with its schema where the database has those.
#[derive(Debug, Clone)]
pub struct Name {
    pub schema: Option<String>,
    pub name: String,
}

#[derive(Debug, Clone)]
pub struct LiveTable {
    pub name: Name,
    pub is_view: bool,
    pub columns: Vec<LiveColumn>,
    pub indexes: Vec<Index>,
    /// The host's role may look inside the table's schema.
    pub reachable: bool,
    pub may_delete: bool,
    /// Each column whose default comes from a sequence that the role may not use, with that sequence.
    pub barred_sequences: Vec<(String, String)>,
    /// A trigger runs before each insert, and may fill in columns.
    pub fills_rows: bool,
    /// Row-level security may hide rows from the host's role.
    pub hides_rows: bool,
    /// It has triggers or refers to itself, so one statement on many rows may differ from one for each.
    pub is_entangled: bool,
}

#[derive(Debug, Clone)]
pub struct LiveColumn {
    pub name: String,
    pub kind: Kind,
    /// The type without its length or precision, because a cast to those truncates silently.
    pub sql_type: String,
    /// An instant whose type does not say how to read it.
    pub zoneless: bool,
    /// If it is an enum.
    pub labels: Option<Vec<String>>,
    pub is_domain: bool,
    pub generated: bool,
    pub nullable: bool,
    /// An insert must give it a value.
    pub required: bool,
    /// The most characters of a text, or digits after the point of a decimal or of each in an array.
    pub size: Option<i32>,
    pub is_decimal_array: bool,
    /// The quoted schema of its type's operators, if they are not on the search path, as `citext`'s may not be.
    pub operator_schema: Option<String>,
    /// The quoted schema of its type, if the host's role may not use that.
    pub barred_schema: Option<String>,
    /// The digits after the point of an instant's seconds, if its type limits them.
    pub second_digits: Option<u32>,
    /// What the host's role may do to it.
    pub privileges: Vec<Access>,
}

#[derive(Debug, Clone)]
pub struct Index {
    /// It holds for the whole table, at the commit if not at once.
    pub unique: bool,
    /// It can refuse a row at all.
    pub constrains: bool,
    /// The SQL of the condition that a partial index's rows meet.
    pub predicate: String,
    /// Empty names stand for expressions.
    pub columns: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct LiveFunction {
    pub name: Name,
    pub arguments: Vec<LiveColumn>,
    pub result: LiveColumn,
    /// It returns rows of several columns.
    pub returns_rows: bool,
    pub may_execute: bool,
}

impl Name {
    pub fn parts(&self) -> impl Iterator<Item = &String> {
        self.schema.iter().chain([&self.name])
    }

    pub fn quoted(&self) -> String {
        self.parts().map(|part| quote(part)).join(".")
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.parts().format(".").fmt(f)
    }
}

pub fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

/// Finds an application's table or view. The host's own tables and the catalogues are never found.
pub async fn table(conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
    match conn.dialect() {
        Dialect::Postgres => postgres::table(conn, name).await,
        Dialect::Sqlite => sqlite::table(conn, name).await,
    }
}

/// Text that changes whenever anything does that binding these tables and functions depends on.
pub fn fingerprint(dialect: Dialect, tables: &[Name], functions: &[Name]) -> Expr {
    match dialect {
        Dialect::Postgres => postgres::fingerprint(tables, functions),
        Dialect::Sqlite => sqlite::fingerprint(tables),
    }
}

/// A foreign key that passes a delete on.
pub struct Cascade {
    pub parent: String,
    pub child: String,
    /// Otherwise it changes the child's rows.
    pub deletes: bool,
}

/// Those of the whole database. Their tables are named as [`Name`] shows them.
pub async fn cascades(conn: &mut Conn) -> Result<Vec<Cascade>> {
    let list = if conn.dialect() == Dialect::Postgres { postgres::cascades() } else { sqlite::cascades() };
    conn.all(list, |row| Ok(Cascade { parent: row.take()?, child: row.take()?, deletes: row.take()? })).await
}

/// Reads rows of an index's name, whether it is unique and whether it constrains, its predicate, and one of its columns.
async fn indexes(conn: &mut Conn, statement: Statement) -> Result<Vec<Index>> {
    let read = |row: &mut Row| {
        Ok((
            (row.take::<String>()?, row.take::<bool>()?, row.take::<bool>()?, row.take::<String>()?),
            row.take::<String>()?,
        ))
    };
    let groups = conn.all(statement, read).await?.into_iter().chunk_by(|(index, _)| index.clone());
    Ok(groups
        .into_iter()
        .map(|((_, unique, constrains, predicate), group)| Index {
            unique,
            constrains,
            predicate,
            columns: group.map(|(_, name)| name).collect(),
        })
        .collect())
}
