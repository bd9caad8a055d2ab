//! `select`.

use sea_query::{
    Expr, ExprTrait, Func, LockType, NullOrdering, Order, OverStatement, Query, SelectStatement, WindowStatement,
};

use super::{
    Result,
    schema::Schema,
    scope::{self, MAIN, Scope, Subject},
};
use crate::{
    domain::{
        manifest::Access,
        operation::{Columns, MAX_ROWS, Selection, check_rows},
        require,
        time::Timestamp,
    },
    store::db::Conn,
};

const RANK: &str = "#rank";

pub async fn select(conn: &mut Conn, schema: &Schema, now: Timestamp, selection: &Selection) -> Result<Columns> {
    let table = schema.table(&selection.table)?;
    let columns = table.readable(&selection.columns)?;
    require!(!columns.is_empty(), "a selection needs a column");
    let mut order = Vec::new();
    for by in &selection.order {
        let column = table.column(&by.column, Access::Read)?;
        order.push((column.compared(column.of(MAIN)), if by.descending { Order::Desc } else { Order::Asc }));
    }

    let mut select = Query::select();
    select
        .from(table.reference(MAIN))
        .and_where(Scope::new(schema, now).condition(Subject::main(table), &selection.filter)?);
    if !selection.first_per.is_empty() {
        require!(!selection.lock, "a selection cannot both lock rows and keep the first of each group");
        let group = table.readable(&selection.first_per)?.into_iter().map(|column| column.compared(column.of(MAIN)));
        let mut needed: Vec<_> = selection.columns.iter().chain(selection.order.iter().map(|by| &by.column)).collect();
        needed.sort();
        needed.dedup();
        select.columns(needed.into_iter().map(|name| (MAIN, name.clone())));
        select = first_of_each(select, group, &order);
    }
    if selection.lock {
        table.allow(Access::Update)?;
        select.lock(LockType::NoKeyUpdate);
    }
    for (by, direction) in order {
        select.order_by_expr_with_nulls(by, direction, NullOrdering::Last);
    }
    // One row more than is allowed shows that there are too many.
    let limit = Ord::min(selection.limit.map_or(u64::MAX, u64::from), MAX_ROWS as u64 + 1);
    select.exprs(columns.iter().map(|column| column.output(column.of(MAIN)))).limit(limit);

    let rows = scope::fetch(conn, select, &columns).await?;
    check_rows(rows[0].len())?;
    Ok(rows)
}

/// A selection, under the same alias, of the rows that rank first in their group.
fn first_of_each(
    mut rows: SelectStatement,
    group: impl Iterator<Item = Expr>,
    order: &[(Expr, Order)],
) -> SelectStatement {
    let mut window = WindowStatement::new();
    for by in group {
        window.add_partition_by(by);
    }
    for (by, direction) in order {
        window.order_by_expr_with_nulls(by.clone(), direction.clone(), NullOrdering::Last);
    }
    rows.expr_window_as(Func::cust("row_number"), window, RANK);
    Query::select().from_subquery(rows, MAIN).and_where(Expr::col(RANK).eq(Expr::cust("1"))).take()
}
