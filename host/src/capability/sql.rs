//! The `sql` import.

use super::{Answer, Capabilities};
use crate::{
    bindings,
    bindings::{
        all,
        wit::{sql, types::Columns},
    },
    domain::{
        data::operation,
        plugin::{manifest::MAX_TABLES, query::Query},
    },
    tables,
};

impl sql::Host for Capabilities {
    async fn declare(&mut self, query: sql::Declaration) -> wasmtime::Result<()> {
        wasmtime::ensure!(self.session.is_none(), "a query can be declared only during `describe`");
        wasmtime::ensure!(self.queries.len() < MAX_TABLES, "a plugin may declare {MAX_TABLES} queries");
        // It is checked before it is kept, so that a guest cannot fill the host's memory.
        let query = Query::from(query);
        query.validate()?;
        self.queries.push(query);
        Ok(())
    }

    async fn fetch(&mut self, name: String, arguments: Columns) -> Answer<Columns> {
        answer!(self, |session| {
            let arguments: operation::Columns = arguments.into_iter().map(all).collect::<Result<_, _>>()?;
            let plugin = session.use_tables();
            let query = plugin.schema.query(&name)?;
            let now = session.now();
            if query.locks() {
                session.conn_for_lock().await?;
            }
            let wants_plan = session.wants_plan(&name);
            let mut spare = None;
            let conn = session.tx.reader(&mut spare).await?;
            let rows = query.fetch(conn, &plugin.schema, now, &arguments).await?;
            if wants_plan {
                let lines = tables::explain(conn, query.statement(&plugin.schema, now, &arguments)?.into()).await?;
                session.note_plan(name, lines);
            }
            Ok(bindings::columns(rows))
        })
    }
}
