//! Notes what a query does with time zones, by which [`TimeForm`](super::super::time_form::TimeForm) judges it.

use super::{Checker, Result};
use crate::tables::query::template::{Argument, Hole};

impl Checker<'_> {
    /// Writes the operands of the function, operator or cast that has this name.
    pub(super) fn operands_of(&mut self, name: &str, write: impl FnOnce(&mut Self) -> Result) -> Result {
        if self.sql.local_readings.has(name) {
            self.template.local_reading = Some(name.to_owned());
        }
        if !self.sql.zone_conversions.has(name) {
            return write(self);
        }
        self.template.zone_conversion = Some(name.to_owned());
        let was_in_conversion = std::mem::replace(&mut self.is_in_conversion, true);
        let sql = write(self);
        self.is_in_conversion = was_in_conversion;
        sql
    }

    pub(super) fn argument(&mut self, argument: Argument) -> String {
        self.template.add(if self.is_in_conversion { Hole::ZonedArgument(argument) } else { Hole::Argument(argument) })
    }
}
