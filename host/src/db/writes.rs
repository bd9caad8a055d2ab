//! Writes for which not every database has one statement.

use sea_query::Expr;

use super::{Conn, Decode, Error, List, Result, Row, Statement, Syntax, Word, cast, reply::Reply, sql};
use crate::domain::data::value::Value;

/// What an insert has done.
pub struct Inserted {
    pub count: u64,
    /// The id that it has generated, where the driver reports that.
    pub id: Option<i64>,
}

impl Conn {
    pub async fn insert(&mut self, insert: impl Into<Statement>) -> Result<Inserted> {
        Ok(self.send(insert.into(), Reply::whole()).await?.into())
    }

    /// Adds one row, and returns the value that its `id` column was given.
    pub async fn insert_returning_id<T: Decode>(&mut self, insert: Statement, id: &'static str) -> Result<T> {
        if let Some(returning) = self.syntax().returning_id(id) {
            return self.one(insert.followed_by(returning).point(), Row::take).await;
        }
        let id = self.insert(insert).await?.id.map_or(Value::Null, Value::Integer);
        Row::new(vec![id]).take()
    }

    /// Adds the rows whose keys are free. Where a database cannot skip some rows, it returns `None` and adds none.
    pub async fn insert_unless_taken(&mut self, insert: impl Into<Statement>) -> Result<Option<Inserted>> {
        match self.syntax().or_skip() {
            Some(clause) => self.insert(insert.into().followed_by(sql!(clause))).await.map(Some),
            None => Ok(self.send_unless_duplicate(insert.into()).await?.map(Inserted::from)),
        }
    }

    /// Adds one row, and tells whether its key was free.
    pub async fn insert_if_free(&mut self, insert: Statement) -> Result<bool> {
        Ok(self.insert_unless_taken(insert).await?.is_some_and(|inserted| inserted.count > 0))
    }

    /// Adds so many rows whose keys were free a moment ago. If another transaction was first, that is a `conflict`.
    pub async fn insert_new(&mut self, insert: Statement, rows: usize, conflict: &str) -> Result<()> {
        match self.insert_unless_taken(insert).await? {
            Some(inserted) if inserted.count == rows as u64 => Ok(()),
            _ => Err(Error::Conflict(conflict.into())),
        }
    }

    /// A query of so many columns, for `IN` or `=` in a write to its own table. Where a database does not take
    /// that, the query is run first, and this is a list of its rows.
    pub async fn subquery(&mut self, query: Statement, columns: usize) -> Result<Statement> {
        if self.engine().has_returning {
            return Ok(sql!("({query})", query));
        }
        let syntax = self.syntax();
        let read = |row: &mut Row| (0..columns).map(|_| Ok(own_value(syntax, row.take()?))).collect();
        let mut rows: Vec<Vec<Expr>> = self.all(query, read).await?;
        if rows.is_empty() {
            rows.push(vec![Expr::null(); columns]);
        }
        let item = |mut row: Vec<Expr>| if columns == 1 { row.remove(0) } else { Expr::tuple(row) };
        Ok(sql!("{rows}", rows = Expr::tuple(rows.into_iter().map(item))))
    }

    /// Deletes rows of one of the host's tables, and reads their `columns`. The condition lists values of the
    /// table's key, which is the integer `id`. `other` is any other column.
    pub async fn delete_returning<T>(
        &mut self,
        (table, id, other): (&'static str, &'static str, &'static str),
        condition: Statement,
        columns: Statement,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let table = Expr::cust(format!("{}{table}", self.syntax().table_prefix()));
        if self.engine().has_returning {
            let delete = sql!("DELETE FROM {table} WHERE {condition} RETURNING {columns}", table, condition, columns);
            return self.all(delete, read).await;
        }
        let lock = sql!(
            "SELECT {id}, {columns} FROM {table} {index PRIMARY} WHERE {condition} {for_update}",
            id = Expr::col(id),
            table = table.clone(),
            condition,
            columns,
        );
        let rows = self.all(lock, |row| Ok((row.take::<i64>()?, read(row)?))).await?;
        let (ids, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        if !ids.is_empty() {
            let listed = self.syntax().one_of(Expr::col(id), List::of(ids));
            self.execute(self.syntax().delete_by_key(sql!("{table}", table), other, sql!("{listed}", listed))).await?;
        }
        Ok(rows)
    }
}

impl From<Reply> for Inserted {
    fn from(reply: Reply) -> Self {
        Self { count: reply.affected, id: reply.insert_id }
    }
}

/// An integer or a text that has been read from one of the host's tables, as an expression again.
pub(super) fn own_value(syntax: &dyn Syntax, value: Value) -> Expr {
    match value {
        Value::Null => Expr::null(),
        Value::Integer(number) => Expr::val(number),
        Value::Bytes(bytes) => match String::from_utf8(bytes) {
            Ok(text) => Expr::val(text),
            Err(garbled) => cast(Expr::val(garbled.into_bytes()), syntax.word(Word::Text)),
        },
        text => Expr::val(text.to_string()),
    }
}
