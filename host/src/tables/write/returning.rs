//! Carries out each write as one statement, which returns the rows that it has changed.

use async_trait::async_trait;
use itertools::Itertools;
use sea_query::{
    DeleteStatement, Expr, ExprTrait, LockType, OnConflict, Query, ReturningClause, TableRef, UpdateStatement,
};

use super::{Strategy, change::TableChange, insert::NewRows, upsert::Upsert};
use crate::{
    db::{Conn, Statement},
    tables::{
        Result, expression,
        expression::{INPUT, MAIN, Written},
        schema::column::Column,
    },
};

pub struct Returning;

#[async_trait]
impl Strategy for Returning {
    async fn change(&self, conn: &mut Conn, mut change: TableChange<'_>, returned: &[&Column]) -> Result<Written> {
        // No `UPDATE` or `DELETE` takes a limit, and not every database's `DELETE` can join.
        if change.limit.is_some() || change.is_delete() && change.inputs.is_some() {
            change = by_subquery(change)?;
        }
        let is_point = change.is_point;
        let statement = if change.is_delete() {
            let mut delete = to_delete(change);
            if let Some(clause) = clause(returned) {
                delete.returning(clause);
            }
            Statement::from(delete)
        } else {
            let mut update = to_update(change);
            if let Some(clause) = clause(returned) {
                update.returning(clause);
            }
            Statement::from(update)
        };
        expression::write(conn, statement.point_if(is_point), returned).await
    }

    async fn insert(
        &self,
        conn: &mut Conn,
        rows: &NewRows<'_>,
        skips_conflicts: bool,
        returned: &[&Column],
    ) -> Result<Written> {
        let mut insert = rows.statement(&rows.all())?;
        if skips_conflicts {
            insert.on_conflict(OnConflict::new().do_nothing().to_owned());
        }
        if let Some(clause) = clause(returned) {
            insert.returning(clause);
        }
        expression::write(conn, Statement::from(insert).point_if(rows.count == 1), returned).await
    }

    async fn upsert(&self, conn: &mut Conn, upsert: &Upsert<'_>) -> Result<Vec<usize>> {
        let Upsert { rows, key, picked, updated, version } = upsert;
        let mut on_conflict = OnConflict::columns(key.columns.iter().map(|column| column.name()));
        on_conflict.update_columns(updated.iter().map(|column| column.name()));
        on_conflict.action_and_where(upsert.is_not_newer(version.compared("excluded")));

        let mut insert = rows.statement(picked)?;
        insert.into_table(rows.table.reference(MAIN));
        insert.on_conflict(on_conflict).returning(clause(&key.columns).expect("a key has a column"));
        let written = expression::fetch(conn, insert, &key.columns).await?;
        key.find(&written, picked)
    }
}

/// Rewrites a change so that all that chooses its rows is in a subquery of their keys.
fn by_subquery(mut change: TableChange<'_>) -> Result<TableChange<'_>> {
    let TableChange { table, is_point, .. } = change;
    let set = std::mem::take(&mut change.set);
    let key = table.key()?.into_iter().map(|column| column.of(MAIN)).collect_vec();
    // The lock makes the database test the condition again on a row that someone has just changed.
    let keys = change.into_rows().exprs(key.clone()).lock_with_tables(LockType::NoKeyUpdate, [MAIN]).take();
    let condition = Expr::tuple(key).in_subquery(keys);
    Ok(TableChange { table, set, condition, has_key: None, inputs: None, limit: None, is_point, listed_keys: None })
}

/// The `UPDATE` of a change that has no limit.
fn to_update(change: TableChange<'_>) -> UpdateStatement {
    let mut update = Query::update();
    update.table(change.table.reference(MAIN)).values(change.set.into_iter().map(|new| (new.column.name(), new.value)));
    update.and_where_option(change.has_key).and_where(change.condition);
    if let Some(inputs) = change.inputs {
        update.from(TableRef::SubQuery(Box::new(inputs), INPUT.into()));
    }
    update
}

/// The `DELETE` of a change that has no limit and no inputs.
fn to_delete(change: TableChange<'_>) -> DeleteStatement {
    let mut delete = Query::delete();
    delete.from_table(change.table.reference(MAIN)).and_where_option(change.has_key).and_where(change.condition);
    delete
}

fn clause(columns: &[&Column]) -> Option<ReturningClause> {
    let outputs = columns.iter().map(|column| column.codec.output(Expr::col(column.name())));
    (!columns.is_empty()).then(|| Query::returning().exprs(outputs))
}
