//! Splits a selection into pages, so that no statement grows with the number of rows.

use sea_query::{Expr, ExprTrait, Order, SelectStatement};

use super::{Conn, Result, Row, Statement, sql, writes::own_value};
use crate::domain::data::value::Value;

/// The most rows that one statement goes through.
pub const ROWS: u64 = 20_000;

/// Whether `rows`, a selection of no columns yet, fit in one page.
pub async fn fit_in_one(conn: &mut Conn, rows: &SelectStatement) -> Result<bool> {
    let beyond = rows.clone().expr(Expr::cust("1")).offset(ROWS).limit(1).take();
    Ok(conn.optional(Statement::from(beyond).on_own_tables(), |_| Ok(())).await?.is_none())
}

/// Splits `rows`, a selection of no columns yet. An index must serve `order`, which must tell all rows apart.
/// Each of its columns must be null in all of the rows or in none.
pub async fn split(conn: &mut Conn, mut rows: SelectStatement, order: &[&'static str]) -> Result<Vec<SelectStatement>> {
    rows.order_by_columns(order.iter().map(|&column| (column, Order::Asc))).limit(ROWS);
    let mut pages = Vec::new();
    let mut page = rows.clone();
    let syntax = conn.syntax();
    while let Some((columns, last)) = last_row(conn, &page, order).await? {
        pages.push(page.and_where(Expr::tuple(columns.clone()).lte(Expr::tuple(last.clone()))).take());
        page = rows.clone().and_where(syntax.after(columns, last)).take();
    }
    pages.push(page);
    Ok(pages)
}

/// Adds up a number over the rows of some pages.
pub async fn sum(conn: &mut Conn, pages: Vec<SelectStatement>, term: Expr) -> Result<u64> {
    let mut total = 0;
    for mut page in pages {
        page.expr_as(term.clone(), "term");
        let sum = sql!("SELECT CAST(coalesce(sum(term), 0) AS {integer}) FROM {page} AS page", page);
        total += conn.one(sum, Row::take::<u64>).await?;
    }
    Ok(total)
}

/// The columns of the order and their values in the page's last row. `None` unless the page is full.
async fn last_row(
    conn: &mut Conn,
    page: &SelectStatement,
    order: &[&'static str],
) -> Result<Option<(Vec<Expr>, Vec<Expr>)>> {
    let syntax = conn.syntax();
    let last = page.clone().columns(order.iter().copied()).offset(ROWS - 1).limit(1).take();
    let read = |row: &mut Row| {
        let mut columns = Vec::new();
        let mut values = Vec::new();
        for &column in order {
            match row.take()? {
                Value::Null => continue,
                value => values.push(own_value(syntax, value)),
            }
            columns.push(Expr::col(column));
        }
        Ok((columns, values))
    };
    conn.optional(Statement::from(last).on_own_tables(), read).await
}
