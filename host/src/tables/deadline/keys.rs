//! Converts between rows' keys and tasks' keys, and finds the rows of tasks.

use sea_query::{Expr, ExprTrait, Func, Query, SelectStatement};

use super::DeadlineRows;
use crate::{
    db::{Conn, IfLocked},
    domain::{
        data::{operation::Columns, value::Kind},
        task::{MAX_ROW_KEY_BYTES, Task},
    },
    tables::{Result, expression, expression::MAIN, schema::column::Column},
};

impl DeadlineRows<'_> {
    /// The rows of these tasks as they are now, where they still match the filter.
    pub async fn current(&self, conn: &mut Conn, tasks: &[&Task]) -> Result<Vec<Task>> {
        self.fetch(conn, self.by_key(self.keys(tasks))?).await
    }

    /// Locks and reads the rows of these tasks that still match the filter, except any that someone else has locked.
    pub async fn lock(&self, conn: &mut Conn, tasks: &[&Task]) -> Result<Vec<Task>> {
        let lock = |mut select: SelectStatement| {
            self.base.unwrap_or(self.table).lock_by_key(&mut select, IfLocked::Skip);
            select
        };
        let Some(base) = self.base else {
            let select = self.by_key(self.keys(tasks))?;
            return self.fetch(conn, lock(select)).await;
        };
        // Locking through the view would lock the rows of every table that it joins.
        let key = base.key()?;
        let mut select = Query::select();
        select
            .exprs(key.iter().map(|column| column.output(MAIN)))
            .from(base.reference(MAIN))
            .and_where(base.has_key(self.keys(tasks))?);
        let locked = expression::fetch(conn, lock(select), &key).await?;
        self.fetch(conn, self.by_key(locked)?).await
    }

    fn by_key(&self, keys: Columns) -> Result<SelectStatement> {
        let has_key = self.table.has_key(keys)?;
        Ok(Query::select().from(self.table.reference(MAIN)).and_where(has_key).and_where(self.filter.clone()).take())
    }

    async fn fetch(&self, conn: &mut Conn, select: SelectStatement) -> Result<Vec<Task>> {
        let tasks = conn.all(self.with_outputs(select), |row| self.read(row)).await?;
        Ok(self.distinct(tasks))
    }

    /// Parses the keys of tasks into the values of the key's columns.
    fn keys(&self, tasks: &[&Task]) -> Columns {
        let mut keys = vec![Vec::with_capacity(tasks.len()); self.key.len()];
        for text in tasks.iter().filter_map(|task| task.key.as_deref()) {
            let parts: Vec<String> = match self.key.len() {
                1 => vec![text.to_owned()],
                _ => serde_json::from_str(text).unwrap_or_default(),
            };
            let values: Option<Vec<_>> =
                self.key.iter().zip(&parts).map(|(column, part)| column.kind().parse(part).ok()).collect();
            // A key from before the table's key was changed matches no row.
            let Some(values) = values.filter(|values| values.len() == self.key.len()) else { continue };
            for (column, value) in keys.iter_mut().zip(values) {
                column.push(value);
            }
        }
        keys
    }

    /// A row's key as a task's key: the text of its one column, or a JSON array of texts.
    pub(super) fn key_text(&self) -> Expr {
        self.syntax.key_text(self.key.iter().map(|column| column.codec.text(column.of(MAIN))).collect())
    }

    /// What a readable key must also be, to become a task's: the column, the condition, and the words for a failure.
    pub(super) fn demands_on_key(&self) -> Vec<(&Column, Expr, String)> {
        let mut demands = Vec::new();
        for &column in &self.key {
            if column.codec.may_be_null_in_key() {
                demands.push((column, column.of(MAIN).is_not_null(), "no key".into()));
            }
            if let Some(is_in_range) = column.codec.is_in_range(column.of(MAIN)) {
                demands.push((column, is_in_range, "out of range for a key".into()));
            }
        }
        let may_be_long = |kind: Kind| matches!(kind, Kind::Text | Kind::Bytes | Kind::Json | Kind::Decimal);
        if self.schema.limits_key_length
            && let Some(&column) = self.key.iter().find(|column| may_be_long(column.kind()))
        {
            let most = Expr::Constant((MAX_ROW_KEY_BYTES as i64).into());
            let fits = Func::cust("octet_length").arg(self.key_text()).lte(most);
            demands.push((column, fits, format!("part of a key of over {MAX_ROW_KEY_BYTES} bytes")));
        }
        demands
    }
}
