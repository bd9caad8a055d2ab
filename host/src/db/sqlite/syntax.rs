//! SQLite's SQL. Lists travel as JSON. There is one writer at a time, so no row needs a lock.

use sea_query::{
    ArrayType, Expr, ExprTrait, Func, IntoTableRef, Query, SelectStatement, SqliteQueryBuilder, TableRef, Value,
};

use crate::db::{List, Lock, Statement, Syntax, sql, syntax::quote_step};

#[derive(Debug)]
pub struct SqliteSyntax;

impl Syntax for SqliteSyntax {
    fn render(&self, statement: Statement) -> sql::Query {
        statement.render(self, &SqliteQueryBuilder)
    }

    fn table_prefix(&self) -> &'static str {
        "tickhost_"
    }

    fn own_table(&self, name: &'static str) -> TableRef {
        format!("tickhost_{name}").into_table_ref()
    }

    fn now(&self) -> &'static str {
        "CAST(round(unixepoch('subsec') * 1000) AS INTEGER) * 1000"
    }

    fn lock_clause(&self, _: Lock) -> &'static str {
        ""
    }

    fn keep_row(&self, table: &'static str, id: i64) -> Expr {
        let mut row = Query::select();
        row.expr(Expr::cust("1")).from(self.own_table(table)).and_where(Expr::col("id").eq(id));
        Expr::exists(row)
    }

    fn await_row(&self, _: &'static str, _: i64) -> Option<Statement> {
        None
    }

    fn wake_hosts(&self) -> Option<Statement> {
        None
    }

    fn lists_as_rows(&self, columns: Vec<(String, List)>) -> SelectStatement {
        let (names, lists): (Vec<String>, Vec<List>) = columns.into_iter().unzip();
        let mut select = Query::select();
        for (index, (name, list)) in names.into_iter().zip(&lists).enumerate() {
            let mut cell =
                if lists.len() == 1 { Expr::cust("value") } else { Expr::cust(format!("value ->> {index}")) };
            if list.element == ArrayType::Bytes {
                cell = Func::cust("unhex").arg(cell).into();
            }
            select.expr_as(cell, name);
        }
        select.from_function(Func::cust("jsonb_each").arg(json_rows(lists)), "json").take()
    }

    fn one_of(&self, subject: Expr, list: List) -> Expr {
        subject.in_subquery(self.lists_as_rows(vec![("item".into(), list)]))
    }

    fn contains(&self, column: &'static str, part: &str) -> Expr {
        Func::cust("instr").args([Expr::col(column), part.into()]).gt(0_i64)
    }

    fn pin_for_descent(&self, select: &mut SelectStatement, column: &'static str, value: Expr) {
        select.and_where(Expr::col(column).eq(value));
    }

    fn json_path(&self, steps: Vec<String>) -> String {
        steps.iter().fold("$".to_owned(), |path, step| match step.parse::<usize>() {
            Ok(index) => format!("{path}[{index}]"),
            Err(_) => format!("{path}.{}", quote_step(step)),
        })
    }

    fn key_text(&self, mut parts: Vec<Expr>) -> Expr {
        match parts.len() {
            1 => parts.remove(0),
            _ => Func::cust("json_array").args(parts).into(),
        }
    }
}

/// A JSON array with an array for each row, or with bare values if there is one column.
fn json_rows(lists: Vec<List>) -> String {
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
