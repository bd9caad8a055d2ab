//! The source that an admin chooses for a handler which leaves it open.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{Deadline, Source};
use crate::domain::{
    Invalid,
    data::{
        filter::{Filter, Term},
        value::Value,
    },
    invalid,
    task::event::Pointers,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = Choice)]
pub enum ChosenSource {
    Cron,
    FixedRate,
    FixedDelay,
    Timer,
    Queue,
    Deadline(Rows),
}

/// The rows that a deadline watches.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Rows {
    table: String,
    /// The columns of a primary key or unique index.
    pub key: Vec<String>,
    /// The column that holds the time.
    column: String,
    /// What other columns must hold: a value, or one of a list of values.
    #[serde(default, rename = "where")]
    #[schema(value_type = Object)]
    conditions: BTreeMap<String, Json>,
    /// Columns that must be null.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    is_null: Vec<String>,
}

impl TryFrom<ChosenSource> for Source {
    type Error = Invalid;

    fn try_from(choice: ChosenSource) -> Result<Self, Invalid> {
        Ok(match choice {
            ChosenSource::Cron => Self::Cron,
            ChosenSource::FixedRate => Self::FixedRate,
            ChosenSource::FixedDelay => Self::FixedDelay,
            ChosenSource::Timer => Self::Timer,
            ChosenSource::Queue => Self::Queue(Pointers::default()),
            ChosenSource::Deadline(rows) => {
                let Rows { table, column, conditions, is_null, .. } = rows.clone();
                let columns: Vec<_> = conditions.keys().chain(&is_null).cloned().collect();
                let nulls = is_null.into_iter().map(|column| Ok(Term::Leaf(Filter::IsNull { column })));
                let leaves = conditions.into_iter().map(condition).chain(nulls);
                let mut terms = leaves.collect::<Result<Vec<Term>, Invalid>>()?;
                terms.push(Term::All(columns.len()));
                let filter = Filter::from_postfix(terms)?;
                Self::Deadline(Deadline { table, base: None, column, filter, columns, chosen: Some(rows.into()) })
            }
        })
    }
}

impl Deadline {
    /// A job's deadline. An admin has written its condition in SQL.
    pub fn of_job(table: String, key: Vec<String>, column: String, condition: Option<String>) -> Self {
        let rows = Rows {
            table: table.clone(),
            key,
            column: column.clone(),
            conditions: BTreeMap::new(),
            is_null: Vec::new(),
        };
        let filter = condition.map_or(Filter::All(Vec::new()), Filter::Sql);
        Self { table, base: None, column, filter, columns: Vec::new(), chosen: Some(rows.into()) }
    }
}

impl ChosenSource {
    /// The choice that makes this source.
    pub fn of(source: &Source) -> Option<Self> {
        if let Some(rows) = source.deadline().and_then(|deadline| deadline.chosen.as_deref()) {
            return Some(Self::Deadline(rows.clone()));
        }
        let plain = [Self::Cron, Self::FixedRate, Self::FixedDelay, Self::Timer, Self::Queue];
        plain.into_iter().find(|choice| Source::try_from(choice.clone()).as_ref() == Ok(source))
    }
}

fn condition((column, wanted): (String, Json)) -> Result<Term, Invalid> {
    let value = |json| match json {
        Json::Bool(flag) => Ok(Value::Boolean(flag)),
        Json::Number(number) => Ok(number.as_i64().map_or_else(|| Value::Decimal(number.to_string()), Value::Integer)),
        Json::String(text) => Ok(Value::Text(text)),
        _ => Err(invalid!("`where` takes a value or a list of values for column `{column}`: for null, use `is-null`")),
    };
    let values = match wanted {
        Json::Array(values) => values.into_iter().map(value).collect::<Result<_, _>>()?,
        one => vec![value(one)?],
    };
    Ok(Term::Leaf(Filter::OneOf { column, values }))
}
