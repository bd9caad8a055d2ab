//! Statements and their parameters.
//!
//! Statements on the application's tables take their shape from a guest's call, and are built with
//! sea-query. Those on the host's own tables have a fixed shape, and read better as [`sql!`] text
//! with sea-query expressions in its holes.

use std::fmt::Write;

use sea_query::{
    ArrayType, DeleteStatement, Expr, InsertStatement, QueryBuilder, SelectStatement, SqlWriterValues, UpdateStatement,
    Value,
};
use serde::Serialize;

use super::{Json, Syntax};
use crate::domain::time::Timestamp;

/// SQL that every database understands, with `{name}` for each argument.
///
/// `tickhost.` stands for [`Syntax::table_prefix`]. A hole that has no argument is `{database_now}`, or a
/// [`Lock`](super::Lock) such as `{for_update}`.
macro_rules! sql {
    (@argument $name:ident) => { $name };
    (@argument $name:ident $value:expr) => { $value };
    ($text:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::db::Statement::Template(
            $text,
            vec![$((stringify!($name), $crate::db::Statement::hole(sql!(@argument $name $($value)?)))),*],
        )
    };
}
pub(crate) use sql;

pub enum Statement {
    Template(&'static str, Vec<(&'static str, Expr)>),
    Select(Box<SelectStatement>),
    Insert(Box<InsertStatement>),
    Update(Box<UpdateStatement>),
    Delete(Box<DeleteStatement>),
    /// A statement whose best plan does not depend on its values, such as one about a single row.
    Point(Box<Statement>),
    /// A statement whose target is not the usual one for its kind.
    On(Target, Box<Statement>),
}

/// Whose tables a statement uses, which decides its settings.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Target {
    /// Only what hosts use among themselves.
    Host,
    /// Something that the application may have locked, without running any code of the application's.
    Shared,
    /// The application's tables, with their defaults, SQL triggers, views and functions.
    Application,
}

/// A statement in one database's SQL, ready to send.
pub struct Query {
    pub text: String,
    pub values: Vec<Value>,
    pub is_point: bool,
    pub target: Target,
}

impl Query {
    /// About how much memory its values take.
    pub fn bytes(&self) -> usize {
        self.values.iter().map(bytes).sum()
    }
}

fn bytes(value: &Value) -> usize {
    let on_heap: usize = match value {
        Value::String(Some(text)) => text.len(),
        Value::Bytes(Some(bytes)) => bytes.len(),
        Value::Array(_, Some(items)) => items.iter().map(bytes).sum(),
        _ => 0,
    };
    size_of::<Value>() + on_heap
}

impl Statement {
    pub fn shared(self) -> Self {
        Self::On(Target::Shared, Box::new(self))
    }

    /// Marks a statement that sea-query has built as one on the host's own tables.
    pub fn on_own_tables(self) -> Self {
        Self::On(Target::Host, Box::new(self))
    }

    pub fn point(self) -> Self {
        Self::Point(Box::new(self))
    }

    pub fn point_if(self, is_point: bool) -> Self {
        if is_point { self.point() } else { self }
    }

    pub fn hole(argument: impl Argument) -> Expr {
        argument.into_expr()
    }

    pub(super) fn render(self, syntax: &dyn Syntax, builder: &impl QueryBuilder) -> Query {
        let (placeholder, numbered) = builder.placeholder();
        let mut out = SqlWriterValues::new(placeholder, numbered);
        let target = if matches!(self, Self::Template(..)) { Target::Host } else { Target::Application };
        match self {
            Self::On(target, statement) => return Query { target, ..statement.render(syntax, builder) },
            Self::Point(statement) => return Query { is_point: true, ..statement.render(syntax, builder) },
            Self::Select(statement) => builder.prepare_select_statement(&statement, &mut out),
            Self::Insert(statement) => builder.prepare_insert_statement(&statement, &mut out),
            Self::Update(statement) => builder.prepare_update_statement(&statement, &mut out),
            Self::Delete(statement) => builder.prepare_delete_statement(&statement, &mut out),
            Self::Template(text, arguments) => {
                let text = text.replace("tickhost.", syntax.table_prefix());
                // The pieces alternate between SQL and the names of holes.
                for (index, piece) in text.split(['{', '}']).enumerate() {
                    let is_hole = index % 2 == 1;
                    if is_hole && let Some((_, argument)) = arguments.iter().find(|(name, _)| *name == piece) {
                        builder.prepare_expr(argument, &mut out);
                        continue;
                    }
                    let sql = match piece {
                        _ if !is_hole => piece,
                        "database_now" => syntax.now(),
                        lock => syntax.lock_clause(lock.parse().expect("a hole without an argument names a lock")),
                    };
                    out.write_str(sql).expect("writing to a string");
                }
            }
        }
        let (text, values) = out.into_parts();
        Query { text, values: values.0, is_point: false, target }
    }
}

macro_rules! statement_from {
    ($($variant:ident($type:ty)),+) => {$(
        impl From<$type> for Statement {
            fn from(statement: $type) -> Self {
                Self::$variant(Box::new(statement))
            }
        }
    )+};
}
statement_from!(Select(SelectStatement), Insert(InsertStatement), Update(UpdateStatement), Delete(DeleteStatement));

/// What can fill a hole of [`sql!`].
pub trait Argument {
    fn into_expr(self) -> Expr;
}

impl Argument for Expr {
    fn into_expr(self) -> Expr {
        self
    }
}

impl Argument for SelectStatement {
    fn into_expr(self) -> Expr {
        self.into()
    }
}

impl<T: Param> Argument for T {
    fn into_expr(self) -> Expr {
        Expr::Value(self.into_value())
    }
}

/// A value for the host's own tables.
///
/// Its SQL type follows from its Rust type, also when it is null. Prepared statements are known by
/// their text alone, and would misread a parameter whose type changed between two uses.
pub trait Param {
    const NULL: Value;

    fn into_value(self) -> Value;
}

macro_rules! params {
    ($($variant:ident: $($type:ty),+ => |$value:ident| $convert:expr;)+) => {$($(
        impl Param for $type {
            const NULL: Value = Value::$variant(None);

            fn into_value(self) -> Value {
                let $value = self;
                Value::$variant(Some($convert))
            }
        }
    )+)+};
}

params! {
    Bool: bool => |flag| flag;
    BigInt: i64 => |number| number;
    BigInt: u32 => |number| number.into();
    BigInt: u64, usize => |count| count.try_into().unwrap_or(i64::MAX);
    BigInt: Timestamp => |at| at.timestamp_micros();
    String: String => |text| text;
    String: &str => |text| text.into();
    Bytes: &[u8] => |bytes| bytes.into();
}

impl<T: Serialize> Param for Json<T> {
    const NULL: Value = Value::String(None);

    fn into_value(self) -> Value {
        serde_json::to_string(&self.0).expect("stored documents have text keys").into()
    }
}

impl<T: Param> Param for Option<T> {
    const NULL: Value = T::NULL;

    fn into_value(self) -> Value {
        self.map_or(T::NULL, T::into_value)
    }
}

/// Values of one type that travel as one parameter, so that a statement's text does not depend on
/// their number.
#[derive(Debug, Clone)]
pub struct List {
    pub element: ArrayType,
    pub values: Vec<Value>,
}

impl List {
    pub fn of<T: Param>(items: impl IntoIterator<Item = T>) -> Self {
        Self { element: T::NULL.array_type(), values: items.into_iter().map(T::into_value).collect() }
    }
}
