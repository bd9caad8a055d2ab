//! How many rows a write changed.

use std::cell::Cell;

use crate::{
    Columns, Error, Result,
    bindings::wit::{types, write},
    row,
};

thread_local! {
    /// The number of writes that `rows-changed` counts back through.
    static WRITES: Cell<u32> = const { Cell::new(0) };
}

/// A write that has been made, and returned no columns.
#[derive(Debug, Clone, Copy)]
pub struct Changed {
    position: u32,
}

impl Changed {
    /// How many rows the write changed. Asking keeps the host from merging the run's writes.
    pub fn count(self) -> Result<u64> {
        let later_writes = WRITES.get().wrapping_sub(self.position);
        write::rows_changed(later_writes).map_err(Error::from_host)
    }
}

/// The host's answer to an insert, or to a change by filter.
pub struct Written {
    pub(crate) changed: Changed,
    values: types::Columns,
}

impl Written {
    /// Numbers the write. Every such answer must pass through here, or later counts would be those of other writes.
    pub(crate) fn new(answer: std::result::Result<types::Columns, types::Error>) -> Result<Self> {
        let values = answer.map_err(Error::from_host)?;
        let position = WRITES.get().wrapping_add(1);
        WRITES.set(position);
        Ok(Self { changed: Changed { position }, values })
    }

    /// Returns a row for each changed row, even if no column was asked for.
    pub(crate) fn rows<C: Columns>(self, columns: C) -> Result<Vec<C::Row>> {
        if row::list(columns).is_empty() {
            let count = self.changed.count()?;
            return (0..count).map(|_| columns.read(&mut || crate::Value::Null)).collect();
        }
        row::from_host(columns, Ok(self.values))
    }
}
