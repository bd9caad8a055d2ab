//! Plugins' queries.
//!
//! 1. [`check`] reads a query's SQL, and writes it anew as a [`template`]. It needs only the manifest.
//! 2. [`bind`] matches that with the live tables, and has the database prepare it.
//! 3. [`fill`] fills its holes for each call. It asks the schema for each column, as every other statement does.

mod bind;
mod check;
mod fill;
mod template;
mod time_form;

use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Func, IntoIden, SelectStatement, TableRef};

use self::{
    fill::Call,
    template::{Hole, Template},
    time_form::TimeForm,
};
use super::{Result, Schema, expression, schema::Table, schema::column::Column};
use crate::{
    db,
    db::{Conn, Engine, Row, sql},
    domain::{
        Invalid,
        data::{
            operation::Columns,
            value::{Kind, Value},
        },
        plugin::{
            manifest::Manifest,
            query::{Parameter, Query},
        },
        require,
        time::Timestamp,
    },
};

/// The alias of a query inside the statement that reads its results.
const ROWS: &str = "q";

#[derive(Debug)]
pub struct BoundQuery {
    template: Template,
    /// Each parameter, with a column of its kind that sends its values.
    parameters: Vec<(Parameter, Column)>,
    results: Vec<Column>,
    time: TimeForm,
    /// The query as a view, if a deadline watches it.
    pub(super) view: Option<Table>,
}

/// Checks all that can be known of a plugin's queries without looking at its tables.
pub fn check_queries(engine: &Engine, manifest: &Manifest) -> std::result::Result<(), Invalid> {
    let refusal = |query: &Query| {
        let error = check::check(engine, manifest, query).err()?;
        Some(error.within(format_args!("query `{}`", query.name)))
    };
    let refusals = manifest.queries.iter().filter_map(refusal).join("\n");
    require!(refusals.is_empty(), "{refusals}");
    Ok(())
}

impl BoundQuery {
    pub fn locks(&self) -> bool {
        self.template.locks
    }

    /// Runs the query. `arguments` has the values of each parameter: one, unless it is a list.
    pub async fn fetch(
        &self,
        conn: &mut Conn,
        schema: &Schema,
        now: Timestamp,
        arguments: &Columns,
    ) -> Result<Columns> {
        let select = self.statement(schema, now, arguments)?;
        let kinds = self.results.iter().map(Column::kind).chain([Kind::Boolean]).collect_vec();
        let mut rows = expression::run(conn, select, &kinds).await?.returned;

        if rows.pop().is_some_and(|is_too_long| is_too_long.contains(&Value::Boolean(true))) {
            let size = schema.limits.call_size;
            return Err(db::Error::Other(format!("a call may return {size} at the most")).into());
        }
        schema.limits.check_rows(rows[0].len())?;
        Ok(rows)
    }

    /// Selects the results, and then whether one of them was too long to send.
    ///
    /// A query can build a value of a gigabyte, and the host would learn its size only once it had all of it.
    pub fn statement(&self, schema: &Schema, now: Timestamp, arguments: &Columns) -> Result<SelectStatement> {
        let expected = self.parameters.len();
        require!(arguments.len() == expected, "the query takes {expected} arguments, not {}", arguments.len());
        self.check_size(schema, arguments)?;
        let rows = self.fill(schema, Some(Call { now, arguments }))?;

        let outputs = &self.template.results;
        let computed = outputs.iter().filter(|output| output.origin.is_none()).count();
        let most_bytes = Expr::Constant(((schema.limits.call_size.0 / computed.max(1)) as i64).into());
        let mut select = sea_query::Query::select();
        let mut is_any_too_long = Expr::Constant(false.into());
        for (result, output) in self.results.iter().zip(outputs) {
            let stored = Expr::col((ROWS, output.alias.clone()));
            let mut value = result.codec.output(stored.clone());
            if output.origin.is_none() {
                let is_too_long =
                    Func::cust("octet_length").arg(Func::cust("concat").arg(stored)).gt(most_bytes.clone());
                value = Expr::case(is_too_long.clone(), Expr::null()).finally(value).into();
                is_any_too_long = is_any_too_long.or(is_too_long);
            }
            select.expr(value);
        }
        // One row more than is allowed shows that there are too many.
        Ok(select.expr(is_any_too_long).from(as_table(rows)).limit(u64::from(schema.limits.call_rows) + 1).take())
    }

    /// An argument is sent once for each place that has its parameter.
    fn check_size(&self, schema: &Schema, arguments: &Columns) -> Result<()> {
        let sizes = arguments.iter().map(|values| values.iter().map(Value::size).sum::<usize>()).collect_vec();
        let sent: usize = self.template.holes.iter().filter_map(Hole::parameter).map(|index| sizes[index]).sum();
        let most = schema.limits.call_size;
        require!(sent <= most.0, "a query's arguments may be {most} together, counted once for each use");
        Ok(())
    }
}

/// A query's SQL, in brackets and with the alias [`ROWS`].
fn as_table(rows: Expr) -> TableRef {
    TableRef::FunctionCall(Func::cust("").arg(rows), ROWS.into_iden())
}

/// The database's plan for a statement, as lines.
pub async fn explain(conn: &mut Conn, statement: db::Statement) -> db::Result<Vec<String>> {
    let explain = sql!("{explain} {statement}", explain = Expr::cust(conn.engine().user_sql.explain), statement);
    let line = |row: &mut Row| Ok(row.rest().filter(|value| *value != Value::Null).join(" "));
    conn.all(explain.on_application(), line).await
}
