//! Scratch databases in temporary files.

use async_trait::async_trait;
use sea_query::{Expr, IntoTableRef, TableRef};
use tempfile::TempDir;

use crate::{
    db::{
        Conn, OpenError, Result,
        scratch::{RawTables, ScratchDatabase},
    },
    domain::invalid,
};

pub struct Scratch {
    url: String,
    _folder: TempDir,
}

impl Scratch {
    pub fn create() -> Result<Self, OpenError> {
        let folder = tempfile::tempdir().map_err(|error| invalid!("{error}"))?;
        let url = format!("sqlite://{}", folder.path().join("scenario.db").display());
        Ok(Self { url, _folder: folder })
    }
}

#[async_trait]
impl ScratchDatabase for Scratch {
    fn url(&self) -> &str {
        &self.url
    }

    /// Dropping the folder deletes it.
    async fn remove(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

pub struct SqliteTables;

#[async_trait]
impl RawTables for SqliteTables {
    fn table(&self, name: &str) -> TableRef {
        name.to_owned().into_table_ref()
    }

    fn output(&self, column: Expr, _: &str) -> Expr {
        column
    }

    /// SQLite's counters are rows, which a rollback does put back.
    async fn save_sequences(&self, _: &mut Conn) -> Result<String> {
        Ok(String::new())
    }
}
