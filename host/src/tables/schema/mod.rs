//! The application's tables and functions, as far as one plugin may see them.

pub mod bind;
mod cascades;
pub mod checks;
pub mod column;
mod fingerprint;
mod indexes;
mod sample;

use std::{collections::HashMap, time::Duration};

use sea_query::{Expr, ExprTrait, IntoIden, Query, SelectStatement, TableRef};
use tokio::time::Instant;

use self::{column::Column, fingerprint::Fingerprint};
use super::{Error, Result, query::BoundQuery};
use crate::{
    config::Limits,
    db,
    db::{
        Conn, Db, Row, Syntax,
        catalogue::{LiveTable, Name},
    },
    domain::{
        data::{filter::Filter, time_format::TimeFormat},
        plugin::manifest::Access,
        require,
        time::zone::Zone,
    },
};

/// How soon the host looks again at tables that are not as a plugin declares them.
const RECHECK: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Schema {
    pub syntax: &'static dyn Syntax,
    pub limits: Limits,
    pub limits_key_length: bool,
    /// An error keeps only what uses that table or function waiting.
    pub tables: HashMap<String, Result<Table>>,
    pub functions: HashMap<String, Result<Function>>,
    pub queries: HashMap<String, Result<BoundQuery>>,
    /// The zone of the times that have none, unless their column has a format of its own.
    pub column_zone: Option<Zone>,
    /// All that keeps some part from being used, in the manifest's order.
    pub problems: Vec<Error>,
    /// The privileges that some operation would need, and the host's role lacks.
    pub missing: Vec<String>,
    pub bound_at: Instant,
    pub fingerprint: Fingerprint,
    pub unsampled: Vec<Expr>,
}

#[derive(Debug)]
pub struct Table {
    pub syntax: &'static dyn Syntax,
    /// The table's name, as the manifest spells it.
    pub name: String,
    pub live: LiveTable,
    /// The query whose rows these are, if the table is none of the application's.
    pub query: Option<SelectStatement>,
    pub key: Vec<String>,
    pub columns: Vec<Column>,
    /// Where writes lock first and the manifest declares no key: the columns of one that the table has.
    pub hidden_key: Vec<Column>,
    pub deletable: bool,
    /// The parts that cannot be used at present, each with the reason.
    pub obstacles: Vec<(Part, String)>,
}

#[derive(Debug, PartialEq)]
pub enum Part {
    Whole,
    Column(String),
    Key,
    Inserts,
}

#[derive(Debug)]
pub struct Function {
    pub name: Name,
    pub arguments: Vec<Column>,
    pub result: Column,
    pub returns_rows: bool,
    pub is_volatile: bool,
    pub time_limit: Duration,
}

impl Schema {
    /// Whether the tables are still as they were bound.
    pub async fn is_current(&self, conn: &mut Conn) -> db::Result<bool> {
        Ok(self.is_empty() || self.fingerprint.matches(conn).await?)
    }

    /// Whether the tables are still defined as they were bound. A transaction that has used a table keeps
    /// it from changing, so the answer at its end holds for all that it did.
    pub async fn is_defined_as_bound(&self, conn: &mut Conn) -> db::Result<bool> {
        Ok(self.is_empty() || self.fingerprint.matches_in_outline(conn).await?)
    }

    fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.functions.is_empty()
    }

    /// Why some part of the plugin's tables and functions cannot be used.
    pub fn problems(&self) -> &[Error] {
        &self.problems
    }

    /// Whether a problem may have been mended, or a column that was empty now shows how the
    /// application writes it.
    pub async fn has_more_to_learn(&self, db: &Db) -> db::Result<bool> {
        if !self.problems.is_empty() && self.bound_at.elapsed() > RECHECK {
            return Ok(true);
        }
        let Some(any) = self.unsampled.iter().cloned().reduce(ExprTrait::or) else { return Ok(false) };
        db.read().await?.one(Query::select().expr(any).take(), Row::take).await
    }

    /// The columns whose times are read by a format, each as `table.column`.
    pub fn zoneless_columns(&self) -> impl Iterator<Item = (&str, &TimeFormat)> {
        let columns = self.tables.values().flatten().flat_map(|table| &table.columns);
        columns.filter_map(|column| Some((column.label.as_str(), column.format.as_ref()?)))
    }

    /// The tables in which row-level security may hide rows from the host.
    pub fn tables_with_hidden_rows(&self) -> impl Iterator<Item = &str> {
        self.tables.values().flatten().filter(|table| table.live.hides_rows).map(|table| table.name.as_str())
    }

    pub fn table(&self, name: &str) -> Result<&Table> {
        let table = usable(&self.tables, "table", name)?;
        table.check(&Part::Whole).map(|()| table)
    }

    /// The table, view or query that a deadline watches.
    pub fn watched(&self, name: &str) -> Result<&Table> {
        match self.query(name) {
            Ok(BoundQuery { view: Some(view), .. }) => Ok(view),
            Err(waiting @ Error::Waiting(_)) => Err(waiting),
            _ => self.table(name),
        }
    }

    pub fn query(&self, name: &str) -> Result<&BoundQuery> {
        usable(&self.queries, "query", name)
    }

    pub fn function(&self, name: &str) -> Result<&Function> {
        usable(&self.functions, "function", name)
    }
}

fn usable<'a, T>(declared: &'a HashMap<String, Result<T>>, what: &str, name: &str) -> Result<&'a T> {
    let Some(found) = declared.get(name) else {
        return Err(Error::Denied(format!("the manifest does not declare {what} `{name}`")));
    };
    found.as_ref().map_err(|problem| Error::Waiting(problem.to_string()))
}

impl Table {
    pub fn check(&self, part: &Part) -> Result<()> {
        let obstacle = self.obstacles.iter().find(|(blocked, _)| blocked == part);
        obstacle.map_or(Ok(()), |(_, reason)| Err(Error::Waiting(reason.clone())))
    }

    pub fn reference(&self, alias: &str) -> TableRef {
        match &self.query {
            Some(query) => TableRef::SubQuery(Box::new(query.clone()), alias.to_owned().into_iden()),
            None => self.live.name.reference(alias),
        }
    }

    pub fn column(&self, name: &str, access: Access) -> Result<&Column> {
        let column = self.columns.iter().find(|column| column.live.name == name && column.access.contains(&access));
        if let Some(column) = column {
            return Ok(column);
        }
        self.check(&Part::Column(name.to_owned()))?;
        Err(Error::Denied(format!("the manifest does not declare {access} access to `{}.{name}`", self.name)))
    }

    pub fn readable(&self, names: &[String]) -> Result<Vec<&Column>> {
        names.iter().map(|name| self.column(name, Access::Read)).collect()
    }

    pub fn key(&self) -> Result<Vec<&Column>> {
        require!(!self.key.is_empty(), "the manifest declares no key for table `{}`", self.name);
        self.check(&Part::Key)?;
        self.readable(&self.key)
    }

    /// The columns by which the host finds a row again.
    pub fn row_key(&self) -> Result<Vec<&Column>> {
        if self.hidden_key.is_empty() { self.key() } else { Ok(self.hidden_key.iter().collect()) }
    }

    /// Whether a filter names one row by its key, and looks at no other.
    pub fn is_pinpointed(&self, filter: &Filter) -> bool {
        !self.live.is_view
            && !self.key.is_empty()
            && self.key.iter().all(|column| filter.fixes(column))
            && !filter.reads(&|_| true)
    }

    /// Checks for some access to the table, for operations that name no column.
    pub fn allow(&self, access: Access) -> Result<()> {
        let allowed = if access == Access::Delete {
            self.deletable
        } else {
            self.columns.iter().any(|column| column.access.contains(&access))
        };
        if allowed {
            return Ok(());
        }
        // The columns that give this access may be among those that cannot be used.
        if access != Access::Delete
            && let Some((_, reason)) = self.obstacles.first()
        {
            return Err(Error::Waiting(reason.clone()));
        }
        Err(Error::Denied(format!("the manifest does not declare {access} access to table `{}`", self.name)))
    }
}
