//! SQLite's catalogue.

use std::sync::Arc;

use async_trait::async_trait;
use sea_query::Expr;

use super::{
    ENGINE,
    codec::{COMPUTED, SqliteCodec},
};
use crate::{
    db::{
        Catalogue, Codec, Conn, List, Result, Row, Statement, catalogue,
        catalogue::{LiveColumn, LiveFunction, LiveTable, Name},
        sql,
    },
    domain::{
        data::{time_format::TimeFormat, value::Kind},
        plugin::manifest::Access,
        time::zone::Zone,
    },
};

pub struct SqliteCatalogue;

#[async_trait]
impl Catalogue for SqliteCatalogue {
    async fn table(&self, conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
        table(conn, name).await
    }

    async fn functions(&self, _: &mut Conn, _: &str) -> Result<Result<Vec<LiveFunction>, &'static str>> {
        Ok(Err("SQLite has no stored functions"))
    }

    fn system_prefixes(&self) -> &'static [&'static str] {
        &["sqlite_"]
    }

    fn fingerprint(&self, tables: &[Name], _: &[Name]) -> Expr {
        fingerprint(tables)
    }

    fn cascades(&self) -> Statement {
        cascades()
    }

    /// SQLite has few types of its own, so the plugin's word counts.
    fn reinterpret(&self, column: &LiveColumn, wanted: Kind) -> Option<LiveColumn> {
        use Kind::{Boolean, Date, Decimal, Float, Instant, Integer, Json, Text, Untyped, Uuid};

        let can_hold = matches!(
            (column.kind, wanted),
            (Untyped, _)
                | (Text, Uuid | Json | Date | Instant)
                | (Integer, Boolean)
                | (Integer | Float | Decimal, Instant)
        );
        can_hold.then(|| LiveColumn { kind: wanted, zoneless: wanted == Instant, ..column.clone() })
    }

    fn needs_sample(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Instant | Kind::Uuid)
    }

    fn default_zone(&self) -> Option<Zone> {
        Some(Zone::UTC)
    }

    fn plain_column(&self, kind: Kind) -> LiveColumn {
        LiveColumn::plain(kind, COMPUTED, true)
    }

    fn codec(&self, column: LiveColumn, format: Option<TimeFormat>, sample: &[String]) -> Arc<dyn Codec> {
        Arc::new(SqliteCodec::new(&column, format, sample))
    }
}

async fn table(conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
    let find = sql!(
        "SELECT name, type = 'view' FROM sqlite_schema
         WHERE type IN ('table', 'view') AND name = {name} COLLATE NOCASE
           AND lower(name) NOT GLOB 'sqlite_*' AND lower(name) NOT GLOB 'tickhost_*'",
        name,
    );
    let Some((name, is_view)) = conn.optional(find, |row| Ok((row.take::<String>()?, row.take()?))).await? else {
        return Ok(None);
    };
    let table = name.as_str();
    let columns = sql!(
        r#"SELECT name, upper(type), hidden <> 0, NOT "notnull" AND pk = 0,
                  "notnull" AND dflt_value IS NULL AND hidden = 0 AND NOT (pk = 1 AND upper(type) = 'INTEGER')
           FROM pragma_table_xinfo({table}) ORDER BY cid"#,
        table,
    );
    // An INTEGER PRIMARY KEY has no index of its own, so the primary key is listed apart.
    let indexes = sql!(
        r#"SELECT '', true, true, '', name, pk FROM pragma_table_info({table}) WHERE pk > 0
           UNION ALL
           SELECT i.name, i."unique" AND NOT i.partial, i."unique",
                  coalesce((SELECT substr(sql, instr(upper(sql), 'WHERE'))
                            FROM sqlite_schema s WHERE s.name = i.name AND i.partial), ''),
                  coalesce(c.name, ''), c.seqno
           FROM pragma_index_list({table}) i, pragma_index_info(i.name) c
           ORDER BY 1, 6"#,
        table,
    );
    let is_entangled = sql!(
        r#"SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = {table} COLLATE NOCASE)
               OR EXISTS (SELECT 1 FROM pragma_foreign_key_list({table}) WHERE "table" = {table} COLLATE NOCASE)"#,
        table,
    );
    Ok(Some(LiveTable {
        is_entangled: conn.one(is_entangled, Row::take).await?,
        columns: conn.all(columns, column).await?,
        indexes: catalogue::indexes(conn, indexes).await?,
        name: Name { schema: None, name },
        is_view,
        is_transactional: true,
        reachable: true,
        may_delete: true,
        barred_sequences: Vec::new(),
        fills_rows: false,
        hides_rows: false,
        hides_columns: false,
    }))
}

/// The SQL of the tables, with their indexes and SQL triggers. A view may depend on any other.
fn fingerprint(tables: &[Name]) -> Expr {
    let names = List::of(tables.iter().map(|table| table.name.as_str()));
    Expr::cust_with_expr(
        "(WITH declared AS ?
          SELECT coalesce(group_concat(sql), '') FROM sqlite_schema
          WHERE tbl_name COLLATE NOCASE IN declared
             OR EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'view' AND name IN declared))
         || (SELECT coalesce(group_concat(table_name || column_name || format), '') FROM tickhost_time_column)",
        ENGINE.syntax.rows([("name", names)]),
    )
}

fn cascades() -> Statement {
    sql!(
        r#"SELECT parent.name, child.name, key.on_delete = 'CASCADE'
           FROM sqlite_schema child, pragma_foreign_key_list(child.name) key, sqlite_schema parent
           WHERE child.type = 'table' AND parent.type = 'table' AND parent.name = key."table" COLLATE NOCASE
             AND key.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
           ORDER BY 1, 2"#
    )
}

/// Reads a column. SQLite takes any words for a type, so its kind comes from those that people and ORMs use.
fn column(row: &mut Row) -> Result<LiveColumn> {
    let name: String = row.take()?;
    let sql_type: String = row.take()?;
    let has = |words: &[&str]| words.iter().any(|word| sql_type.contains(word));
    let kind = match sql_type.as_str() {
        "" | "ANY" => Kind::Untyped,
        "DATE" => Kind::Date,
        _ if has(&["DATETIME", "TIMESTAMP"]) => Kind::Instant,
        _ if has(&["BOOL"]) => Kind::Boolean,
        _ if has(&["INT"]) => Kind::Integer,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Kind::Float,
        _ if has(&["NUMERIC", "DECIMAL"]) => Kind::Decimal,
        _ if has(&["BLOB", "BINARY"]) => Kind::Bytes,
        _ if has(&["UUID"]) => Kind::Uuid,
        _ if has(&["JSON"]) => Kind::Json,
        _ => Kind::Text,
    };
    let last_number = sql_type.strip_suffix(')').and_then(|open| open.rsplit(['(', ',']).next()?.trim().parse().ok());
    let size = match kind {
        Kind::Decimal if !sql_type.contains(',') => last_number.and(Some(0)),
        Kind::Decimal | Kind::Text => last_number,
        _ => None,
    };
    Ok(LiveColumn {
        name,
        kind,
        sql_type,
        size,
        is_decimal_array: false,
        operator_schema: None,
        barred_schema: None,
        zoneless: kind == Kind::Instant,
        labels: None,
        second_digits: None,
        is_domain: false,
        auto_increments: false,
        collation: None,
        generated: row.take()?,
        nullable: row.take()?,
        required: row.take()?,
        privileges: vec![Access::Read, Access::Insert, Access::Update],
    })
}
