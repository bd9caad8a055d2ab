//! A column that a plugin has declared, and which values fit it.

use std::sync::Arc;

use itertools::Itertools;
use sea_query::Expr;

use crate::{
    db::{Catalogue, Codec, List, catalogue::LiveColumn},
    domain::{
        Invalid,
        data::{
            filter::Comparator,
            time_format::TimeFormat,
            value::{Kind, Value},
        },
        excerpt,
        plugin::manifest::{Access, Machine},
        require, time,
    },
};

#[derive(Debug, Clone)]
pub struct Column {
    /// `table.column`, for messages.
    pub label: String,
    pub live: LiveColumn,
    /// How to read instants whose type does not say.
    pub format: Option<TimeFormat>,
    pub codec: Arc<dyn Codec>,
    pub access: Vec<Access>,
    pub machine: Option<Machine>,
}

impl Column {
    /// A column of no table's, which has no label yet.
    pub fn new(catalogue: &dyn Catalogue, live: LiveColumn, format: Option<TimeFormat>) -> Self {
        let codec = catalogue.codec(live.clone(), format.clone(), &[]);
        Self { label: String::new(), live, format, codec, access: Vec::new(), machine: None }
    }

    /// The same with the database's usual type for a kind. `format` counts only if that type needs one.
    pub fn plain(catalogue: &dyn Catalogue, kind: Kind, format: Option<TimeFormat>) -> Self {
        let live = catalogue.plain_column(kind);
        let format = format.filter(|_| live.zoneless);
        Self::new(catalogue, live, format)
    }

    pub fn name(&self) -> String {
        self.live.name.clone()
    }

    pub fn kind(&self) -> Kind {
        self.live.kind
    }

    /// The column of the row that has this alias, in its stored form.
    pub fn of(&self, alias: &str) -> Expr {
        Expr::col((alias.to_owned(), self.name()))
    }

    /// The column of the row that has this alias, in its compared form.
    pub fn compared(&self, alias: &str) -> Expr {
        self.codec.compared(self.of(alias))
    }

    /// The column of the row that has this alias, in the form that the host reads.
    pub fn output(&self, alias: &str) -> Expr {
        self.codec.output(self.of(alias))
    }

    /// Converts from the compared form to the wire. For an instant, they are the same.
    pub fn output_compared(&self, compared: Expr) -> Expr {
        if self.kind() == Kind::Instant { compared } else { self.codec.output(compared) }
    }

    /// Compares the column with a fitted value.
    pub fn compare(&self, alias: &str, comparator: Comparator, value: Value) -> Expr {
        self.codec.compare(self.of(alias), comparator, value)
    }

    /// Whether the column has one of these fitted values.
    pub fn one_of(&self, alias: &str, values: Vec<Value>) -> Expr {
        self.codec.one_of(self.of(alias), self.list(values))
    }

    /// Turns fitted values into one parameter.
    pub fn list(&self, values: impl IntoIterator<Item = Value>) -> List {
        let element = self.codec.wire(Value::Null).array_type();
        List { element, values: values.into_iter().map(|value| self.codec.wire(value)).collect() }
    }

    /// Converts a value for comparing with this column.
    pub fn fit(&self, value: Value) -> Result<Value, Invalid> {
        let value = self.codec.normalize(self.fit_kind(self.kind(), value)?);
        if let (Value::Text(text), Some(labels)) = (&value, &self.live.labels) {
            require!(
                labels.contains(text),
                "the enum of column `{}` has no label `{}`; it has {}",
                self.label,
                excerpt(text, 80),
                labels.iter().join(", ")
            );
        }
        Ok(value)
    }

    /// Converts a value for writing, and refuses one that the database would shorten silently.
    pub fn fit_to_store(&self, value: Value) -> Result<Value, Invalid> {
        let value = self.fit(value)?;
        match (&value, self.live.size) {
            (Value::Text(array), Some(scale)) if self.live.is_decimal_array => self.check_elements(array, scale)?,
            (Value::Text(text), Some(length)) => self.check_length(text, length)?,
            (Value::Decimal(digits), Some(scale)) => self.check_scale(digits, scale)?,
            _ => {}
        }
        self.codec.check_storable(&value, &self.label)?;
        Ok(value)
    }

    fn fit_kind(&self, kind: Kind, value: Value) -> Result<Value, Invalid> {
        kind.fit(value).map_err(|error| error.within(format_args!("column `{}`", self.label)))
    }

    fn check_length(&self, text: &str, most: i32) -> Result<(), Invalid> {
        // Bytes are quicker to count, and never fewer.
        let fits = text.len() as isize <= most as isize || text.chars().count() as isize <= most as isize;
        require!(fits, "column `{}` holds {most} characters at the most", self.label);
        Ok(())
    }

    /// A negative scale rounds to tens, hundreds and so on.
    fn check_scale(&self, digits: &str, scale: i32) -> Result<(), Invalid> {
        let needed = match digits.split_once('.') {
            Some((_, fraction)) => fraction.len() as isize,
            None => digits.trim_end_matches('0').len() as isize - digits.len() as isize,
        };
        require!(
            needed <= scale as isize || digits == "0",
            "column `{}` holds {scale} digits after the point, so {digits} does not fit",
            self.label
        );
        Ok(())
    }

    /// Checks each number in the text of an array of decimals, such as `[0:1]={1.5,NULL}`.
    fn check_elements(&self, array: &str, scale: i32) -> Result<(), Invalid> {
        let elements = array.rsplit('=').next().unwrap_or_default().split(['{', '}', ',', '"']).map(str::trim);
        // Words such as NULL and NaN have nothing to round.
        for number in elements.filter(|element| element.contains(|c: char| c.is_ascii_digit())) {
            let number = self.fit_kind(Kind::Decimal, Value::Decimal(number.to_owned()))?;
            self.check_scale(&number.to_string(), scale)?;
        }
        Ok(())
    }
}

impl Kind {
    /// Gives a value from the wire its meaning. One that is not of this kind, as some
    /// databases allow, passes as it is.
    pub fn decode(self, wire: Value) -> Value {
        match (self, wire) {
            (Kind::Instant, Value::Integer(micros)) => {
                time::from_micros(micros).map_or_else(|error| Value::Text(error.0), Value::Instant)
            }
            (Kind::Boolean, Value::Integer(flag @ (0 | 1))) => Value::Boolean(flag == 1),
            (Kind::Float, Value::Integer(number)) => Value::Float(number as f64),
            // What a query has worked out of integers may be a decimal, such as `2.0000`.
            (Kind::Integer, Value::Text(digits)) => {
                self.fit(Value::Decimal(digits.clone())).unwrap_or(Value::Text(digits))
            }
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
