//! The `write` and `state-machine` imports.

use std::sync::Arc;

use super::{Answer, Capabilities, Fault, Session};
use crate::{
    bindings::{
        self, all,
        wit::{
            state_machine::{self, Step},
            types::{Columns, Series},
            write::{self, FilteredUpdate, KeyedUpdate},
        },
    },
    domain::operation::Update,
    store::data,
};

impl write::Host for Capabilities {
    async fn update_if(&mut self, update: KeyedUpdate) -> Answer<Vec<bool>> {
        let session = self.session()?;
        let result = session.update_if(None, update).await;
        session.answer(result)
    }

    async fn update_where(&mut self, update: FilteredUpdate) -> Answer<Columns> {
        let session = self.session()?;
        let result = session.update_where(None, update).await;
        session.answer(result)
    }

    async fn insert(&mut self, table: String, rows: Vec<Series>, returning: Vec<String>) -> Answer<Columns> {
        let session = self.session()?;
        let result = session.insert(&table, rows, &returning).await;
        session.answer(result)
    }

    async fn upsert_if_newer(&mut self, table: String, rows: Vec<Series>, version: String) -> Answer<Vec<bool>> {
        let session = self.session()?;
        let result = session.upsert_if_newer(&table, rows, &version).await;
        session.answer(result)
    }
}

impl state_machine::Host for Capabilities {
    async fn transition_if(&mut self, step: Step, update: KeyedUpdate) -> Answer<Vec<bool>> {
        let session = self.session()?;
        let result = session.update_if(Some(step), update).await;
        session.answer(result)
    }

    async fn transition_where(&mut self, step: Step, update: FilteredUpdate) -> Answer<Columns> {
        let session = self.session()?;
        let result = session.update_where(Some(step), update).await;
        session.answer(result)
    }
}

impl Session {
    async fn update_if(&mut self, step: Option<Step>, update: KeyedUpdate) -> Result<Vec<bool>, Fault> {
        let KeyedUpdate { table, key, condition, set } = update;
        let update = Update { table, filter: condition.try_into()?, set: all(set)?, step: step.map(Into::into) };
        let (key, reach, now) = (all(key)?, Arc::clone(&self.reach), self.now());
        Ok(data::update_if(self.writer().await?, &reach.schema, now, &update, &key).await?)
    }

    async fn update_where(&mut self, step: Option<Step>, update: FilteredUpdate) -> Result<Columns, Fault> {
        let FilteredUpdate { table, filter, set, limit, returning } = update;
        let update = Update { table, filter: filter.try_into()?, set: all(set)?, step: step.map(Into::into) };
        let (reach, now) = (Arc::clone(&self.reach), self.now());
        Ok(bindings::columns(
            data::update_where(self.writer().await?, &reach.schema, now, &update, limit, &returning).await?,
        ))
    }

    async fn insert(&mut self, table: &str, rows: Vec<Series>, returning: &[String]) -> Result<Columns, Fault> {
        let (rows, reach, now) = (all(rows)?, Arc::clone(&self.reach), self.now());
        Ok(bindings::columns(data::insert(self.writer().await?, &reach.schema, now, table, &rows, returning).await?))
    }

    async fn upsert_if_newer(&mut self, table: &str, rows: Vec<Series>, version: &str) -> Result<Vec<bool>, Fault> {
        let (rows, reach, now) = (all(rows)?, Arc::clone(&self.reach), self.now());
        Ok(data::upsert_if_newer(self.writer().await?, &reach.schema, now, table, &rows, version).await?)
    }
}
