//! Writes expressions.
//!
//! A keyword that one database lacks may there be the name of a column. So each is written only where it is listed.

use sqlparser::ast::{
    AccessExpr, CaseWhen, CastKind, DataType, Expr, Interval, Spanned, Subscript, TypedString, UnaryOperator, Value,
    ValueWithSpan,
};

use super::{Checker, Result, names::Field, operator::not};
use crate::{db::user_sql::Words, tables::query::template::Argument};

const TIME_LITERALS: Words = Words("date, time, timestamp");

impl Checker<'_> {
    pub(super) fn expression(&mut self, expr: &Expr) -> Result {
        if let Some(field) = self.as_field(expr)? {
            return Ok(field.sql);
        }
        if let Some(argument) = self.as_argument(expr)? {
            return Ok(self.argument(argument));
        }
        Ok(match expr {
            Expr::Value(value) => self.literal(value)?,
            Expr::Nested(inner) => format!("({})", self.expression(inner)?),
            Expr::Tuple(items) => format!("({})", self.list(items, Self::expression)?),
            Expr::Subquery(query) => self.subquery(query)?.sql,
            Expr::Exists { subquery, negated } => format!("{} EXISTS {}", not(*negated), self.subquery(subquery)?.sql),

            Expr::IsNull(inner) => self.expression(inner)? + " IS NULL",
            Expr::IsNotNull(inner) => self.expression(inner)? + " IS NOT NULL",
            Expr::IsTrue(inner) => self.expression(inner)? + " IS TRUE",
            Expr::IsNotTrue(inner) => self.expression(inner)? + " IS NOT TRUE",
            Expr::IsFalse(inner) => self.expression(inner)? + " IS FALSE",
            Expr::IsNotFalse(inner) => self.expression(inner)? + " IS NOT FALSE",
            Expr::IsDistinctFrom(left, right) => self.infix(left, "IS DISTINCT FROM", right)?,
            Expr::IsNotDistinctFrom(left, right) => self.infix(left, "IS NOT DISTINCT FROM", right)?,
            Expr::In { expr: subject, target, negated, global: false } => self.one_of(subject, target, *negated)?,
            Expr::Between { expr: subject, negated, low, high } => self.between(subject, *negated, low, high)?,

            Expr::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Expr::UnaryOp { op: op @ (UnaryOperator::Not | UnaryOperator::Minus | UnaryOperator::Plus), expr } => {
                // The space keeps two minus signs from starting a comment.
                format!("{} {}", self.operator(op, expr)?, self.expression(expr)?)
            }
            Expr::AnyOp { left, compare_op, right, .. } => self.quantified(left, compare_op, "ANY", right)?,
            Expr::AllOp { left, compare_op, right } => self.quantified(left, compare_op, "ALL", right)?,
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                self.pattern(expr, *negated, "LIKE", pattern, escape_char.as_deref())?
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                self.pattern(expr, *negated, "ILIKE", pattern, escape_char.as_deref())?
            }
            Expr::SimilarTo { negated, expr, pattern, escape_char } => {
                self.pattern(expr, *negated, "SIMILAR TO", pattern, escape_char.as_deref())?
            }
            Expr::RLike { negated, expr, pattern, .. } => self.pattern(expr, *negated, "REGEXP", pattern, None)?,
            Expr::AtTimeZone { timestamp, time_zone } => {
                let operator = self.operator("AT TIME ZONE", time_zone)?;
                self.operands_of(&operator, |checker| checker.infix(timestamp, &operator, time_zone))?
            }
            Expr::Collate { expr, collation } if is_plain_name(collation.to_string().trim_matches(['"', '`'])) => {
                let name = collation.to_string();
                format!("{} COLLATE {}", self.expression(expr)?, self.syntax.quote(name.trim_matches(['"', '`'])))
            }
            Expr::CompoundFieldAccess { root, access_chain } => self.element(expr, root, access_chain)?,

            Expr::Cast { kind: CastKind::Cast, expr: inner, data_type, format: None } => {
                format!("CAST({} AS {})", self.cast_operand(inner, data_type)?, self.data_type(data_type, expr)?)
            }
            Expr::Cast { kind: CastKind::DoubleColon, expr: inner, data_type, format: None } => {
                format!("{}::{}", self.cast_operand(inner, data_type)?, self.data_type(data_type, expr)?)
            }
            Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false }) => {
                self.typed_literal(data_type, value, expr)?
            }
            Expr::Interval(interval) => self.interval(interval, expr)?,
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            _ => self.call(expr)?,
        })
    }

    /// The column that an expression is, if it is nothing more.
    pub(super) fn as_field(&mut self, expr: &Expr) -> Result<Option<Field>> {
        match expr {
            Expr::Identifier(ident) => self.field(std::slice::from_ref(ident)).map(Some),
            Expr::CompoundIdentifier(parts) => self.field(parts).map(Some),
            _ => Ok(None),
        }
    }

    /// The single parameter that an expression is, or the present time.
    pub(super) fn as_argument(&mut self, expr: &Expr) -> Result<Option<Argument>> {
        let Some(index) = self.as_parameter(expr)? else { return Ok(self.is_now(expr).then_some(Argument::Now)) };
        let parameter = &self.query.parameters[index];
        if parameter.is_list {
            let name = &parameter.name;
            return Err(
                self.refusal(expr.span(), format_args!("`:{name}` is a list, which is only for `IN (:{name})`"))
            );
        }
        Ok(Some(Argument::Parameter(index)))
    }

    pub(super) fn as_parameter(&mut self, expr: &Expr) -> Result<Option<usize>> {
        let Expr::Value(ValueWithSpan { value: Value::Placeholder(written), span }) = expr else { return Ok(None) };
        let name = written.strip_prefix(':');
        let index = self.query.parameters.iter().position(|parameter| Some(&*parameter.name) == name);
        let unknown = || self.refusal(*span, format_args!("`{written}` is not `:` and a declared parameter's name"));
        let index = index.ok_or_else(unknown)?;
        self.used_parameters.push(index);
        Ok(Some(index))
    }

    pub(super) fn literal(&mut self, written: &ValueWithSpan) -> Result {
        Ok(match &written.value {
            Value::Null => "NULL".into(),
            Value::Boolean(flag) => flag.to_string().to_uppercase(),
            Value::Number(digits, false) if digits.parse::<f64>().is_ok() => digits.clone(),
            Value::HexStringLiteral(digits) if hex::decode(digits).is_ok() => format!("X'{digits}'"),
            other => match text_of(other) {
                Some(text) if !text.contains('\0') => (self.sql.literal)(text),
                _ => return Err(self.unlisted(written)),
            },
        })
    }

    /// `array[index]`. A dot after anything but a relation's name could call a function.
    fn element(&mut self, whole: &Expr, root: &Expr, chain: &[AccessExpr]) -> Result {
        let (array, index) = match (root, chain) {
            (_, [AccessExpr::Subscript(Subscript::Index { index })]) => (self.expression(root)?, index),
            (
                Expr::Identifier(relation),
                [AccessExpr::Dot(Expr::Identifier(column)), AccessExpr::Subscript(Subscript::Index { index })],
            ) => (self.field(&[relation.clone(), column.clone()])?.sql, index),
            _ => return Err(self.unlisted(whole)),
        };
        self.operator("[]", index)?;
        Ok(format!("({array})[{}]", self.expression(index)?))
    }

    /// A cast of a date that is none may give null, where a literal is an error.
    fn typed_literal(&mut self, data_type: &DataType, value: &ValueWithSpan, whole: &Expr) -> Result {
        let text = self.literal(value)?;
        if self.sql.has_time_types && text_of(&value.value).is_some() && TIME_LITERALS.has(&data_type.to_string()) {
            return Ok(format!("{data_type} {text}"));
        }
        Ok(format!("CAST({text} AS {})", self.data_type(data_type, whole)?))
    }

    fn cast_operand(&mut self, operand: &Expr, data_type: &DataType) -> Result {
        self.operands_of(&without_size(&data_type.to_string()), |checker| checker.expression(operand))
    }

    fn data_type(&self, data_type: &DataType, whole: &Expr) -> Result {
        let written = data_type.to_string();
        let unsized_type = without_size(&written);
        let element = unsized_type.strip_suffix("[]").filter(|_| self.sql.operators.has("[]"));
        if !self.sql.types.has(element.unwrap_or(&unsized_type)) {
            return Err(self.not_allowed(whole.span(), format_args!("the type `{written}`")));
        }
        Ok(written)
    }

    /// Without a unit, and before anything but text, `INTERVAL` could be the name of a column.
    fn interval(&mut self, interval: &Interval, whole: &Expr) -> Result {
        let Interval { value, leading_field, leading_precision: None, last_field: None, .. } = interval else {
            return Err(self.unlisted(whole));
        };
        let is_text = matches!(&**value, Expr::Value(value) if text_of(&value.value).is_some());
        let is_keyword = is_text || self.sql.reserves_interval;
        if !self.sql.constructs.has("interval") || !is_keyword || interval.fractional_seconds_precision.is_some() {
            return Err(self.unlisted(whole));
        }
        let unit = leading_field.as_ref().map(|unit| self.unit(unit, whole)).transpose()?;
        Ok(format!("INTERVAL {} {}", self.expression(value)?, unit.unwrap_or_default()))
    }

    fn case(&mut self, subject: Option<&Expr>, branches: &[CaseWhen], otherwise: Option<&Expr>) -> Result {
        let mut sql = String::from("CASE ");
        if let Some(subject) = subject {
            sql += &self.expression(subject)?;
        }
        for CaseWhen { condition, result } in branches {
            sql += &format!(" WHEN {} THEN {}", self.expression(condition)?, self.expression(result)?);
        }
        if let Some(otherwise) = otherwise {
            sql += &format!(" ELSE {}", self.expression(otherwise)?);
        }
        Ok(sql + " END")
    }
}

/// A type's name without its length or precision.
fn without_size(written: &str) -> String {
    let is_part_of_size = |c: char| c.is_ascii_digit() || c == ',' || c == ' ';
    match written.split_once('(').and_then(|(start, rest)| Some((start, rest.split_once(')')?))) {
        Some((start, (size, end))) if size.chars().all(is_part_of_size) => [start, end].concat(),
        _ => written.to_owned(),
    }
}

pub(super) fn text_of(value: &Value) -> Option<&str> {
    match value {
        Value::SingleQuotedString(text) | Value::DoubleQuotedString(text) | Value::EscapedStringLiteral(text) => {
            Some(text)
        }
        Value::DollarQuotedString(text) => Some(&text.value),
        _ => None,
    }
}

pub(super) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
