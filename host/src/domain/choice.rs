//! The source that an admin chooses for a handler which leaves it open.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{
    Invalid,
    event::Pointers,
    filter::{Filter, Term},
    invalid,
    trigger::{Deadline, Source},
    value::Value,
};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Choice {
    Cron,
    FixedRate,
    FixedDelay,
    Timer,
    Queue,
    Deadline(Rows),
}

/// The rows that a deadline watches.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rows {
    table: String,
    /// The columns of a primary key or unique index.
    key: Vec<String>,
    /// The column that holds the time.
    column: String,
    /// What other columns must hold: a value, one of a list of values, or null.
    #[serde(default, rename = "where")]
    #[schema(value_type = Object)]
    conditions: BTreeMap<String, Json>,
}

impl TryFrom<Choice> for Source {
    type Error = Invalid;

    fn try_from(choice: Choice) -> Result<Self, Invalid> {
        Ok(match choice {
            Choice::Cron => Self::Cron,
            Choice::FixedRate => Self::FixedRate,
            Choice::FixedDelay => Self::FixedDelay,
            Choice::Timer => Self::Timer,
            Choice::Queue => Self::Queue(Pointers::default()),
            Choice::Deadline(Rows { table, key, column, conditions }) => {
                let columns: Vec<_> = conditions.keys().cloned().collect();
                let terms = conditions.into_iter().map(condition).chain([Ok(Term::All(columns.len()))]);
                let filter = Filter::from_postfix(terms.collect::<Result<_, _>>()?)?;
                Self::Deadline(Deadline { table, base: None, column, filter, columns, chosen_key: Some(key) })
            }
        })
    }
}

fn condition((column, wanted): (String, Json)) -> Result<Term, Invalid> {
    let value = |json| match json {
        Json::Bool(flag) => Ok(Value::Boolean(flag)),
        Json::Number(number) => Ok(number.as_i64().map_or_else(|| Value::Decimal(number.to_string()), Value::Integer)),
        Json::String(text) => Ok(Value::Text(text)),
        _ => Err(invalid!("`where` takes a value, a list of values or null for column `{column}`")),
    };
    let values = match wanted {
        Json::Null => return Ok(Term::Leaf(Filter::IsNull { column })),
        Json::Array(values) => values.into_iter().map(value).collect::<Result<_, _>>()?,
        one => vec![value(one)?],
    };
    Ok(Term::Leaf(Filter::OneOf { column, values }))
}
