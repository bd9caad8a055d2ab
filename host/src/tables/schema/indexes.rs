//! Chooses among a table's indexes, for a database whose planner can be told.

use sea_query::{Expr, SelectStatement};

use super::{Table, column::Column};
use crate::{
    db::{IfLocked, catalogue::Index},
    domain::{data::filter::Filter, plugin::manifest::Access},
    tables::expression::MAIN,
};

impl Table {
    /// Makes a selection by key lock its rows. It keeps to the key's index, so that it meets no other row's lock.
    pub fn lock_by_key(&self, select: &mut SelectStatement, if_locked: IfLocked) {
        if let Some(index) = self.key_index() {
            self.syntax.use_index(select, self.reference(MAIN), index);
        }
        select.and_where_option(self.avoid_scan());
        self.syntax.lock_rows(select, MAIN, if_locked);
    }

    /// See [`crate::db::Syntax::avoid_scan`].
    pub fn avoid_scan(&self) -> Option<Expr> {
        let is_in_key = |name| self.live.indexes.iter().any(|index| index.unique && index.columns.contains(name));
        let mut readable = self.live.columns.iter().filter(|column| column.privileges.contains(&Access::Read));
        let other = readable.find(|column| !is_in_key(&column.name))?;
        self.syntax.avoid_scan(Expr::col((MAIN, other.name.clone())))
    }

    pub fn key_index(&self) -> Option<&str> {
        let key = self.row_key().ok()?;
        let is_key = |index: &&Index| {
            let has = |column: &&Column| index.columns.contains(&column.live.name);
            index.unique && index.columns.len() == key.len() && key.iter().all(has)
        };
        Some(&self.live.indexes.iter().find(is_key)?.name)
    }

    /// The index that best finds the rows of an `exists` for each enclosing row. A planner would rather take one
    /// on a status, and read all rows that have it.
    pub fn index_to_join(&self, filter: &Filter) -> Option<&str> {
        let usable_columns = |index: &Index| {
            let usable = || index.columns.iter().take_while(|name| filter.joins_on(name) || filter.fixes(name));
            usable().any(|name| filter.joins_on(name)).then(|| usable().count())
        };
        let candidates = self.live.indexes.iter().filter_map(|index| Some((usable_columns(index)?, &index.name)));
        candidates.max().map(|(_, name)| name.as_str())
    }
}
