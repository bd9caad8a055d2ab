//! Scratch databases on a MySQL server.

use std::collections::HashMap;

use async_trait::async_trait;
use chrono::DateTime;
use itertools::Itertools;
use sea_query::{Expr, IntoTableRef, TableRef};
use url::Url;
use uuid::Uuid;

use super::{ENGINE, codec, timestamp};
use crate::{
    db::{
        Conn, Db, OpenError, Result, Row, cast,
        scratch::{self, RawTables, ScratchDatabase},
        sql,
    },
    domain::{data::time_format, invalid, time::zone::Zone},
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
        // Every user may connect to this database, so the URL's own need not exist.
        url.set_path("information_schema");
        let server = Db::inspect(url.as_str()).await?;
        url.set_path(&name);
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

    async fn types(&self, conn: &mut Conn, table: &str) -> Result<HashMap<String, String>> {
        let types = sql!(
            "SELECT column_name, column_type FROM information_schema.columns
             WHERE table_schema = database() AND table_name = {table}",
            table
        );
        Ok(conn.all(types, |row| Ok((row.take()?, row.take()?))).await?.into_iter().collect())
    }

    /// A `datetime` gets the time as it is written, without its offset.
    fn input(&self, text: &str, sql_type: &str) -> Option<Expr> {
        match sql_type.split('(').next()? {
            "timestamp" => Some(timestamp::from_micros(time_format::read_text(text, &Zone::UTC)?.into())),
            "datetime" => Some(DateTime::parse_from_rfc3339(text).ok()?.naive_local().to_string().into()),
            "binary" => Some(Uuid::try_parse(text).ok()?.as_bytes().to_vec().into()),
            _ => None,
        }
    }

    fn output(&self, column: Expr, sql_type: &str) -> Expr {
        match sql_type.split('(').next() {
            Some("timestamp") => codec::after_1970(timestamp::to_micros(column)),
            Some("bit") => cast(column, "UNSIGNED"),
            _ if sql_type == "binary(16)" => codec::uuid_text(column),
            _ => column,
        }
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
