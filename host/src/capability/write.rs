//! The `write`, `state-machine` and `call` imports.

use std::time::Instant;

use super::{Answer, Capabilities, ImportError, Session};
use crate::{
    bindings,
    bindings::{
        all,
        wit::{
            call,
            query::Assignment,
            state_machine,
            state_machine::Step,
            types::{Columns, Series, Value},
            write,
            write::{FilteredDelete, FilteredUpdate, KeyedDelete, KeyedUpdate},
        },
    },
    db,
    db::{ASSURED_BYTES, COPIES},
    domain::{
        Invalid,
        budget::Share,
        data::{
            operation,
            operation::{Action, Insertion, Mutation},
            value,
        },
    },
    tables,
    tables::{Given, Merged, RowDiff, Written},
};

impl write::Host for Capabilities {
    async fn update_if(&mut self, update: KeyedUpdate) -> Answer<Vec<bool>> {
        answer!(self, |session| session.update_if(None, update).await)
    }

    async fn update_where(&mut self, update: FilteredUpdate) -> Answer<Columns> {
        answer!(self, |session| session.update_where(None, update).await)
    }

    async fn delete_if(&mut self, delete: KeyedDelete) -> Answer<Vec<bool>> {
        let KeyedDelete { table, key, condition } = delete;
        answer!(self, |session| {
            let mutation = Mutation { table, filter: condition.try_into()?, action: Action::Delete };
            session.change_if(mutation, key).await
        })
    }

    async fn delete_where(&mut self, delete: FilteredDelete) -> Answer<Columns> {
        let FilteredDelete { table, filter, limit, returning } = delete;
        answer!(self, |session| {
            let mutation = Mutation { table, filter: filter.try_into()?, action: Action::Delete };
            session.change_where(mutation, limit, returning).await
        })
    }

    async fn insert(&mut self, insertion: write::Insertion) -> Answer<Columns> {
        let write::Insertion { table, rows, ignore_conflicts, returning } = insertion;
        answer!(self, |session| {
            let insertion = Insertion { table, rows: all(rows)?, ignore_conflicts, returning };
            session.insert(insertion).await
        })
    }

    async fn upsert_if_newer(&mut self, table: String, rows: Vec<Series>, version: String) -> Answer<Vec<bool>> {
        answer!(self, |session| {
            let rows: Vec<operation::Series> = all(rows)?;
            let plugin = session.use_tables();
            let now = session.now();
            let _memory = session.reserve_memory(rows.iter().flat_map(|series| &series.values))?;
            let conn = session.conn_for_write().await?;
            let written = tables::upsert_if_newer(conn, &plugin.schema, now, &table, &rows, &version).await?;
            if let Some(diff) = session.row_diff() {
                diff.note_keyed(&plugin.schema, &table, &rows, &written, Given::Rows(&rows))?;
            }
            Ok(written)
        })
    }

    async fn rows_changed(&mut self, back: u32) -> Answer<u64> {
        answer!(self, |session| session.row_counts.get(back))
    }
}

impl state_machine::Host for Capabilities {
    async fn transition_if(&mut self, step: Step, update: KeyedUpdate) -> Answer<Vec<bool>> {
        answer!(self, |session| session.update_if(Some(step), update).await)
    }

    async fn transition_where(&mut self, step: Step, update: FilteredUpdate) -> Answer<Columns> {
        answer!(self, |session| session.update_where(Some(step), update).await)
    }
}

impl call::Host for Capabilities {
    async fn call(&mut self, function: String, arguments: Columns) -> Answer<Vec<Value>> {
        answer!(self, |session| {
            let arguments: Vec<Vec<_>> = arguments.into_iter().map(all).collect::<Result<_, _>>()?;
            let _memory = session.reserve_memory(arguments.iter().flatten())?;
            let plugin = session.use_tables();
            let now = session.now();
            let time_limit = plugin.schema.time_limit(&function)?;
            // The transaction opens first, so that waiting for it is not the function's time.
            session.conn_for_write().await?;

            // All calls of a function share one allowance, or calling it again and again would hold locks for ever.
            let used = session.function_time.get(&function).copied().unwrap_or_default();
            let began = Instant::now();
            let _suspended = session.tx.stopwatch.suspend(time_limit.saturating_sub(used));
            let conn = session.conn_for_write().await?;
            let results = tables::call(conn, &plugin.schema, now, &function, &arguments).await?;
            session.function_time.insert(function.clone(), used + began.elapsed());

            if let Some(dry_run) = &mut session.dry_run
                && !dry_run.functions.contains(&function)
            {
                dry_run.functions.push(function);
            }
            Ok(results.into_iter().map(Into::into).collect())
        })
    }
}

fn update_action(set: Vec<Assignment>, step: Option<Step>) -> Result<Action, Invalid> {
    Ok(Action::Update { set: all(set)?, step: step.map(Into::into) })
}

impl Session {
    async fn update_if(&mut self, step: Option<Step>, update: KeyedUpdate) -> Result<Vec<bool>, ImportError> {
        let KeyedUpdate { table, key, condition, set } = update;
        let mutation = Mutation { table, filter: condition.try_into()?, action: update_action(set, step)? };
        self.change_if(mutation, key).await
    }

    async fn update_where(&mut self, step: Option<Step>, update: FilteredUpdate) -> Result<Columns, ImportError> {
        let FilteredUpdate { table, filter, set, limit, returning } = update;
        let mutation = Mutation { table, filter: filter.try_into()?, action: update_action(set, step)? };
        self.change_where(mutation, limit, returning).await
    }

    async fn change_if(&mut self, mutation: Mutation, key: Vec<Series>) -> Result<Vec<bool>, ImportError> {
        let key: Vec<operation::Series> = all(key)?;
        let plugin = self.use_tables();
        let now = self.now();
        let conn = self.conn_for_write().await?;
        let changed = tables::change_if(conn, &plugin.schema, now, &mutation, &key).await?;
        if let Some(diff) = self.row_diff() {
            diff.note_keyed(&plugin.schema, &mutation.table, &key, &changed, Given::Update(&mutation.action))?;
        }
        Ok(changed)
    }

    async fn change_where(
        &mut self,
        mutation: Mutation,
        limit: Option<u32>,
        mut returning: Vec<String>,
    ) -> Result<Columns, ImportError> {
        if self.may_postpone()
            && limit.is_none()
            && returning.is_empty()
            && let Some(write) = Merged::of_mutation(&self.tx.plugin.schema, &mutation)
        {
            self.postpone(write).await?;
            return Ok(Columns::new());
        }
        let plugin = self.use_tables();
        let now = self.now();
        let guest_columns = returning.len();
        returning.extend(self.columns_for_diff(&mutation.table)?);
        let conn = self.conn_for_write().await?;
        let Written { count, mut returned } =
            tables::change_where(conn, &plugin.schema, now, &mutation, limit, &returning).await?;
        self.row_counts.note(Some(count));
        if let Some(diff) = self.row_diff() {
            let for_diff = returned.split_off(guest_columns);
            diff.note_returned(&plugin.schema, &mutation.table, for_diff, Given::Update(&mutation.action))?;
        }
        Ok(bindings::columns(returned))
    }

    async fn insert(&mut self, mut insertion: Insertion) -> Result<Columns, ImportError> {
        if self.may_postpone() && Merged::can_take(&self.tx.plugin.schema, &insertion) {
            self.postpone(Merged::of_insertion(insertion)).await?;
            return Ok(Columns::new());
        }
        let _memory = self.reserve_memory(insertion.rows.iter().flat_map(|series| &series.values))?;
        let plugin = self.use_tables();
        let now = self.now();
        let guest_columns = insertion.returning.len();
        insertion.returning.extend(self.columns_for_diff(&insertion.table)?);
        let conn = self.conn_for_write().await?;
        let Written { count, mut returned } = tables::insert(conn, &plugin.schema, now, &insertion).await?;
        self.row_counts.note(Some(count));
        if let Some(diff) = self.row_diff() {
            let for_diff = returned.split_off(guest_columns);
            diff.note_returned(&plugin.schema, &insertion.table, for_diff, Given::Rows(&insertion.rows))?;
        }
        Ok(bindings::columns(returned))
    }

    /// Counts a call's values against the memory that all runs share. If there is no room for the copies that sending
    /// them takes, it ends the run before they are made.
    fn reserve_memory<'a>(&self, values: impl Iterator<Item = &'a value::Value>) -> Result<Share, ImportError> {
        let bytes: usize = values.map(value::Value::size).sum();
        let mut share = self.tx.db.memory().share();
        share.add(bytes * (1 + COPIES));
        if share.is_too_much(ASSURED_BYTES * (1 + COPIES)) {
            return Err(db::Error::MemoryExhausted.into());
        }
        share.shrink_to(bytes);
        Ok(share)
    }

    /// The columns that a write must return, beside the guest's, for a dry run's row diff.
    fn columns_for_diff(&self, table: &str) -> tables::Result<Vec<String>> {
        if self.dry_run.is_some() {
            RowDiff::identifying_columns(&self.tx.plugin.schema, table)
        } else {
            Ok(Vec::new())
        }
    }

    /// Where a dry run notes the rows that it writes. Other runs have none.
    fn row_diff(&mut self) -> Option<&mut RowDiff> {
        self.dry_run.as_mut().map(|dry_run| &mut dry_run.row_diff)
    }
}
