//! Reads the rows of the host's own tables.

use serde::de::DeserializeOwned;

use super::{Error, Result};
use crate::domain::{data::value::Value, time::Timestamp};

/// A row's values, taken from left to right.
pub struct Row(std::vec::IntoIter<Value>);

/// A document in a text column.
pub struct Json<T>(pub T);

impl Row {
    pub(super) fn new(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }

    pub fn take<T: Decode>(&mut self) -> Result<T> {
        let unexpected = || Error::Other(format!("the database did not return a {}", std::any::type_name::<T>()));
        self.0.next().and_then(T::decode).ok_or_else(unexpected)
    }

    /// The values that have not been taken.
    pub fn rest(&mut self) -> impl Iterator<Item = Value> {
        &mut self.0
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        let text: String = self.take()?;
        serde_json::from_str(&text).map_err(|error| Error::Other(format!("a stored document is unreadable: {error}")))
    }
}

pub trait Decode: Sized {
    fn decode(value: Value) -> Option<Self>;
}

macro_rules! decode {
    ($($($type:ty),+ => $pattern:pat => $convert:expr;)+) => {$($(
        impl Decode for $type {
            fn decode(value: Value) -> Option<Self> {
                let $pattern = value else { return None };
                $convert
            }
        }
    )+)+};
}

decode! {
    i64 => Value::Integer(number) => Some(number);
    u32, u64 => Value::Integer(number) => number.try_into().ok();
    Timestamp => Value::Integer(micros) => Self::from_timestamp_micros(micros);
    Vec<u8> => Value::Bytes(bytes) => Some(bytes);
}

impl Decode for Value {
    fn decode(value: Value) -> Option<Self> {
        Some(value)
    }
}

/// The application's own connection may have stored text as a blob, or text that is not UTF-8.
impl Decode for String {
    fn decode(value: Value) -> Option<Self> {
        match value {
            Value::Text(text) => Some(text),
            Value::Bytes(bytes) => Some(Self::from_utf8_lossy(&bytes).into_owned()),
            _ => None,
        }
    }
}

impl Decode for bool {
    fn decode(value: Value) -> Option<Self> {
        match value {
            Value::Boolean(flag) => Some(flag),
            Value::Integer(number) => Some(number != 0),
            _ => None,
        }
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(value: Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::decode(value).map(Some),
        }
    }
}
