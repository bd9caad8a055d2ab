//! Scratch databases on a MySQL server.

use async_trait::async_trait;
use itertools::Itertools;
use sea_query::{Expr, IntoTableRef, TableRef};
use url::Url;

use super::ENGINE;
use crate::{
    db::{
        Conn, Db, OpenError, Result, Row,
        scratch::{self, RawTables, ScratchDatabase},
        sql,
    },
    domain::invalid,
};

pub struct Scratch {
    server: Db,
    name: String,
    url: String,
}

impl Scratch {
    /// Creates a database beside the one that the URL names, which is not touched.
    pub async fn create(server: &str) -> Result<Self, OpenError> {
        let mut url = Url::parse(server).map_err(|error| invalid!("the database URL cannot be read: {error}"))?;
        let name = scratch::new_name();
        url.set_path(&name);
        let server = Db::inspect(server).await?;
        server.read().await?.script(&format!("CREATE DATABASE {name} CHARACTER SET utf8mb4")).await?;
        Ok(Self { server, name, url: url.into() })
    }
}

#[async_trait]
impl ScratchDatabase for Scratch {
    fn url(&self) -> &str {
        &self.url
    }

    async fn remove(self: Box<Self>) -> Result<()> {
        self.server.read().await?.script(&format!("SET lock_wait_timeout = 20; DROP DATABASE {}", self.name)).await
    }
}

pub struct MySqlTables;

#[async_trait]
impl RawTables for MySqlTables {
    fn table(&self, name: &str) -> TableRef {
        name.to_owned().into_table_ref()
    }

    fn output(&self, column: Expr) -> Expr {
        column
    }

    /// A counter that is set too low goes back to just past the highest id.
    async fn save_sequences(&self, conn: &mut Conn) -> Result<String> {
        let tables = sql!(
            "SELECT table_name FROM information_schema.columns
             WHERE table_schema = database() AND extra LIKE '%auto_increment%' AND left(table_name, 9) <> 'tickhost_'"
        );
        let tables = conn.all(tables, Row::take::<String>).await?;
        Ok(tables
            .iter()
            .map(|table| format!("ALTER TABLE {} AUTO_INCREMENT = 1;", ENGINE.syntax.quote(table)))
            .join(""))
    }
}
