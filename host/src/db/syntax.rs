//! The SQL in which the databases differ.

use sea_query::{BinOper, Expr, ExprTrait, Func, SelectStatement, TableRef};

use super::{List, Statement, sql::Query};

/// The row locks that the host takes on its own tables.
#[derive(Debug, Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Lock {
    /// Waits for the row, in order to update it.
    ForUpdate,
    /// Skips a row that is locked in any way, in order to delete the others.
    ForDeleteUnlessLocked,
    /// Skips a row that is being changed, in order to update the others.
    ForUpdateUnlessLocked,
    /// Skips a row that is being deleted, and keeps the others from that.
    ForShareUnlessLocked,
}

pub trait Syntax: Sync + std::fmt::Debug {
    fn render(&self, statement: Statement) -> Query;

    /// What the names of the host's own tables start with.
    fn table_prefix(&self) -> &'static str;

    /// One of the host's own tables, for a statement that `sql!` does not build.
    fn own_table(&self, name: &'static str) -> TableRef;

    /// The database's clock, in microseconds since 1970.
    fn now(&self) -> &'static str;

    fn lock_clause(&self, lock: Lock) -> &'static str;

    /// The condition that a row of the host's exists. It keeps the row from being deleted until the transaction ends.
    fn keep_row(&self, table: &'static str, id: i64) -> Expr;

    /// The statement that waits for the transactions which keep a row, if there can be others.
    fn await_row(&self, table: &'static str, id: i64) -> Option<Statement>;

    /// The statement that wakes the other hosts once its transaction commits, if there can be others.
    fn wake_hosts(&self) -> Option<Statement>;

    /// Named lists of one length as a table, in their order.
    fn lists_as_rows(&self, columns: Vec<(String, List)>) -> SelectStatement;

    fn one_of(&self, subject: Expr, list: List) -> Expr;

    /// Whether text contains `part`. Unlike `LIKE`, this gives no character a meaning, and case counts.
    fn contains(&self, column: &'static str, part: &str) -> Expr;

    /// Adds `column = value` so that an index which goes on from that column serves a later, descending order.
    fn pin_for_descent(&self, select: &mut SelectStatement, column: &'static str, value: Expr);

    /// A path into JSON, as the database's own functions take it.
    fn json_path(&self, steps: Vec<String>) -> String;

    /// One text as it is, or several as a JSON array, to be compared byte by byte.
    fn key_text(&self, parts: Vec<Expr>) -> Expr;
}

impl dyn Syntax {
    /// Named lists of one length as a table, in their order.
    pub fn rows<N: Into<String>>(&self, columns: impl IntoIterator<Item = (N, List)>) -> SelectStatement {
        self.lists_as_rows(columns.into_iter().map(|(name, list)| (name.into(), list)).collect())
    }

    /// `NOT IN` a subquery, which a planner can hash. It would search an array item by item.
    pub fn none_of(&self, subject: Expr, list: List) -> Expr {
        if list.values.is_empty() {
            return Expr::Constant(true.into());
        }
        subject.not_in_subquery(self.rows([("item", list)]))
    }
}

/// `CAST(… AS …)`, for a type that the host or the database's catalogue has spelled.
pub fn cast(value: Expr, sql_type: &str) -> Expr {
    Func::cust("CAST").arg(value.binary(BinOper::As, Expr::cust(sql_type.to_owned()))).into()
}

/// Text as a constant in the statement, and not as a parameter.
pub(super) fn literal(text: impl ToString) -> Expr {
    Expr::Constant(text.to_string().into())
}

/// One step of a JSON path, in double quotes.
pub(super) fn quote_step(step: &str) -> String {
    format!("\"{}\"", step.replace('\\', "\\\\").replace('"', "\\\""))
}
