//! Statements and their parameters.
//!
//! Statements on the application's tables take their shape from a guest's call, and are built with
//! sea-query. Those on the host's own tables have a fixed shape, and read better as [`sql!`] text
//! with sea-query expressions in its holes.

use std::fmt::Write;

use sea_query::{
    ArrayType, BinOper, DeleteStatement, Expr, InsertStatement, QueryBuilder, SelectStatement, SqlWriterValues,
    UpdateStatement, Value,
};
use serde::Serialize;

use super::{Json, Syntax};
use crate::domain::time::Timestamp;

/// SQL that every database understands, with `{name}` for each argument.
///
/// `tickhost.` stands for [`Syntax::table_prefix`]. A hole that has no argument is `{database_now}`, an
/// [index hint](Syntax::index_hint) such as `{index by_key}`, a
/// [`Word`](super::syntax::Word) such as `{integer}`, or a [`Lock`](super::Lock) such as `{for_update}`.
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

#[derive(Clone)]
pub enum Statement {
    Template(&'static str, Vec<(&'static str, Hole)>),
    Select(Box<SelectStatement>),
    Insert(Box<InsertStatement>),
    Update(Box<UpdateStatement>),
    Delete(Box<DeleteStatement>),
    /// A statement whose best plan does not depend on its values, such as one about a single row.
    Point(Box<Statement>),
    /// A statement whose target is not the usual one for its kind.
    On(Target, Box<Statement>),
}

/// What fills a hole of [`sql!`].
#[derive(Clone)]
pub enum Hole {
    Expr(Expr),
    /// Pieces of SQL, with commas between them.
    Sql(Vec<Statement>),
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
    /// About how much memory its text and values take.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.values.iter().map(bytes).sum::<usize>()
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

    /// Marks a statement that `sql!` has built as one on the application's tables.
    pub fn on_application(self) -> Self {
        Self::On(Target::Application, Box::new(self))
    }

    /// This statement with more SQL at its end.
    pub(super) fn followed_by(self, end: Self) -> Self {
        let is_own = matches!(self, Self::Template(..));
        let whole = sql!("{start} {end}", start = self, end);
        if is_own { whole } else { whole.on_application() }
    }

    pub fn point(self) -> Self {
        Self::Point(Box::new(self))
    }

    pub fn point_if(self, is_point: bool) -> Self {
        if is_point { self.point() } else { self }
    }

    pub fn hole(argument: impl Argument) -> Hole {
        argument.into_hole()
    }

    pub(super) fn render(self, syntax: &dyn Syntax, builder: &impl QueryBuilder) -> Query {
        let target = match self {
            Self::On(target, statement) => return Query { target, ..statement.render(syntax, builder) },
            Self::Point(statement) => return Query { is_point: true, ..statement.render(syntax, builder) },
            Self::Template(..) => Target::Host,
            _ => Target::Application,
        };
        let (placeholder, numbered) = builder.placeholder();
        let mut out = SqlWriterValues::new(placeholder, numbered);
        self.write(syntax, builder, &mut out);
        let (text, values) = out.into_parts();
        Query { text, values: values.0, is_point: false, target }
    }

    fn write(&self, syntax: &dyn Syntax, builder: &impl QueryBuilder, out: &mut SqlWriterValues) {
        let (text, arguments) = match self {
            Self::On(_, statement) | Self::Point(statement) => return statement.write(syntax, builder, out),
            Self::Select(statement) => return builder.prepare_select_statement(statement, out),
            Self::Insert(statement) => return builder.prepare_insert_statement(statement, out),
            Self::Update(statement) => return builder.prepare_update_statement(statement, out),
            Self::Delete(statement) => return builder.prepare_delete_statement(statement, out),
            Self::Template(text, arguments) => (text.replace("tickhost.", syntax.table_prefix()), arguments),
        };
        let push = |out: &mut SqlWriterValues, sql: &str| out.write_str(sql).expect("writing to a string");
        // The pieces alternate between SQL and the names of holes.
        for (index, piece) in text.split(['{', '}']).enumerate() {
            if index % 2 == 0 {
                push(out, piece);
                continue;
            }
            match arguments.iter().find(|(name, _)| *name == piece) {
                None => match piece.strip_prefix("index ") {
                    Some(index) => push(out, &syntax.index_hint(index)),
                    None => push(out, phrase(syntax, piece)),
                },
                // The text around it may have an `AND`, which binds more tightly.
                Some((_, Hole::Expr(either @ Expr::Binary(_, BinOper::Or, _)))) => {
                    builder.prepare_expr(&Expr::tuple([either.clone()]), out);
                }
                Some((_, Hole::Expr(expr))) => builder.prepare_expr(expr, out),
                Some((_, Hole::Sql(parts))) => {
                    for (index, part) in parts.iter().enumerate() {
                        push(out, if index > 0 { ", " } else { "" });
                        part.write(syntax, builder, out);
                    }
                }
            }
        }
    }
}

/// The SQL of a hole that has no argument.
fn phrase(syntax: &dyn Syntax, hole: &str) -> &'static str {
    if hole == "database_now" {
        return syntax.now();
    }
    match hole.parse() {
        Ok(word) => syntax.word(word),
        Err(_) => syntax.lock_clause(hole.parse().expect("a hole has an argument, or names a word or a lock")),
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
    fn into_hole(self) -> Hole;
}

impl Argument for Expr {
    fn into_hole(self) -> Hole {
        Hole::Expr(self)
    }
}

impl Argument for SelectStatement {
    fn into_hole(self) -> Hole {
        Hole::Expr(self.into())
    }
}

impl Argument for Statement {
    fn into_hole(self) -> Hole {
        Hole::Sql(vec![self])
    }
}

impl Argument for Vec<Statement> {
    fn into_hole(self) -> Hole {
        Hole::Sql(self)
    }
}

impl<T: Param> Argument for T {
    fn into_hole(self) -> Hole {
        Hole::Expr(Expr::Value(self.into_value()))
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
