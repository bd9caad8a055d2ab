//! Reads with SQL.

use std::marker::PhantomData;

use crate::{
    Column, Field, Fields, Kind, Result, Row, Table, Value,
    bindings::wit::{manifest, sql},
    row,
};

/// Declares a query: a struct for its rows, its parameters in brackets, and its SQL.
///
/// Each field is the column of that name. The SQL is the database's own, and may name only columns that the plugin
/// declares with `read`. A parameter is a column's type, a `&str`, or a slice for `IN (:name)`.
///
/// ```no_run
/// # use tickhost_sdk::prelude::*;
/// tickhost_sdk::query! {
///     struct Spender(since: Instant, shops: &[i64]) { customer_id: i64, total: i64 } = "
///         SELECT customer_id, sum(amount) AS total FROM payment
///         WHERE paid_at >= :since AND shop_id IN (:shops)
///         GROUP BY customer_id";
/// }
///
/// # fn main() -> Result<()> {
/// let plugin = Plugin::new("loyalty").query(Spender::query());
/// let spenders: Vec<Spender> = Spender::fetch(tickhost_sdk::now(), &[1, 2])?;
/// # Ok(()) }
/// ```
///
/// A deadline watches a query that has no parameters:
///
/// ```no_run
/// # use tickhost_sdk::prelude::*;
/// # const ORDERS: Table = Table::named("orders");
/// tickhost_sdk::query! {
///     struct Unpaid() { id: i64, due_at: Instant } = "SELECT id, … AS due_at FROM orders JOIN shop …";
/// }
///
/// let trigger = Trigger::deadline("cancel", Unpaid::column::<Instant>("due_at"), Unpaid::COLUMNS).base(ORDERS);
/// ```
#[macro_export]
macro_rules! query {
    (
        $(#[$meta:meta])* $visibility:vis struct $name:ident($($parameter:ident: $parameter_type:ty),* $(,)?) {
            $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $type:ty),+ $(,)?
        } = $sql:expr;
    ) => {
        $crate::row! {
            $(#[$meta])* $visibility struct $name {
                $($(#[$field_meta])* $field_visibility $field: $type = $name::column(stringify!($field))),+
            }
        }

        // A query that a deadline watches is never fetched, and one that is fetched needs no column by name.
        #[allow(dead_code)]
        impl $name {
            /// The declaration, for `Plugin::query`.
            $visibility fn query() -> $crate::Query {
                $crate::Query::new(stringify!($name), $sql, Self::COLUMNS)
                    $(.parameter::<$parameter_type>(stringify!($parameter)))*
            }

            /// One of the query's columns, for a deadline.
            $visibility fn column<T: $crate::Field>(name: &'static str) -> $crate::Column<T> {
                $crate::Query::column(stringify!($name), name)
            }

            /// Runs the query. It sees what this run has written.
            $visibility fn fetch($($parameter: $parameter_type),*) -> $crate::Result<Vec<Self>> {
                $crate::Query::fetch(stringify!($name), vec![$($crate::Parameter::into_values($parameter)),*])
            }
        }
    };
}

/// The declaration of a query, which [`query!`](crate::query!) makes.
#[must_use]
pub struct Query(pub(crate) sql::Declaration);

/// A type that a query's parameter can have.
#[diagnostic::on_unimplemented(note = "a parameter is a column's type, a `&str`, or a slice of a column's type")]
pub trait Parameter {
    #[doc(hidden)]
    const KIND: Option<Kind>;

    #[doc(hidden)]
    const IS_LIST: bool = false;

    #[doc(hidden)]
    fn into_values(self) -> Vec<Value>;
}

impl<T: Field> Parameter for T {
    const KIND: Option<Kind> = T::KIND;

    fn into_values(self) -> Vec<Value> {
        vec![self.into_value()]
    }
}

impl Parameter for &str {
    const KIND: Option<Kind> = Some(Kind::Text);

    fn into_values(self) -> Vec<Value> {
        vec![Value::Text(self.to_owned())]
    }
}

impl<T: Field + Clone> Parameter for &[T] {
    const KIND: Option<Kind> = T::KIND;
    const IS_LIST: bool = true;

    fn into_values(self) -> Vec<Value> {
        self.iter().cloned().map(T::into_value).collect()
    }
}

#[doc(hidden)]
impl Query {
    pub fn new<R: Row>(name: &str, sql: &str, columns: Fields<R>) -> Self {
        let results = row::list(columns).into_iter();
        let results = results.map(|column| sql::ResultColumn { name: column.name.into(), kind: known(column.kind) });
        Self(sql::Declaration {
            name: name.into(),
            sql: sql.into(),
            parameters: Vec::new(),
            results: results.collect(),
        })
    }

    pub fn parameter<P: Parameter>(mut self, name: &'static str) -> Self {
        self.0.parameters.push(sql::Parameter { name: unraw(name).into(), kind: known(P::KIND), is_list: P::IS_LIST });
        self
    }

    pub fn column<T: Field>(query: &'static str, name: &'static str) -> Column<T> {
        Table::named(query).column(unraw(name))
    }

    pub fn fetch<R: Row>(name: &str, arguments: Vec<Vec<Value>>) -> Result<Vec<R>> {
        let to_host = |values: Vec<Value>| values.into_iter().map(Value::into_wit).collect();
        let arguments: Vec<_> = arguments.into_iter().map(to_host).collect();
        row::from_host(Fields(PhantomData), sql::fetch(name, &arguments))
    }
}

fn known(kind: Option<Kind>) -> manifest::Kind {
    kind.expect("a query's parameters and fields have certain types, and cannot be `Value`").into_wit()
}

/// A field that is named as a keyword is, such as `r#type`, stands for the column without `r#`.
fn unraw(name: &'static str) -> &'static str {
    name.trim_start_matches("r#")
}
