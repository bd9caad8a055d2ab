//! Throw-away databases for scenarios, and what those need to use tables as the application would.

use std::collections::HashMap;

use async_trait::async_trait;
use sea_query::{Expr, TableRef};

pub use super::scheme::{create_scratch as create, scratch_kind as kind};
use super::{Conn, Result};
use crate::domain::random;

#[async_trait]
pub trait ScratchDatabase: Send + Sync {
    fn url(&self) -> &str;

    async fn remove(self: Box<Self>) -> Result<()>;
}

#[async_trait]
pub trait RawTables: Sync {
    /// The table that a person means by this name.
    fn table(&self, name: &str) -> TableRef;

    /// The types of a table's columns by their names, where the database cannot do without them.
    async fn types(&self, _conn: &mut Conn, _table: &str) -> Result<HashMap<String, String>> {
        Ok(HashMap::new())
    }

    /// Text for a column of this type, if the database would not convert it by itself.
    fn input(&self, _text: &str, _sql_type: &str) -> Option<Expr> {
        None
    }

    /// A column of any type, as one of the few types that the driver reads.
    fn output(&self, column: Expr, sql_type: &str) -> Expr;

    /// The statements that put the application's sequences back to where they are now. A rollback does not.
    async fn save_sequences(&self, conn: &mut Conn) -> Result<String>;
}

/// A name for a scratch database that no other on its server has.
pub(super) fn new_name() -> String {
    format!("tickhost_scenario_{}", hex::encode(random::<8>()))
}
