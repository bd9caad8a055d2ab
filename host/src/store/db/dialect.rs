//! The SQL in which the databases differ.

use std::time::Duration;

use itertools::Itertools;
use sea_query::{ArrayType, BinOper, Expr, ExprTrait, Func, IntoTableRef, Query, SelectStatement, TableRef, Value};

use super::List;
use crate::{config::Limits, domain::time::Period};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Sqlite,
}

impl Dialect {
    pub(super) fn table_prefix(self) -> &'static str {
        match self {
            Self::Postgres => "tickhost.",
            Self::Sqlite => "tickhost_",
        }
    }

    /// Whether a table's name shows it to be the host's, or part of a catalogue.
    pub fn is_reserved(self, table: &str) -> bool {
        let catalogues: &[_] =
            if self == Self::Postgres { &["pg_catalog.", "information_schema."] } else { &["sqlite_"] };
        catalogues.iter().chain([&self.table_prefix()]).any(|prefix| table.to_lowercase().starts_with(prefix))
    }

    /// How long a run may keep its transaction open. On SQLite, nobody else can write meanwhile.
    pub fn transaction_time(self, limits: &Limits) -> Duration {
        limits
            .transaction_time
            .map_or(Duration::from_secs(if self == Self::Postgres { 5 } else { 1 }), Period::duration)
    }

    /// One of the host's own tables, for a statement that `sql!` does not build.
    pub fn own_table(self, name: &'static str) -> TableRef {
        match self {
            Self::Postgres => ("tickhost", name).into_table_ref(),
            Self::Sqlite => format!("tickhost_{name}").into_table_ref(),
        }
    }

    /// The holes that `sql!` fills by itself. SQLite has one writer, and so needs no row locks.
    pub fn phrase(self, name: &str) -> &'static str {
        match (name, self) {
            ("database_now", Self::Postgres) => "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS int8)",
            ("database_now", Self::Sqlite) => "CAST(round(unixepoch('subsec') * 1000) AS INTEGER) * 1000",

            ("lock", Self::Postgres) => "FOR NO KEY UPDATE",
            ("lock_unless_locked", Self::Postgres) => "FOR UPDATE SKIP LOCKED",
            ("touch_unless_locked", Self::Postgres) => "FOR NO KEY UPDATE SKIP LOCKED",
            ("share_unless_locked", Self::Postgres) => "FOR KEY SHARE SKIP LOCKED",
            ("lock" | "lock_unless_locked" | "touch_unless_locked" | "share_unless_locked", Self::Sqlite) => "",
            _ => unreachable!("no argument fills the hole `{name}`"),
        }
    }

    /// A path into JSON, as the database's own functions take it.
    pub fn json_path(self, steps: impl Iterator<Item = String>) -> String {
        let quoted = |step: &str| format!("\"{}\"", step.replace('\\', "\\\\").replace('"', "\\\""));
        match self {
            Self::Postgres => format!("{{{}}}", steps.map(|step| quoted(&step)).join(",")),
            Self::Sqlite => steps.fold("$".to_owned(), |path, step| match step.parse::<usize>() {
                Ok(index) => format!("{path}[{index}]"),
                Err(_) => format!("{path}.{}", quoted(&step)),
            }),
        }
    }

    /// Lists of one length as a table, in their order.
    pub fn rows<N: Into<String>>(self, columns: impl IntoIterator<Item = (N, List)>) -> SelectStatement {
        let (names, lists): (Vec<String>, Vec<List>) =
            columns.into_iter().map(|(name, list)| (name.into(), list)).unzip();
        let mut select = Query::select();
        match self {
            Self::Postgres => {
                for (name, list) in names.into_iter().zip(lists) {
                    select.expr_as(Func::cust("unnest").arg(array(list)), name);
                }
            }
            Self::Sqlite => {
                for (index, (name, list)) in names.into_iter().zip(&lists).enumerate() {
                    let cell =
                        if lists.len() == 1 { Expr::cust("value") } else { Expr::cust(format!("value ->> {index}")) };
                    select.expr_as(
                        if list.element == ArrayType::Bytes { Func::cust("unhex").arg(cell).into() } else { cell },
                        name,
                    );
                }
                select.from_function(Func::cust("jsonb_each").arg(json_rows(lists)), "json");
            }
        }
        select
    }

    /// Unlike `LIKE`, it gives no character a meaning, and case counts on both databases.
    pub fn contains(self, column: &'static str, part: &str) -> Expr {
        Func::cust(if self == Self::Postgres { "strpos" } else { "instr" })
            .args([Expr::col(column), part.into()])
            .gt(0_i64)
    }

    pub fn one_of(self, subject: Expr, list: List) -> Expr {
        self.one_of_type(subject, list, None)
    }

    /// For a list that travels as another type than the subject's.
    pub fn one_of_type(self, subject: Expr, list: List, sql_type: Option<&str>) -> Expr {
        match (self, sql_type) {
            (Self::Postgres, None) => subject.eq(Func::cust("ANY").arg(array(list))),
            (Self::Postgres, Some(name)) => subject.eq(Func::cust("ANY").arg(self.array_of(list, name))),
            (Self::Sqlite, _) => subject.in_subquery(self.rows([("item", list)])),
        }
    }

    /// A list as a PostgreSQL array of this type.
    pub fn array_of(self, list: List, sql_type: &str) -> Expr {
        cast(array(list), &format!("{sql_type}[]"))
    }

    /// As a subquery, because PostgreSQL hashes that and searches an array item by item.
    pub fn none_of(self, subject: Expr, list: List) -> Expr {
        if list.values.is_empty() {
            return Expr::Constant(true.into());
        }
        subject.not_in_subquery(self.rows([("item", list)]))
    }

    /// A parameter whose type shows in the statement's text, for the reason given at `sql::Param`.
    pub fn scalar(self, value: Value) -> Expr {
        match self {
            Self::Postgres => {
                let name = postgres_type(&value.array_type());
                cast(Expr::Value(value), name)
            }
            Self::Sqlite => Expr::Value(value),
        }
    }

    /// `CAST(… AS …)`, for a type that the host or the database's catalogue has spelled.
    pub fn cast(self, value: Expr, sql_type: &str) -> Expr {
        cast(value, sql_type)
    }
}

fn cast(value: Expr, sql_type: &str) -> Expr {
    Func::cust("CAST").arg(value.binary(BinOper::As, Expr::cust(sql_type.to_owned()))).into()
}

fn array(List { element, values }: List) -> Expr {
    let name = format!("{}[]", postgres_type(&element));
    cast(Expr::Value(Value::Array(element, Some(Box::new(values)))), &name)
}

fn postgres_type(element: &ArrayType) -> &'static str {
    match element {
        ArrayType::Bool => "bool",
        ArrayType::BigInt => "int8",
        ArrayType::Double => "float8",
        ArrayType::Bytes => "bytea",
        ArrayType::ChronoDateTimeUtc => "timestamptz",
        _ => "text",
    }
}

/// A JSON array with an array for each row, or with bare values if there is one column.
fn json_rows(lists: Vec<List>) -> String {
    let count = lists.first().map_or(0, |list| list.values.len());
    let mut columns: Vec<_> = lists.into_iter().map(|list| list.values.into_iter().map(json_cell)).collect();
    let rows = (0..count).map(|_| match columns.as_mut_slice() {
        [only] => only.next().unwrap_or_default(),
        columns => columns.iter_mut().filter_map(Iterator::next).collect(),
    });
    rows.collect::<serde_json::Value>().to_string()
}

fn json_cell(value: Value) -> serde_json::Value {
    match value {
        Value::Bool(Some(flag)) => flag.into(),
        Value::BigInt(Some(number)) => number.into(),
        Value::Double(Some(number)) => number.into(),
        Value::String(Some(text)) => text.into(),
        Value::ChronoDateTimeUtc(Some(at)) => at.timestamp_micros().into(),
        Value::Bytes(Some(bytes)) => hex::encode(bytes).into(),
        _ => serde_json::Value::Null,
    }
}
