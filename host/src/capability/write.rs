//! The `write`, `state-machine` and `call` imports.

use std::time::Instant;

use super::{Answer, Capabilities, Fault, Session};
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

    async fn delete_if(&mut self, KeyedDelete { table, key, condition }: KeyedDelete) -> Answer<Vec<bool>> {
        answer!(self, |session| session
            .change_if(Mutation { table, filter: condition.try_into()?, action: Action::Delete }, key)
            .await)
    }

    async fn delete_where(
        &mut self,
        FilteredDelete { table, filter, limit, returning }: FilteredDelete,
    ) -> Answer<Columns> {
        answer!(self, |session| session
            .change_where(Mutation { table, filter: filter.try_into()?, action: Action::Delete }, limit, returning)
            .await)
    }

    async fn insert(
        &mut self,
        write::Insertion { table, rows, ignore_conflicts, returning }: write::Insertion,
    ) -> Answer<Columns> {
        answer!(self, |session| session
            .insert(Insertion { table, rows: all(rows)?, ignore_conflicts, returning })
            .await)
    }

    async fn upsert_if_newer(&mut self, table: String, rows: Vec<Series>, version: String) -> Answer<Vec<bool>> {
        answer!(self, |session| {
            let (rows, plugin, now) = (all(rows)?, session.use_tables(), session.now());
            let _memory = session.hold(rows.iter().flat_map(|series: &operation::Series| &series.values))?;
            let fresh =
                tables::upsert_if_newer(session.writer().await?, &plugin.schema, now, &table, &rows, &version).await?;
            session
                .follow(|row_diff| row_diff.note_keyed(&plugin.schema, &table, &rows, &fresh, Given::Rows(&rows)))?;
            Ok(fresh)
        })
    }

    async fn rows_changed(&mut self, back: u32) -> Answer<u64> {
        answer!(self, |session| session.counts.get(back))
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
            let _memory = session.hold(arguments.iter().flatten())?;
            let (plugin, now) = (session.use_tables(), session.now());
            let time_limit = plugin.schema.time_limit(&function)?;
            session.writer().await?;
            // One allowance for all calls of a function, or calling it again and again would hold locks for ever.
            let used = session.function_time.get(&function).copied().unwrap_or_default();
            let (began, _suspended) = (Instant::now(), session.tx.stopwatch.suspend(time_limit.saturating_sub(used)));
            let results = tables::call(session.writer().await?, &plugin.schema, now, &function, &arguments).await?;
            session.function_time.insert(function.clone(), used + began.elapsed());
            if let Some(dry_run) = session.dry_run.as_mut().filter(|dry_run| !dry_run.functions.contains(&function)) {
                dry_run.functions.push(function);
            }
            Ok(results.into_iter().map(Into::into).collect())
        })
    }
}

fn update(set: Vec<Assignment>, step: Option<Step>) -> Result<Action, Invalid> {
    Ok(Action::Update { set: all(set)?, step: step.map(Into::into) })
}

impl Session {
    async fn update_if(
        &mut self,
        step: Option<Step>,
        KeyedUpdate { table, key, condition, set }: KeyedUpdate,
    ) -> Result<Vec<bool>, Fault> {
        self.change_if(Mutation { table, filter: condition.try_into()?, action: update(set, step)? }, key).await
    }

    async fn update_where(
        &mut self,
        step: Option<Step>,
        FilteredUpdate { table, filter, set, limit, returning }: FilteredUpdate,
    ) -> Result<Columns, Fault> {
        self.change_where(Mutation { table, filter: filter.try_into()?, action: update(set, step)? }, limit, returning)
            .await
    }

    async fn change_if(&mut self, mutation: Mutation, key: Vec<Series>) -> Result<Vec<bool>, Fault> {
        let (key, plugin, now) = (all(key)?, self.use_tables(), self.now());
        let changed = tables::change_if(self.writer().await?, &plugin.schema, now, &mutation, &key).await?;
        self.follow(|row_diff| {
            row_diff.note_keyed(&plugin.schema, &mutation.table, &key, &changed, Given::Update(&mutation.action))
        })?;
        Ok(changed)
    }

    async fn change_where(
        &mut self,
        mutation: Mutation,
        limit: Option<u32>,
        mut returning: Vec<String>,
    ) -> Result<Columns, Fault> {
        if self.may_postpone()
            && limit.is_none()
            && returning.is_empty()
            && let Some(write) = Merged::of_mutation(&self.tx.plugin.schema, &mutation)
        {
            self.postpone(write).await?;
            return Ok(Columns::new());
        }
        let (plugin, now, asked) = (self.use_tables(), self.now(), returning.len());
        returning.extend(self.marks(&mutation.table)?);
        let Written { count, returned: mut rows } =
            tables::change_where(self.writer().await?, &plugin.schema, now, &mutation, limit, &returning).await?;
        self.counts.note(Some(count));
        self.follow(|row_diff| {
            row_diff.note_marks(&plugin.schema, &mutation.table, rows.split_off(asked), Given::Update(&mutation.action))
        })?;
        Ok(bindings::columns(rows))
    }

    async fn insert(&mut self, mut insertion: Insertion) -> Result<Columns, Fault> {
        if self.may_postpone() && Merged::can_take(&self.tx.plugin.schema, &insertion) {
            self.postpone(Merged::of_insertion(insertion)).await?;
            return Ok(Columns::new());
        }
        let _memory = self.hold(insertion.rows.iter().flat_map(|series| &series.values))?;
        let (plugin, now, asked) = (self.use_tables(), self.now(), insertion.returning.len());
        insertion.returning.extend(self.marks(&insertion.table)?);
        let Written { count, returned: mut rows } =
            tables::insert(self.writer().await?, &plugin.schema, now, &insertion).await?;
        self.counts.note(Some(count));
        self.follow(|row_diff| {
            row_diff.note_marks(&plugin.schema, &insertion.table, rows.split_off(asked), Given::Rows(&insertion.rows))
        })?;
        Ok(bindings::columns(rows))
    }

    /// Counts a call's values, and ends the run before it copies them if there is no room for that.
    fn hold<'a>(&self, values: impl Iterator<Item = &'a value::Value>) -> Result<Share, Fault> {
        let (bytes, mut share) = (values.map(value::Value::size).sum::<usize>(), self.tx.db.memory().share());
        share.add(bytes * (1 + COPIES));
        if share.is_too_much(ASSURED_BYTES * (1 + COPIES)) {
            return Err(db::Error::Crowded.into());
        }
        share.shrink_to(bytes);
        Ok(share)
    }

    /// The columns that a rehearsal needs of each row that is written.
    fn marks(&self, table: &str) -> tables::Result<Vec<String>> {
        if self.dry_run.is_some() { RowDiff::marks(&self.tx.plugin.schema, table) } else { Ok(Vec::new()) }
    }

    fn follow(&mut self, note: impl FnOnce(&mut RowDiff) -> tables::Result<()>) -> tables::Result<()> {
        self.dry_run.as_mut().map_or(Ok(()), |dry_run| note(&mut dry_run.row_diff))
    }
}
