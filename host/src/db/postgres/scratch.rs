//! Scratch databases on a PostgreSQL server.

use async_trait::async_trait;
use sea_query::{Expr, Func, IntoTableRef, TableRef};
use url::Url;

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
        let mut url = Url::parse(server)
            .map_err(|_| invalid!("it must be a postgres:// URL: without one, scenarios use SQLite"))?;
        let name = scratch::new_name();
        // A `dbname` in the query would win over the path.
        let query = url.query_pairs().into_owned().filter(|(key, _)| key != "dbname").collect::<Vec<_>>();
        url.query_pairs_mut().clear().extend_pairs(query);
        url.set_path(&name);

        let server = Db::inspect(server).await?;
        server.read().await?.script(&format!("CREATE DATABASE {name}")).await?;
        let scratch = Self { server, name, url: url.into() };

        // A pooler may send every name to one database.
        let ask = sql!("SELECT CAST(current_database() AS text)");
        let reached: String = Db::inspect(&scratch.url).await?.read().await?.one(ask, Row::take).await?;
        if reached != scratch.name {
            Box::new(scratch).remove().await?;
            let refusal =
                invalid!("the URL leads to `{reached}` whichever database it names: connect to the server itself");
            return Err(refusal.into());
        }
        Ok(scratch)
    }
}

#[async_trait]
impl ScratchDatabase for Scratch {
    fn url(&self) -> &str {
        &self.url
    }

    async fn remove(self: Box<Self>) -> Result<()> {
        self.server.read().await?.script(&format!("DROP DATABASE {} WITH (FORCE)", self.name)).await
    }
}

pub struct PostgresTables;

#[async_trait]
impl RawTables for PostgresTables {
    fn table(&self, name: &str) -> TableRef {
        match name.split_once('.') {
            Some((schema, name)) => (schema.to_owned(), name.to_owned()).into_table_ref(),
            None => name.to_owned().into_table_ref(),
        }
    }

    fn output(&self, column: Expr, _: &str) -> Expr {
        Expr::cust_with_expr("$1 #>> '{}'", Func::cust("to_jsonb").arg(column))
    }

    async fn save_sequences(&self, conn: &mut Conn) -> Result<String> {
        let statements = sql!(
            "SELECT coalesce(string_agg(format('SELECT setval(%L, %s, %L);', format('%I.%I', schemaname, sequencename),
                                               coalesce(last_value, start_value), last_value IS NOT NULL), ''), '')
             FROM pg_sequences WHERE schemaname <> 'tickhost'"
        );
        conn.one(statements, Row::take).await
    }
}
