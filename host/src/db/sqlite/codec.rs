//! SQLite's columns. Times and decimals go through the host's own [`functions`](super::functions).

use sea_query::{Expr, ExprTrait, Func, Value as Wire};

use super::{
    ENGINE,
    spelling::{TimeSpelling, UuidSpelling},
};
use crate::{
    db::{
        List, cast,
        catalogue::LiveColumn,
        codec,
        codec::{Codec, KeyParts, Operators},
        syntax::literal,
    },
    domain::{
        Invalid,
        data::{
            filter::Comparator,
            time_format::{MAX_OFFSET, TimeFormat},
            value::{Kind, Value},
        },
        require,
    },
};

/// The type of a column that is no table's. Those of tables are in upper case.
pub const COMPUTED: &str = "computed";

#[derive(Debug)]
pub struct SqliteCodec {
    kind: Kind,
    is_nullable: bool,
    /// It is no table's column, whose affinity would make a number of a decimal's text.
    is_computed: bool,
    format: Option<TimeFormat>,
    times: TimeSpelling,
    uuids: UuidSpelling,
}

impl SqliteCodec {
    /// The codec writes as the application has in the `sample`, or else as the column's type suggests.
    pub fn new(column: &LiveColumn, format: Option<TimeFormat>, sample: &[String]) -> Self {
        let is_time_type = ["DATETIME", "TIMESTAMP"].iter().any(|word| column.sql_type.contains(word));
        let is_computed = column.sql_type == COMPUTED;
        let times = match sample.iter().find(|text| text.len() >= "2027-01-01 09:00".len()) {
            Some(time) => TimeSpelling::of(time),
            None if is_computed => TimeSpelling::Computed,
            None if is_time_type => TimeSpelling::Spaced,
            None => TimeSpelling::JoinedUtc,
        };
        let uuids: Vec<_> = sample.iter().filter(|text| uuid::Uuid::try_parse(text).is_ok()).cloned().collect();
        let uuids = match uuids[..] {
            // Django keeps a UUID in `char(32)`.
            [] => UuidSpelling { hyphens: column.size != Some(32), upper_case: false },
            _ => UuidSpelling::of(&uuids),
        };
        Self { kind: column.kind, is_nullable: column.nullable, is_computed, format, times, uuids }
    }

    /// The least and the most that a value's stored form can be, if it is an instant.
    fn bounds(&self, value: &Value) -> Option<(Expr, Expr)> {
        let &Value::Instant(at) = value else { return None };
        match self.format.as_ref()? {
            TimeFormat::Epoch(unit) => {
                let count = at.timestamp_micros().div_euclid(unit.micros());
                Some((Expr::val(count - 1), Expr::val(count + 1)))
            }
            TimeFormat::Local(_) if !codec::has_margin(at) => None,
            // Text sorts by its local date and time, whatever its offset. `T` sorts after a space,
            // and `~` after anything that can follow the minutes.
            TimeFormat::Local(_) => {
                let low = (at - MAX_OFFSET).format("%Y-%m-%d").to_string();
                let high = (at + MAX_OFFSET).format("%Y-%m-%dT%H:%M~").to_string();
                Some((Expr::val(low), Expr::val(high)))
            }
        }
    }
}

impl Codec for SqliteCodec {
    /// SQLite keeps a decimal as an integer or a float.
    fn check_storable(&self, value: &Value, label: &str) -> Result<(), Invalid> {
        let Value::Decimal(digits) = value else { return Ok(()) };
        let is_integer = digits.parse::<i64>().is_ok();
        let is_float = digits.parse::<f64>().is_ok_and(|float| float.to_string() == *digits);
        require!(is_integer || is_float, "SQLite cannot keep every digit of {digits} in column `{label}`");
        Ok(())
    }

    fn wire(&self, value: Value) -> Wire {
        match value {
            Value::Uuid(text) => self.uuids.write(&text).into(),
            Value::Decimal(digits) if self.is_computed => match digits.parse::<i64>() {
                Ok(integer) => integer.into(),
                Err(_) => digits.parse::<f64>().ok().into(),
            },
            value => codec::plain_wire(self.kind, value),
        }
    }

    fn typed(&self, wire: Expr) -> Expr {
        wire
    }

    fn constant(&self, value: Value) -> Expr {
        Expr::Value(self.wire(value))
    }

    fn compared(&self, stored: Expr) -> Expr {
        match &self.format {
            Some(format) => Func::cust("tickhost_instant").args([stored, literal(format)]).into(),
            None => stored,
        }
    }

    fn stored(&self, compared: Expr) -> Expr {
        match &self.format {
            Some(format) => Func::cust("tickhost_stored").args([compared, literal(format), literal(self.times)]).into(),
            None => compared,
        }
    }

    fn output(&self, stored: Expr) -> Expr {
        match self.kind {
            Kind::Instant => Func::coalesce([self.compared(stored.clone()), cast(stored, "TEXT")]).into(),
            _ => stored,
        }
    }

    /// A value that is no time compares as null.
    fn may_be_null(&self) -> bool {
        self.is_nullable || self.format.is_some()
    }
}

impl Operators for SqliteCodec {
    fn compare_with(&self, stored: Expr, comparator: Comparator, other: Expr) -> Expr {
        codec::apply(comparator, self.compared(stored), other)
    }

    fn compare(&self, stored: Expr, comparator: Comparator, value: Value) -> Expr {
        let bounds = self.bounds(&value);
        let is_flag = matches!((comparator, &value), (Comparator::Eq, Value::Text(_) | Value::Boolean(_)));
        let is_date = matches!(value, Value::Date(_));
        let exact = self.compare_with(stored.clone(), comparator, self.constant(value));
        if let Some(bounds) = bounds {
            codec::with_bounds(exact, stored, comparator, bounds)
        } else if is_flag {
            // Without statistics the planner takes any equality for very selective, and would search by
            // status rather than by key.
            Func::cust("likelihood").args([exact, Expr::cust("0.01")]).into()
        } else if is_date && let Some(is_readable) = self.is_readable(stored) {
            is_readable.and(exact)
        } else {
            exact
        }
    }

    fn one_of(&self, stored: Expr, list: List) -> Expr {
        ENGINE.syntax.one_of(self.compared(stored), list)
    }

    fn sum(&self, stored: Expr) -> Expr {
        let function = if self.kind == Kind::Decimal { "tickhost_sum_decimal" } else { "sum" };
        Func::cust(function).arg(stored).into()
    }

    fn plus(&self, stored: Expr, amount: Expr) -> Expr {
        match self.kind {
            Kind::Integer => Func::cust("tickhost_add").args([stored, amount]).into(),
            Kind::Decimal => Func::cust("tickhost_add_decimal").args([stored, amount]).into(),
            _ => stored.add(amount),
        }
    }
}

impl KeyParts for SqliteCodec {
    fn text(&self, stored: Expr) -> Expr {
        match self.kind {
            Kind::Instant => cast(self.micros(stored), "text"),
            Kind::Bytes => Func::lower(Func::cust("hex").arg(stored)).into(),
            _ => cast(stored, "text"),
        }
    }

    fn micros(&self, stored: Expr) -> Expr {
        let compared = self.compared(stored);
        match self.kind {
            Kind::Date => Func::cust("unixepoch").arg(compared).mul(Expr::cust("1000000")),
            _ => compared,
        }
    }

    fn spelling(&self, stored: Expr) -> Expr {
        Func::cust("quote").arg(stored).into()
    }

    /// SQLite lets even a primary key be null.
    fn may_be_null_in_key(&self) -> bool {
        true
    }

    fn check_upsert_key(&self, label: &str) -> Result<(), Invalid> {
        require!(
            self.kind != Kind::Instant,
            "SQLite cannot tell that two times are one key, so `{label}` cannot be the key of an upsert"
        );
        Ok(())
    }

    fn is_readable(&self, stored: Expr) -> Option<Expr> {
        match self.kind {
            Kind::Date => Some(Func::cust("date").arg(stored.clone()).is(stored)),
            Kind::Instant => Some(self.compared(stored).is_not_null()),
            Kind::Uuid => {
                let highest = self.uuids.write(&uuid::Uuid::max().to_string());
                let pattern = highest.replace('f', "[0-9a-f]").replace('F', "[0-9A-F]");
                Some(Func::cust("glob").args([Expr::val(pattern), stored]).into())
            }
            _ => None,
        }
    }
}
