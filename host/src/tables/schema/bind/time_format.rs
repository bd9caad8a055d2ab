//! Decides how to read times whose type does not say.

use super::Binder;
use crate::{
    domain::{
        data::time_format::{TimeFormat, Unit},
        time::{Timestamp, zone::Zone},
    },
    store::time_column,
    tables::{Error, Result, schema::sample::Sample},
};

impl Binder<'_> {
    /// The named format, or else the default. A database may convert by zone rules of its own, so they are compared
    /// with the host's: if either is out of date, a time may be read too early.
    pub(super) async fn format(&mut self, label: &str, named: Option<TimeFormat>) -> Result<TimeFormat> {
        let format = named.map_or_else(|| self.default_format(label), Ok)?;
        let database = self.conn.engine().name;
        if let TimeFormat::Local(zone) = &format
            && !self.agreed.contains(zone)
        {
            if let Some(date) = self.conn.catalogue().first_disagreement(self.conn, zone).await? {
                return Err(Error::NeedsAdmin(format!(
                    "`{label}` is in {zone}, whose clocks {database} and this host set differently on {date}: \
                     update the tzdata of whichever is older"
                )));
            }
            self.agreed.push(zone.clone());
        }
        Ok(format)
    }

    /// The format of a column that has none of its own. The host never guesses a zone.
    fn default_format(&self, label: &str) -> Result<TimeFormat> {
        self.shared_format().ok_or_else(|| {
            Error::NeedsAdmin(format!(
                "`{label}` is a timestamp without a time zone: say which zone the application writes, \
                 with `tickhost serve --column-zone` or `tickhost time-column set`"
            ))
        })
    }

    fn shared_format(&self) -> Option<TimeFormat> {
        let stored = self.formats.iter().find(|named| named.table == time_column::ANY);
        let zone = self.reading.zone.cloned().or(self.conn.catalogue().default_zone());
        stored.map(|stored| stored.format.clone()).or(zone.map(TimeFormat::Local))
    }

    /// See [`crate::tables::Schema::column_zone`].
    pub(super) fn column_zone(&self) -> Option<Zone> {
        match self.shared_format() {
            Some(TimeFormat::Local(zone)) => Some(zone),
            _ => self.conn.catalogue().default_zone(),
        }
    }
}

pub(super) fn unknown_unit(table: &str, column: &str, sample: &Sample) -> Error {
    let likely = sample.numbers.iter().copied().reduce(f64::max).and_then(|count| {
        let unit = Unit::likely(count);
        let at = Timestamp::from_timestamp_micros((count * unit.micros() as f64) as i64)?;
        Some(format!("{unit}`, if {count} means {at:?}"))
    });
    Error::NeedsAdmin(format!(
        "column `{table}.{column}` holds times as numbers: \
         say their unit with `tickhost time-column set {table} {column} {}",
        likely.as_deref().unwrap_or("UNIT`, which is seconds, milliseconds or microseconds")
    ))
}
