//! The SQL in which the databases differ.

use itertools::Itertools;
use sea_query::{BinOper, Expr, ExprTrait, Func, LockBehavior, LockType, Order, SelectStatement, TableRef, Value};

use super::{List, Statement, sql, sql::Query};

/// The row locks that the host takes on its own tables.
#[derive(Debug, Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "each is also the name of a hole in `sql!`, such as `{for_update}`")]
pub enum Lock {
    /// Waits for the row, in order to update it.
    ForUpdate,
    /// The same for a row that the application may have locked, so it waits only a moment.
    ForUpdateOrGiveWay,
    /// Skips a row that is locked in any way, in order to delete the others.
    ForDeleteUnlessLocked,
    /// Skips a row that is being changed, in order to update the others.
    ForUpdateUnlessLocked,
    /// Skips a row that is being deleted, and keeps the others from that.
    ForShareUnlessLocked,
    /// As `ForShareUnlessLocked`, but a row that is only being updated is never skipped.
    ForShareUnlessDeleted,
}

/// Single words that differ.
#[derive(Debug, Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Word {
    /// The type of a 64-bit integer, in a `CAST`.
    Integer,
    /// The type of text, in a `CAST`.
    Text,
    /// What keeps a `WITH` query from being worked out once for each use.
    Materialized,
}

/// What a statement does about a row of the application's that someone else has locked.
#[derive(Debug, Clone, Copy)]
pub enum IfLocked {
    /// It waits a moment, and then fails with a conflict.
    GiveWay,
    Skip,
}

/// A write to the rows of one table, which it calls `t`.
pub struct JoinedWrite {
    pub table: Statement,
    /// The index by which the condition finds the rows.
    pub index: Option<String>,
    /// A table of values to join with, which the write calls `input`.
    pub input: Option<SelectStatement>,
    pub condition: Expr,
}

/// The methods that have a body give the SQL that most databases take.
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

    /// A statement's text without its values.
    fn show(&self, statement: Statement) -> String {
        self.render(statement).text
    }

    /// SQL that a user has written, to be sent as it is. It has no NUL.
    fn verbatim(&self, sql: &str) -> Expr {
        Expr::cust(sql.to_owned())
    }

    /// Pieces of SQL, one after another, with spaces between them.
    fn sequence(&self, pieces: Vec<Expr>) -> Expr {
        Expr::cust_with_exprs(vec!["?"; pieces.len()].join(" "), pieces)
    }

    fn word(&self, word: Word) -> &'static str {
        match word {
            Word::Integer => "bigint",
            Word::Text => "text",
            Word::Materialized => "MATERIALIZED",
        }
    }

    /// `NOT IN` a subquery, which a planner can hash. It would search an array item by item.
    fn none_of(&self, subject: Expr, list: List) -> Expr {
        if list.values.is_empty() {
            return Expr::Constant(true.into());
        }
        subject.not_in_subquery(self.lists_as_rows(vec![("item".into(), list)]))
    }

    /// `column = value`, for a subquery that sorts by that column and the next of its index. As a range, it keeps
    /// the planner from taking an index on the next column alone.
    fn pin(&self, column: Expr, value: Expr) -> Expr {
        column.between(value.clone(), value)
    }

    /// Whether some columns sort after these values, in a way that an index on them can serve.
    fn after(&self, columns: Vec<Expr>, values: Vec<Expr>) -> Expr {
        Expr::tuple(columns).gt(Expr::tuple(values))
    }

    /// Whether a flag is set, in a way that an index can serve.
    fn is_set(&self, flag: &'static str) -> Expr {
        Expr::col(flag)
    }

    /// Whether `value` is in the first column of a table's index. It steps through the column's distinct values,
    /// so that it need not read every row.
    fn occurs_in(&self, value: Expr, table: Statement, column: &'static str) -> Statement {
        sql!(
            "{value} IN (
                 WITH RECURSIVE step (value) AS (
                     SELECT min({column}) FROM {table}
                     UNION ALL
                     SELECT (SELECT min({column}) FROM {table} WHERE {column} > step.value)
                     FROM step WHERE value IS NOT NULL)
                 SELECT value FROM step)",
            value,
            table,
            column = Expr::col(column),
        )
    }

    /// Whether a correlated selection has a row.
    fn exists(&self, rows: SelectStatement) -> Expr {
        Expr::exists(rows)
    }

    /// What follows a table's name to keep the planner to one of its indexes, where that can be done.
    fn index_hint(&self, _index: &str) -> String {
        String::new()
    }

    /// The same for a selection from `table`.
    fn use_index(&self, _select: &mut SelectStatement, _table: TableRef, _index: &str) {}

    /// What to sort by to go along an index in which `column` follows columns that are `pinned` to one value each.
    fn along_index(&self, _pinned: &[&str], column: &'static str, _order: &Order) -> Expr {
        Expr::col(column)
    }

    /// A condition that always holds, which keeps the planner from scanning an index that has all that a statement
    /// needs. `other` is a column that the index lacks.
    fn avoid_scan(&self, _other: Expr) -> Option<Expr> {
        None
    }

    /// Deletes the rows whose primary keys a condition lists, and meets no other row's lock. `other` is any column
    /// outside the key.
    fn delete_by_key(&self, table: Statement, _other: &'static str, is_listed: Statement) -> Statement {
        sql!("DELETE FROM {table} WHERE {is_listed}", table, is_listed)
    }

    /// Makes a selection lock the application's rows that it reads from the table with this alias.
    fn lock_rows(&self, select: &mut SelectStatement, alias: &'static str, if_locked: IfLocked) {
        match if_locked {
            IfLocked::GiveWay => select.lock_with_tables(LockType::NoKeyUpdate, [alias]),
            IfLocked::Skip => {
                select.lock_with_tables_behavior(LockType::NoKeyUpdate, [alias], LockBehavior::SkipLocked)
            }
        };
    }

    /// The end of an `INSERT` that replaces these columns of a row which has the same `key`.
    fn or_replace(&self, key: &str, columns: &[&str]) -> Expr {
        let set = columns.iter().map(|column| format!("{column} = excluded.{column}")).join(", ");
        Expr::cust(format!("ON CONFLICT ({key}) DO UPDATE SET {set}"))
    }

    /// The end of an `INSERT` that skips the rows whose keys are taken. `None` if a duplicate key fails only its
    /// own statement, and no such clause is safe.
    fn or_skip(&self) -> Option<&'static str> {
        Some("ON CONFLICT DO NOTHING")
    }

    /// The end of an `INSERT` that returns a new row's id. `None` if the driver reports that by itself.
    fn returning_id(&self, column: &'static str) -> Option<Statement> {
        Some(sql!("RETURNING {column}", column = Expr::col(column)))
    }

    /// Gives columns new values, of which none may read another column that is set.
    fn update(&self, JoinedWrite { table, input, condition, .. }: JoinedWrite, set: Vec<(String, Expr)>) -> Statement {
        let set = set.into_iter().map(|(column, value)| sql!("{column} = {value}", column = Expr::col(column), value));
        let from = input.map(|input| sql!("FROM {input} AS input", input));
        sql!(
            "UPDATE {table} AS t SET {set} {from} WHERE {condition}",
            table,
            set = set.collect_vec(),
            from = Vec::from_iter(from),
            condition,
        )
    }

    fn delete(&self, JoinedWrite { table, input, condition, .. }: JoinedWrite) -> Statement {
        let using = Vec::from_iter(input.map(|input| sql!("USING {input} AS input", input)));
        sql!("DELETE FROM {table} AS t {using} WHERE {condition}", table, using, condition)
    }

    /// The SQL of a table's or column's name.
    fn quote(&self, identifier: &str) -> String {
        super::catalogue::quote(identifier)
    }
}

impl dyn Syntax {
    /// Named lists of one length as a table, in their order.
    pub fn rows<N: Into<String>>(&self, columns: impl IntoIterator<Item = (N, List)>) -> SelectStatement {
        self.lists_as_rows(columns.into_iter().map(|(name, list)| (name.into(), list)).collect())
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

/// A JSON array with an array for each row, or with bare values if there is one column.
pub(super) fn json_rows(lists: Vec<List>) -> String {
    let count = lists.first().map_or(0, |list| list.values.len());
    let mut columns: Vec<_> = lists.into_iter().map(|list| list.values.into_iter().map(json_cell)).collect();
    let rows = (0..count).map(|_| match columns.as_mut_slice() {
        [only] => only.next().unwrap_or_default(),
        columns => columns.iter_mut().filter_map(Iterator::next).collect(),
    });
    rows.collect::<serde_json::Value>().to_string()
}

fn json_cell(value: Value) -> serde_json::Value {
    match value {
        Value::Bool(Some(flag)) => flag.into(),
        Value::BigInt(Some(number)) => number.into(),
        Value::Double(Some(number)) => number.into(),
        Value::String(Some(text)) => text.into(),
        Value::ChronoDateTimeUtc(Some(at)) => at.timestamp_micros().into(),
        Value::Bytes(Some(bytes)) => hex::encode(bytes).into(),
        _ => serde_json::Value::Null,
    }
}
