//! The `time` import.

use super::{Answer, Capabilities};
use crate::{
    bindings::wit::{time as wit, types},
    domain::{
        Invalid, time,
        time::zone::{Resolved, Zone},
    },
};

impl wit::Host for Capabilities {
    async fn offset(&mut self, zone: String, at: i64) -> Answer<i32> {
        Ok(in_zone(&zone, at, |zone, at| zone.offset(at).local_minus_utc()))
    }

    async fn resolve(&mut self, zone: String, local: i64) -> Answer<wit::Resolved> {
        Ok(in_zone(&zone, local, |zone, local| match zone.resolve(local.naive_utc()) {
            Resolved::Once(at) => wit::Resolved::Once(at.timestamp_micros()),
            Resolved::Twice(first, second) => {
                wit::Resolved::Twice((first.timestamp_micros(), second.timestamp_micros()))
            }
            Resolved::Gap { end, .. } => wit::Resolved::Skipped(end.timestamp_micros()),
        }))
    }
}

fn in_zone<T>(zone: &str, micros: i64, convert: impl FnOnce(Zone, time::Timestamp) -> T) -> Result<T, types::Error> {
    let converted = zone.parse().and_then(|zone| Ok(convert(zone, time::from_micros(micros)?)));
    converted.map_err(|Invalid(message)| types::Error::Invalid(message))
}
