//! PostgreSQL's catalogue.

mod columns;
mod fingerprint;
mod lookup;

use std::sync::Arc;

use async_trait::async_trait;
use chrono::NaiveDate;
use sea_query::Expr;

use super::codec::PostgresCodec;
use crate::{
    db::{
        Catalogue, Codec, Conn, Result, Statement,
        catalogue::{LiveColumn, LiveFunction, LiveTable, Name},
        sql,
    },
    domain::{
        Invalid,
        data::{time_format::TimeFormat, value::Kind},
        require,
        time::{Timestamp, zone::Zone},
    },
};

pub struct PostgresCatalogue;

#[async_trait]
impl Catalogue for PostgresCatalogue {
    async fn table(&self, conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
        lookup::table(conn, name).await
    }

    async fn functions(&self, conn: &mut Conn, name: &str) -> Result<Result<Vec<LiveFunction>, &'static str>> {
        lookup::functions(conn, name).await.map(Ok)
    }

    fn system_prefixes(&self) -> &'static [&'static str] {
        &["pg_catalog.", "information_schema."]
    }

    fn fingerprint(&self, tables: &[Name], functions: &[Name]) -> Expr {
        fingerprint::fingerprint(tables, functions)
    }

    fn cascades(&self) -> Statement {
        cascades()
    }

    fn check_format(&self, column: &LiveColumn, format: &TimeFormat) -> Result<(), Invalid> {
        require!(
            column.zoneless && matches!(format, TimeFormat::Local(_)),
            "on PostgreSQL only a `timestamp` column takes a format, and that is a zone; `{}` is {}",
            column.name,
            column.sql_type
        );
        Ok(())
    }

    async fn first_disagreement(&self, conn: &mut Conn, zone: &Zone) -> Result<Option<NaiveDate>> {
        first_disagreement(conn, zone).await
    }

    fn plain_column(&self, kind: Kind) -> LiveColumn {
        let sql_type = match kind {
            Kind::Boolean => "boolean",
            Kind::Integer => "bigint",
            Kind::Float => "double precision",
            Kind::Decimal => "numeric",
            Kind::Text | Kind::Untyped => "text",
            Kind::Bytes => "bytea",
            Kind::Uuid => "uuid",
            Kind::Json => "jsonb",
            Kind::Date => "date",
            Kind::Instant => "timestamp with time zone",
        };
        LiveColumn::plain(kind, sql_type, false)
    }

    async fn result_types(&self, conn: &mut Conn, query: Expr, names: &[&str]) -> Result<Option<Vec<LiveColumn>>> {
        columns::of_query(conn, query, names).await.map(Some)
    }

    async fn own_operators(&self, conn: &mut Conn) -> Result<Vec<String>> {
        lookup::own_operators(conn).await
    }

    fn codec(&self, column: LiveColumn, format: Option<TimeFormat>, _: &[String]) -> Arc<dyn Codec> {
        Arc::new(PostgresCodec { column, format })
    }
}

fn cascades() -> Statement {
    sql!(
        "SELECT concat_ws('.', pn.nspname, parent.relname), concat_ws('.', cn.nspname, child.relname), confdeltype = 'c'
         FROM pg_constraint
         JOIN pg_class parent ON parent.oid = confrelid
         JOIN pg_namespace pn ON pn.oid = parent.relnamespace
         JOIN pg_class child ON child.oid = conrelid
         JOIN pg_namespace cn ON cn.oid = child.relnamespace
         WHERE confdeltype IN ('c', 'n', 'd') AND conparentid = 0
         ORDER BY 1, 2"
    )
}

/// The first day, from yesterday to a year ahead, on which PostgreSQL's rules for a zone are not the host's.
async fn first_disagreement(conn: &mut Conn, zone: &Zone) -> Result<Option<NaiveDate>> {
    let offsets = sql!(
        "SELECT at, CAST(extract(epoch FROM timezone({zone}, at) - timezone('UTC', at)) AS int8)
         FROM generate_series(now() - interval '1 day', now() + interval '1 year', interval '1 day') AS at",
        zone = zone.name(),
    );
    let offsets = conn.all(offsets, |row| Ok((row.take::<Timestamp>()?, row.take::<i64>()?))).await?;
    let disagreement = offsets.into_iter().find(|&(at, offset)| offset != i64::from(zone.offset(at).local_minus_utc()));
    Ok(disagreement.map(|(at, _)| at.date_naive()))
}
