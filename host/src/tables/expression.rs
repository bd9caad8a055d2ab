//! Turns a guest's filters and operands into expressions.

use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Query, SelectStatement};

use super::{
    Result,
    schema::{Schema, Table, column::Column},
};
use crate::{
    db,
    db::{Conn, Cut, List, Row, Statement},
    domain::{
        Invalid,
        data::{
            filter::{Filter, Operand},
            operation::Columns,
            value::{Kind, Value},
        },
        invalid,
        plugin::manifest::Access,
        require,
        time::Timestamp,
    },
};

/// The alias of a statement's main table.
pub const MAIN: &str = "t";
/// The alias of the table that per-row values form.
pub const INPUT: &str = "input";

/// What the expressions of one statement share.
pub struct ExprBuilder<'a> {
    pub schema: &'a Schema,
    pub now: Timestamp,
    /// How many rows the call has, and which of them the statement is about, if it takes rows.
    rows: Option<(usize, &'a [usize])>,
    inputs: Vec<List>,
}

/// A row that an expression can refer to.
#[derive(Clone, Copy)]
pub struct RowRef<'a> {
    pub table: &'a Table,
    pub alias: &'a str,
    outer: Option<&'a RowRef<'a>>,
}

impl<'a> RowRef<'a> {
    pub fn main(table: &'a Table) -> Self {
        Self { table, alias: MAIN, outer: None }
    }
}

/// [`Column::fit`] or [`Column::fit_to_store`].
pub type Fit = fn(&Column, Value) -> std::result::Result<Value, Invalid>;

impl<'a> ExprBuilder<'a> {
    pub fn new(schema: &'a Schema, now: Timestamp) -> Self {
        Self { schema, now, rows: None, inputs: Vec::new() }
    }

    pub fn with_rows(self, total: usize, picked: &'a [usize]) -> Self {
        Self { rows: Some((total, picked)), ..self }
    }

    pub fn condition(&mut self, row: RowRef<'_>, filter: &Filter) -> Result<Expr> {
        let most = self.schema.limits.filter_depth;
        require!(filter.depth() <= most, "a filter may be nested {most} levels deep");
        let column = |name| row.table.column(name, Access::Read);
        Ok(match filter {
            Filter::Compare { column: name, comparator, operand } => {
                let column = column(name)?;
                match operand {
                    Operand::Value(value) => column.compare(row.alias, *comparator, column.fit(value.clone())?),
                    Operand::Now => column.compare(row.alias, *comparator, column.fit(Value::Instant(self.now))?),
                    _ => {
                        let other = self.operand(row, column, operand, Column::fit)?;
                        column.codec.compare_with(column.of(row.alias), *comparator, other)
                    }
                }
            }
            Filter::OneOf { column: name, values } => {
                self.schema.limits.check_rows(values.len())?;
                let column = column(name)?;
                column.one_of(row.alias, values.iter().map(|value| column.fit(value.clone())).try_collect()?)
            }
            Filter::IsNull { column: name } => column(name)?.of(row.alias).is_null(),
            Filter::All(filters) => self.join(row, filters, Expr::and)?.unwrap_or(Expr::Constant(true.into())),
            Filter::Any(filters) => self.join(row, filters, Expr::or)?.unwrap_or(Expr::Constant(false.into())),
            Filter::Not(filter) => self.condition(row, filter)?.not(),
            Filter::Sql(sql) => Expr::tuple([self.schema.syntax.verbatim(sql)]),
            Filter::Exists { table, filter } => {
                let table = self.schema.table(table)?;
                let alias = format!("{}x", row.alias);
                table.allow(Access::Read)?;
                let condition = self.condition(RowRef { table, alias: &alias, outer: Some(&row) }, filter)?;
                let mut rows =
                    Query::select().expr(Expr::cust("1")).from(table.reference(&alias)).and_where(condition).take();
                if let Some(index) = table.index_to_join(filter) {
                    self.schema.syntax.use_index(&mut rows, table.reference(&alias), index);
                }
                self.schema.syntax.exists(rows)
            }
        })
    }

    fn join(&mut self, row: RowRef<'_>, filters: &[Filter], with: fn(Expr, Expr) -> Expr) -> Result<Option<Expr>> {
        let conditions = filters.iter().map(|filter| self.condition(row, filter));
        conditions.process_results(|conditions| conditions.tree_reduce(with))
    }

    /// An operand in the compared form of `column`.
    pub fn operand(&mut self, row: RowRef<'_>, column: &Column, operand: &Operand, fit: Fit) -> Result<Expr> {
        match operand {
            Operand::Value(value) => Ok(column.codec.constant(fit(column, value.clone())?)),
            Operand::Now => Ok(column.codec.constant(fit(column, Value::Instant(self.now))?)),
            Operand::Each(values) => self.input(column, values, fit),
            Operand::Column(name) => sibling(column, row, name),
            Operand::Outer(name) => {
                let outer = row.outer.ok_or_else(|| invalid!("`outer` is only for use inside `exists`"))?;
                sibling(column, *outer, name)
            }
        }
    }

    /// Adds a column to the table of per-row values, and refers to it in the compared form.
    pub fn input(&mut self, column: &Column, values: &[Value], fit: Fit) -> Result<Expr> {
        let (total, picked) = self.rows.ok_or_else(|| invalid!("per-row values need a call that takes rows by key"))?;
        require!(values.len() == total, "column `{}` has {} values for {total} rows", column.label, values.len());
        self.schema.limits.check_rows(total)?;
        if let &[only] = picked {
            return Ok(column.codec.constant(fit(column, values[only].clone())?));
        }
        let name = input_name(self.inputs.len());
        let fitted = picked.iter().map(|&row| fit(column, values[row].clone()));
        let list = fitted.process_results(|values| column.list(values))?;
        self.inputs.push(list);
        Ok(column.codec.typed(Expr::col((INPUT, name))))
    }

    /// The table of per-row values. A statement about one row has constants instead.
    pub fn into_inputs(self) -> Option<SelectStatement> {
        let columns = self.inputs.into_iter().enumerate().map(|(index, list)| (input_name(index), list));
        (columns.len() > 0).then(|| self.schema.syntax.rows(columns))
    }
}

impl Table {
    /// A selection of these columns of the rows that have these keys.
    pub fn select_by_key(&self, columns: &[&Column], keys: Columns) -> Result<SelectStatement> {
        let mut select = Query::select();
        select.exprs(columns.iter().map(|column| column.output(MAIN)));
        Ok(select.from(self.reference(MAIN)).and_where(self.has_key(keys)?).take())
    }

    /// Whether the main row has one of these keys.
    pub fn has_key(&self, keys: Columns) -> Result<Expr> {
        let columns = self.row_key()?;
        let fit =
            |(column, values): (&&Column, Vec<Value>)| values.into_iter().map(|value| column.fit(value)).try_collect();
        let mut fitted: Columns = columns.iter().zip(keys).map(fit).try_collect()?;
        if let [column] = columns[..] {
            return Ok(column.one_of(MAIN, fitted.remove(0)));
        }
        let (input, values) = self.input(&columns, fitted);
        let wanted = Query::select().exprs(values).from_subquery(input, INPUT).take();
        Ok(Expr::tuple(columns.iter().map(|column| column.compared(MAIN))).in_subquery(wanted))
    }

    /// Fitted values of these columns as the table [`INPUT`], and an expression for each in its compared form.
    pub fn input(&self, columns: &[&Column], values: Columns) -> (SelectStatement, Vec<Expr>) {
        let lists = columns.iter().zip(values).map(|(column, values)| column.list(values));
        let input = self.syntax.rows((0..).map(input_name).zip(lists));
        let refer = |(index, column): (usize, &&Column)| column.codec.typed(Expr::col((INPUT, input_name(index))));
        (input, columns.iter().enumerate().map(refer).collect())
    }
}

/// A name that no application gives a column, because `RETURNING` cannot qualify names on every database.
fn input_name(index: usize) -> String {
    format!("#{index}")
}

/// The named column of a row in its compared form, if it can be compared with `column`.
fn sibling(column: &Column, row: RowRef<'_>, name: &str) -> Result<Expr> {
    let other = row.table.column(name, Access::Read)?;
    let kinds = [column.kind(), other.kind()];
    let numbers = kinds.iter().all(|kind| kind.is_number());
    require!(
        kinds[0] == kinds[1] || numbers || kinds.contains(&Kind::Untyped),
        "column `{}` holds {} values, and `{}` holds {}",
        column.label,
        kinds[0],
        other.label,
        kinds[1]
    );
    Ok(other.compared(row.alias))
}

/// What a write has done.
pub struct Written {
    pub count: u64,
    pub returned: Columns,
}

/// Runs a statement that outputs these columns, and gathers its rows by column.
pub async fn fetch(conn: &mut Conn, statement: impl Into<Statement>, columns: &[&Column]) -> Result<Columns> {
    Ok(write(conn, statement, columns).await?.returned)
}

/// Runs a statement that outputs these columns, and also tells how many rows it changed.
pub async fn write(conn: &mut Conn, statement: impl Into<Statement>, returned: &[&Column]) -> Result<Written> {
    run(conn, statement, &returned.iter().map(|column| column.kind()).collect_vec()).await
}

pub async fn run(conn: &mut Conn, statement: impl Into<Statement>, kinds: &[Kind]) -> Result<Written> {
    let mut returned = vec![Vec::new(); kinds.len()];
    let size = conn.limits().call_size;
    let add = |row: &mut Row| {
        for (values, kind) in returned.iter_mut().zip(kinds) {
            values.push(kind.decode(row.take()?));
        }
        Ok(())
    };
    let page = conn.page(statement, size.0, add).await?;
    match page.cut {
        None => Ok(Written { count: page.affected, returned }),
        // The statement may have changed rows, so these must be errors that keep the run from committing.
        Some(Cut::MemoryExhausted) => Err(db::Error::MemoryExhausted.into()),
        Some(Cut::TooLong) => Err(db::Error::Other(format!("a call may return {size} at the most")).into()),
    }
}
