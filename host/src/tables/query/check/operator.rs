//! Writes operators. They get no brackets but the author's, so that the database's own precedence holds.
//!
//! The exception is a comparison with an argument, which is a hole and so is one whole. The parser ranks some operators
//! differently than a database does, so such a hole is made only where `AND`, `OR`, `NOT` or brackets surround it.

use sqlparser::ast::{BinaryOperator, Expr, InTarget, Spanned, Value, ValueWithSpan};

use super::{Checker, Result, when};
use crate::{
    domain::{Invalid, data::filter::Comparator},
    tables::query::template::Hole,
};

impl Checker<'_> {
    /// An operator's SQL, if it is listed. `near` is for the refusal.
    pub(super) fn operator(&mut self, operator: impl ToString, near: &Expr) -> Result {
        let operator = operator.to_string();
        if !self.sql.operators.has(&operator) {
            return Err(self.not_allowed(near.span(), format_args!("the operator `{operator}`")));
        }
        self.template.operators.push(operator.clone());
        Ok(operator)
    }

    pub(super) fn binary(&mut self, left: &Expr, op: &BinaryOperator, right: &Expr) -> Result {
        if matches!(op, BinaryOperator::And | BinaryOperator::Or) {
            let operator = self.operator(op, right)?;
            return Ok(format!("{} {operator} {}", self.expression(left)?, self.expression(right)?));
        }
        if let Some(comparator) = comparator(op)
            && let Some(argument) = self.as_argument(right)?
            && let Some(column) = self.as_field(left)?.and_then(|field| field.direct())
        {
            // The hole has the sign too, which the application may have defined anew.
            self.operator(op, right)?;
            return Ok(self.template.add(Hole::Comparison(column, comparator, argument)));
        }
        self.plain_binary(left, op, right)
    }

    fn plain_binary(&mut self, left: &Expr, op: &BinaryOperator, right: &Expr) -> Result {
        let operator = self.operator(op, right)?;
        if comparator(op).is_none() {
            return self.infix(left, &operator, right);
        }
        Ok(format!("{} {operator} {}", self.compared(left, &[right])?, self.compared(right, &[left])?))
    }

    pub(super) fn infix(&mut self, left: &Expr, words: &str, right: &Expr) -> Result {
        Ok(format!("{} {words} {}", self.operand(left)?, self.operand(right)?))
    }

    pub(super) fn between(&mut self, subject: &Expr, negated: bool, low: &Expr, high: &Expr) -> Result {
        let subject = self.compared(subject, &[low, high])?;
        Ok(format!("{subject}{} BETWEEN {}", not(negated), self.infix(low, "AND", high)?))
    }

    /// An operand of any operator but `AND`, `OR` and `NOT`.
    fn operand(&mut self, expr: &Expr) -> Result {
        match expr {
            Expr::BinaryOp { left, op, right } if comparator(op).is_some() => self.plain_binary(left, op, right),
            Expr::In { expr: subject, target, .. } if self.list_parameter(target)?.is_some() => {
                Err(self.needs_brackets(subject))
            }
            _ => self.expression(expr),
        }
    }

    /// An operand that is compared with others. Beside literals, a column stays in the form that they are written in.
    fn compared(&mut self, expr: &Expr, others: &[&Expr]) -> Result {
        if others.iter().all(|other| is_literal(other))
            && let Some(column) = self.as_field(expr)?.and_then(|field| field.direct())
        {
            return Ok(self.template.add(Hole::StoredColumn(column)));
        }
        self.operand(expr)
    }

    pub(super) fn quantified(&mut self, left: &Expr, op: &BinaryOperator, quantifier: &str, right: &Expr) -> Result {
        let left = self.operand(left)?;
        let operator = self.operator(op, right)?;
        let right = match right {
            Expr::Subquery(query) => self.subquery(query)?.sql,
            array => format!("({})", self.expression(array)?),
        };
        Ok(format!("{left} {operator} {quantifier} {right}"))
    }

    pub(super) fn one_of(&mut self, subject: &Expr, target: &InTarget, negated: bool) -> Result {
        let sql = self.operand(subject)?;
        if let Some(parameter) = self.list_parameter(target)? {
            if matches!(subject, Expr::BinaryOp { op, .. } if *op == BinaryOperator::Xor || comparator(op).is_some()) {
                return Err(self.needs_brackets(subject));
            }
            let column = self.as_field(subject)?.and_then(|field| field.direct());
            let is_in = self.template.add(Hole::OneOf { subject: sql, column, parameter });
            return Ok(format!("({} {is_in})", not(negated)));
        }
        let target = match target {
            InTarget::List(items) => format!("({})", self.list(items, Self::expression)?),
            InTarget::Subquery(query) => self.subquery(query)?.sql,
            _ => return Err(self.not_allowed(subject.span(), format_args!("`IN {target}`"))),
        };
        Ok(format!("{sql}{} IN {target}", not(negated)))
    }

    /// The index of the parameter, if what follows `IN` is one that is a list.
    fn list_parameter(&mut self, target: &InTarget) -> Result<Option<usize>> {
        let InTarget::List(items) = target else { return Ok(None) };
        let [only] = &items[..] else { return Ok(None) };
        Ok(self.as_parameter(only)?.filter(|&index| self.query.parameters[index].is_list))
    }

    fn needs_brackets(&self, subject: &Expr) -> Invalid {
        self.refusal(subject.span(), "it is unclear what `IN` tests here: write `((…) IN (:list))`")
    }

    pub(super) fn pattern(
        &mut self,
        subject: &Expr,
        negated: bool,
        word: &str,
        pattern: &Expr,
        escape: Option<&Expr>,
    ) -> Result {
        let operator = format!("{} {}", not(negated), self.operator(word, pattern)?);
        let matches = self.infix(subject, &operator, pattern)?;
        let Some(escape) = escape else { return Ok(matches) };
        Ok(format!("{matches} ESCAPE {}", self.operand(escape)?))
    }
}

pub(super) fn not(negated: bool) -> String {
    when(negated, "NOT")
}

fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Value(ValueWithSpan { value, .. }) => !matches!(value, Value::Placeholder(_)),
        _ => matches!(expr, Expr::TypedString(_)),
    }
}

fn comparator(operator: &BinaryOperator) -> Option<Comparator> {
    Some(match operator {
        BinaryOperator::Eq => Comparator::Eq,
        BinaryOperator::NotEq => Comparator::Ne,
        BinaryOperator::Lt => Comparator::Lt,
        BinaryOperator::LtEq => Comparator::Le,
        BinaryOperator::Gt => Comparator::Gt,
        BinaryOperator::GtEq => Comparator::Ge,
        _ => return None,
    })
}
