//! PostgreSQL's columns. Types that the driver does not know travel as text.

use chrono::TimeDelta;
use sea_query::{ArrayType, Expr, ExprTrait, Func, Query, Value as Wire};

use super::{
    ENGINE,
    syntax::{array, parameter},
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
            time_format::TimeFormat,
            value::{Kind, Value},
        },
        require,
    },
};

const FIRST_INSTANT: &str = "0001-01-01 00:00Z";
const LAST_INSTANT: &str = "9999-12-31 23:59:59.999999Z";

#[derive(Debug)]
pub struct PostgresCodec {
    pub column: LiveColumn,
    pub format: Option<TimeFormat>,
}

impl Codec for PostgresCodec {
    /// Padding means nothing to `char(n)`.
    fn normalize(&self, value: Value) -> Value {
        match value {
            Value::Text(text) if self.column.sql_type == "bpchar" => Value::Text(text.trim_end_matches(' ').to_owned()),
            value => value,
        }
    }

    /// A time that the clocks show twice would look an hour newer than it is, and newer rows would be ignored.
    fn check_version(&self, version: &Value, label: &str) -> Result<(), Invalid> {
        if let (Some(TimeFormat::Local(zone)), &Value::Instant(at)) = (&self.format, version) {
            require!(
                zone.latest(zone.local(at)) == at,
                "`{label}` has no zone, so it cannot tell {version} from the hour after it: make it a timestamptz"
            );
        }
        Ok(())
    }

    fn wire(&self, value: Value) -> Wire {
        codec::plain_wire(self.column.kind, value)
    }

    fn typed(&self, wire: Expr) -> Expr {
        match self.column.kind {
            Kind::Boolean | Kind::Integer | Kind::Bytes | Kind::Instant => wire,
            _ => cast(wire, &self.column.sql_type),
        }
    }

    fn constant(&self, value: Value) -> Expr {
        match value {
            // Only a literal label lets the planner use an index that is partial on an enum.
            Value::Text(label) if self.column.labels.is_some() => self.typed(literal(label)),
            value => self.typed(parameter(self.wire(value))),
        }
    }

    fn compared(&self, stored: Expr) -> Expr {
        match &self.format {
            Some(format) => timezone(format, stored),
            // A domain over an enum has no operators.
            None if self.column.is_domain && self.column.labels.is_some() => self.typed(stored),
            None => stored,
        }
    }

    fn stored(&self, compared: Expr) -> Expr {
        match &self.format {
            Some(format) => timezone(format, compared),
            None => compared,
        }
    }

    fn output(&self, stored: Expr) -> Expr {
        match self.column.kind {
            Kind::Instant => cast(self.compared(stored), "timestamptz"),
            Kind::Boolean => cast(stored, "bool"),
            Kind::Integer => cast(stored, "int8"),
            Kind::Bytes => cast(stored, "bytea"),
            Kind::Float | Kind::Date => cast(stored, &self.column.sql_type),
            // A cast would add a netmask that an address was not written with.
            _ if self.column.sql_type == "inet" => Func::cust("abbrev").arg(stored).into(),
            _ => self.as_text(stored),
        }
    }

    fn may_be_null(&self) -> bool {
        self.column.nullable
    }
}

impl Operators for PostgresCodec {
    fn compare_with(&self, stored: Expr, comparator: Comparator, other: Expr) -> Expr {
        let own = self.equatable(self.compared(stored));
        let other = self.equatable(other);
        match &self.column.operator_schema {
            Some(schema) => {
                let comparison = format!("$1 OPERATOR({schema}.{}) $2", comparator.sign());
                Expr::cust_with_exprs(comparison, [own, other])
            }
            None => codec::apply(comparator, own, other),
        }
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
        let LiveColumn { kind, sql_type, operator_schema, .. } = &self.column;
        let subject = self.compared(stored);
        // An array of arrays would be one array, and `json` has no equality.
        if *kind == Kind::Json || sql_type.ends_with("[]") {
            let mut items = Query::select();
            items.expr(self.equatable(self.typed(Expr::col("item"))));
            items.from_subquery(ENGINE.syntax.rows([("item", list)]), "items");
            return self.equatable(subject).in_subquery(items);
        }
        let needs_cast = operator_schema.is_some() || matches!(list.element, ArrayType::String | ArrayType::Double);
        let items = if needs_cast { cast(array(list), &format!("{sql_type}[]")) } else { array(list) };
        match operator_schema {
            Some(schema) => Expr::cust_with_exprs(format!("$1 OPERATOR({schema}.=) ANY ($2)"), [subject, items]),
            None => subject.eq(Func::cust("ANY").arg(items)),
        }
    }
}

impl KeyParts for PostgresCodec {
    fn text(&self, stored: Expr) -> Expr {
        match self.column.kind {
            // The cast would fail the whole statement on one `infinity`.
            Kind::Instant => {
                let is_finite = Expr::from(Func::cust("isfinite").arg(stored.clone()));
                Expr::case(is_finite, cast(self.micros(stored), "text")).into()
            }
            Kind::Bytes => Func::cust("encode").args([stored, literal("hex")]).into(),
            _ => self.as_text(stored),
        }
    }

    fn micros(&self, stored: Expr) -> Expr {
        Expr::cust_with_expr("CAST(extract(epoch FROM $1) * 1000000 AS int8)", self.compared(stored))
    }

    fn spelling(&self, stored: Expr) -> Expr {
        cast(stored, "text")
    }

    fn may_be_null_in_key(&self) -> bool {
        self.column.nullable
    }

    fn is_in_range(&self, stored: Expr) -> Option<Expr> {
        match self.column.kind {
            Kind::Date | Kind::Instant => Some(stored.between(literal(FIRST_INSTANT), literal(LAST_INSTANT))),
            Kind::Decimal | Kind::Float => {
                Some(stored.clone().gt(literal("-Infinity")).and(stored.lt(literal("Infinity"))))
            }
            _ => None,
        }
    }

    fn is_too_early(&self, stored: Expr) -> Option<Expr> {
        Some(stored.lt(literal(FIRST_INSTANT)))
    }
}

impl PostgresCodec {
    /// Casts `json`, which has no equality, to `jsonb`, which has.
    fn equatable(&self, compared: Expr) -> Expr {
        if self.column.kind == Kind::Json { cast(compared, "jsonb") } else { compared }
    }

    /// Converts a value to text. That of a date or float follows the session's settings, and so may that of any type
    /// that the host does not know. `tickhost.as_text` has settings of its own.
    fn as_text(&self, stored: Expr) -> Expr {
        let is_plain =
            ["text", "character varying", "bpchar", "citext", "void"].contains(&self.column.sql_type.as_str());
        let follows_settings = match self.column.kind {
            Kind::Text => !is_plain && self.column.labels.is_none(),
            kind => matches!(kind, Kind::Float | Kind::Date),
        };
        if follows_settings { Func::cust("tickhost.as_text").arg(stored).into() } else { cast(stored, "text") }
    }

    /// The local times around an instant that cover a clock change of any size, if the column has no zone.
    fn bounds(&self, value: &Value) -> Option<(Expr, Expr)> {
        let (Some(TimeFormat::Local(zone)), &Value::Instant(at)) = (&self.format, value) else { return None };
        let local = |margin: TimeDelta| cast(parameter((zone.local(at) + margin).to_string().into()), "timestamp");
        codec::has_margin(at).then(|| (local(-TimeDelta::days(1)), local(TimeDelta::days(1))))
    }
}

/// The function `timezone` converts both ways, and takes the later meaning at a clock change.
fn timezone(format: &TimeFormat, value: Expr) -> Expr {
    Func::cust("timezone").args([literal(format), value]).into()
}
