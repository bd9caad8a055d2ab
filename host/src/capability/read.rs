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
            let selection = Selection::try_from(selection)?;
            let plugin = session.use_tables();
            let now = session.now();
            if selection.lock {
                // Locks need the transaction. Once that is open, it is what `reader` returns.
                session.conn_for_lock().await?;
            }
            let mut spare = None;
            let conn = session.tx.reader(&mut spare).await?;
            let rows = tables::select(conn, &plugin.schema, now, &selection).await?;
            Ok(bindings::columns(rows))
        })
    }
}
