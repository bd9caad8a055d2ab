//! Converts values, filters and operations.

use chrono::{Datelike, NaiveDate};

use super::{
    all,
    wit::{query, read, state_machine, types},
};
use crate::domain::{
    Invalid,
    data::{
        filter::{Comparator, Filter, Operand, Term},
        operation::{Assignment, Change, Columns, Order, Output, Selection, Series, Step},
        value::Value,
    },
    invalid, time,
};

impl TryFrom<types::Value> for Value {
    type Error = Invalid;

    fn try_from(value: types::Value) -> Result<Self, Invalid> {
        Ok(match value {
            types::Value::Null => Self::Null,
            types::Value::Boolean(flag) => Self::Boolean(flag),
            types::Value::Integer(number) => Self::Integer(number),
            types::Value::Float(number) => Self::Float(number),
            types::Value::Decimal(digits) => Self::Decimal(digits),
            types::Value::Text(text) => Self::Text(text),
            types::Value::Bytes(bytes) => Self::Bytes(bytes),
            types::Value::Uuid(text) => Self::Uuid(text),
            types::Value::Json(text) => Self::Json(text),
            types::Value::Date(days) => Self::Date(date(days)?),
            types::Value::Instant(micros) => Self::Instant(time::from_micros(micros)?),
        })
    }
}

/// The date that is this many days after 1970-01-01.
pub fn date(days: i32) -> Result<NaiveDate, Invalid> {
    let date = NaiveDate::from_epoch_days(days).filter(|date| (1..=9999).contains(&date.year()));
    date.ok_or_else(|| invalid!("day {days} is outside the years 1 to 9999"))
}

impl From<Value> for types::Value {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Boolean(flag) => Self::Boolean(flag),
            Value::Integer(number) => Self::Integer(number),
            Value::Float(number) => Self::Float(number),
            Value::Decimal(digits) => Self::Decimal(digits),
            Value::Text(text) => Self::Text(text),
            Value::Bytes(bytes) => Self::Bytes(bytes),
            Value::Uuid(text) => Self::Uuid(text),
            Value::Json(text) => Self::Json(text),
            Value::Date(date) => Self::Date(date.to_epoch_days()),
            Value::Instant(at) => Self::Instant(at.timestamp_micros()),
        }
    }
}

pub fn columns(columns: Columns) -> types::Columns {
    columns.into_iter().map(|values| values.into_iter().map(Into::into).collect()).collect()
}

impl TryFrom<types::Series> for Series {
    type Error = Invalid;

    fn try_from(series: types::Series) -> Result<Self, Invalid> {
        Ok(Self { column: series.column, values: all(series.values)? })
    }
}

impl TryFrom<query::Operand> for Operand {
    type Error = Invalid;

    fn try_from(operand: query::Operand) -> Result<Self, Invalid> {
        Ok(match operand {
            query::Operand::Value(value) => Self::Value(value.try_into()?),
            query::Operand::Each(values) => Self::Each(all(values)?),
            query::Operand::Column(name) => Self::Column(name),
            query::Operand::Outer(name) => Self::Outer(name),
            query::Operand::Now => Self::Now,
        })
    }
}

same_cases! {
    query::Comparator => Comparator { Eq, Ne, Lt, Le, Gt, Ge }
}

impl TryFrom<query::Term> for Term {
    type Error = Invalid;

    fn try_from(term: query::Term) -> Result<Self, Invalid> {
        Ok(match term {
            query::Term::Compare(query::Comparison { column, comparator, operand }) => {
                Self::Leaf(Filter::Compare { column, comparator: comparator.into(), operand: operand.try_into()? })
            }
            query::Term::OneOf(query::Membership { column, values }) => {
                Self::Leaf(Filter::OneOf { column, values: all(values)? })
            }
            query::Term::IsNull(column) => Self::Leaf(Filter::IsNull { column }),
            query::Term::All(count) => Self::All(count as usize),
            query::Term::Any(count) => Self::Any(count as usize),
            query::Term::Not => Self::Not,
            query::Term::Exists(table) => Self::Exists(table),
        })
    }
}

impl TryFrom<query::Filter> for Filter {
    type Error = Invalid;

    fn try_from(terms: query::Filter) -> Result<Self, Invalid> {
        Self::from_postfix(all(terms)?)
    }
}

impl TryFrom<query::Assignment> for Assignment {
    type Error = Invalid;

    fn try_from(assignment: query::Assignment) -> Result<Self, Invalid> {
        let change = match assignment.change {
            query::Change::To(operand) => Change::To(operand.try_into()?),
            query::Change::Add(operand) => Change::Add(operand.try_into()?),
        };
        Ok(Self { column: assignment.column, change })
    }
}

impl From<read::Output> for Output {
    fn from(output: read::Output) -> Self {
        match output {
            read::Output::Column(name) => Self::Column(name),
            read::Output::Count => Self::Count,
            read::Output::Sum(name) => Self::Sum(name),
            read::Output::Min(name) => Self::Min(name),
            read::Output::Max(name) => Self::Max(name),
        }
    }
}

impl TryFrom<read::Selection> for Selection {
    type Error = Invalid;

    fn try_from(selection: read::Selection) -> Result<Self, Invalid> {
        let read::Selection { table, outputs, filter, order, after, first_per, limit, lock } = selection;
        let order = order.into_iter().map(|read::Order { column, descending }| Order { column, descending }).collect();
        Ok(Self {
            table,
            outputs: outputs.into_iter().map(Into::into).collect(),
            filter: filter.try_into()?,
            order,
            after: all(after)?,
            first_per,
            limit,
            lock,
        })
    }
}

impl From<state_machine::Step> for Step {
    fn from(state_machine::Step { column, source, target }: state_machine::Step) -> Self {
        Self { column, source, target }
    }
}
