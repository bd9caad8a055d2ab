//! Carries out a guest's `select`.

use itertools::Itertools;
use sea_query::{
    Expr, ExprTrait, Func, NullOrdering, Order, OrderedStatement, OverStatement, Query, SelectStatement,
    WindowStatement,
};

use super::{
    Result, expression,
    expression::{ExprBuilder, MAIN, RowRef},
    listed_keys,
    schema::{Schema, Table, column::Column},
};
use crate::{
    db::{self, Conn, IfLocked, Statement},
    domain::{
        data::{
            filter::Comparator,
            operation::{Columns, Output, Selection},
            value::{Kind, Value},
        },
        invalid,
        plugin::manifest::Access,
        require,
        time::Timestamp,
    },
};

const RANK: &str = "#rank";

/// A column to sort by, and whether it descends.
type Sort<'a> = (&'a Column, bool);

pub async fn select(conn: &mut Conn, schema: &Schema, now: Timestamp, selection: &Selection) -> Result<Columns> {
    let table = schema.table(&selection.table)?;
    table.allow(Access::Read)?;
    require!(!selection.outputs.is_empty(), "a selection needs a column");
    let order: Vec<Sort<'_>> = selection
        .order
        .iter()
        .map(|by| table.column(&by.column, Access::Read).map(|column| (column, by.descending)))
        .try_collect()?;
    let plain = selection.outputs.iter().filter_map(Output::plain).cloned().collect_vec();
    let plain = table.readable(&plain)?;
    let grouped = plain.len() < selection.outputs.len();
    let features = [grouped, selection.lock, !selection.first_per.is_empty()];
    let features_used = features.into_iter().filter(|&is_used| is_used).count();
    require!(features_used <= 1, "a selection may have aggregates, a lock or `first-per`, but only one of them");

    let condition = ExprBuilder::new(schema, now).condition(RowRef::main(table), &selection.filter)?;
    let mut select = Query::select();
    select.from(table.reference(MAIN)).and_where(condition);
    if !selection.first_per.is_empty() {
        let needed = plain.iter().chain(order.iter().map(|(column, _)| column)).map(|column| column.name()).unique();
        select.columns(needed.map(|name| (MAIN, name)));
        select = first_of_each(select, &table.readable(&selection.first_per)?, &order);
    }
    if grouped {
        let is_group = |(by, _): &Sort<'_>| plain.iter().any(|column| column.label == by.label);
        require!(order.iter().all(is_group), "a selection with aggregates can sort only by its plain columns");
        select.add_group_by(plain.iter().map(|column| column.compared(MAIN)));
    }
    if selection.lock {
        table.allow(Access::Update).or_else(|denied| table.allow(Access::Delete).or(Err(denied)))?;
    }
    if !selection.after.is_empty() {
        select.and_where(beyond(&order, &selection.after)?);
    }
    sort(&mut select, &order);
    let (outputs, kinds): (Vec<_>, Vec<_>) =
        selection.outputs.iter().map(|output| output_of(table, output, grouped)).collect::<Result<_>>()?;
    // One row more than is allowed shows that there are too many.
    let most_rows = u64::from(schema.limits.call_rows) + 1;
    let wanted_rows = selection.limit.map_or(u64::MAX, u64::from);
    select.limit(Ord::min(wanted_rows, most_rows));

    let is_point = table.is_pinpointed(&selection.filter);
    let mut found = None;
    if selection.lock {
        if !is_point && !conn.engine().has_returning {
            if let Some(listed) = table.listed_keys(&selection.filter).filter(|_| selection.limit.is_none())
                && let Some(rows) =
                    listed_keys::lock(conn, table, select.clone(), listed, (outputs.clone(), &kinds)).await?
            {
                return Ok(rows);
            }
            found = narrow_to_keys(conn, table, &mut select).await?;
        }
        match is_point || found.is_some() {
            true => table.lock_by_key(&mut select, IfLocked::GiveWay),
            false => schema.syntax.lock_rows(&mut select, MAIN, IfLocked::GiveWay),
        }
    }
    let select = Statement::from(select.exprs(outputs).take()).point_if(is_point);
    let rows = expression::run(conn, select, &kinds).await?.returned;
    // Fewer rows than the limit would tell the guest that there are no more.
    if selection.limit.is_some() && found.is_some_and(|found| found != rows[0].len()) {
        return Err(db::Error::Conflict("a row has changed just before it was locked".into()).into());
    }
    schema.limits.check_rows(rows[0].len())?;
    Ok(rows)
}

/// Finds a selection's rows without a lock, and keeps it to their keys. A locking read would also lock, or wait for,
/// the rows that it passes on its way. Tells how many rows there are, unless they have no keys.
async fn narrow_to_keys(conn: &mut Conn, table: &Table, select: &mut SelectStatement) -> Result<Option<usize>> {
    let Ok(key) = table.row_key() else { return Ok(None) };
    let find = select.clone().exprs(key.iter().map(|column| column.output(MAIN))).take();
    let keys = expression::fetch(conn, find, &key).await?;
    if keys.iter().flatten().contains(&Value::Null) {
        return Ok(None);
    }
    let count = keys[0].len();
    select.and_where(table.has_key(keys)?);
    Ok(Some(count))
}

fn output_of(table: &Table, output: &Output, grouped: bool) -> Result<(Expr, Kind)> {
    let (Output::Column(name) | Output::Sum(name) | Output::Min(name) | Output::Max(name)) = output else {
        return Ok((Expr::cust("count(*)"), Kind::Integer));
    };
    let column = table.column(name, Access::Read)?;
    let compared = column.compared(MAIN);
    let kind = column.kind();
    let is_ordered = kind.is_number() || matches!(kind, Kind::Text | Kind::Date | Kind::Instant);
    let value = match output {
        Output::Column(_) if !grouped => return Ok((column.output(MAIN), kind)),
        Output::Column(_) => compared,
        Output::Sum(_) if kind.is_number() => column.codec.sum(column.of(MAIN)),
        Output::Min(_) if is_ordered => Func::min(compared).into(),
        Output::Max(_) if is_ordered => Func::max(compared).into(),
        _ => return Err(invalid!("column `{}` holds {kind} values, which have no such aggregate", column.label).into()),
    };
    Ok((column.output_compared(value), kind))
}

/// Adds an order. It says "nulls last" only where there can be nulls, because that can keep an index from serving.
fn sort(statement: &mut impl OrderedStatement, order: &[Sort<'_>]) {
    for &(column, descending) in order {
        let by = column.compared(MAIN);
        let direction = if descending { Order::Desc } else { Order::Asc };
        match column.codec.may_be_null() {
            true => statement.order_by_expr_with_nulls(by, direction, NullOrdering::Last),
            false => statement.order_by_expr(by, direction),
        };
    }
}

/// Whether a row sorts after one that has these values.
fn beyond(order: &[Sort<'_>], last: &[Value]) -> Result<Expr> {
    require!(order.len() == last.len(), "`after` needs a value for each of the {} columns of the order", order.len());
    // The condition grows from the last column outwards: a row is not before the value in this column, and is
    // past it either here or in the rest.
    let mut rest = Expr::Constant(false.into());
    for (&(column, descending), value) in order.iter().zip(last).rev() {
        let is_null = || column.compared(MAIN).is_null();
        rest = match column.fit(value.clone())? {
            Value::Null => is_null().and(rest),
            value => {
                let (from, past) =
                    if descending { (Comparator::Le, Comparator::Lt) } else { (Comparator::Ge, Comparator::Gt) };
                let is_not_before = column.compare(MAIN, from, value.clone());
                let is_past = column.compare(MAIN, past, value);
                let later = is_not_before.and(is_past.or(rest));
                if column.codec.may_be_null() { later.or(is_null()) } else { later }
            }
        };
    }
    Ok(rest)
}

/// A selection, under the same alias, of the rows that rank first in their group.
fn first_of_each(mut rows: SelectStatement, group: &[&Column], order: &[Sort<'_>]) -> SelectStatement {
    let mut window = WindowStatement::new();
    for column in group {
        window.add_partition_by(column.compared(MAIN));
    }
    sort(&mut window, order);
    rows.expr_window_as(Func::cust("row_number"), window, RANK);
    Query::select().from_subquery(rows, MAIN).and_where(Expr::col(RANK).eq(Expr::cust("1"))).take()
}
