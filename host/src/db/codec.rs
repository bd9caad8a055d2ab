//! How one column's values get into statements and out of results.
//!
//! A value has three forms in SQL: as it is **stored**, as it is **compared**, and on the **wire**.
//! They differ for times without a zone, and for types that travel as text.

use sea_query::{Expr, ExprTrait, Func, Value as Wire};

use super::List;
use crate::domain::{
    Invalid,
    data::{
        filter::Comparator,
        value::{Kind, Value},
    },
    time::Timestamp,
};

/// Converts between the forms. A codec is chosen once, when a plugin is bound to the tables.
pub trait Codec: Operators + KeyParts + std::fmt::Debug + Send + Sync {
    /// Strips from a value what the column ignores, such as padding.
    fn normalize(&self, value: Value) -> Value {
        value
    }

    /// Refuses a value that the database would change silently. `label` names the column.
    fn check_storable(&self, _value: &Value, _label: &str) -> Result<(), Invalid> {
        Ok(())
    }

    /// Refuses a version that would compare otherwise once it is stored.
    fn check_version(&self, _version: &Value, _label: &str) -> Result<(), Invalid> {
        Ok(())
    }

    /// The present as the column can hold it, where a finer time would be refused.
    fn truncate(&self, now: Timestamp) -> Timestamp {
        now
    }

    fn wire(&self, value: Value) -> Wire;

    /// Converts from the wire to the compared form.
    fn typed(&self, wire: Expr) -> Expr;

    /// A value in the compared form.
    fn constant(&self, value: Value) -> Expr;

    /// Converts from the stored form to the compared form.
    fn compared(&self, stored: Expr) -> Expr;

    /// Converts from the compared form to the stored form.
    fn stored(&self, compared: Expr) -> Expr;

    /// Converts from the stored form to the wire. A value that is no time arrives as its text.
    fn output(&self, stored: Expr) -> Expr;

    /// Whether the least compared form, which no index has, is among the first rows by the stored form.
    fn sorts_nearly_as_stored(&self) -> bool {
        false
    }

    /// Whether the compared form can be null.
    fn may_be_null(&self) -> bool;
}

/// Comparisons and arithmetic. Each takes the column in its stored form.
pub trait Operators {
    /// Compares the column with an expression in the compared form.
    fn compare_with(&self, stored: Expr, comparator: Comparator, other: Expr) -> Expr;

    /// Compares the column with a value, in a way that an index on it can serve.
    fn compare(&self, stored: Expr, comparator: Comparator, value: Value) -> Expr;

    fn one_of(&self, stored: Expr, list: List) -> Expr;

    fn sum(&self, stored: Expr) -> Expr {
        Func::cust("sum").arg(stored).into()
    }

    fn plus(&self, stored: Expr, amount: Expr) -> Expr {
        stored.add(amount)
    }
}

/// The column as part of what identifies a row. Each method takes the column in its stored form.
pub trait KeyParts {
    /// The value as the text that [`Kind::parse`] reads.
    fn text(&self, stored: Expr) -> Expr;

    /// An instant as microseconds, or a date as those of its midnight in UTC.
    fn micros(&self, stored: Expr) -> Expr;

    /// The value as it is stored, for people.
    fn spelling(&self, stored: Expr) -> Expr;

    /// Whether the column can be null though it is part of a key.
    fn may_be_null_in_key(&self) -> bool;

    /// Refuses a column whose unique index would not tell that two values are one.
    fn check_upsert_key(&self, _label: &str) -> Result<(), Invalid> {
        Ok(())
    }

    /// The condition that the column's kind can read the value, and that a search for the value finds it.
    /// `None` if the column's type ensures that.
    fn is_readable(&self, _stored: Expr) -> Option<Expr> {
        None
    }

    /// The condition that a plugin's types can hold the value. `None` if the column has no `infinity` or `NaN`.
    fn is_in_range(&self, _stored: Expr) -> Option<Expr> {
        None
    }

    /// The condition that a time is before the year 1. `None` if the column cannot hold such a time.
    fn is_too_early(&self, _stored: Expr) -> Option<Expr> {
        None
    }
}

/// A value of a column of this kind, as most drivers take it.
pub(super) fn plain_wire(kind: Kind, value: Value) -> Wire {
    match value {
        Value::Null => match kind {
            Kind::Boolean => Wire::Bool(None),
            Kind::Integer => Wire::BigInt(None),
            Kind::Float => Wire::Double(None),
            Kind::Bytes => Wire::Bytes(None),
            Kind::Instant => Wire::ChronoDateTimeUtc(None),
            _ => Wire::String(None),
        },
        Value::Boolean(flag) => flag.into(),
        Value::Integer(number) => number.into(),
        Value::Float(number) => number.into(),
        Value::Decimal(text) | Value::Text(text) | Value::Json(text) | Value::Uuid(text) => text.into(),
        Value::Bytes(bytes) => bytes.into(),
        Value::Date(date) => date.to_string().into(),
        Value::Instant(at) => at.into(),
    }
}

pub(super) fn apply(comparator: Comparator, left: Expr, right: Expr) -> Expr {
    match comparator {
        Comparator::Eq => ExprTrait::eq(left, right),
        Comparator::Ne => ExprTrait::ne(left, right),
        Comparator::Lt => left.lt(right),
        Comparator::Le => left.lte(right),
        Comparator::Gt => left.gt(right),
        Comparator::Ge => left.gte(right),
    }
}

/// Adds to an `exact` comparison of instants conditions on the stored form, which an index can serve.
/// Every stored form of the instant that it compares with lies from `low` to `high`.
pub(super) fn with_bounds(exact: Expr, stored: Expr, comparator: Comparator, (low, high): (Expr, Expr)) -> Expr {
    let from_low = stored.clone().gte(low);
    let up_to_high = stored.lte(high);
    match comparator {
        Comparator::Lt | Comparator::Le => up_to_high.and(exact),
        Comparator::Gt | Comparator::Ge => from_low.and(exact),
        Comparator::Eq => up_to_high.and(from_low.and(exact)),
        Comparator::Ne => exact,
    }
}

/// Whether a margin of a day around an instant stays within the years that have four digits.
pub(super) fn has_margin(at: Timestamp) -> bool {
    (2..9999).contains(&chrono::Datelike::year(&at))
}
