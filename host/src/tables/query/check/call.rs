//! Writes calls of functions, those with a grammar of their own too, and windows.

use sqlparser::ast::{
    Array, CeilFloorKind, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgOperator,
    FunctionArgumentClause, FunctionArgumentList, FunctionArguments, Ident, Spanned, WindowFrame, WindowFrameBound,
    WindowSpec, WindowType,
};

use super::{
    Checker, Result,
    expression::{is_plain_name, text_of},
    when,
};
use crate::{
    db::user_sql::Words,
    tables::query::template::{Argument, Hole},
};

/// The functions that give the present time. The host gives the run's, so that it follows a scenario's clock.
const NOW: Words = Words("now, current_timestamp, localtimestamp");
const TODAY: Words = Words("curdate, current_date");
const UNITS: Words = Words(
    "microsecond, microseconds, millisecond, milliseconds, second, minute, hour, day, week, month, quarter, year,
     decade, dow, doy, epoch, isodow, isoyear, year_month, day_hour, day_minute, day_second, hour_minute",
);

impl Checker<'_> {
    pub(super) fn is_now(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Function(call) if NOW.has(&call.name.to_string()) && call.over.is_none())
    }

    pub(super) fn call(&mut self, expr: &Expr) -> Result {
        let no_unit = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let (name, arguments) = match expr {
            Expr::Function(function) => return self.function(function),
            Expr::Array(Array { elem, named: true }) if self.sql.constructs.has("array") => {
                return Ok(format!("ARRAY[{}]", self.list(elem, Self::expression)?));
            }
            Expr::Ceil { expr, field } if *field == no_unit => ("ceil", self.expression(expr)?),
            Expr::Floor { expr, field } if *field == no_unit => ("floor", self.expression(expr)?),
            Expr::Extract { field, expr: time, .. } => {
                // The seconds since 1970 of a time with a zone, or of a difference, are the same in every zone.
                let name = if *field == DateTimeField::Epoch { "extract epoch" } else { "extract" };
                let time = self.operands_of(name, |checker| checker.expression(time))?;
                ("extract", format!("{} FROM {time}", self.unit(field, expr)?))
            }
            Expr::Position { expr: part, r#in: whole } => {
                ("position", format!("({}) IN ({})", self.expression(part)?, self.expression(whole)?))
            }
            Expr::Substring { expr, substring_from: Some(start), substring_for: length, shorthand, .. } => {
                let arguments: Vec<_> = [expr, start].into_iter().chain(length).collect();
                let name = if *shorthand { "substr" } else { "substring" };
                (name, self.list(&arguments, |checker, argument| checker.expression(argument))?)
            }
            Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
                let mut arguments = self.expression(expr)?;
                if trim_where.is_some() || trim_what.is_some() {
                    let side = trim_where.as_ref().map(ToString::to_string).unwrap_or_default();
                    let part = trim_what.as_ref().map(|part| self.expression(part)).transpose()?;
                    arguments = format!("{side} {} FROM {arguments}", part.unwrap_or_default());
                }
                for characters in trim_characters.iter().flatten() {
                    arguments += &format!(", {}", self.expression(characters)?);
                }
                ("trim", arguments)
            }
            _ => return Err(self.unlisted(expr)),
        };
        Ok(format!("{}({arguments})", self.built_in(name, expr)?))
    }

    pub(super) fn unit(&self, unit: &impl ToString, whole: &Expr) -> Result {
        let unit = unit.to_string();
        if !UNITS.has(&unit) {
            return Err(self.not_allowed(whole.span(), format_args!("the unit `{unit}`")));
        }
        Ok(unit.to_uppercase())
    }

    fn function(&mut self, call: &Function) -> Result {
        let name = self.dotted_name(&call.name)?;
        if TODAY.has(&name) {
            return Ok(format!("{}date({})", self.sql.function_prefix, self.now()));
        }
        let mut sql = self.function_name(&name, call)?;
        let Function { uses_odbc_syntax: false, parameters: FunctionArguments::None, null_treatment: None, .. } = call
        else {
            return Err(self.unlisted(call));
        };
        sql += &match &call.args {
            FunctionArguments::List(arguments) => {
                format!("({})", self.operands_of(&name, |checker| checker.arguments(&name, arguments, call))?)
            }
            FunctionArguments::Subquery(query) => self.subquery(query)?.sql,
            FunctionArguments::None => return Err(self.unlisted(call)),
        };
        if !call.within_group.is_empty() {
            sql += &format!(" WITHIN GROUP ({})", self.order(&call.within_group, Self::expression)?);
        }
        if let Some(condition) = &call.filter {
            sql += &format!(" FILTER (WHERE {})", self.expression(condition)?);
        }
        sql += &match &call.over {
            None => String::new(),
            Some(WindowType::NamedWindow(name)) => format!(" OVER {}", self.window_name(name)),
            Some(WindowType::WindowSpec(window)) => format!(" OVER ({})", self.window(window)?),
        };
        Ok(sql)
    }

    fn now(&mut self) -> String {
        self.argument(Argument::Now)
    }

    fn function_name(&mut self, name: &str, call: &Function) -> Result {
        let mut declared = self.manifest.functions.iter();
        if let Some(declared) = declared.find(|function| self.stored_name(&function.name) == name) {
            return Ok(self.template.add(Hole::Function(declared.name.clone())));
        }
        self.built_in(name, &call.name)
    }

    /// The SQL of the name of one of the database's own functions, if that is listed.
    fn built_in(&self, name: &str, at: &impl Spanned) -> Result {
        if self.sql.functions.has(name) {
            return Ok(format!("{}{}", self.sql.function_prefix, name.to_ascii_lowercase()));
        }
        if self.sql.constructs.has(name) {
            return Ok(name.to_ascii_lowercase());
        }
        Err(self.not_allowed(at.span(), format_args!("function `{name}`")))
    }

    fn arguments(&mut self, function: &str, list: &FunctionArgumentList, call: &Function) -> Result {
        let takes_now = self.sql.functions_of_now.has(function);
        let mut arguments = Vec::new();
        for (index, argument) in list.args.iter().enumerate() {
            use FunctionArgExpr::{Expr as Plain, Wildcard};
            arguments.push(match argument {
                FunctionArg::Unnamed(Wildcard) if function == "count" => "*".into(),
                FunctionArg::Unnamed(Plain(unit)) if index == 0 && self.sql.functions_of_unit.has(function) => {
                    self.unit(unit, unit)?
                }
                FunctionArg::Unnamed(Plain(value)) if takes_now && is_word_now(value) => self.now(),
                FunctionArg::Unnamed(Plain(value)) => self.expression(value)?,
                FunctionArg::Named { name, arg: Plain(value), operator: FunctionArgOperator::RightArrow }
                | FunctionArg::ExprNamed {
                    name: Expr::Identifier(name),
                    arg: Plain(value),
                    operator: FunctionArgOperator::RightArrow,
                } if is_plain_name(&name.value) => {
                    let name = self.name(name);
                    format!("{} => {}", self.syntax.quote(&name), self.expression(value)?)
                }
                _ => return Err(self.unlisted(call)),
            });
        }
        if takes_now && arguments.is_empty() {
            arguments.push(self.now());
        }

        let distinct = list.duplicate_treatment.map(|word| format!("{word} ")).unwrap_or_default();
        let mut sql = distinct + &arguments.join(", ");
        for clause in &list.clauses {
            sql += &match clause {
                FunctionArgumentClause::OrderBy(terms) => self.order(terms, Self::expression)?,
                FunctionArgumentClause::Separator(text) => format!(" SEPARATOR {}", self.literal(text)?),
                _ => return Err(self.unlisted(call)),
            };
        }
        Ok(sql)
    }

    /// A window's name in hexadecimal, so that it is the same at its definition and at its uses.
    pub(super) fn window_name(&mut self, ident: &Ident) -> String {
        let name = hex::encode(self.name(ident));
        self.syntax.quote(&format!("#{name}"))
    }

    pub(super) fn window(&mut self, window: &WindowSpec) -> Result {
        let base = window.window_name.as_ref().map(|name| self.window_name(name)).unwrap_or_default();
        let partition = self.list(&window.partition_by, Self::expression)?;
        let partition = when(!partition.is_empty(), &format!("PARTITION BY {partition}"));
        let order = self.order(&window.order_by, Self::expression)?;
        let frame = match &window.window_frame {
            None => String::new(),
            Some(WindowFrame { units, start_bound, end_bound: None }) => {
                format!(" {units} {}", self.bound(start_bound)?)
            }
            Some(WindowFrame { units, start_bound, end_bound: Some(end) }) => {
                format!(" {units} BETWEEN {} AND {}", self.bound(start_bound)?, self.bound(end)?)
            }
        };
        Ok([base, partition, order, frame].concat())
    }

    fn bound(&mut self, bound: &WindowFrameBound) -> Result {
        Ok(match bound {
            WindowFrameBound::Preceding(Some(distance)) => self.expression(distance)? + " PRECEDING",
            WindowFrameBound::Following(Some(distance)) => self.expression(distance)? + " FOLLOWING",
            only_keywords => only_keywords.to_string(),
        })
    }
}

fn is_word_now(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(value) if text_of(&value.value).is_some_and(|text| text.eq_ignore_ascii_case("now")))
}
