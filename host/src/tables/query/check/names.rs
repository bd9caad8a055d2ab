//! Looks up the names in a query.

use itertools::Itertools;
use sqlparser::ast::{Ident, ObjectName, ObjectNamePart, Spanned};

use super::{Checker, Result};
use crate::{
    domain::{plugin::manifest::Table, require},
    tables::query::template::{Output, TableColumn},
};

/// `SELECT *, *` doubles a query's columns at each step, so its length does not bound them.
const MAX_NAMES: usize = 20_000;

/// What the names in one `SELECT` can mean.
#[derive(Default)]
pub struct Scope<'a> {
    pub relations: Vec<Relation<'a>>,
    /// Its own columns, once the clauses are reached that may name those.
    pub outputs: Vec<Output>,
}

/// A table, a subquery or a `WITH` query in a `FROM`.
pub struct Relation<'a> {
    /// What the author calls it. The columns that `USING` has merged are a relation without a name.
    pub name: Option<String>,
    /// What the database is told to call it.
    pub alias: String,
    pub table: Option<&'a Table>,
    pub fields: Vec<Field>,
}

/// A column of a relation.
#[derive(Clone)]
pub struct Field {
    pub name: Option<String>,
    pub sql: String,
    /// See [`Output::origin`].
    pub origin: Option<TableColumn>,
    /// The field is the origin itself, and has passed through no subquery.
    pub is_direct: bool,
    /// `USING` has merged it with another, so only a name with its relation's means it.
    pub is_merged: bool,
}

pub struct Cte {
    pub name: String,
    pub alias: String,
    /// Its columns, which a recursive one has only after its first `SELECT`.
    pub outputs: Option<Vec<Output>>,
    /// The names in its own list of columns.
    pub columns: Vec<String>,
}

impl Field {
    pub fn has_name(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }

    pub fn direct(&self) -> Option<TableColumn> {
        self.origin.clone().filter(|_| self.is_direct)
    }
}

/// The fields that a name without a relation's can mean.
pub fn unmerged<'a>(relations: &'a [Relation<'_>]) -> impl Iterator<Item = &'a Field> {
    relations.iter().flat_map(|relation| &relation.fields).filter(|field| !field.is_merged)
}

impl<'a> Checker<'a> {
    /// A name as the database would compare it.
    pub(super) fn name(&mut self, ident: &Ident) -> String {
        self.last_place = ident.span.start;
        if ident.quote_style.is_some() { self.stored_name(&ident.value) } else { ident.value.to_ascii_lowercase() }
    }

    /// The same for the name of a table or column in the manifest.
    pub(super) fn stored_name(&self, name: &str) -> String {
        if self.sql.is_case_sensitive { name.to_owned() } else { name.to_ascii_lowercase() }
    }

    /// A name that may have a schema's before it, with a dot between them.
    pub(super) fn dotted_name(&mut self, name: &ObjectName) -> Result {
        let mut parts = Vec::new();
        for part in &name.0 {
            let ObjectNamePart::Identifier(ident) = part else { return Err(self.unlisted(name)) };
            parts.push(self.name(ident));
        }
        Ok(parts.join("."))
    }

    pub(super) fn count_name(&mut self) -> Result<usize> {
        self.names += 1;
        require!(self.names <= MAX_NAMES, "its tables and subqueries may have {MAX_NAMES} columns together");
        Ok(self.names)
    }

    /// An alias that is no other's, and that no application gives a table or column. It keeps the plain letters of
    /// the author's own name, so that a plan or an error can be understood.
    pub(super) fn new_alias(&mut self, name: Option<&str>) -> Result {
        let letters = name.unwrap_or_default().chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_');
        Ok(format!("{}#{}", letters.take(30).collect::<String>(), self.count_name()?))
    }

    pub(super) fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("an expression is inside a scope")
    }

    /// Does some work inside a scope, and returns the scope as that has left it.
    pub(super) fn within<T>(
        &mut self,
        scope: Scope<'a>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Scope<'a>)> {
        self.scopes.push(scope);
        let done = work(self)?;
        Ok((done, self.scopes.pop().expect("it was pushed above")))
    }

    /// The relation that has this name, in this `SELECT` or in one around it.
    pub(super) fn relation(&mut self, name: &str, at: &impl Spanned) -> Result<&Relation<'a>> {
        let mut relations = self.scopes.iter().rev().flat_map(|scope| &scope.relations);
        let found = relations.find(|relation| relation.name.as_deref() == Some(name));
        found.ok_or_else(|| self.refusal(at.span(), format_args!("no table in `FROM` is called `{name}`")))
    }

    /// The column that `name` or `relation.name` means. The query then counts as reading it.
    pub(super) fn field(&mut self, parts: &[Ident]) -> Result<Field> {
        let field = match parts {
            [ident] => self.bare_field(ident)?,
            [.., relation, ident] => self.field_of(relation, ident)?,
            [] => unreachable!("the parser makes no empty name"),
        };
        self.template.columns.extend(field.direct());
        Ok(field)
    }

    fn field_of(&mut self, relation: &Ident, ident: &Ident) -> Result<Field> {
        let relation_name = self.name(relation);
        let name = self.name(ident);
        let found = self.relation(&relation_name, &ObjectName::from(vec![relation.clone()]))?;
        let fields = found.fields.iter().filter(|field| field.has_name(&name)).cloned().collect_vec();
        let missing = match found.table {
            Some(table) => format!("the manifest does not declare read access to `{}.{name}`", table.name),
            None => format!("`{relation_name}` has no column `{name}`"),
        };
        self.only(fields, ident)?.ok_or_else(|| self.refusal(ident.span, missing))
    }

    /// Enclosing `SELECT`s are not searched. A name that is meant for a column which this one's table has, but which is
    /// not declared, would otherwise mean another table's without any error.
    fn bare_field(&mut self, ident: &Ident) -> Result<Field> {
        let name = self.name(ident);
        let fields = unmerged(&self.scope().relations).filter(|field| field.has_name(&name)).cloned().collect();
        if let Some(field) = self.only(fields, ident)? {
            return Ok(field);
        }
        if let Some(output) = self.output(ident)? {
            return Ok(output);
        }
        let is_outside = self.scopes.iter().any(|scope| unmerged(&scope.relations).any(|field| field.has_name(&name)));
        let advice = if is_outside { ": for one of an enclosing `SELECT`, put its table's name first" } else { "" };
        let reason = format!("no table here has a column `{name}` that the manifest declares with read access{advice}");
        Err(self.refusal(ident.span, reason))
    }

    /// The column of this `SELECT` itself that has this name.
    pub(super) fn output(&mut self, ident: &Ident) -> Result<Option<Field>> {
        let name = Some(self.name(ident));
        let quote = |alias: &str| self.syntax.quote(alias);
        let outputs = self.scopes.last().into_iter().flat_map(|scope| &scope.outputs);
        let fields = outputs.filter(|output| output.name == name).map(|output| output.as_field(quote(&output.alias)));
        self.only(fields.collect(), ident)
    }

    pub(super) fn only(&self, fields: Vec<Field>, ident: &Ident) -> Result<Option<Field>> {
        let ambiguous = |_| self.refusal(ident.span, format_args!("`{}` can mean more than one column", ident.value));
        fields.into_iter().at_most_one().map_err(ambiguous)
    }
}

impl Output {
    pub(super) fn as_field(&self, sql: String) -> Field {
        Field { name: self.name.clone(), sql, origin: self.origin.clone(), is_direct: false, is_merged: false }
    }
}
