//! The `read` import.

use std::sync::Arc;

use super::{Answer, Capabilities, Fault, Session};
use crate::{
    bindings::{
        self,
        wit::{read, types::Columns},
    },
    domain::operation::Selection,
    store::data,
};

impl read::Host for Capabilities {
    async fn select(&mut self, selection: read::Selection) -> Answer<Columns> {
        let session = self.session()?;
        let result = session.select(selection).await;
        session.answer(result)
    }
}

impl Session {
    async fn select(&mut self, selection: read::Selection) -> Result<Columns, Fault> {
        let selection = Selection::try_from(selection)?;
        let (reach, now) = (Arc::clone(&self.reach), self.now());
        let rows = if selection.lock || self.is_open() {
            data::select(self.transaction().await?, &reach.schema, now, &selection).await?
        } else {
            data::select(&mut self.db.read().await?, &reach.schema, now, &selection).await?
        };
        Ok(bindings::columns(rows))
    }
}
