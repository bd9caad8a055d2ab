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

/// Checks a guest's zone and time, and hands them to `convert`.
fn in_zone<T>(zone: &str, micros: i64, convert: impl FnOnce(Zone, time::Timestamp) -> T) -> Result<T, types::Error> {
    let for_guest = |Invalid(message): Invalid| types::Error::Invalid(message);
    let zone = zone.parse::<Zone>().map_err(for_guest)?;
    let at = time::from_micros(micros).map_err(for_guest)?;
    Ok(convert(zone, at))
}
