//! Calls the application's stored functions.

use std::time::Duration;

use itertools::Itertools;
use sea_query::{Expr, Func, Query};

use super::{
    Error, Result, expression,
    expression::{ExprBuilder, INPUT},
    schema::{Schema, column::Column},
};
use crate::{
    db,
    db::Conn,
    domain::{
        data::{operation::Columns, value::Value},
        require,
        time::Timestamp,
    },
};

impl Schema {
    pub fn time_limit(&self, function: &str) -> Result<Duration> {
        Ok(self.function(function)?.time_limit)
    }
}

/// Calls a function once for each row of arguments, in order, or once if it takes none.
pub async fn call(
    conn: &mut Conn,
    schema: &Schema,
    now: Timestamp,
    name: &str,
    arguments: &Columns,
) -> Result<Vec<Value>> {
    let function = schema.function(name)?;
    let expected = function.arguments.len();
    require!(arguments.len() == expected, "function `{name}` takes {expected} arguments, not {}", arguments.len());
    let rows = (0..arguments.first().map_or(0, Vec::len)).collect_vec();

    let mut builder = ExprBuilder::new(schema, now).with_rows(rows.len(), &rows);
    let mut called = Func::cust(function.name.quoted());
    for (column, values) in function.arguments.iter().zip(arguments) {
        let value = column.codec.stored(builder.input(column, values, Column::fit_to_store)?);
        called = called.arg(db::cast(value, &column.live.sql_type));
    }
    let mut calls = Query::select();
    // The offset keeps the planner from calling it once for each use of its result.
    calls.expr_as(called, "result").offset(0);
    if let Some(inputs) = builder.into_inputs() {
        calls.from_subquery(inputs, INPUT);
    }
    let result = if function.returns_rows {
        Func::cust("to_jsonb").arg(Expr::col("result")).into()
    } else {
        Expr::col("result")
    };
    let select = Query::select()
        .expr(function.result.codec.output(result))
        .from_subquery(calls, "calls")
        .limit(u64::from(schema.limits.call_rows) + 1)
        .take();

    conn.limit_statements(Some(function.time_limit)).await?;
    let results = match expression::fetch(conn, select, &[&function.result]).await {
        // What a granted function says is as much its result as what it returns.
        Err(Error::Database(db::Error::Raised(message))) => return Err(db::Error::Other(message).into()),
        fetched => fetched?.remove(0),
    };
    conn.limit_statements(None).await?;
    // The function has run by now, so this must be an error that keeps the run from committing.
    schema.limits.check_rows(results.len()).map_err(|error| db::Error::Other(error.0))?;
    Ok(results)
}
