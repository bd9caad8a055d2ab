//! `insert`.

use sea_query::{Expr, InsertStatement, OnConflict, Query};

use super::{
    Error, Result,
    column::Column,
    key::row_count,
    schema::{Part, Schema, Table},
    scope::{self, INPUT, MAIN, Scope, Written},
};
use crate::{
    domain::{
        manifest::Access,
        operation::{Insertion, Series},
        time::Timestamp,
        value::Value,
    },
    store::db::{Conn, Statement},
};

pub async fn insert(conn: &mut Conn, schema: &Schema, now: Timestamp, insertion: &Insertion) -> Result<Written> {
    let table = schema.table(&insertion.table)?;
    let returned = table.readable(&insertion.returning)?;
    let all: Vec<_> = (0..row_count(&insertion.rows)?).collect();
    let mut insert = statement(Scope::new(schema, now).with_rows(all.len(), &all), table, &insertion.rows)?;
    if insertion.ignore_conflicts {
        insert.on_conflict(OnConflict::new().do_nothing().to_owned());
    }
    if !returned.is_empty() {
        insert.returning(scope::returning(&returned));
    }
    scope::write(conn, Statement::from(insert).point_if(all.len() == 1), &returned).await
}

pub(super) fn statement(mut scope: Scope<'_>, table: &Table, rows: &[Series]) -> Result<InsertStatement> {
    table.check(&Part::Inserts)?;
    let mut select = Query::select();
    for Series { column, values } in rows {
        let column = table.column(column, Access::Insert)?;
        if let Some(machine) = &column.machine {
            let is_initial = |value: &&Value| matches!(value, Value::Text(state) if machine.initial.contains(state));
            if let Some(state) = values.iter().find(|value| !is_initial(value)) {
                return Err(Error::Denied(format!("`{state}` is not an initial state of `{}`", column.label)));
            }
        }
        select.expr(column.stored(scope.input(column, values, Column::fit_to_store)?));
    }
    if let Some(inputs) = scope.into_inputs() {
        select.from_subquery(inputs, INPUT);
    }
    // SQLite needs a WHERE to tell a following ON CONFLICT from a join's ON.
    select.and_where(Expr::Constant(true.into()));
    let mut insert = Query::insert();
    insert.into_table(table.reference(MAIN)).columns(rows.iter().map(|series| series.column.clone()));
    insert.select_from(select).expect("there is an expression for each column");
    Ok(insert)
}
