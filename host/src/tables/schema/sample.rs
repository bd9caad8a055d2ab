//! Learns from a column's values what its type does not say.

use sea_query::{Expr, ExprTrait, Query};

use crate::{
    db::{
        Conn, Result, Row,
        catalogue::{LiveColumn, Name},
    },
    domain::data::value::Value,
    tables::expression::MAIN,
};

const VALUES: u64 = 100;
/// How many rows are looked at to tell that an empty column has got its first value.
const ROWS: u64 = 1000;

#[derive(Default)]
pub struct Sample {
    pub texts: Vec<String>,
    pub numbers: Vec<f64>,
}

impl Sample {
    pub async fn take(conn: &mut Conn, table: &Name, column: &LiveColumn) -> Result<Self> {
        let mut select = Query::select();
        select.expr(of(column)).from(table.reference(MAIN)).and_where(of(column).is_not_null()).limit(VALUES);
        let mut sample = Self::default();
        for value in conn.all(select, Row::take).await? {
            match value {
                Value::Integer(number) => sample.numbers.push(number as f64),
                Value::Float(number) => sample.numbers.push(number),
                other => sample.texts.push(other.to_string()),
            }
        }
        Ok(sample)
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty() && self.numbers.is_empty()
    }
}

/// Whether a column that had nothing to learn from has a value now.
pub fn has_value(table: &Name, column: &LiveColumn) -> Expr {
    let rows = Query::select().expr(of(column)).from(table.reference(MAIN)).limit(ROWS).take();
    let has_value = of(column).is_not_null();
    Expr::exists(Query::select().expr(Expr::cust("1")).from_subquery(rows, MAIN).and_where(has_value).take())
}

fn of(column: &LiveColumn) -> Expr {
    Expr::col((MAIN, column.name.clone()))
}
