//! The `read` import.

use super::{Answer, Capabilities};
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
        answer!(self, |session| {
            let (selection, reach, now) = (Selection::try_from(selection)?, session.use_tables(), session.now());
            if selection.lock {
                session.locker().await?;
            }
            Ok(bindings::columns(data::select(session.reader(&mut None).await?, &reach.schema, now, &selection).await?))
        })
    }
}
