//! What a plugin remembers for itself, across its versions, as JSON of up to 64 KiB.
//!
//! A long job works a page at a time, and makes a checkpoint after each:
//!
//! ```no_run
//! # use tickhost_sdk::prelude::*;
//! # const LOG: Table = Table::named("log");
//! # const ID: Column<i64> = LOG.column("id");
//! fn purge(_: Task<Tick>) -> Result<()> {
//!     let mut last: Option<i64> = state::cursor()?;
//!     loop {
//!         let page = LOG.select(ID).ascending(ID).after(ID, last).limit(1000).fetch()?;
//!         let Some(&end) = page.last() else { return Ok(()) };
//!         LOG.delete().filter(ID.one_of(page)).run()?;
//!         state::checkpoint(&end)?;
//!         last = Some(end);
//!     }
//! }
//! ```

use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Result, bindings::wit::state};

/// A key's value, if it has one.
pub fn get<T: DeserializeOwned>(key: &str) -> Result<Option<T>> {
    decode(stored(key)?)
}

/// Gives a key a new value, or none, if it has the expected one. Tells whether the swap was made.
pub fn compare_and_swap<T: Serialize + DeserializeOwned + PartialEq>(
    key: &str,
    expected: Option<&T>,
    new: Option<&T>,
) -> Result<bool> {
    // Equal values may be spelled differently, as maps are, so the host is given the stored text.
    let text = stored(key)?;
    if decode::<T>(text.clone())?.as_ref() != expected {
        return Ok(false);
    }
    let new = new.map(serde_json::to_string).transpose()?;
    let swap = state::Swap { key: key.to_owned(), expected: text, new };
    let swapped = state::compare_and_swap(&[swap]).map_err(Error::from_host)?;
    Ok(swapped == [true])
}

/// Commits all that the run has done so far, releases its locks, and starts its attempts and its
/// time limit afresh. If the task fails later, its next attempt or tick finds the [`cursor`].
pub fn checkpoint(cursor: &impl Serialize) -> Result<()> {
    state::checkpoint(&serde_json::to_string(cursor)?).map_err(Error::from_host)
}

/// The cursor of the last checkpoint, if the work that it belongs to has not succeeded since.
pub fn cursor<T: DeserializeOwned>() -> Result<Option<T>> {
    decode(state::cursor().map_err(Error::from_host)?)
}

fn stored(key: &str) -> Result<Option<String>> {
    let mut values = state::get(&[key.to_owned()]).map_err(Error::from_host)?;
    Ok(values.pop().flatten())
}

fn decode<T: DeserializeOwned>(text: Option<String>) -> Result<Option<T>> {
    Ok(text.as_deref().map(serde_json::from_str).transpose()?)
}
