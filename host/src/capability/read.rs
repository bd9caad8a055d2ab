//! The `read` import.

use super::{Answer, Capabilities};
use crate::{
    bindings,
    bindings::wit::{read, types::Columns},
    domain::data::operation::Selection,
    tables,
};

impl read::Host for Capabilities {
    async fn select(&mut self, selection: read::Selection) -> Answer<Columns> {
        answer!(self, |session| {
            let (selection, plugin, now) = (Selection::try_from(selection)?, session.use_tables(), session.now());
            if selection.lock {
                session.locker().await?;
            }
            Ok(bindings::columns(
                tables::select(session.tx.reader(&mut None).await?, &plugin.schema, now, &selection).await?,
            ))
        })
    }
}
