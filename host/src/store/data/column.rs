//! How a column's values get into statements and out of results.
//!
//! A value has three forms in SQL: as it is **stored**, as it is **compared**, and on the **wire**.
//! They differ for times without a zone, and for PostgreSQL types that travel as text.

use itertools::Itertools;
use sea_query::{ArrayType, Expr, ExprTrait, Func, Query, Value as Wire};

use super::catalogue::LiveColumn;
use crate::{
    domain::{
        Invalid, excerpt,
        filter::Comparator,
        invalid,
        manifest::{Access, Machine},
        require,
        spelling::{TimeSpelling, UuidSpelling},
        time,
        time_format::TimeFormat,
        value::{Kind, Value},
    },
    store::db::{Dialect, List},
};

#[derive(Debug)]
pub(super) struct Column {
    /// `table.column`, for messages.
    pub label: String,
    pub dialect: Dialect,
    pub live: LiveColumn,
    /// Set for instants whose type does not say how to read them.
    pub format: Option<TimeFormat>,
    pub times: TimeSpelling,
    pub uuids: UuidSpelling,
    pub access: Vec<Access>,
    pub machine: Option<Machine>,
}

impl Column {
    /// A column that nothing may be done to yet, with the spellings that its type suggests.
    pub fn new(label: String, dialect: Dialect, live: LiveColumn) -> Self {
        let is_time_type = ["DATETIME", "TIMESTAMP"].iter().any(|word| live.sql_type.contains(word));
        let times = if is_time_type { TimeSpelling::Spaced } else { TimeSpelling::JoinedUtc };
        // Django keeps a UUID on SQLite in `char(32)`.
        let uuids = UuidSpelling { hyphens: live.size != Some(32), upper_case: false };
        Self { label, dialect, live, format: None, times, uuids, access: Vec::new(), machine: None }
    }

    pub fn name(&self) -> String {
        self.live.name.clone()
    }

    pub fn kind(&self) -> Kind {
        self.live.kind
    }

    pub fn of(&self, alias: &str) -> Expr {
        Expr::col((alias.to_owned(), self.name()))
    }

    /// Converts a value for comparing with this column.
    pub fn fit(&self, value: Value) -> Result<Value, Invalid> {
        match self.kind().fit(value).map_err(|error| error.within(format_args!("column `{}`", self.label)))? {
            // Padding means nothing to `char(n)`.
            Value::Text(text) if self.live.sql_type == "bpchar" => {
                Ok(Value::Text(text.trim_end_matches(' ').to_owned()))
            }
            Value::Text(text) if self.live.labels.as_ref().is_some_and(|labels| !labels.contains(&text)) => {
                let labels = self.live.labels.iter().flatten().join(", ");
                Err(invalid!(
                    "the enum of column `{}` has no label `{}`; it has {labels}",
                    self.label,
                    excerpt(&text, 80)
                ))
            }
            value => Ok(value),
        }
    }

    /// Converts a value for writing, and refuses one that the database would shorten silently.
    pub fn fit_to_store(&self, value: Value) -> Result<Value, Invalid> {
        let value = self.fit(value)?;
        let (label, size) = (&self.label, self.live.size.map_or(isize::MAX, |size| size as isize));
        match &value {
            Value::Text(array) if self.live.is_decimal_array => self.check_elements(array)?,
            Value::Text(text) => require!(
                text.len() as isize <= size || text.chars().count() as isize <= size,
                "column `{label}` holds {size} characters at the most"
            ),
            Value::Decimal(digits) => {
                // A negative scale rounds to tens, hundreds and so on.
                let zeros = digits.len() - digits.trim_end_matches('0').len();
                let fraction =
                    digits.split_once('.').map_or(-(zeros as isize), |(_, fraction)| fraction.len() as isize);
                require!(
                    fraction <= size || digits == "0",
                    "column `{label}` holds {size} digits after the point, so {digits} does not fit"
                );
                let survives = digits.parse::<i64>().is_ok()
                    || digits.parse::<f64>().is_ok_and(|float| float.to_string() == *digits);
                require!(
                    self.dialect == Dialect::Postgres || survives,
                    "SQLite cannot keep every digit of {digits} in column `{label}`"
                );
            }
            _ => {}
        }
        Ok(value)
    }

    /// Checks each number in the text of an array of decimals, such as `[0:1]={1.5,NULL}`.
    fn check_elements(&self, array: &str) -> Result<(), Invalid> {
        let Some(size) = self.live.size else { return Ok(()) };
        let live = LiveColumn { kind: Kind::Decimal, size: Some(size), is_decimal_array: false, ..self.live.clone() };
        let element = Self::new(self.label.clone(), self.dialect, live);
        let elements = array.rsplit('=').next().unwrap_or_default().split(['{', '}', ',', '"']).map(str::trim);
        // Words such as NULL and NaN have nothing to round.
        for number in elements.filter(|element| element.contains(|c: char| c.is_ascii_digit())) {
            element.fit_to_store(Value::Decimal(number.to_owned()))?;
        }
        Ok(())
    }

    /// From the stored form to the compared form.
    pub fn compared(&self, stored: Expr) -> Expr {
        match (&self.format, self.dialect) {
            (Some(format), Dialect::Sqlite) => Func::cust("tickhost_instant").args([stored, literal(format)]).into(),
            (Some(format), Dialect::Postgres) => timezone(format, stored),
            // PostgreSQL has no operators for a domain over an enum.
            (None, Dialect::Postgres) if self.live.is_domain && self.live.labels.is_some() => self.typed(stored),
            (None, _) => stored,
        }
    }

    /// From the compared form to the stored form.
    pub fn stored(&self, compared: Expr) -> Expr {
        match (&self.format, self.dialect) {
            (Some(format), Dialect::Sqlite) => {
                Func::cust("tickhost_stored").args([compared, literal(format), literal(self.times)]).into()
            }
            (Some(format), Dialect::Postgres) => timezone(format, compared),
            (None, _) => compared,
        }
    }

    /// From the wire to the compared form.
    pub fn typed(&self, wire: Expr) -> Expr {
        match (self.dialect, self.kind()) {
            (Dialect::Sqlite, _) | (_, Kind::Boolean | Kind::Integer | Kind::Bytes | Kind::Instant) => wire,
            (Dialect::Postgres, _) => self.dialect.cast(wire, &self.live.sql_type),
        }
    }

    /// A fitted value, in the compared form.
    pub fn constant(&self, value: Value) -> Expr {
        match value {
            // Only a literal label lets PostgreSQL use an index that is partial on an enum.
            Value::Text(label) if self.live.labels.is_some() => self.typed(Expr::Constant(label.into())),
            value => self.typed(self.dialect.scalar(self.wire(value))),
        }
    }

    /// Fitted values, for the wire.
    pub fn list(&self, values: impl IntoIterator<Item = Value>) -> List {
        List {
            element: self.wire(Value::Null).array_type(),
            values: values.into_iter().map(|value| self.wire(value)).collect(),
        }
    }

    /// Whether the column's value is one of these fitted values.
    pub fn one_of(&self, alias: &str, values: Vec<Value>) -> Expr {
        let (subject, list) = (self.compared(self.of(alias)), self.list(values));
        // An array of arrays would be one array, and `json` has no equality.
        if self.dialect == Dialect::Postgres && (self.kind() == Kind::Json || self.live.sql_type.ends_with("[]")) {
            let mut items = Query::select();
            items
                .expr(self.equatable(self.typed(Expr::col("item"))))
                .from_subquery(self.dialect.rows([("item", list)]), "items");
            return self.equatable(subject).in_subquery(items);
        }
        if let Some(schema) = &self.live.operator_schema {
            let items = self.dialect.array_of(list, &self.live.sql_type);
            return Expr::cust_with_exprs(format!("$1 OPERATOR({schema}.=) ANY ($2)"), [subject, items]);
        }
        let needs_cast = matches!(list.element, ArrayType::String | ArrayType::Double);
        self.dialect.one_of_type(subject, list, needs_cast.then_some(&self.live.sql_type))
    }

    fn equatable(&self, compared: Expr) -> Expr {
        match (self.kind(), self.dialect) {
            (Kind::Json, Dialect::Postgres) => self.dialect.cast(compared, "jsonb"),
            _ => compared,
        }
    }

    /// Compares the column with an expression in the compared form.
    pub fn compare_with(&self, alias: &str, comparator: Comparator, other: Expr) -> Expr {
        let (own, other) = (self.equatable(self.compared(self.of(alias))), self.equatable(other));
        match &self.live.operator_schema {
            Some(schema) => {
                Expr::cust_with_exprs(format!("$1 OPERATOR({schema}.{}) $2", comparator.sign()), [own, other])
            }
            None => comparator.apply(own, other),
        }
    }

    fn wire(&self, value: Value) -> Wire {
        match value {
            Value::Null => match self.kind() {
                Kind::Boolean => Wire::Bool(None),
                Kind::Integer => Wire::BigInt(None),
                Kind::Float => Wire::Double(None),
                Kind::Bytes => Wire::Bytes(None),
                Kind::Instant => Wire::ChronoDateTimeUtc(None),
                _ => Wire::String(None),
            },
            Value::Boolean(flag) => flag.into(),
            Value::Integer(number) => number.into(),
            Value::Float(number) => number.into(),
            Value::Uuid(text) => self.uuids.write(&text).into(),
            Value::Decimal(text) | Value::Text(text) | Value::Json(text) => text.into(),
            Value::Bytes(bytes) => bytes.into(),
            Value::Date(date) => date.to_string().into(),
            Value::Instant(at) => at.into(),
        }
    }

    /// From the stored form to the wire. A value that is no time arrives as its text.
    pub fn output(&self, stored: Expr) -> Expr {
        let cast = |value, sql_type| self.dialect.cast(value, sql_type);
        match (self.dialect, self.kind()) {
            (Dialect::Sqlite, Kind::Instant) => {
                Func::coalesce([self.compared(stored.clone()), cast(stored, "TEXT")]).into()
            }
            (Dialect::Sqlite, _) => stored,
            (Dialect::Postgres, Kind::Instant) => cast(self.compared(stored), "timestamptz"),
            (Dialect::Postgres, Kind::Boolean) => cast(stored, "bool"),
            (Dialect::Postgres, Kind::Integer) => cast(stored, "int8"),
            (Dialect::Postgres, Kind::Bytes) => cast(stored, "bytea"),
            (Dialect::Postgres, Kind::Float | Kind::Date) => cast(stored, &self.live.sql_type),
            // A cast would add a netmask that an address was not written with.
            (Dialect::Postgres, _) if self.live.sql_type == "inet" => Func::cust("abbrev").arg(stored).into(),
            (Dialect::Postgres, _) => self.as_text(stored),
        }
    }

    /// On PostgreSQL, the text of a date or float follows the session's settings, and so may that of
    /// any type that the host does not know.
    fn as_text(&self, stored: Expr) -> Expr {
        let is_plain = ["text", "character varying", "bpchar", "citext", "void"].contains(&self.live.sql_type.as_str());
        let is_styled = match self.kind() {
            Kind::Text => !is_plain && self.live.labels.is_none(),
            kind => matches!(kind, Kind::Float | Kind::Date),
        };
        if is_styled && self.dialect == Dialect::Postgres {
            Func::cust("tickhost.as_text").arg(stored).into()
        } else {
            self.dialect.cast(stored, "text")
        }
    }

    /// The sum of a number column over a group.
    pub fn sum(&self, alias: &str) -> Expr {
        let is_inexact = (self.dialect, self.kind()) == (Dialect::Sqlite, Kind::Decimal);
        Func::cust(if is_inexact { "tickhost_sum_decimal" } else { "sum" }).arg(self.of(alias)).into()
    }

    /// A number column plus an amount.
    pub fn plus(&self, alias: &str, amount: Expr) -> Expr {
        match (self.dialect, self.kind()) {
            (Dialect::Sqlite, Kind::Integer) => Func::cust("tickhost_add").args([self.of(alias), amount]).into(),
            (Dialect::Sqlite, Kind::Decimal) => {
                Func::cust("tickhost_add_decimal").args([self.of(alias), amount]).into()
            }
            _ => self.of(alias).add(amount),
        }
    }

    /// On SQLite: whether a value is one that the column's kind can read, and that a search for it finds.
    pub fn is_readable(&self, alias: &str) -> Option<Expr> {
        let stored = self.of(alias);
        match (self.dialect, self.kind()) {
            (Dialect::Sqlite, Kind::Date) => Some(Func::cust("date").arg(stored.clone()).is(stored)),
            (Dialect::Sqlite, Kind::Instant) => Some(self.compared(stored).is_not_null()),
            (Dialect::Sqlite, Kind::Uuid) => {
                let pattern =
                    self.uuids.write(&uuid::Uuid::max().to_string()).replace('f', "[0-9a-f]").replace('F', "[0-9A-F]");
                Some(Func::cust("glob").args([Expr::val(pattern), stored]).into())
            }
            _ => None,
        }
    }

    /// On PostgreSQL: whether a value is one that a plugin's types can hold, as `infinity` and `NaN` are not.
    pub fn is_in_range(&self, alias: &str) -> Option<Expr> {
        let (least, most) = match (self.dialect, self.live.kind) {
            (Dialect::Postgres, Kind::Date | Kind::Instant) => ("0001-01-01 00:00Z", "9999-12-31 23:59:59.999999Z"),
            (Dialect::Postgres, Kind::Decimal | Kind::Float) => {
                let [least, most] = ["-Infinity", "Infinity"].map(|text| Expr::Constant(text.into()));
                return Some(self.of(alias).gt(least).and(self.of(alias).lt(most)));
            }
            _ => return None,
        };
        Some(self.of(alias).between(Expr::Constant(least.into()), Expr::Constant(most.into())))
    }

    /// Whether its compared form can be null, as it is on SQLite for a value that is no time.
    pub fn may_be_null(&self) -> bool {
        self.live.nullable || self.dialect == Dialect::Sqlite && self.format.is_some()
    }

    /// An instant column as microseconds, or a date column as those of its midnight in UTC.
    pub fn micros(&self, alias: &str) -> Expr {
        let instant = self.compared(self.of(alias));
        match self.dialect {
            Dialect::Postgres => Expr::cust_with_expr("CAST(extract(epoch FROM $1) * 1000000 AS int8)", instant),
            Dialect::Sqlite if self.kind() == Kind::Date => {
                Func::cust("unixepoch").arg(instant).mul(Expr::cust("1000000"))
            }
            Dialect::Sqlite => instant,
        }
    }

    /// The value as it is stored, for people.
    pub fn spelling(&self, alias: &str) -> Expr {
        match self.dialect {
            Dialect::Postgres => self.dialect.cast(self.of(alias), "text"),
            Dialect::Sqlite => Func::cust("quote").arg(self.of(alias)).into(),
        }
    }

    /// The value as the text that [`Kind::parse`] reads.
    pub fn text(&self, alias: &str) -> Expr {
        match (self.kind(), self.dialect) {
            // The cast would fail the whole statement on one `infinity`.
            (Kind::Instant, Dialect::Postgres) => {
                let is_finite = Func::cust("isfinite").arg(self.of(alias));
                Expr::case(Expr::from(is_finite), self.dialect.cast(self.micros(alias), "text")).into()
            }
            (Kind::Instant, _) => self.dialect.cast(self.micros(alias), "text"),
            (Kind::Bytes, Dialect::Postgres) => {
                Func::cust("encode").args([self.of(alias), Expr::Constant("hex".into())]).into()
            }
            (Kind::Bytes, Dialect::Sqlite) => Func::lower(Func::cust("hex").arg(self.of(alias))).into(),
            _ => self.as_text(self.of(alias)),
        }
    }

    /// Compares the column with a fitted value, in a way that an index on it can serve.
    pub fn compare(&self, alias: &str, comparator: Comparator, value: Value) -> Expr {
        let bounds = match (&self.format, &value) {
            (Some(format), Value::Instant(at)) => self.bounds(alias, format, comparator, *at),
            (_, Value::Date(_)) => Vec::from_iter(self.is_readable(alias)),
            _ => Vec::new(),
        };
        let is_flag = matches!(comparator, Comparator::Eq) && matches!(value, Value::Text(_) | Value::Boolean(_));
        let exact = self.compare_with(alias, comparator, self.constant(value));
        match self.dialect {
            // Without statistics SQLite takes any equality for very selective, and would search by
            // status rather than by key.
            Dialect::Sqlite if is_flag => Func::cust("likelihood").args([exact, Expr::cust("0.01")]).into(),
            _ => bounds.into_iter().fold(exact, |exact, bound: Expr| bound.and(exact)),
        }
    }
}

fn literal(text: impl ToString) -> Expr {
    Expr::Constant(text.to_string().into())
}

/// PostgreSQL's `timezone` converts both ways, and takes the later meaning at a clock change.
fn timezone(format: &TimeFormat, value: Expr) -> Expr {
    Func::cust("timezone").args([literal(format), value]).into()
}

impl Kind {
    /// Gives a value from the wire its meaning. One that is not of this kind, as SQLite
    /// allows, passes as it is.
    pub(super) fn decode(self, wire: Value) -> Value {
        match (self, wire) {
            (Kind::Instant, Value::Integer(micros)) => {
                time::from_micros(micros).map_or_else(|error| Value::Text(error.0), Value::Instant)
            }
            (Kind::Boolean, Value::Integer(flag @ (0 | 1))) => Value::Boolean(flag == 1),
            (kind @ (Kind::Decimal | Kind::Json), number @ (Value::Integer(_) | Value::Float(_))) => {
                kind.parse(&number.to_string()).unwrap_or(number)
            }
            (kind @ (Kind::Decimal | Kind::Json | Kind::Uuid | Kind::Date), Value::Text(text)) => {
                kind.parse(&text).unwrap_or(Value::Text(text))
            }
            (_, value) => value,
        }
    }
}

impl Comparator {
    fn sign(self) -> &'static str {
        match self {
            Self::Eq => "=",
            Self::Ne => "<>",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
        }
    }

    fn apply(self, left: Expr, right: Expr) -> Expr {
        match self {
            Self::Eq => ExprTrait::eq(left, right),
            Self::Ne => ExprTrait::ne(left, right),
            Self::Lt => left.lt(right),
            Self::Le => left.lte(right),
            Self::Gt => left.gt(right),
            Self::Ge => left.gte(right),
        }
    }
}
