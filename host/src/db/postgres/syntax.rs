//! PostgreSQL's SQL. Lists travel as arrays.

use itertools::Itertools;
use sea_query::{
    ArrayType, Expr, ExprTrait, Func, IntoTableRef, Order, PostgresQueryBuilder, Query, SelectStatement, TableRef,
    Value,
};

use super::wake_up::CHANNEL;
use crate::db::{List, Lock, Statement, Syntax, cast, sql, syntax::quote_step};

#[derive(Debug)]
pub struct PostgresSyntax;

impl Syntax for PostgresSyntax {
    fn render(&self, statement: Statement) -> sql::Query {
        statement.render(self, &PostgresQueryBuilder)
    }

    fn table_prefix(&self) -> &'static str {
        "tickhost."
    }

    fn own_table(&self, name: &'static str) -> TableRef {
        ("tickhost", name).into_table_ref()
    }

    fn now(&self) -> &'static str {
        "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS int8)"
    }

    fn lock_clause(&self, lock: Lock) -> &'static str {
        match lock {
            Lock::ForUpdate | Lock::ForUpdateOrGiveWay => "FOR NO KEY UPDATE",
            Lock::ForDeleteUnlessLocked => "FOR UPDATE SKIP LOCKED",
            Lock::ForUpdateUnlessLocked => "FOR NO KEY UPDATE SKIP LOCKED",
            Lock::ForShareUnlessLocked | Lock::ForShareUnlessDeleted => "FOR KEY SHARE SKIP LOCKED",
        }
    }

    /// The migration defines this function and the next, which the application's own writes call too.
    fn keep_row(&self, table: &'static str, id: i64) -> Expr {
        Func::cust(format!("tickhost.keep_{table}")).arg(id).into()
    }

    fn await_row(&self, table: &'static str, id: i64) -> Option<Statement> {
        let close = Expr::from(Func::cust(format!("tickhost.close_{table}")).arg(id));
        Some(sql!("SELECT {close}", close).shared())
    }

    fn wake_hosts(&self) -> Option<Statement> {
        Some(sql!("SELECT 1 FROM pg_notify({channel}, '')", channel = CHANNEL))
    }

    fn lists_as_rows(&self, columns: Vec<(String, List)>) -> SelectStatement {
        let mut select = Query::select();
        for (name, list) in columns {
            select.expr_as(Func::cust("unnest").arg(array(list)), name);
        }
        select
    }

    fn one_of(&self, subject: Expr, list: List) -> Expr {
        subject.eq(Func::cust("ANY").arg(array(list)))
    }

    fn contains(&self, column: &'static str, part: &str) -> Expr {
        Func::cust("strpos").args([Expr::col(column), part.into()]).gt(0_i64)
    }

    /// Uses a range. Given an equality, the planner may take an index on the order alone, and read the whole table.
    fn pin_for_descent(&self, select: &mut SelectStatement, column: &'static str, value: Expr) {
        select.and_where(Expr::col(column).between(value.clone(), value)).order_by(column, Order::Desc);
    }

    fn json_path(&self, steps: Vec<String>) -> String {
        format!("{{{}}}", steps.iter().map(|step| quote_step(step)).join(","))
    }

    fn key_text(&self, mut parts: Vec<Expr>) -> Expr {
        let text = match parts.len() {
            1 => parts.remove(0),
            _ => cast(Func::cust("json_build_array").args(parts).into(), "text"),
        };
        Expr::cust_with_expr(r#"$1 COLLATE "C""#, text)
    }

    fn sequence(&self, pieces: Vec<Expr>) -> Expr {
        Expr::cust_with_exprs((1..=pieces.len()).map(|number| format!("${number}")).join(" "), pieces)
    }
}

/// A parameter whose type shows in the statement's text, for the reason given at `sql::Param`.
pub(super) fn parameter(value: Value) -> Expr {
    let name = type_name(&value.array_type());
    cast(Expr::Value(value), name)
}

pub(super) fn array(List { element, values }: List) -> Expr {
    let name = format!("{}[]", type_name(&element));
    cast(Expr::Value(Value::Array(element, Some(Box::new(values)))), &name)
}

fn type_name(element: &ArrayType) -> &'static str {
    match element {
        ArrayType::Bool => "bool",
        ArrayType::BigInt => "int8",
        ArrayType::Double => "float8",
        ArrayType::Bytes => "bytea",
        ArrayType::ChronoDateTimeUtc => "timestamptz",
        _ => "text",
    }
}
