//! Throw-away databases for scenarios, and what those need to use tables as the application would.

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

    /// A column of any type, as one of the few types that the driver reads.
    fn output(&self, column: Expr) -> Expr;

    /// The statements that put the application's sequences back to where they are now. A rollback does not.
    async fn save_sequences(&self, conn: &mut Conn) -> Result<String>;
}

/// A name for a scratch database that no other on its server has.
pub(super) fn new_name() -> String {
    format!("tickhost_scenario_{}", hex::encode(random::<8>()))
}
