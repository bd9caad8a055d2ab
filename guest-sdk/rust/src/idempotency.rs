//! Keys that let work happen once, however many tasks ask for it.
//!
//! A key is remembered only if the run commits. Keys belong to the plugin, across its versions.

use std::time::Duration;

use crate::{
    Error, Result,
    bindings::{micros, wit::idempotency},
};

/// Tells which keys are new, and remembers them for `keep_for`, or else for ever.
pub fn claim(keys: impl IntoIterator<Item: ToString>, keep_for: Option<Duration>) -> Result<Vec<bool>> {
    let keys: Vec<_> = keys.into_iter().map(|key| key.to_string()).collect();
    idempotency::claim(&keys, keep_for.map(micros)).map_err(Error::from_host)
}

/// Tells whether a key is new, and remembers it for ever.
pub fn first_time(key: impl ToString) -> Result<bool> {
    Ok(claim([key], None)? == [true])
}
