//! Checks a guest's `insert`, and builds its statement.

use sea_query::{Expr, InsertStatement, Query};

use super::strategy;
use crate::{
    db::Conn,
    domain::{
        data::{
            operation::{Insertion, Series},
            value::Value,
        },
        plugin::manifest::Access,
        time::Timestamp,
    },
    tables::{
        Error, Result,
        expression::{ExprBuilder, INPUT, Written},
        key::row_count,
        schema::{Part, Schema, Table, column::Column},
    },
};

/// The rows of a call, by column.
pub(super) struct NewRows<'a> {
    pub schema: &'a Schema,
    pub now: Timestamp,
    pub table: &'a Table,
    pub series: &'a [Series],
    pub count: usize,
}

pub async fn insert(conn: &mut Conn, schema: &Schema, now: Timestamp, insertion: &Insertion) -> Result<Written> {
    let table = schema.table(&insertion.table)?;
    let returned = table.readable(&insertion.returning)?;
    let count = row_count(&insertion.rows)?;
    let rows = NewRows { schema, now, table, series: &insertion.rows, count };
    strategy(conn).insert(conn, &rows, insertion.ignore_conflicts, &returned).await
}

impl NewRows<'_> {
    pub fn all(&self) -> Vec<usize> {
        (0..self.count).collect()
    }

    pub fn builder<'b>(&'b self, picked: &'b [usize]) -> ExprBuilder<'b> {
        ExprBuilder::new(self.schema, self.now).with_rows(self.count, picked)
    }

    /// Checks the rows at these indexes, and gives their plain `INSERT`.
    pub fn statement(&self, picked: &[usize]) -> Result<InsertStatement> {
        let Self { table, series: rows, .. } = *self;
        let mut builder = self.builder(picked);
        table.check(&Part::Inserts)?;
        let mut select = Query::select();
        for Series { column, values } in rows {
            let column = table.column(column, Access::Insert)?;
            if let Some(machine) = &column.machine {
                let is_initial =
                    |value: &&Value| matches!(value, Value::Text(state) if machine.initial.contains(state));
                if let Some(state) = values.iter().find(|value| !is_initial(value)) {
                    return Err(Error::Denied(format!("`{state}` is not an initial state of `{}`", column.label)));
                }
            }
            let value = builder.input(column, values, Column::fit_to_store)?;
            select.expr(column.codec.stored(value));
        }
        if let Some(inputs) = builder.into_inputs() {
            // Without a WHERE, a following ON CONFLICT could be read as a join's ON.
            select.from_subquery(inputs, INPUT).and_where(Expr::Constant(true.into()));
        }
        let mut insert = Query::insert();
        insert.into_table(table.live.name.table()).columns(rows.iter().map(|series| series.column.clone()));
        insert.select_from(select).expect("there is an expression for each column");
        Ok(insert)
    }
}
