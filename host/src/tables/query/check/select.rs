//! Writes `WITH`, `SELECT`, `UNION` and their clauses.

use itertools::Itertools;
use sqlparser::ast::{
    Distinct, Expr, FunctionArguments, GroupByExpr, LimitClause, NamedWindowDefinition, NamedWindowExpr, OrderByExpr,
    OrderByKind, OrderBySort, Query, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    SetOperator, SetQuantifier, Spanned, Values, WildcardAdditionalOptions, With,
};

use super::{
    Checker, Result,
    names::{Cte, Field, Scope, unmerged},
    when,
};
use crate::tables::query::template::{Hole, Output};

/// Something that gives rows, as SQL.
pub struct Rows {
    pub sql: String,
    pub outputs: Vec<Output>,
}

/// Where a query stands.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Outermost,
    /// It defines the `WITH` query that has this index, and may refer to it.
    Recursive(usize),
    Other,
}

impl<'a> Checker<'a> {
    pub(super) fn outermost(&mut self, query: &Query) -> Result<Rows> {
        self.query(query, Role::Outermost)
    }

    pub(super) fn subquery(&mut self, query: &Query) -> Result<Rows> {
        let Rows { sql, outputs } = self.query(query, Role::Other)?;
        Ok(Rows { sql: format!("({sql})"), outputs })
    }

    fn query(&mut self, query: &Query, role: Role) -> Result<Rows> {
        let Query { with, body, order_by, limit_clause: _, fetch: _, locks, for_clause, .. } = query;
        if for_clause.is_some() || query.settings.is_some() || query.format_clause.is_some() {
            return Err(self.unlisted(query));
        }
        let enclosing_ctes = self.ctes.len();
        let with = with.as_ref().map(|with| self.with(with)).transpose()?.unwrap_or_default();
        let (Rows { sql: body, outputs }, scope) = self.body(body, role)?;

        let order = match order_by.as_ref().map(|order| (&order.kind, &order.interpolate)) {
            None => &[][..],
            Some((OrderByKind::Expressions(terms), None)) => terms,
            Some(_) => return Err(self.unlisted(query)),
        };
        let (clauses, _) = self.within(scope, |checker| {
            let order = checker.order(order, Self::output_or_expression)?;
            Ok([order, checker.limit(query, role)?, checker.lock(locks)?].concat())
        })?;
        self.ctes.truncate(enclosing_ctes);
        Ok(Rows { sql: [with, body, clauses].concat(), outputs })
    }

    fn with(&mut self, with: &With) -> Result {
        let definitions = self.list(&with.cte_tables, |checker, cte| {
            let name = checker.name(&cte.alias.name);
            // Each database has rules of its own for which of the two such a name would mean.
            if checker.declared_table(&name).is_some() {
                return Err(checker.refusal(cte.alias.name.span, format_args!("`{name}` is the name of a table")));
            }
            let alias = checker.new_alias(Some(&name))?;
            let quoted = checker.syntax.quote(&alias);
            let columns = checker.column_names(&cte.alias)?;
            let mut defined = Some(Cte { name, alias, outputs: None, columns });

            let index = checker.ctes.len();
            checker.ctes.extend(defined.take_if(|_| with.recursive));
            let rows = checker.query(&cte.query, if with.recursive { Role::Recursive(index) } else { Role::Other })?;
            checker.ctes.extend(defined);
            checker.ctes[index].outputs = Some(rows.outputs);

            let materialized = cte.materialized.as_ref().map(|how| format!("{how} ")).unwrap_or_default();
            Ok(format!("{quoted} AS {materialized}({})", rows.sql))
        })?;
        Ok(format!("WITH{} {definitions} ", when(with.recursive, "RECURSIVE")))
    }

    /// Also returns what the names in a later `ORDER BY` can mean.
    fn body(&mut self, body: &SetExpr, role: Role) -> Result<(Rows, Scope<'a>)> {
        let rows = match body {
            SetExpr::Select(select) => {
                let (sql, scope) = self.within(Scope::default(), |checker| checker.select(select))?;
                return Ok((Rows { sql, outputs: scope.outputs.clone() }, scope));
            }
            SetExpr::Query(query) => self.subquery(query)?,
            SetExpr::Values(values) => self.within(Scope::default(), |checker| checker.values(values))?.0,
            SetExpr::SetOperation {
                left,
                op: op @ (SetOperator::Union | SetOperator::Except | SetOperator::Intersect),
                set_quantifier: quantifier @ (SetQuantifier::None | SetQuantifier::All | SetQuantifier::Distinct),
                right,
            } => {
                let (mut left, _) = self.body(left, role)?;
                if let Role::Recursive(index) = role {
                    self.ctes[index].outputs = Some(left.outputs.clone());
                }
                let (right, _) = self.body(right, Role::Other)?;
                for (output, other) in left.outputs.iter_mut().zip(&right.outputs) {
                    let origin = |output: &Output| output.origin.clone().map(|origin| (origin.table, origin.column));
                    if origin(output) != origin(other) {
                        output.origin = None;
                    }
                }
                Rows { sql: format!("{} {op} {quantifier} {}", left.sql, right.sql), outputs: left.outputs }
            }
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                let verb = body.to_string().split(' ').next().unwrap_or_default().to_owned();
                return Err(self.refusal(body.span(), format_args!("`{verb}` is not allowed: a query only reads")));
            }
            _ => return Err(self.unlisted(body)),
        };
        let scope = Scope { relations: Vec::new(), outputs: rows.outputs.clone() };
        Ok((rows, scope))
    }

    fn select(&mut self, select: &Select) -> Result {
        self.last_place = select.select_token.0.span.start;
        if let Some(clause) = unlisted_clause(select) {
            return Err(self.not_allowed(select.select_token.0.span, clause));
        }
        let from = self.list(&select.from, Self::joined_tables)?;
        let condition = select.selection.as_ref().map(|condition| self.expression(condition)).transpose()?;
        let mut fields = Vec::new();
        for item in &select.projection {
            fields.extend(self.item(item)?);
        }
        let Rows { sql: columns, outputs } = self.columns(fields)?;
        self.scope().outputs = outputs;

        let distinct = match &select.distinct {
            None | Some(Distinct::All) => String::new(),
            Some(Distinct::Distinct) => " DISTINCT".into(),
            Some(Distinct::On(terms)) => format!(" DISTINCT ON ({})", self.list(terms, Self::output_or_expression)?),
        };
        let groups = match &select.group_by {
            GroupByExpr::Expressions(terms, modifiers) if modifiers.is_empty() => self.list(terms, Self::expression)?,
            other => return Err(self.unlisted(other)),
        };
        let having = select.having.as_ref().map(|condition| self.expression(condition)).transpose()?;
        let windows = self.list(&select.named_window, Self::window_definition)?;

        let clauses = [
            ("FROM", from),
            ("WHERE", condition.unwrap_or_default()),
            ("GROUP BY", groups),
            ("HAVING", having.unwrap_or_default()),
            ("WINDOW", windows),
        ];
        let clauses = clauses.iter().filter(|(_, sql)| !sql.is_empty()).map(|(words, sql)| format!(" {words} {sql}"));
        Ok(format!("SELECT{distinct} {columns}{}", clauses.format("")))
    }

    /// The columns that one item of a `SELECT` stands for. `*` is those that the plugin may read.
    fn item(&mut self, item: &SelectItem) -> Result<Vec<Field>> {
        let is_plain = |options: &WildcardAdditionalOptions| options.to_string().is_empty();
        let fields: Vec<Field> = match item {
            SelectItem::UnnamedExpr(expr) => return Ok(vec![self.column(expr)?]),
            SelectItem::ExprWithAlias { expr, alias } => {
                let column = self.column(expr)?;
                return Ok(vec![Field { name: Some(self.name(alias)), ..column }]);
            }
            SelectItem::Wildcard(options) if is_plain(options) => unmerged(&self.scope().relations).cloned().collect(),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
                if is_plain(options) =>
            {
                let relation = self.dotted_name(name)?;
                self.relation(&relation, name)?.fields.clone()
            }
            _ => return Err(self.unlisted(item)),
        };
        for field in &fields {
            self.count_name()?;
            self.template.columns.extend(field.direct());
        }
        Ok(fields)
    }

    /// An expression, which has a name if it is a column or a call.
    fn column(&mut self, expr: &Expr) -> Result<Field> {
        if let Some(field) = self.as_field(expr)? {
            return Ok(field);
        }
        let name = match expr {
            Expr::Function(call) if call.args != FunctionArguments::None => Some(self.dotted_name(&call.name)?),
            _ => None,
        };
        Ok(Field { name, sql: self.expression(expr)?, origin: None, is_direct: false, is_merged: false })
    }

    /// Gives each column of a `SELECT` an alias.
    fn columns(&mut self, fields: Vec<Field>) -> Result<Rows> {
        let mut columns = Vec::new();
        let mut outputs = Vec::new();
        for Field { name, sql, origin, .. } in fields {
            let alias = self.new_alias(name.as_deref())?;
            columns.push(format!("{sql} AS {}", self.syntax.quote(&alias)));
            outputs.push(Output { name, alias, origin });
        }
        Ok(Rows { sql: columns.join(", "), outputs })
    }

    /// `VALUES` becomes a `SELECT` for each row, because each database names its columns differently.
    fn values(&mut self, values: &Values) -> Result<Rows> {
        let mut rows = Vec::new();
        for row in &values.rows {
            let fields = row.content.iter().map(|expr| self.column(expr)).try_collect()?;
            rows.push(self.columns(fields)?);
        }
        let union = rows.iter().map(|row| format!("SELECT {}", row.sql)).join(" UNION ALL ");
        let alias = self.new_alias(None)?;
        let sql = format!("SELECT * FROM ({union}) AS {}", self.syntax.quote(&alias));
        Ok(Rows { sql, outputs: rows.swap_remove(0).outputs })
    }

    fn window_definition(&mut self, NamedWindowDefinition(name, window): &NamedWindowDefinition) -> Result {
        let NamedWindowExpr::WindowSpec(window) = window else {
            return Err(self.not_allowed(name.span, "a window that is only another's name"));
        };
        Ok(format!("{} AS ({})", self.window_name(name), self.window(window)?))
    }

    /// An `ORDER BY`, with a space before it, or nothing.
    pub(super) fn order(&mut self, terms: &[OrderByExpr], write: fn(&mut Self, &Expr) -> Result) -> Result {
        let terms = self.list(terms, |checker, term| {
            if term.with_fill.is_some() || matches!(term.options.sort, Some(OrderBySort::Using(_))) {
                return Err(checker.unlisted(term));
            }
            Ok(format!("{}{}", write(checker, &term.expr)?, term.options))
        })?;
        Ok(when(!terms.is_empty(), &format!("ORDER BY {terms}")))
    }

    /// In `ORDER BY`, a name by itself means one of the `SELECT`'s own columns before any of a table's.
    fn output_or_expression(&mut self, expr: &Expr) -> Result {
        if let Expr::Identifier(ident) = expr
            && let Some(output) = self.output(ident)?
        {
            return Ok(output.sql);
        }
        self.expression(expr)
    }

    fn limit(&mut self, query: &Query, role: Role) -> Result {
        let (mut limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(other) => return Err(self.unlisted(other)),
        };
        if let Some(fetch) = &query.fetch {
            if fetch.with_ties || fetch.percent || fetch.quantity.is_none() || limit.is_some() {
                return Err(self.unlisted(fetch));
            }
            limit = fetch.quantity.as_ref();
        }
        let limit = match limit {
            Some(limit) => format!(" LIMIT {}", self.expression(limit)?),
            None if role == Role::Outermost => self.template.add(Hole::Limit),
            None => String::new(),
        };
        let offset = offset.map(|offset| self.expression(offset)).transpose()?;
        Ok(limit + &offset.map(|offset| format!(" OFFSET {offset}")).unwrap_or_default())
    }
}

/// The first clause of a `SELECT` that the parser knows and no query may have. Hints count as comments.
fn unlisted_clause(select: &Select) -> Option<&'static str> {
    let has_own_order = !select.cluster_by.is_empty() || !select.distribute_by.is_empty() || !select.sort_by.is_empty();
    let clauses = [
        (select.into.is_some(), "`INTO`"),
        (select.top.is_some(), "`TOP`"),
        (select.exclude.is_some(), "`EXCLUDE`"),
        (select.prewhere.is_some(), "`PREWHERE`"),
        (select.qualify.is_some(), "`QUALIFY`"),
        (!select.connect_by.is_empty(), "`CONNECT BY`"),
        (!select.lateral_views.is_empty(), "`LATERAL VIEW`"),
        (has_own_order, "an order other than `ORDER BY`"),
        (select.select_modifiers.is_some() || select.value_table_mode.is_some(), "a modifier of `SELECT`"),
        (select.flavor != SelectFlavor::Standard, "`FROM` before `SELECT`"),
    ];
    clauses.into_iter().find(|(is_there, _)| *is_there).map(|(_, clause)| clause)
}
