//! Column values, and the Rust types that stand for them.

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, Result,
    bindings::{choices, wit::types},
};

/// A point in time. The host keeps it to the microsecond.
pub type Instant = DateTime<Utc>;

/// Any column's value.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// Digits with an optional sign and point.
    Decimal(String),
    /// Also an enum's label, and the text form of any type that has no variant here.
    Text(String),
    Bytes(Vec<u8>),
    Uuid(String),
    Json(String),
    Date(NaiveDate),
    Instant(Instant),
}

choices! {
    /// What a column holds, by the variants of [`Value`].
    #[allow(missing_docs)]
    Kind { Boolean, Integer, Float, Decimal, Text, Bytes, Uuid, Json, Date, Instant }
}

/// An exact decimal number, as digits with an optional sign and point.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decimal(pub String);

/// A JSON column, read and written through serde.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Json<T>(pub T);

/// A Rust type that a column's values can have. Use `Option` for a column that may be null.
#[diagnostic::on_unimplemented(
    note = "columns hold integers, f64, bool, String, Vec<u8>, Decimal, Uuid, Json<T>, NaiveDate or Instant"
)]
pub trait Field: Sized {
    /// What columns of this type hold. While a column's type does not suit this kind, the host stops the plugin.
    const KIND: Option<Kind> = None;

    /// Makes the value to write.
    fn into_value(self) -> Value;

    /// Reads a value, and fails rather than lose any of it.
    fn from_value(value: Value) -> Result<Self>;
}

fn mismatch<T>(value: &Value) -> Error {
    Error::retry(format_args!("{value:?} does not fit {}", std::any::type_name::<T>()))
}

/// Implements [`Field`] from the value that a type writes, and the values that it reads.
macro_rules! field {
    ($type:ty, $kind:ident, |$this:pat_param| $write:expr, $($pattern:pat => $read:expr),+ $(,)?) => {
        impl Field for $type {
            const KIND: Option<Kind> = Some(Kind::$kind);

            fn into_value(self) -> Value {
                let $this = self;
                $write
            }

            fn from_value(value: Value) -> Result<Self> {
                match value {
                    $($pattern => Ok($read),)+
                    other => Err(mismatch::<Self>(&other)),
                }
            }
        }
    };
}

field!(bool, Boolean, |flag| Value::Boolean(flag), Value::Boolean(flag) => flag);
field!(f64, Float, |number| Value::Float(number), Value::Float(number) => number);
field!(String, Text, |text| Value::Text(text), Value::Text(text) | Value::Uuid(text) | Value::Json(text) => text);
field!(Vec<u8>, Bytes, |bytes| Value::Bytes(bytes), Value::Bytes(bytes) => bytes);
field!(Instant, Instant, |at| Value::Instant(at), Value::Instant(at) => at);
field!(NaiveDate, Date, |date| Value::Date(date), Value::Date(date) => date, Value::Text(text) => text.parse()?);
field!(uuid::Uuid, Uuid, |uuid| Value::Uuid(uuid.to_string()), Value::Uuid(text) | Value::Text(text) => text.parse()?);
field! {
    Decimal, Decimal, |Decimal(digits)| Value::Decimal(digits),
    Value::Decimal(digits) => Decimal(digits),
    Value::Integer(number) => Decimal(number.to_string()),
}
field! {
    i32, Integer, |number| Value::Integer(number.into()),
    value @ (Value::Integer(_) | Value::Decimal(_)) => i64::from_value(value)?.try_into()?,
}
field! {
    i16, Integer, |number| Value::Integer(number.into()),
    value @ (Value::Integer(_) | Value::Decimal(_)) => i64::from_value(value)?.try_into()?,
}
field! {
    i64, Integer, |number| Value::Integer(number),
    Value::Integer(number) => number,
    Value::Decimal(digits) => whole(digits)?,
}

/// Reads a decimal that has no fraction.
/// ORMs often keep whole numbers in `numeric` columns, where they read as `1200.00`.
fn whole(digits: String) -> Result<i64> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let is_whole = fraction.bytes().all(|digit| digit == b'0');
    let number = if is_whole { whole.parse().ok() } else { None };
    number.ok_or_else(|| mismatch::<i64>(&Value::Decimal(digits)))
}

impl<T: Serialize + DeserializeOwned> Field for Json<T> {
    const KIND: Option<Kind> = Some(Kind::Json);

    fn into_value(self) -> Value {
        Value::Json(serde_json::to_string(&self.0).expect("a JSON column's type serialises"))
    }

    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::Json(text) | Value::Text(text) => Ok(Self(serde_json::from_str(&text)?)),
            other => Err(mismatch::<Self>(&other)),
        }
    }
}

/// The result of a function that returns nothing.
impl Field for () {
    fn into_value(self) -> Value {
        Value::Null
    }

    fn from_value(_: Value) -> Result<Self> {
        Ok(())
    }
}

impl Field for Value {
    fn into_value(self) -> Value {
        self
    }

    fn from_value(value: Value) -> Result<Self> {
        Ok(value)
    }
}

impl<T: Field> Field for Option<T> {
    const KIND: Option<Kind> = T::KIND;

    fn into_value(self) -> Value {
        self.map_or(Value::Null, T::into_value)
    }

    fn from_value(value: Value) -> Result<Self> {
        match value {
            Value::Null => Ok(None),
            value => T::from_value(value).map(Some),
        }
    }
}

pub(crate) fn instant(micros: i64) -> Instant {
    DateTime::from_timestamp_micros(micros).expect("the host keeps to the years 1 to 9999")
}

impl Value {
    pub(crate) fn into_wit(self) -> types::Value {
        match self {
            Self::Null => types::Value::Null,
            Self::Boolean(flag) => types::Value::Boolean(flag),
            Self::Integer(number) => types::Value::Integer(number),
            Self::Float(number) => types::Value::Float(number),
            Self::Decimal(digits) => types::Value::Decimal(digits),
            Self::Text(text) => types::Value::Text(text),
            Self::Bytes(bytes) => types::Value::Bytes(bytes),
            Self::Uuid(text) => types::Value::Uuid(text),
            Self::Json(text) => types::Value::Json(text),
            Self::Date(date) => types::Value::Date(date.to_epoch_days()),
            Self::Instant(at) => types::Value::Instant(at.timestamp_micros()),
        }
    }

    pub(crate) fn from_wit(value: types::Value) -> Self {
        match value {
            types::Value::Null => Self::Null,
            types::Value::Boolean(flag) => Self::Boolean(flag),
            types::Value::Integer(number) => Self::Integer(number),
            types::Value::Float(number) => Self::Float(number),
            types::Value::Decimal(digits) => Self::Decimal(digits),
            types::Value::Text(text) => Self::Text(text),
            types::Value::Bytes(bytes) => Self::Bytes(bytes),
            types::Value::Uuid(text) => Self::Uuid(text),
            types::Value::Json(text) => Self::Json(text),
            types::Value::Date(days) => {
                Self::Date(NaiveDate::from_epoch_days(days).expect("the host sends real dates"))
            }
            types::Value::Instant(micros) => Self::Instant(instant(micros)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_decimal_as_an_integer_only_if_it_is_whole() {
        assert_eq!(i64::from_value(Value::Decimal("1200.00".into())).unwrap(), 1200);
        assert!(i64::from_value(Value::Decimal("1200.50".into())).is_err());
        assert!(i16::from_value(Value::Integer(40_000)).is_err());
    }
}
