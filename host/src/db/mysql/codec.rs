//! MySQL's columns. An instant is compared as microseconds since 1970.

use chrono::{SubsecRound, TimeDelta};
use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Func, Value as Wire};

use super::offsets::Offsets;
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
            time_format::TimeFormat,
            value::{Kind, Value},
        },
        require,
        time::Timestamp,
    },
};

/// The seconds since 1970 that a `TIMESTAMP` can hold.
const TIMESTAMP_RANGE: std::ops::RangeInclusive<i64> = 1..=i32::MAX as i64;

#[derive(Debug)]
pub struct MySqlCodec {
    column: LiveColumn,
    /// The rules of the zone in which a `DATETIME` is written.
    offsets: Option<Offsets>,
}

impl MySqlCodec {
    pub fn new(column: LiveColumn, format: Option<TimeFormat>) -> Self {
        let offsets = match &format {
            Some(TimeFormat::Local(zone)) => Some(Offsets::of(zone)),
            _ => None,
        };
        Self { column, offsets }
    }

    fn is_type(&self, name: &str) -> bool {
        self.column.sql_type.starts_with(name)
    }

    fn is_binary_uuid(&self) -> bool {
        self.column.kind == Kind::Uuid && self.is_type("binary")
    }

    /// For an instant: local times that cover any zone's offset.
    fn bounds(&self, value: &Value) -> Option<(Expr, Expr)> {
        let &Value::Instant(at) = value else { return None };
        let local = |days| Expr::val((at + TimeDelta::days(days)).format("%Y-%m-%d %H:%M:%S").to_string());
        codec::has_margin(at).then(|| (local(-1), local(1)))
    }

    /// The compared form, or the stored one where that is equal just when the compared one is, and has an index.
    fn equatable(&self, stored: Expr) -> Expr {
        if self.column.kind == Kind::Instant { self.compared(stored) } else { stored }
    }
}

impl Codec for MySqlCodec {
    /// The server drops the padding of `char(n)`.
    fn normalize(&self, value: Value) -> Value {
        match value {
            Value::Text(text) if self.is_type("char") => Value::Text(text.trim_end_matches(' ').to_owned()),
            value => value,
        }
    }

    fn check_storable(&self, value: &Value, label: &str) -> Result<(), Invalid> {
        match *value {
            Value::Instant(at) => {
                let digits = self.column.second_digits.unwrap_or(6);
                require!(
                    self.truncate(at) == at,
                    "column `{label}` holds {digits} digits of a second, so {value} does not fit"
                );
                let is_in_range = self.offsets.is_some() || TIMESTAMP_RANGE.contains(&at.timestamp());
                require!(is_in_range, "column `{label}` holds times from 1970 to 2038, so {value} does not fit");
            }
            // The server would pad it with zeros.
            Value::Bytes(ref bytes) if self.is_type("binary") => {
                let fits = self.column.sql_type == format!("binary({})", bytes.len());
                require!(fits, "column `{label}` is {}, so {} bytes do not fit", self.column.sql_type, bytes.len());
            }
            _ => {}
        }
        Ok(())
    }

    /// A time that the clocks show twice would look an hour newer than it is, and newer rows would be ignored.
    fn check_version(&self, version: &Value, label: &str) -> Result<(), Invalid> {
        if let (Some(offsets), &Value::Instant(at)) = (&self.offsets, version) {
            require!(
                offsets.zone.latest(offsets.zone.local(at)) == at,
                "`{label}` has no zone, so it cannot tell {version} from the hour after it"
            );
        }
        Ok(())
    }

    fn truncate(&self, now: Timestamp) -> Timestamp {
        now.trunc_subsecs(self.column.second_digits.unwrap_or(6) as u16)
    }

    fn wire(&self, value: Value) -> Wire {
        match value {
            Value::Null if self.is_binary_uuid() => Wire::Bytes(None),
            Value::Uuid(text) if self.is_binary_uuid() => hex::decode(text.replace('-', "")).ok().into(),
            // Django keeps a UUID in `char(32)`.
            Value::Uuid(text) if self.column.size == Some(32) => text.replace('-', "").into(),
            value => codec::plain_wire(self.column.kind, value),
        }
    }

    fn typed(&self, wire: Expr) -> Expr {
        match (self.column.kind, &self.column.collation) {
            // Text would be compared with a number as a float.
            (Kind::Decimal, _) => cast(wire, "DECIMAL(65, 30)"),
            (Kind::Date, _) => cast(wire, "DATE"),
            (Kind::Float, _) if self.is_type("float") => cast(wire, "FLOAT"),
            (Kind::Json, _) if self.is_type("json") => cast(wire, "JSON"),
            // A literal takes the column's collation by itself.
            (_, Some(collation)) if !matches!(wire, Expr::Value(_)) => {
                let charset = collation.split('_').next().unwrap_or_default();
                Expr::cust_with_expr(format!("(CONVERT(? USING {charset}) COLLATE {collation})"), wire)
            }
            _ => wire,
        }
    }

    fn constant(&self, value: Value) -> Expr {
        self.typed(Expr::Value(self.wire(value)))
    }

    fn compared(&self, stored: Expr) -> Expr {
        match (self.column.kind, &self.offsets) {
            (_, Some(offsets)) => {
                offsets.to_instant(Expr::cust_with_expr("TIMESTAMPDIFF(MICROSECOND, '1970-01-01', ?)", stored))
            }
            // A zero date gives 0, which a `TIMESTAMP` cannot hold otherwise.
            (Kind::Instant, None) => {
                Expr::cust_with_expr("NULLIF(CAST(UNIX_TIMESTAMP(?) * 1000000 AS SIGNED), 0)", stored)
            }
            // An enum would be sorted by its labels' places, and compared by their text.
            _ if self.column.labels.is_some() => Func::cust("CONCAT").arg(stored).into(),
            _ => stored,
        }
    }

    fn stored(&self, compared: Expr) -> Expr {
        match (self.column.kind, &self.offsets) {
            (_, Some(offsets)) => Expr::cust_with_expr(
                "TIMESTAMPADD(MICROSECOND, ?, TIMESTAMP '1970-01-01 00:00:00.000000')",
                offsets.to_local(compared),
            ),
            (Kind::Instant, None) => Expr::cust_with_expr("FROM_UNIXTIME(? * 0.000001)", compared),
            _ => compared,
        }
    }

    fn output(&self, stored: Expr) -> Expr {
        match self.column.kind {
            // A zero date arrives as a number that is no time, and not as null.
            Kind::Instant => {
                let unreadable = Expr::case(stored.clone().is_not_null(), Expr::val(i64::MAX));
                Func::coalesce([self.compared(stored), unreadable.into()]).into()
            }
            Kind::Boolean => cast(stored, "SIGNED"),
            Kind::Integer if self.is_type("bit") => cast(stored, "UNSIGNED"),
            // A `FLOAT` is sent with six digits at the most.
            Kind::Float => cast(stored, "DOUBLE"),
            Kind::Uuid if self.is_binary_uuid() => cast(Func::cust("HEX").arg(stored).into(), "CHAR"),
            Kind::Integer | Kind::Decimal | Kind::Bytes => stored,
            _ => cast(stored, "CHAR"),
        }
    }

    fn may_be_null(&self) -> bool {
        self.column.nullable
    }
}

impl Operators for MySqlCodec {
    fn compare_with(&self, stored: Expr, comparator: Comparator, other: Expr) -> Expr {
        let own = if comparator == Comparator::Eq { self.equatable(stored) } else { self.compared(stored) };
        codec::apply(comparator, own, other)
    }

    fn compare(&self, stored: Expr, comparator: Comparator, value: Value) -> Expr {
        let bounds = self.bounds(&value);
        let exact = self.compare_with(stored.clone(), comparator, self.constant(value));
        match bounds {
            Some(bounds) => codec::with_bounds(exact, stored, comparator, bounds),
            None => exact,
        }
    }

    fn one_of(&self, stored: Expr, list: List) -> Expr {
        let subject = self.equatable(stored);
        let items = list.values.into_iter().map(|value| self.typed(Expr::Value(value)));
        if self.is_type("json") {
            // `IN` would compare documents as text.
            let any = items.map(|item| subject.clone().eq(item)).tree_reduce(Expr::or);
            return any.unwrap_or(Expr::Constant(false.into()));
        }
        subject.is_in(items)
    }
}

impl KeyParts for MySqlCodec {
    fn text(&self, stored: Expr) -> Expr {
        let text = match self.column.kind {
            Kind::Instant => self.compared(stored),
            Kind::Bytes => Func::lower(Func::cust("HEX").arg(stored)).into(),
            Kind::Uuid if self.is_binary_uuid() => Expr::cust_with_expr(
                "LOWER(INSERT(INSERT(INSERT(INSERT(HEX(?), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-'))",
                stored,
            ),
            _ => self.output(stored),
        };
        cast(text, "CHAR")
    }

    fn micros(&self, stored: Expr) -> Expr {
        match self.column.kind {
            Kind::Date => Expr::cust_with_expr("TIMESTAMPDIFF(MICROSECOND, '1970-01-01', ?)", stored),
            _ => self.compared(stored),
        }
    }

    fn spelling(&self, stored: Expr) -> Expr {
        if self.column.kind == Kind::Instant { cast(stored, "CHAR") } else { self.text(stored) }
    }

    fn may_be_null_in_key(&self) -> bool {
        self.column.nullable
    }

    /// Old data has dates such as `0000-00-00`.
    fn is_too_early(&self, stored: Expr) -> Option<Expr> {
        Some(stored.lt(literal("0001-01-01")))
    }
}
