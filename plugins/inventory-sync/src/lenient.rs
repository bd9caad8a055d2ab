//! Reads the spellings that partners' tools use, where they can mean only one thing.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;
use tickhost_sdk::prelude::{Instant, NaiveDate};

/// Reads a whole number: `7`, `7.0` or `"7"`.
pub fn whole<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    let json = <&RawValue>::deserialize(input)?.get();
    let digits = json.trim_matches('"');
    let whole = match digits.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => digits,
    };
    whole.parse().map_err(|_| Error::custom(format_args!("{json} is not a whole number")))
}

/// Reads a date such as `2027-03-01`, also with a midnight that has no offset.
pub fn date<'de, D: Deserializer<'de>>(input: D) -> Result<NaiveDate, D::Error> {
    let text = String::deserialize(input)?;
    let without_midnight = match text.split_once(['T', ' ']) {
        Some((date, time)) if time.chars().all(|digit| "0:.".contains(digit)) => date,
        _ => text.as_str(),
    };
    let has_full_year = text.find('-') == Some(4);
    let date = if has_full_year { without_midnight.parse().ok() } else { None };
    date.ok_or_else(|| Error::custom(format_args!("`{text}` is not a date such as 2027-03-01")))
}

pub fn instant<'de, D: Deserializer<'de>>(input: D) -> Result<Instant, D::Error> {
    let text = String::deserialize(input)?;
    text.parse()
        .map_err(|_| Error::custom(format_args!("`{text}` is not a time with an offset, such as 2027-01-01T09:00:00Z")))
}
