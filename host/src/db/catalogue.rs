//! What the database says about the application's tables and functions.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::NaiveDate;
use itertools::Itertools;
use sea_query::{Expr, IntoTableRef, TableRef};

use super::{Codec, Conn, Engine, Result, Row, Statement, Syntax, sql};
use crate::domain::{
    Invalid,
    data::{time_format::TimeFormat, value::Kind},
    plugin::manifest::Access,
    time::zone::Zone,
};

#[async_trait]
pub trait Catalogue: Sync {
    /// Finds an application's table or view. The host's own tables and the database's are never found.
    async fn table(&self, conn: &mut Conn, name: &str) -> Result<Option<LiveTable>>;

    /// The application's functions that have this name, or the end of a sentence on why the host calls none.
    async fn functions(&self, conn: &mut Conn, name: &str) -> Result<Result<Vec<LiveFunction>, &'static str>>;

    /// The host's role, as a `GRANT` names it.
    async fn role(&self, conn: &mut Conn) -> Result<String> {
        let role: String = conn.one(sql!("SELECT CAST(current_user AS text)"), Row::take).await?;
        Ok(quote(&role))
    }

    /// What the names of the database's own tables start with.
    fn system_prefixes(&self) -> &'static [&'static str];

    /// Text that changes whenever anything does that binding these tables and functions depends on.
    fn fingerprint(&self, tables: &[Name], functions: &[Name]) -> Expr;

    /// Where the fingerprint is slow: the tables' definitions, if there is a quick way to them. They need not show
    /// privileges or SQL triggers.
    async fn outline(&self, _conn: &mut Conn, _tables: &[Name]) -> Result<Option<String>> {
        Ok(None)
    }

    /// The statement that lists every [`Cascade`], with tables named as [`Name`] shows them.
    fn cascades(&self) -> Statement;

    /// Treats the column as one of another kind, where the database lacks a type for that kind.
    fn reinterpret(&self, _column: &LiveColumn, _wanted: Kind) -> Option<LiveColumn> {
        None
    }

    /// Whether only a column's values show how the application writes this kind.
    fn needs_sample(&self, _kind: Kind) -> bool {
        false
    }

    /// The zone in which the database itself reads a time that has none, if it has a fixed one.
    fn default_zone(&self) -> Option<Zone> {
        None
    }

    /// Checks that a column can hold times in this format.
    fn check_format(&self, _column: &LiveColumn, _format: &TimeFormat) -> Result<(), Invalid> {
        Ok(())
    }

    /// The first day, from yesterday to a year ahead, on which the database's rules for a zone are not the host's.
    async fn first_disagreement(&self, _conn: &mut Conn, _zone: &Zone) -> Result<Option<NaiveDate>> {
        Ok(None)
    }

    /// A column for the values of this kind that are no table's, such as a query's parameters.
    fn plain_column(&self, kind: Kind) -> LiveColumn;

    /// The types of some columns of a query, where the database knows them before it has a row.
    async fn result_types(&self, _conn: &mut Conn, _query: Expr, _names: &[&str]) -> Result<Option<Vec<LiveColumn>>> {
        Ok(None)
    }

    /// The signs for which the application has defined operators on the database's own types.
    async fn own_operators(&self, _conn: &mut Conn) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The codec of a column. `format` is set for instants without a zone, and `sample` has some of its texts.
    fn codec(&self, column: LiveColumn, format: Option<TimeFormat>, sample: &[String]) -> Arc<dyn Codec>;
}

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
    /// A rollback undoes writes to it.
    pub is_transactional: bool,
    pub columns: Vec<LiveColumn>,
    /// The primary key comes first.
    pub indexes: Vec<Index>,
    /// The host's role may look inside the table's schema.
    pub reachable: bool,
    pub may_delete: bool,
    /// Each column whose default comes from a sequence that the role may not use, with that sequence.
    pub barred_sequences: Vec<(String, String)>,
    /// An SQL trigger runs before each insert, and may fill in columns.
    pub fills_rows: bool,
    /// Row-level security may hide rows from the host's role.
    pub hides_rows: bool,
    /// The host's role is not shown the columns on which it has no privilege, nor whether the table exists.
    pub hides_columns: bool,
    /// The table has SQL triggers or refers to itself, so one statement on many rows may differ from one for each.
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
    /// The labels of the column's type, if that is an enum.
    pub labels: Option<Vec<String>>,
    pub is_domain: bool,
    /// The driver reports the value that an insert has given it.
    pub auto_increments: bool,
    /// Its collation, where a value must be given that to be compared with it.
    pub collation: Option<String>,
    pub generated: bool,
    pub nullable: bool,
    /// An insert must give the column a value.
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
    /// What the host's role may do to the column.
    pub privileges: Vec<Access>,
}

#[derive(Debug, Clone)]
pub struct Index {
    pub name: String,
    /// The index keeps its columns unique in the whole table, at the commit if not at once.
    pub unique: bool,
    /// The index can refuse a row, as a partial unique index or an exclusion constraint can too.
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
    /// The function returns rows of several columns.
    pub returns_rows: bool,
    pub may_execute: bool,
    /// The function is not declared to leave the database as it is.
    pub is_volatile: bool,
}

impl LiveColumn {
    /// See [`Catalogue::plain_column`].
    pub(super) fn plain(kind: Kind, sql_type: &str, zoneless: bool) -> Self {
        Self {
            name: String::new(),
            kind,
            sql_type: sql_type.to_owned(),
            zoneless: zoneless && kind == Kind::Instant,
            labels: None,
            is_domain: false,
            auto_increments: false,
            collation: None,
            generated: false,
            nullable: true,
            required: false,
            size: None,
            is_decimal_array: false,
            operator_schema: None,
            barred_schema: None,
            second_digits: None,
            privileges: Vec::new(),
        }
    }
}

impl Name {
    pub fn parts(&self) -> impl Iterator<Item = &String> {
        self.schema.iter().chain([&self.name])
    }

    pub fn reference(&self, alias: &str) -> TableRef {
        self.table().alias(alias.to_owned())
    }

    /// The name for a hole of `sql!`.
    pub fn sql(&self, syntax: &dyn Syntax) -> Statement {
        sql!("{name}", name = Expr::cust(self.quoted_for(syntax)))
    }

    pub fn quoted_for(&self, syntax: &dyn Syntax) -> String {
        self.parts().map(|part| syntax.quote(part)).join(".")
    }

    pub fn table(&self) -> TableRef {
        match self.schema.clone() {
            Some(schema) => (schema, self.name.clone()).into_table_ref(),
            None => self.name.clone().into_table_ref(),
        }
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

/// A foreign key that passes a delete on.
pub struct Cascade {
    pub parent: String,
    pub child: String,
    /// The child's rows are deleted too. Otherwise they are only changed.
    pub deletes: bool,
}

/// Whether a table's name shows it to be the host's or the database's own.
pub fn is_reserved(engine: &Engine, table: &str) -> bool {
    let table = table.to_lowercase();
    let is_system = engine.catalogue.system_prefixes().iter().any(|prefix| table.starts_with(prefix));
    is_system || table.starts_with(engine.syntax.table_prefix())
}

/// Reads a statement with a row for each column of each index, in order: the index's name, whether it is unique,
/// whether it constrains, its predicate, and the column's name.
pub(super) async fn indexes(conn: &mut Conn, statement: Statement) -> Result<Vec<Index>> {
    let read = |row: &mut Row| {
        Ok(Index {
            name: row.take()?,
            unique: row.take()?,
            constrains: row.take()?,
            predicate: row.take()?,
            columns: vec![row.take()?],
        })
    };
    let mut indexes: Vec<Index> = Vec::new();
    for index in conn.all(statement, read).await? {
        match indexes.last_mut() {
            Some(last) if last.name == index.name => last.columns.extend(index.columns),
            _ => indexes.push(index),
        }
    }
    Ok(indexes)
}
