//! Column values, and which of them fit which columns.

use std::{cmp::Ordering, fmt};

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::domain::{Invalid, invalid, require, time, time::Timestamp};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Value {
    #[default]
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Decimal(String),
    Text(String),
    Bytes(Vec<u8>),
    Uuid(String),
    Json(String),
    Date(NaiveDate),
    Instant(Timestamp),
}

impl Value {
    /// About how much memory the value takes.
    pub fn size(&self) -> usize {
        let heap_bytes = match self {
            Self::Text(text) | Self::Json(text) | Self::Decimal(text) | Self::Uuid(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        };
        size_of::<Self>() + heap_bytes
    }

    /// The value as JSON for people to read. What JSON has no type for becomes text.
    pub fn to_json(&self) -> serde_json::Value {
        match *self {
            Self::Null => serde_json::Value::Null,
            Self::Boolean(flag) => flag.into(),
            Self::Integer(number) => number.into(),
            Self::Float(number) => number.into(),
            _ => self.to_string().into(),
        }
    }

    pub fn kind(&self) -> Option<Kind> {
        Some(match self {
            Self::Null => return None,
            Self::Boolean(_) => Kind::Boolean,
            Self::Integer(_) => Kind::Integer,
            Self::Float(_) => Kind::Float,
            Self::Decimal(_) => Kind::Decimal,
            Self::Text(_) => Kind::Text,
            Self::Bytes(_) => Kind::Bytes,
            Self::Uuid(_) => Kind::Uuid,
            Self::Json(_) => Kind::Json,
            Self::Date(_) => Kind::Date,
            Self::Instant(_) => Kind::Instant,
        })
    }

    /// Orders two versions of a row. Other kinds have no order that all databases share.
    pub fn compare_version(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(b)),
            (Self::Date(a), Self::Date(b)) => Some(a.cmp(b)),
            (Self::Instant(a), Self::Instant(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }
}

/// Values of one kind that have been fitted are equal if their text is.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Decimal(text) | Self::Text(text) | Self::Uuid(text) | Self::Json(text) => f.write_str(text),
            Self::Bytes(bytes) => f.write_str(&hex::encode(bytes)),
            Self::Date(date) => date.fmt(f),
            Self::Instant(at) => write!(f, "{at:?}"),
        }
    }
}

/// What a column holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    Boolean,
    Integer,
    Float,
    Decimal,
    /// Text, enums, and every type that passes as its text.
    Text,
    Bytes,
    Uuid,
    Json,
    Date,
    Instant,
    /// A column that declares no type, where the database allows that.
    Untyped,
}

impl Kind {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float | Self::Untyped)
    }

    /// Converts a value for a column of this kind, where that loses nothing, and spells it in the
    /// one way in which equal values are equal here too.
    pub fn fit(self, value: Value) -> Result<Value, Invalid> {
        if let Value::Text(text) | Value::Json(text) = &value {
            require!(!text.contains('\0'), "text cannot contain NUL");
        }
        Ok(match (self, value) {
            (_, Value::Null) => Value::Null,
            (_, Value::Float(float)) if !float.is_finite() => {
                return Err(invalid!("{float} is not a finite number"));
            }
            (Self::Float, Value::Integer(n)) if n.unsigned_abs() <= 1 << 53 => Value::Float(n as f64),
            (Self::Decimal, Value::Integer(n)) => Value::Decimal(n.to_string()),
            (Self::Decimal | Self::Integer, Value::Decimal(text)) => self.parse(shortest_decimal(&text)?)?,
            (Self::Uuid, Value::Uuid(text) | Value::Text(text)) => self.parse(&text)?,
            (Self::Json, Value::Json(text) | Value::Text(text)) => match serde_json::from_str(&text) {
                Ok(serde::de::IgnoredAny) => Value::Json(text),
                Err(error) => return Err(invalid!("the value is not JSON: {error}")),
            },
            (Self::Text, value @ (Value::Uuid(_) | Value::Json(_) | Value::Date(_))) => Value::Text(value.to_string()),
            (Self::Untyped, value @ (Value::Integer(_) | Value::Float(_) | Value::Text(_))) => value,
            (kind, value) => match value.kind() {
                Some(given) if given != kind => return Err(invalid!("it holds {kind} values, not {given}")),
                _ => value,
            },
        })
    }

    /// Reads a value of this kind from its text. An instant's text is its count of microseconds.
    pub fn parse(self, text: &str) -> Result<Value, Invalid> {
        let value = match self {
            Self::Boolean => match text {
                "true" | "1" => Some(Value::Boolean(true)),
                "false" | "0" => Some(Value::Boolean(false)),
                _ => None,
            },
            Self::Integer => text.parse().ok().map(Value::Integer),
            Self::Float => text.parse().ok().map(Value::Float),
            Self::Decimal => Some(Value::Decimal(text.to_owned())),
            Self::Text => Some(Value::Text(text.to_owned())),
            Self::Bytes => hex::decode(text).ok().map(Value::Bytes),
            Self::Uuid => uuid::Uuid::try_parse(text).ok().map(|uuid| Value::Uuid(uuid.to_string())),
            Self::Json => Some(Value::Json(text.to_owned())),
            Self::Date => text.parse().ok().map(Value::Date),
            Self::Untyped => Some(text.parse().map_or_else(|_| Value::Text(text.to_owned()), Value::Integer)),
            Self::Instant => text.parse().ok().and_then(|micros| time::from_micros(micros).ok()).map(Value::Instant),
        };
        value.ok_or_else(|| invalid!("`{}` is no {self} value", crate::domain::excerpt(text, 80)))
    }
}

/// Checks a decimal's digits, and drops zeros that end its fraction.
fn shortest_decimal(text: &str) -> Result<&str, Invalid> {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    match unsigned.split_once('.') {
        None if digits(unsigned) => Ok(text),
        Some((whole, fraction)) if digits(whole) && digits(fraction) => {
            Ok(text.trim_end_matches('0').trim_end_matches('.'))
        }
        _ => Err(invalid!("`{}` is no decimal value", crate::domain::excerpt(text, 80))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fits_only_what_loses_nothing() {
        let decimal = |text: &str| Value::Decimal(text.into());
        assert_eq!(Kind::Integer.fit(decimal("1200.00")), Ok(Value::Integer(1200)));
        assert_eq!(Kind::Decimal.fit(Value::Integer(-7)), Ok(decimal("-7")));
        for (kind, value) in [
            (Kind::Integer, decimal("12.5")),
            (Kind::Integer, Value::Float(1.0)),
            (Kind::Float, Value::Integer(i64::MAX)),
            (Kind::Float, Value::Float(f64::NAN)),
            (Kind::Decimal, decimal("1; DROP TABLE t")),
            (Kind::Instant, Value::Text("2027-01-01".into())),
            (Kind::Text, Value::Text("a\0b".into())),
            (Kind::Uuid, Value::Text("42".into())),
        ] {
            assert!(kind.fit(value.clone()).is_err(), "{value:?} as {kind}");
        }
    }
}
