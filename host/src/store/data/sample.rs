//! Learns from a SQLite column's values what its type does not say.

use sea_query::{Expr, ExprTrait, Query};

use super::{catalogue::Name, column::Column, scope::MAIN};
use crate::{
    domain::{
        spelling::{TimeSpelling, UuidSpelling},
        value::Value,
    },
    store::db::{Conn, Result, Row},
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
    pub async fn take(conn: &mut Conn, table: &Name, column: &Column) -> Result<Self> {
        let (mut select, mut sample) = (Query::select(), Self::default());
        select.expr(column.of(MAIN)).from(table.reference(MAIN)).and_where(column.of(MAIN).is_not_null()).limit(VALUES);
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

    /// Makes the host write as the application does.
    pub fn teach(mut self, column: &mut Column) {
        if let Some(time) = self.texts.iter().find(|text| text.len() >= "2027-01-01 09:00".len()) {
            column.times = TimeSpelling::of(time);
        }
        self.texts.retain(|text| uuid::Uuid::try_parse(text).is_ok());
        if !self.texts.is_empty() {
            column.uuids = UuidSpelling::of(&self.texts);
        }
    }
}

/// Whether a column that had nothing to learn from has a value now.
pub fn has_value(table: &Name, column: &Column) -> Expr {
    let rows = Query::select().expr(column.of(MAIN)).from(table.reference(MAIN)).limit(ROWS).take();
    Expr::exists(
        Query::select().expr(Expr::cust("1")).from_subquery(rows, MAIN).and_where(column.of(MAIN).is_not_null()).take(),
    )
}
