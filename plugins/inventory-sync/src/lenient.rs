//! Reads the spellings that partners' tools use, where they can mean only one thing.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;
use tickhost_sdk::prelude::{Instant, NaiveDate};

/// `7`, `7.0` or `"7"`.
pub fn whole<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    let json = <&RawValue>::deserialize(input)?.get();
    let digits = json.trim_matches('"');
    let whole = digits.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    whole
        .map_or(digits, |(whole, _)| whole)
        .parse()
        .map_err(|_| Error::custom(format_args!("{json} is not a whole number")))
}

/// `2027-03-01`, also with a midnight that has no offset.
pub fn date<'de, D: Deserializer<'de>>(input: D) -> Result<NaiveDate, D::Error> {
    let text = String::deserialize(input)?;
    let midnight = text.split_once(['T', ' ']).filter(|(_, time)| time.chars().all(|digit| "0:.".contains(digit)));
    let date = midnight.map_or(text.as_str(), |(date, _)| date).parse().ok().filter(|_| text.find('-') == Some(4));
    date.ok_or_else(|| Error::custom(format_args!("`{text}` is not a date such as 2027-03-01")))
}

pub fn instant<'de, D: Deserializer<'de>>(input: D) -> Result<Instant, D::Error> {
    let text = String::deserialize(input)?;
    text.parse()
        .map_err(|_| Error::custom(format_args!("`{text}` is not a time with an offset, such as 2027-01-01T09:00:00Z")))
}
