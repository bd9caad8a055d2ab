//! SQLite's SQL. Lists travel as JSON. There is one writer at a time, so no row needs a lock.

use sea_query::{ArrayType, Expr, ExprTrait, Func, IntoTableRef, Query, SelectStatement, SqliteQueryBuilder, TableRef};

use crate::db::{
    List, Lock, Statement, Syntax, sql,
    syntax::{json_rows, quote_step},
};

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
