//! Fills the holes of a query's template.

use itertools::Itertools;
use sea_query::{Expr, Query};

use super::{
    BoundQuery,
    template::{Argument, Hole, Piece, TableColumn},
};
use crate::{
    domain::{
        data::{
            filter::Comparator,
            operation::Columns,
            value::{Kind, Value},
        },
        invalid,
        plugin::manifest::Access,
        require,
        time::Timestamp,
    },
    tables::{
        Result, Schema,
        expression::MAIN,
        schema::{Table, column::Column},
    },
};

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub now: Timestamp,
    pub arguments: &'a Columns,
}

struct Filler<'a> {
    query: &'a BoundQuery,
    schema: &'a Schema,
    call: Option<Call<'a>>,
}

impl BoundQuery {
    /// The query's SQL for one call, or without a call for use as a view.
    pub(super) fn fill(&self, schema: &Schema, call: Option<Call<'_>>) -> Result<Expr> {
        Filler { query: self, schema, call }.text(&self.template.text)
    }
}

impl TableColumn {
    pub(super) fn find<'a>(&self, schema: &'a Schema) -> Result<&'a Column> {
        schema.table(&self.table)?.column(&self.column, Access::Read)
    }
}

impl<'a> Filler<'a> {
    fn text(&self, text: &str) -> Result<Expr> {
        let syntax = self.schema.syntax;
        let pieces = self.query.template.pieces(text).map(|piece| match piece {
            Piece::Sql(sql) => Ok(syntax.verbatim(sql)),
            Piece::Hole(hole) => self.hole(hole),
        });
        Ok(syntax.sequence(pieces.try_collect()?))
    }

    fn hole(&self, hole: &Hole) -> Result<Expr> {
        let Self { schema, .. } = self;
        Ok(match hole {
            Hole::Table(name) => table(schema.table(name)?),
            Hole::Function(name) => schema.syntax.verbatim(&schema.function(name)?.name.quoted_for(schema.syntax)),
            Hole::Column(column) => self.column(column)?,
            Hole::StoredColumn(column) => self.stored_column(column)?,
            Hole::Argument(argument) => self.argument(*argument)?,
            Hole::ZonedArgument(argument) => {
                let (sender, value) = self.value(*argument)?;
                sender.codec.constant(value)
            }
            Hole::Comparison(column, comparator, argument) => {
                Expr::tuple([self.compare(column, *comparator, *argument)?])
            }
            Hole::OneOf { subject, column, parameter } => {
                Expr::tuple([self.one_of(subject, column.as_ref(), *parameter)?])
            }
            Hole::Limit if self.call.is_some() => {
                Expr::cust(format!("LIMIT {}", u64::from(schema.limits.call_rows) + 1))
            }
            Hole::Limit => Expr::cust(""),
        })
    }

    fn column(&self, named: &TableColumn) -> Result<Expr> {
        let column = named.find(self.schema)?;
        if column.kind() == Kind::Instant && self.query.time.converts {
            return Ok(self.query.time.column.codec.stored(column.compared(&named.alias)));
        }
        Ok(column.of(&named.alias))
    }

    fn stored_column(&self, named: &TableColumn) -> Result<Expr> {
        match self.query.time.are_texts {
            true => self.column(named),
            false => Ok(named.find(self.schema)?.of(&named.alias)),
        }
    }

    fn argument(&self, argument: Argument) -> Result<Expr> {
        let (sender, value) = self.value(argument)?;
        Ok(sender.codec.stored(sender.codec.constant(value)))
    }

    fn compare(&self, named: &TableColumn, comparator: Comparator, argument: Argument) -> Result<Expr> {
        let column = named.find(self.schema)?;
        let (sender, value) = self.value(argument)?;
        if sender.kind() == column.kind() {
            return Ok(column.compare(&named.alias, comparator, column.fit(value)?));
        }
        let sign = Expr::cust(comparator.sign());
        Ok(self.schema.syntax.sequence(vec![self.stored_column(named)?, sign, self.argument(argument)?]))
    }

    fn one_of(&self, subject: &str, named: Option<&TableColumn>, parameter: usize) -> Result<Expr> {
        let (_, sender) = &self.query.parameters[parameter];
        let values = &self.call()?.arguments[parameter];
        self.schema.limits.check_rows(values.len())?;
        let fitted =
            |column: &Column| values.iter().map(|value| column.fit(value.clone())).try_collect::<_, Vec<_>, _>();

        if let Some(named) = named
            && let column = named.find(self.schema)?
            && column.kind() == sender.kind()
        {
            return Ok(column.one_of(&named.alias, fitted(column)?));
        }
        Ok(sender.codec.one_of(Expr::tuple([self.text(subject)?]), sender.list(fitted(sender)?)))
    }

    /// An argument's fitted value, and a column that can send it.
    fn value(&self, argument: Argument) -> Result<(&'a Column, Value)> {
        let call = self.call()?;
        let Argument::Parameter(index) = argument else {
            return Ok((&self.query.time.column, Value::Instant(call.now)));
        };
        let (parameter, sender) = &self.query.parameters[index];
        let values = &call.arguments[index];
        require!(values.len() == 1, "`:{}` takes one value, not {}", parameter.name, values.len());
        Ok((sender, sender.fit(values[0].clone())?))
    }

    fn call(&self) -> Result<Call<'a>> {
        Ok(self.call.ok_or_else(|| invalid!("a query that takes arguments cannot be a view"))?)
    }
}

/// A view may be there to hide rows. The database would try a query's conditions on those too, and an error would then
/// tell of their values. It takes no condition past a `LIMIT`.
/// A view that has an index is materialised, and hides none.
fn table(table: &Table) -> Expr {
    if !table.live.is_view || !table.live.indexes.is_empty() {
        return table.syntax.verbatim(&table.live.name.quoted_for(table.syntax));
    }
    let readable = table.columns.iter().filter(|column| column.access.contains(&Access::Read));
    let mut rows = Query::select();
    rows.exprs(readable.map(|column| column.of(MAIN))).from(table.reference(MAIN)).limit(i64::MAX as u64);
    rows.into()
}
