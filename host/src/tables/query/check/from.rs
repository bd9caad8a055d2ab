//! Writes the tables and joins of a `FROM`, and brings their columns into scope.

use itertools::Itertools;
use sqlparser::ast::{
    Ident, Join, JoinConstraint, JoinOperator, ObjectName, ObjectNamePart, Spanned, TableAlias, TableFactor,
    TableWithJoins,
};

use super::{
    Checker, Result,
    names::{Field, Relation, unmerged},
    select::Rows,
};
use crate::{
    domain::plugin::manifest::{Access, Table},
    tables::query::template::{Hole, Output, TableColumn},
};

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
enum Side {
    Inner,
    Left,
    Right,
    Full,
    Cross,
}

impl<'a> Checker<'a> {
    pub(super) fn declared_table(&self, name: &str) -> Option<&'a Table> {
        self.manifest.tables.iter().find(|table| self.stored_name(&table.name) == name)
    }

    pub(super) fn joined_tables(&mut self, tables: &TableWithJoins) -> Result {
        let first = self.scope().relations.len();
        let mut sql = self.table_factor(&tables.relation)?;
        for join in &tables.joins {
            sql += &self.join(join, first)?;
        }
        Ok(sql)
    }

    /// Joins one more table to the scope's relations from the index `first` on.
    fn join(&mut self, join: &Join, first: usize) -> Result {
        let (side, constraint) = match &join.join_operator {
            JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (Side::Inner, constraint),
            JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (Side::Left, constraint),
            JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => (Side::Right, constraint),
            JoinOperator::FullOuter(constraint) => (Side::Full, constraint),
            JoinOperator::CrossJoin(constraint) => (Side::Cross, constraint),
            _ => return Err(self.unlisted(join)),
        };
        let joined = self.scope().relations.len();
        let table = self.table_factor(&join.relation)?;
        let condition = match constraint {
            JoinConstraint::None => return Ok(format!(" {side} JOIN {table}")),
            JoinConstraint::On(condition) => self.expression(condition)?,
            JoinConstraint::Using(names) => {
                let end = self.scope().relations.len();
                let pairs = names.iter().map(|name| self.merge(name, side, [first..joined, joined..end]));
                pairs.process_results(|mut pairs| pairs.join(" AND "))?
            }
            // `NATURAL` would depend on columns that the plugin may not see.
            _ => return Err(self.unlisted(join)),
        };
        Ok(format!(" {side} JOIN {table} ON {condition}"))
    }

    /// Makes one column of two that `USING` names, and returns the condition that they are equal.
    fn merge(&mut self, name: &ObjectName, side: Side, relations: [std::ops::Range<usize>; 2]) -> Result {
        let [ObjectNamePart::Identifier(ident)] = &name.0[..] else { return Err(self.unlisted(name)) };
        let [left, right] = relations.map(|range| self.take_for_merge(ident, range));
        let (left, right) = (left?, right?);
        let condition = format!("{} = {}", left.sql, right.sql);
        let merged = match side {
            Side::Right => right,
            Side::Full => Field { sql: format!("coalesce({}, {})", left.sql, right.sql), is_direct: false, ..left },
            _ => left,
        };
        self.scope().relations.push(Relation { name: None, alias: String::new(), table: None, fields: vec![merged] });
        Ok(condition)
    }

    fn take_for_merge(&mut self, ident: &Ident, relations: std::ops::Range<usize>) -> Result<Field> {
        let name = self.name(ident);
        let relations = &mut self.scope().relations[relations];
        let found = unmerged(relations).filter(|field| field.has_name(&name)).cloned().collect();
        for field in relations.iter_mut().flat_map(|relation| &mut relation.fields) {
            field.is_merged |= field.has_name(&name);
        }
        let missing =
            format!("one side of the join has no column `{name}` that the manifest declares with read access");
        let field = self.only(found, ident)?.ok_or_else(|| self.refusal(ident.span, missing))?;
        self.template.columns.extend(field.direct());
        Ok(field)
    }

    fn table_factor(&mut self, factor: &TableFactor) -> Result {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args: None,
                version: None,
                with_ordinality: false,
                json_path: None,
                sample: None,
                inheritance: None,
                with_hints,
                partitions,
                index_directives,
            } if with_hints.is_empty() && partitions.is_empty() && index_directives.is_empty() => {
                self.named_table(name, alias.as_ref())
            }
            TableFactor::Derived { lateral: true, subquery, alias, sample: None } => {
                let rows = self.subquery(subquery)?;
                Ok(format!("LATERAL {}", self.add_rows(rows, None, alias.as_ref())?))
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None } => {
                // The subquery cannot see the tables beside it.
                let beside = std::mem::take(self.scope());
                let rows = self.subquery(subquery)?;
                *self.scope() = beside;
                self.add_rows(rows, None, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                Ok(format!("({})", self.joined_tables(table_with_joins)?))
            }
            _ => Err(self.unlisted(factor)),
        }
    }

    /// A `WITH` query, or one of the application's tables.
    fn named_table(&mut self, written: &ObjectName, alias: Option<&TableAlias>) -> Result {
        let name = self.dotted_name(written)?;
        if let Some(cte) = self.ctes.iter().rfind(|cte| cte.name == name) {
            let Some(outputs) = cte.outputs.clone() else {
                return Err(self.refusal(written.span(), format_args!("`{name}` refers to itself before its `UNION`")));
            };
            let rows = Rows { sql: self.syntax.quote(&cte.alias), outputs: renamed(outputs, cte.columns.clone()) };
            return self.add_rows(rows, Some(name), alias);
        }
        let Some(table) = self.declared_table(&name).filter(|table| table.allows(Access::Read)) else {
            let mut reason = format!("the manifest does not declare read access to table `{name}`");
            if let Some(table) = name.split_once('.').and_then(|(_, own_name)| self.declared_table(own_name)) {
                reason += &format!(": write `{}`, as it does", table.name);
            }
            return Err(self.refusal(written.span(), reason));
        };
        if let Some(alias) = alias.filter(|alias| !alias.columns.is_empty()) {
            return Err(self.not_allowed(alias.name.span, "renaming a table's columns"));
        }
        let own_name = name.rsplit('.').next().map(str::to_owned);
        let mut relation = Relation { table: Some(table), ..self.new_relation(own_name, alias)? };
        for column in table.columns.iter().filter(|column| column.access.contains(&Access::Read)) {
            self.count_name()?;
            let origin =
                TableColumn { table: table.name.clone(), column: column.name.clone(), alias: relation.alias.clone() };
            relation.fields.push(Field {
                name: Some(self.stored_name(&column.name)),
                sql: self.template.add(Hole::Column(origin.clone())),
                origin: Some(origin),
                is_direct: true,
                is_merged: false,
            });
        }
        let sql = self.template.add(Hole::Table(table.name.clone()));
        Ok(self.add(sql, relation))
    }

    fn add_rows(&mut self, rows: Rows, own_name: Option<String>, alias: Option<&TableAlias>) -> Result {
        let mut relation = self.new_relation(own_name, alias)?;
        let names = alias.map(|alias| self.column_names(alias)).transpose()?.unwrap_or_default();
        for output in renamed(rows.outputs, names) {
            self.count_name()?;
            let sql = [&relation.alias, &output.alias].map(|alias| self.syntax.quote(alias)).join(".");
            relation.fields.push(output.as_field(sql));
        }
        Ok(self.add(rows.sql, relation))
    }

    /// A relation that has no fields yet.
    fn new_relation(&mut self, own_name: Option<String>, alias: Option<&TableAlias>) -> Result<Relation<'a>> {
        let name = alias.map(|alias| self.name(&alias.name)).or(own_name);
        if let Some(name) = &name
            && self.scope().relations.iter().any(|other| other.name.as_ref() == Some(name))
        {
            let span = sqlparser::tokenizer::Span::empty();
            return Err(self.refusal(span, format_args!("two tables are called `{name}`: give one an alias")));
        }
        Ok(Relation { alias: self.new_alias(name.as_deref())?, name, table: None, fields: Vec::new() })
    }

    fn add(&mut self, sql: String, relation: Relation<'a>) -> String {
        let sql = format!("{sql} AS {}", self.syntax.quote(&relation.alias));
        self.scope().relations.push(relation);
        sql
    }

    /// The names in a list such as `AS t (a, b)`.
    pub(super) fn column_names(&mut self, alias: &TableAlias) -> Result<Vec<String>> {
        if alias.at.is_some() || alias.columns.iter().any(|column| column.data_type.is_some()) {
            return Err(self.unlisted(alias));
        }
        Ok(alias.columns.iter().map(|column| self.name(&column.name)).collect())
    }
}

/// Gives the first columns other names.
fn renamed(mut outputs: Vec<Output>, names: Vec<String>) -> Vec<Output> {
    for (output, name) in outputs.iter_mut().zip(names) {
        output.name = Some(name);
    }
    outputs
}
