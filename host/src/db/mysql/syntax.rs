//! MySQL's SQL. Lists travel as literals, or as JSON where they form a table.

use itertools::Itertools;
use sea_query::{
    ArrayType, Expr, ExprTrait, Func, IntoTableRef, LockBehavior, LockType, MysqlQueryBuilder, Order, Query,
    SelectStatement, TableRef, Value,
    extension::mysql::{IndexHintScope, MySqlSelectStatementExt},
};

use super::text;
use crate::db::{
    IfLocked, JoinedWrite, List, Lock, Statement, Syntax, Word, cast, sql,
    syntax::{json_rows, quote_step},
};

#[derive(Debug)]
pub struct MySqlSyntax;

impl Syntax for MySqlSyntax {
    fn render(&self, statement: Statement) -> sql::Query {
        let query = statement.render(self, &MysqlQueryBuilder);
        sql::Query { text: text::inline(&query.text, query.values), values: Vec::new(), ..query }
    }

    fn show(&self, statement: Statement) -> String {
        statement.render(self, &MysqlQueryBuilder).text
    }

    fn verbatim(&self, sql: &str) -> Expr {
        Expr::cust(text::verbatim(sql))
    }

    fn table_prefix(&self) -> &'static str {
        "tickhost_"
    }

    fn own_table(&self, name: &'static str) -> TableRef {
        format!("tickhost_{name}").into_table_ref()
    }

    fn now(&self) -> &'static str {
        "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"
    }

    /// InnoDB has only two strengths of lock, and MySQL and MariaDB spell only this one alike.
    fn lock_clause(&self, lock: Lock) -> &'static str {
        match lock {
            Lock::ForUpdate => "FOR UPDATE",
            // The connection tries this again for a moment. An update cannot be told from a delete.
            Lock::ForUpdateOrGiveWay | Lock::ForShareUnlessDeleted => "FOR UPDATE NOWAIT",
            _ => "FOR UPDATE SKIP LOCKED",
        }
    }

    /// The lock is on the row's entry in the index `guard` alone, so the row can still be locked and updated.
    fn keep_row(&self, table: &'static str, id: i64) -> Expr {
        Expr::cust(format!(
            "EXISTS (SELECT id FROM tickhost_{table} FORCE INDEX (guard)
                     WHERE guarded = true AND id = {id} LOCK IN SHARE MODE)"
        ))
    }

    /// It does not wait in the server, where the application's next lock would queue up behind it.
    fn await_row(&self, table: &'static str, id: i64) -> Option<Statement> {
        let table = Expr::cust(format!("tickhost_{table}"));
        Some(sql!(
            "SELECT id FROM {table} FORCE INDEX (guard) WHERE guarded = true AND id = {id} FOR UPDATE NOWAIT",
            table,
            id
        ))
    }

    fn wake_hosts(&self) -> Option<Statement> {
        Some(sql!("INSERT INTO tickhost.wake_up VALUES ()"))
    }

    /// `JSON_TABLE` silently cuts or rounds what does not fit its columns, so they are only `BIGINT` and `LONGTEXT`.
    fn lists_as_rows(&self, columns: Vec<(String, List)>) -> SelectStatement {
        let (names, mut lists): (Vec<String>, Vec<List>) = columns.into_iter().unzip();
        let mut select = Query::select();
        let mut definitions = Vec::new();
        let is_one = lists.len() == 1;
        for (index, (name, list)) in names.into_iter().zip(&mut lists).enumerate() {
            let is_integer = matches!(list.element, ArrayType::Bool | ArrayType::BigInt | ArrayType::ChronoDateTimeUtc);
            let sql_type = if is_integer { "BIGINT" } else { "LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin" };
            let path = if is_one { "$".to_owned() } else { format!("$[{index}]") };
            definitions.push(format!("c{index} {sql_type} PATH '{path}'"));

            let cell = Expr::cust(format!("c{index}"));
            let cell = match list.element {
                // Without a bound, MariaDB takes the result to have no length.
                ArrayType::Bytes => Expr::cust_with_expr("unhex(left(?, 1000000000))", cell),
                ArrayType::Double => cast(cell, "DOUBLE"),
                _ => cell,
            };
            select.expr_as(cell, name);
            list.values.iter_mut().for_each(keep_exact);
        }
        let shape = Expr::cust(format!("'$[*]' COLUMNS ({})", definitions.join(", ")));
        select.from_function(Func::cust("JSON_TABLE").args([Expr::val(json_rows(lists)), shape]), "json").take()
    }

    /// As text, a value would not be known to pin a column of bytes.
    fn pin(&self, column: Expr, value: Expr) -> Expr {
        column.eq(cast(value, "BINARY"))
    }

    fn one_of(&self, subject: Expr, list: List) -> Expr {
        subject.is_in(list.values)
    }

    fn none_of(&self, subject: Expr, list: List) -> Expr {
        if list.values.is_empty() { Expr::Constant(true.into()) } else { subject.is_not_in(list.values) }
    }

    fn contains(&self, column: &'static str, part: &str) -> Expr {
        Func::cust("instr").args([Expr::col(column), part.into()]).gt(0_i64)
    }

    fn pin_for_descent(&self, select: &mut SelectStatement, column: &'static str, value: Expr) {
        select.and_where(Expr::col(column).eq(value));
    }

    /// Given tuples, the planner would read the index from its start.
    fn after(&self, columns: Vec<Expr>, values: Vec<Expr>) -> Expr {
        let mut pairs = columns.into_iter().zip(values).rev();
        let (last, value) = pairs.next().expect("an order has a column");
        pairs.fold(last.gt(value), |later, (column, value)| {
            column.clone().gt(value.clone()).or(column.eq(value).and(later))
        })
    }

    fn is_set(&self, flag: &'static str) -> Expr {
        Expr::col(flag).eq(true)
    }

    fn occurs_in(&self, value: Expr, table: Statement, column: &'static str) -> Statement {
        let column = Expr::col(column);
        sql!("(SELECT 1 FROM {table} WHERE {column} = {value} LIMIT 1) IS NOT NULL", table, column, value)
    }

    /// The planner would turn `EXISTS` into a join, which may read the whole of the other table for each batch.
    fn exists(&self, mut rows: SelectStatement) -> Expr {
        Expr::from(rows.limit(1).take()).is_not_null()
    }

    /// Statistics go stale on queues that fill and drain, and a scan would meet other transactions' locks.
    fn index_hint(&self, index: &str) -> String {
        format!("FORCE INDEX ({})", self.quote(index))
    }

    fn use_index(&self, select: &mut SelectStatement, table: TableRef, index: &str) {
        select.force_index_on(table, index.to_owned(), IndexHintScope::All);
    }

    /// In a correlated subquery MySQL sorts all rows unless the order has the pinned columns, and MariaDB if it has.
    /// Only MySQL reads this comment.
    fn along_index(&self, pinned: &[&str], column: &'static str, order: &Order) -> Expr {
        let direction = if *order == Order::Desc { "DESC" } else { "ASC" };
        let pinned = pinned.iter().map(|name| format!("{name} {direction},")).join(" ");
        Expr::cust(format!("/*!80000 {pinned} */ {column}"))
    }

    /// On a small table it would do so in spite of a hint.
    fn avoid_scan(&self, other: Expr) -> Option<Expr> {
        Some(other.is_null().or(Expr::Constant(true.into())))
    }

    fn delete_by_key(&self, table: Statement, other: &'static str, is_listed: Statement) -> Statement {
        let no_scan = self.avoid_scan(Expr::col(other)).expect("it is needed here");
        sql!("DELETE t FROM {table} t FORCE INDEX (PRIMARY) WHERE {is_listed} AND {no_scan}", table, is_listed, no_scan)
    }

    /// A JSON array of the steps, which the procedures follow one by one.
    fn json_path(&self, steps: Vec<String>) -> String {
        format!("[{}]", steps.iter().map(|step| quote_step(step)).join(","))
    }

    fn key_text(&self, mut parts: Vec<Expr>) -> Expr {
        let text = if parts.len() == 1 { parts.remove(0) } else { Func::cust("JSON_ARRAY").args(parts).into() };
        cast(cast(text, "CHAR"), "BINARY")
    }

    fn word(&self, word: Word) -> &'static str {
        match word {
            Word::Integer => "SIGNED",
            Word::Text => "CHAR",
            Word::Materialized => "",
        }
    }

    /// The connection tries a statement that ends in `NOWAIT` again for a moment.
    fn lock_rows(&self, select: &mut SelectStatement, _alias: &'static str, if_locked: IfLocked) {
        let behavior = match if_locked {
            IfLocked::GiveWay => LockBehavior::Nowait,
            IfLocked::Skip => LockBehavior::SkipLocked,
        };
        select.lock_with_behavior(LockType::Update, behavior);
    }

    /// This clause fires on any unique index. The host's tables that use it have only the one.
    fn or_replace(&self, _key: &str, columns: &[&str]) -> Expr {
        let set = columns.iter().map(|column| format!("{column} = VALUES({column})")).join(", ");
        Expr::cust(format!("ON DUPLICATE KEY UPDATE {set}"))
    }

    /// `INSERT IGNORE` would also cut long text, and turn null into empty text.
    fn or_skip(&self) -> Option<&'static str> {
        None
    }

    fn returning_id(&self, _: &'static str) -> Option<Statement> {
        None
    }

    fn update(&self, write: JoinedWrite, set: Vec<(String, Expr)>) -> Statement {
        let set =
            set.into_iter().map(|(column, value)| sql!("{column} = {value}", column = Expr::col(("t", column)), value));
        let (tables, condition) = joined(write);
        sql!("UPDATE {tables} SET {set} WHERE {condition}", tables, set = set.collect_vec(), condition)
    }

    fn delete(&self, write: JoinedWrite) -> Statement {
        let (tables, condition) = joined(write);
        sql!("DELETE t FROM {tables} WHERE {condition}", tables, condition)
    }

    fn quote(&self, identifier: &str) -> String {
        format!("`{}`", identifier.replace('`', "``"))
    }
}

/// The input drives the join, because a scan of the table would wait for unrelated rows' locks.
fn joined(JoinedWrite { table, index, input, condition }: JoinedWrite) -> (Statement, Expr) {
    let input = Vec::from_iter(input.map(|input| sql!("{input} AS input STRAIGHT_JOIN", input)));
    let hint = Expr::cust(index.map(|index| MySqlSyntax.index_hint(&index)).unwrap_or_default());
    (sql!("{input} {table} AS t {hint}", input, table, hint), condition)
}

/// Replaces the values that the server's JSON would not read exactly.
fn keep_exact(value: &mut Value) {
    match *value {
        Value::Bool(Some(flag)) => *value = i64::from(flag).into(),
        Value::Double(Some(number)) => *value = format!("{number:e}").into(),
        _ => {}
    }
}
