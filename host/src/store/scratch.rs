//! A scenario's own database, and its tables as the application would use them.

use sea_query::{Expr, Func, IntoTableRef, Query, TableRef};
use url::Url;

use super::db::{Conn, Db, Dialect, OpenError, Result, Row, sql};
use crate::domain::value::Value;

/// Creates a database on a PostgreSQL server, beside the one that the URL names, which is not touched.
pub struct Database {
    server: Db,
    name: String,
    pub url: String,
}

impl Database {
    pub async fn create(server: &str) -> Result<Self, OpenError> {
        let mut url =
            Url::parse(server).ok().filter(|url| url.scheme().starts_with("postgres")).ok_or(OpenError::NotPostgres)?;
        let name = format!("tickhost_scenario_{}", hex::encode(crate::domain::random::<8>()));
        // A `dbname` in the query would win over the path.
        let query = url.query_pairs().into_owned().filter(|(key, _)| key != "dbname").collect::<Vec<_>>();
        url.query_pairs_mut().clear().extend_pairs(query);
        url.set_path(&name);

        let server = Db::inspect(server).await?;
        server.read().await?.script(&format!("CREATE DATABASE {name}")).await?;
        // A pooler may send every name to one database.
        let reached: String = Db::inspect(url.as_str())
            .await?
            .read()
            .await?
            .one(sql!("SELECT CAST(current_database() AS text)"), Row::take)
            .await?;
        let database = Self { server, name, url: url.into() };
        if reached != database.name {
            database.remove().await?;
            return Err(OpenError::Misled(reached));
        }
        Ok(database)
    }

    pub async fn remove(self) -> Result<()> {
        self.server.read().await?.script(&format!("DROP DATABASE {} WITH (FORCE)", self.name)).await
    }
}

fn reference(dialect: Dialect, table: &str) -> TableRef {
    match table.split_once('.').filter(|_| dialect == Dialect::Postgres) {
        Some((schema, name)) => (schema.to_owned(), name.to_owned()).into_table_ref(),
        None => table.to_owned().into_table_ref(),
    }
}

/// The values are literals, which the database converts to the columns' types.
pub async fn insert(conn: &mut Conn, table: &str, row: Vec<(String, Value)>) -> Result<()> {
    let literal = |value| match value {
        Value::Null => Expr::null(),
        Value::Boolean(flag) => Expr::Constant(flag.into()),
        Value::Integer(number) => Expr::Constant(number.into()),
        Value::Float(number) => Expr::Constant(number.into()),
        Value::Bytes(bytes) => Expr::Constant(bytes.into()),
        text => Expr::Constant(text.to_string().into()),
    };
    let (columns, values): (Vec<_>, Vec<_>) = row.into_iter().unzip();
    let mut insert = Query::insert();
    insert
        .into_table(reference(conn.dialect(), table))
        .columns(columns)
        .values_panic(values.into_iter().map(literal))
        .or_default_values();
    conn.execute(insert).await.map(drop)
}

/// Every row, as an object of these columns.
pub async fn rows(conn: &mut Conn, table: &str, columns: &[String]) -> Result<Vec<serde_json::Value>> {
    let dialect = conn.dialect();
    let output = |column: &String| match (dialect, Expr::col(("t", column.clone()))) {
        (Dialect::Postgres, column) => Expr::cust_with_expr("$1 #>> '{}'", Func::cust("to_jsonb").arg(column)),
        (Dialect::Sqlite, column) => column,
    };
    let select = Query::select()
        .exprs(columns.iter().map(output))
        .expr(Expr::cust("1"))
        .from(reference(dialect, table).alias("t"))
        .take();
    conn.all(select, |row| columns.iter().map(|column| Ok((column.clone(), row.take::<Value>()?.to_json()))).collect())
        .await
}

/// The statements that put the application's sequences back to where they are now.
pub async fn sequences(conn: &mut Conn) -> Result<String> {
    if conn.dialect() == Dialect::Sqlite {
        return Ok(String::new());
    }
    let statements = sql!(
        "SELECT coalesce(string_agg(format('SELECT setval(%L, %s, %L);', format('%I.%I', schemaname, sequencename),
                                           coalesce(last_value, start_value), last_value IS NOT NULL), ''), '')
         FROM pg_sequences WHERE schemaname <> 'tickhost'"
    );
    conn.one(statements, Row::take).await
}
