//! Writes `FOR UPDATE`.

use itertools::Itertools;
use sqlparser::{
    ast::{LockClause, LockType, NonBlock},
    tokenizer::Span,
};

use super::{Checker, Result, names::Relation, when};
use crate::{db::IfLocked, domain::plugin::manifest::Access};

impl Checker<'_> {
    /// The lock on the present scope's rows, with a space before it, or nothing.
    pub(super) fn lock(&mut self, clauses: &[LockClause]) -> Result {
        let Some(first) = clauses.first() else { return Ok(String::new()) };
        if clauses.iter().any(|clause| clause.lock_type != LockType::Update || clause.nonblock != first.nonblock) {
            return Err(self.not_allowed(Span::empty(), format_args!("`{}`", clauses.iter().join(" "))));
        }
        let mut named = Vec::new();
        for clause in clauses {
            named.push(clause.of.as_ref().map(|name| self.dotted_name(name)).transpose()?);
        }
        let scope = self.scopes.last().expect("a lock is inside a scope");
        let relations = scope.relations.iter().filter(|relation| !relation.alias.is_empty()).collect_vec();
        let refusal = |reason: String| self.refusal(Span::empty(), reason);

        let is_known =
            |name: &Option<String>| relations.iter().any(|relation| name.is_none() || relation.name == *name);
        if !named.iter().all(is_known) {
            return Err(refusal("`FOR UPDATE` must follow a `SELECT` from the table that it locks".into()));
        }
        let is_locked = |relation: &&&Relation<'_>| named.contains(&None) || named.contains(&relation.name);
        let locked = relations.iter().filter(is_locked).collect_vec();
        if let Some(relation) = locked.iter().find(|relation| !may_lock(relation)) {
            return Err(refusal(format!(
                "`FOR UPDATE` would lock `{}`, which is no table with update or delete access: name others with `OF`",
                relation.name.as_deref().unwrap_or("a subquery")
            )));
        }

        let aliases = locked.iter().map(|relation| self.syntax.quote(&relation.alias)).join(", ");
        let of = when(locked.len() < relations.len(), &format!("OF {aliases}"));
        let if_locked = if first.nonblock == Some(NonBlock::SkipLocked) { IfLocked::Skip } else { IfLocked::GiveWay };
        let clause = (self.sql.lock)(&of, if_locked).ok_or_else(|| {
            refusal(format!("{} locks every table of a join: look into the others with a subquery", self.engine.name))
        })?;
        self.template.locks = true;
        Ok(format!(" {clause}"))
    }
}

fn may_lock(relation: &Relation<'_>) -> bool {
    relation.table.is_some_and(|table| table.allows(Access::Update) || table.allows(Access::Delete))
}
