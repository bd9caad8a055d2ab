//! MySQL's columns. An instant is compared as microseconds since 1970.

use chrono::{NaiveDateTime, SubsecRound, TimeDelta};
use itertools::Itertools;
use sea_query::{CaseStatement, Expr, ExprTrait, Func, Value as Wire};

use super::{offsets::Offsets, storable, timestamp};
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

    /// The most digits after the point that leave room for a decimal column's whole digits.
    fn widest_scale(&self) -> i32 {
        let precision = self.column.sql_type.split(['(', ',']).nth(1).and_then(|digits| digits.parse().ok());
        Ord::min(30, 65 - precision.unwrap_or(0) + self.column.size.unwrap_or(0))
    }

    fn is_binary_uuid(&self) -> bool {
        self.column.kind == Kind::Uuid && self.is_type("binary")
    }

    /// For an instant: local times on either side of it, by which an index can find it. They are a second apart,
    /// or two days where the clocks change.
    fn bounds(&self, value: &Value) -> Option<(Expr, Expr)> {
        let &Value::Instant(at) = value else { return None };
        let spell = |local: NaiveDateTime| Expr::val(local.format("%Y-%m-%d %H:%M:%S").to_string());
        let bound = |near: Timestamp, days| {
            let far = (at + TimeDelta::days(days)).naive_utc();
            match &self.offsets {
                Some(offsets) => spell(offsets.local_if_steady(near).unwrap_or(far)),
                None => timestamp::local_or(near.timestamp(), spell(far)),
            }
        };
        let is_in_range = |days| timestamp::RANGE.contains(&(at + TimeDelta::days(days)).timestamp());
        let has_margin = codec::has_margin(at) && (self.offsets.is_some() || is_in_range(-2) && is_in_range(2));
        has_margin.then(|| (bound(at, -1), bound(at + TimeDelta::seconds(1), 1)))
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
        if let &Value::Instant(at) = value {
            let digits = self.column.second_digits.unwrap_or(6);
            require!(
                self.truncate(at) == at,
                "column `{label}` holds {digits} digits of a second, so {value} does not fit"
            );
            let is_in_range = self.offsets.is_some() || timestamp::RANGE.contains(&at.timestamp());
            require!(is_in_range, "column `{label}` holds times from 1970 to 2038, so {value} does not fit");
        }
        storable::check(&self.column, value, label)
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
            (Kind::Decimal, _) => cast(wire, &format!("DECIMAL(65, {})", self.widest_scale())),
            (Kind::Date, _) => cast(wire, "DATE"),
            (Kind::Float, _) if self.is_type("float") => cast(wire, "FLOAT"),
            (Kind::Json, _) if self.is_type("json") => cast(wire, "JSON"),
            // A literal takes the column's collation by itself.
            (_, Some(collation)) if !matches!(wire, Expr::Value(_)) => with_collation(wire, collation),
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
            (Kind::Instant, None) => timestamp::to_micros(stored),
            // An enum would be sorted by its labels' places, and compared by their text.
            _ if self.column.labels.is_some() => Func::cust("CONCAT").arg(stored).into(),
            _ => stored,
        }
    }

    fn stored(&self, compared: Expr) -> Expr {
        match (self.column.kind, &self.offsets) {
            (_, Some(offsets)) => after_1970(offsets.to_local(compared)),
            (Kind::Instant, None) => timestamp::from_micros(compared),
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
            // Drivers read any other number as true.
            Kind::Boolean => cast(stored.ne(0_i64), "SIGNED"),
            Kind::Integer if self.is_type("bit") || self.is_type("year") => cast(stored, "UNSIGNED"),
            Kind::Float if self.is_type("float") => shortest_double(stored),
            Kind::Float => cast(stored, "DOUBLE"),
            Kind::Uuid if self.is_binary_uuid() => cast(Func::cust("HEX").arg(stored).into(), "CHAR"),
            Kind::Integer | Kind::Decimal | Kind::Bytes => stored,
            _ => cast(stored, "CHAR"),
        }
    }

    /// Only a local time that the clocks skip is out of order, and by an hour.
    fn sorts_nearly_as_stored(&self) -> bool {
        true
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
        match (comparator, &value) {
            (Comparator::Eq, Value::Boolean(true)) => return stored.ne(0_i64),
            (Comparator::Ne, Value::Boolean(true)) => return stored.eq(0_i64),
            _ => {}
        }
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
            Kind::Uuid if self.is_binary_uuid() => uuid_text(stored),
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

    /// Plugins have no unsigned integers.
    fn is_in_range(&self, stored: Expr) -> Option<Expr> {
        let is_wider = self.is_type("bigint") && self.column.sql_type.contains("unsigned");
        is_wider.then(|| stored.lte(i64::MAX))
    }

    /// Old data has dates such as `0000-00-00`.
    fn is_too_early(&self, stored: Expr) -> Option<Expr> {
        Some(stored.lt(literal("0001-01-01")))
    }
}

/// The `DATETIME` that is so many microseconds after the start of 1970.
pub fn after_1970(micros: Expr) -> Expr {
    Expr::cust_with_expr("TIMESTAMPADD(MICROSECOND, ?, TIMESTAMP '1970-01-01 00:00:00.000000')", micros)
}

pub fn uuid_text(bytes: Expr) -> Expr {
    let hyphenated = "INSERT(INSERT(INSERT(INSERT(HEX(?), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-')";
    Func::lower(Expr::cust_with_expr(hyphenated, bytes)).into()
}

/// A `FLOAT` as the double with the fewest digits that stands for it. Sent as it is, it would be cut to six.
fn shortest_double(stored: Expr) -> Expr {
    let exact = cast(stored.clone(), "DOUBLE");
    let rounded = |digits: i64| {
        let magnitude = Expr::cust_with_expr("FLOOR(LOG10(ABS(NULLIF(?, 0))))", exact.clone());
        Expr::from(Func::round_with_precision(exact.clone(), Expr::val(digits - 1).sub(magnitude)))
    };
    let shorter = (6..=9).map(rounded).fold(CaseStatement::new(), |cases, candidate| {
        cases.case(cast(candidate.clone(), "FLOAT").eq(stored.clone()), candidate)
    });
    shorter.finally(exact).into()
}

/// Text in a column's character set and collation. A character that the set lacks would become a question mark,
/// so then `COT(0)` fails the statement.
fn with_collation(text: Expr, collation: &str) -> Expr {
    let charset = collation.split('_').next().unwrap_or_default();
    let converted = Expr::cust_with_expr(format!("(CONVERT(? USING {charset}) COLLATE {collation})"), text.clone());
    if charset == "utf8mb4" {
        return converted;
    }
    let is_whole = "CONVERT(? USING utf8mb4) COLLATE utf8mb4_bin <=> ?";
    Expr::cust_with_exprs(format!("IF(COT({is_whole}), ?, NULL)"), [converted.clone(), text, converted])
}
