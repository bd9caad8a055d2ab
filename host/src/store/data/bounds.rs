//! Lets an index on a zone-less time column serve comparisons of instants.

use chrono::{Datelike, TimeDelta};
use sea_query::{Expr, ExprTrait};

use super::column::Column;
use crate::{
    domain::{
        filter::Comparator,
        time::Timestamp,
        time_format::{MAX_OFFSET, TimeFormat},
    },
    store::db::Dialect,
};

impl Column {
    /// Conditions on the stored form that every row meets for which the comparison holds.
    pub fn bounds(&self, alias: &str, format: &TimeFormat, comparator: Comparator, at: Timestamp) -> Vec<Expr> {
        let (low, high) = match (format, self.dialect) {
            (TimeFormat::Epoch(unit), _) => {
                let count = at.timestamp_micros().div_euclid(unit.micros());
                (Expr::val(count - 1), Expr::val(count + 1))
            }
            _ if !(2..9999).contains(&at.year()) => return Vec::new(),
            (TimeFormat::Local(zone), Dialect::Postgres) => {
                // The margin covers a clock change of any size.
                let local = |margin: TimeDelta| {
                    self.dialect.cast(self.dialect.scalar((zone.local(at) + margin).to_string().into()), "timestamp")
                };
                (local(-TimeDelta::days(1)), local(TimeDelta::days(1)))
            }
            // Text sorts by its local date and time, whatever its offset. `T` sorts after a space,
            // and `~` after anything that can follow the minutes.
            (TimeFormat::Local(_), Dialect::Sqlite) => (
                Expr::val((at - MAX_OFFSET).format("%Y-%m-%d").to_string()),
                Expr::val((at + MAX_OFFSET).format("%Y-%m-%dT%H:%M~").to_string()),
            ),
        };
        let (low, high) = (self.of(alias).gte(low), self.of(alias).lte(high));
        match comparator {
            Comparator::Lt | Comparator::Le => vec![high],
            Comparator::Gt | Comparator::Ge => vec![low],
            Comparator::Eq => vec![low, high],
            Comparator::Ne => Vec::new(),
        }
    }
}
