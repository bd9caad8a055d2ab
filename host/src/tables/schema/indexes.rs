//! Chooses among a table's indexes, for a database whose planner can be told.

use sea_query::SelectStatement;

use super::{Table, column::Column};
use crate::{
    db::{IfLocked, catalogue::Index},
    domain::data::filter::Filter,
    tables::expression::MAIN,
};

impl Table {
    /// Makes a selection by key lock its rows. It keeps to the key's index, so that it meets no other row's lock.
    pub fn lock_by_key(&self, select: &mut SelectStatement, if_locked: IfLocked) {
        if let Some(index) = self.key_index() {
            self.syntax.use_index(select, self.reference(MAIN), index);
        }
        self.syntax.lock_rows(select, MAIN, if_locked);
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
