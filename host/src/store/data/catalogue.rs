//! What the database says about a table.

use itertools::Itertools;

use crate::{
    domain::value::Kind,
    store::db::{Conn, Dialect, List, Result, Row, sql},
};

#[derive(Debug, Clone)]
pub struct LiveTable {
    pub schema: Option<String>,
    pub name: String,
    pub columns: Vec<LiveColumn>,
    pub indexes: Vec<Index>,
}

#[derive(Debug, Clone)]
pub struct LiveColumn {
    pub name: String,
    pub kind: Kind,
    /// The type without its length or precision, because a cast to those truncates silently.
    pub sql_type: String,
    /// An instant whose type does not say how to read it.
    pub zoneless: bool,
    pub is_enum: bool,
    pub is_domain: bool,
    pub generated: bool,
    pub nullable: bool,
    /// The most characters of a text, or digits after the point of a decimal.
    pub size: Option<u32>,
}

#[derive(Debug, Clone)]
pub struct Index {
    /// It holds for the whole table, at once.
    pub unique: bool,
    /// Empty names stand for expressions.
    pub columns: Vec<String>,
}

/// Finds an application's table. The host's own tables and the catalogues are never found.
pub async fn describe(conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
    match conn.dialect() {
        Dialect::Postgres => describe_postgres(conn, name).await,
        Dialect::Sqlite => describe_sqlite(conn, name).await,
    }
}

/// Text that changes whenever a column of these tables is added, dropped, renamed or retyped.
pub async fn fingerprint(conn: &mut Conn, tables: &[String]) -> Result<String> {
    let statement = match conn.dialect() {
        Dialect::Postgres => sql!(
            "SELECT coalesce(string_agg(concat_ws(' ', attname, atttypid, atttypmod), ',' ORDER BY t.name, attnum), '')
             FROM {tables} AS t JOIN pg_attribute ON attrelid = to_regclass(t.name) AND attnum > 0",
            tables = Dialect::Postgres.rows([("name", List::of(tables.iter().map(String::as_str)))]),
        ),
        Dialect::Sqlite => sql!("SELECT CAST(schema_version AS TEXT) FROM pragma_schema_version"),
    };
    conn.one(statement, Row::take).await
}

async fn describe_postgres(conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
    let (schema, table) = name.split_once('.').map_or((None, name), |(schema, table)| (Some(schema), table));
    let find = sql!(
        "SELECT CAST(c.oid AS int8), CAST(n.nspname AS text) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
         WHERE CAST(c.relname AS text) = {table} AND c.relkind IN ('r', 'p', 'v', 'm')
           AND coalesce(n.nspname = {schema}, n.nspname = ANY (current_schemas(false)))
           AND n.nspname NOT IN ('tickhost', 'information_schema') AND n.nspname !~ '^pg_'
         ORDER BY array_position(current_schemas(false), n.nspname) LIMIT 1",
        table, schema,
    );
    let Some((oid, schema)) = conn.optional(find, |row| Ok((row.take::<i64>()?, row.take()?))).await? else {
        return Ok(None);
    };

    // A domain is followed down to its base type.
    let columns = sql!(
        "WITH RECURSIVE col AS (
             SELECT attnum, attname, atttypid AS type, atttypmod AS modifier, false AS is_domain,
                    attgenerated <> '' OR attidentity = 'a' AS generated, NOT attnotnull AS nullable
             FROM pg_attribute WHERE attrelid = CAST({oid} AS oid) AND attnum > 0 AND NOT attisdropped
             UNION ALL
             SELECT attnum, attname, typbasetype, greatest(modifier, typtypmod), true, generated, nullable
             FROM col JOIN pg_type t ON t.oid = col.type AND typtype = 'd')
         SELECT CAST(attname AS text), format_type(type, -1), modifier, typtype = 'e', is_domain, generated, nullable
         FROM col JOIN pg_type t ON t.oid = col.type AND typtype <> 'd' ORDER BY attnum",
        oid,
    );
    let indexes = sql!(
        "SELECT CAST(indexrelid AS text), indisunique AND indimmediate AND indpred IS NULL, coalesce(CAST(attname AS text), '')
         FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS k (number, place)
         LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = k.number
         WHERE indrelid = CAST({oid} AS oid) AND indisvalid AND k.place <= indnkeyatts ORDER BY indexrelid, k.place",
        oid,
    );
    Ok(Some(LiveTable {
        schema: Some(schema),
        name: table.to_owned(),
        columns: conn.all(columns, postgres_column).await?,
        indexes: group_indexes(conn.all(indexes, index_column).await?),
    }))
}

fn postgres_column(row: &mut Row) -> Result<LiveColumn> {
    let (name, sql_type, modifier): (String, String, i64) = (row.take()?, row.take()?, row.take()?);
    // A modifier is -1, or 4 more than the length, or than the precision and scale packed together.
    let modifier = u32::try_from(modifier - 4).ok();
    let (kind, size) = match sql_type.as_str() {
        "boolean" => (Kind::Boolean, None),
        "smallint" | "integer" | "bigint" => (Kind::Integer, None),
        "real" | "double precision" => (Kind::Float, None),
        "numeric" => (Kind::Decimal, modifier.map(|packed| packed & 0x7ff)),
        "character varying" | "bpchar" => (Kind::Text, modifier),
        "bytea" => (Kind::Bytes, None),
        "uuid" => (Kind::Uuid, None),
        "json" | "jsonb" => (Kind::Json, None),
        "date" => (Kind::Date, None),
        "timestamp with time zone" | "timestamp without time zone" => (Kind::Instant, None),
        _ => (Kind::Text, None),
    };
    let zoneless = sql_type == "timestamp without time zone";
    Ok(LiveColumn {
        name,
        kind,
        sql_type,
        zoneless,
        size,
        is_enum: row.take()?,
        is_domain: row.take()?,
        generated: row.take()?,
        nullable: row.take()?,
    })
}

async fn describe_sqlite(conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
    let find = sql!(
        "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name = {name} COLLATE NOCASE
         AND lower(name) NOT GLOB 'sqlite_*' AND lower(name) NOT GLOB 'tickhost_*'",
        name,
    );
    let Some(name) = conn.optional(find, Row::take::<String>).await? else {
        return Ok(None);
    };
    let table = name.as_str();
    let columns = sql!(
        "SELECT name, upper(type), hidden <> 0, NOT \"notnull\" AND pk = 0 FROM pragma_table_xinfo({table}) ORDER BY cid",
        table
    );
    // An INTEGER PRIMARY KEY has no index of its own, so the primary key is listed apart.
    let indexes = sql!(
        "SELECT '', true, name, pk FROM pragma_table_info({table}) WHERE pk > 0
         UNION ALL
         SELECT i.name, i.\"unique\" AND NOT i.partial, coalesce(c.name, ''), c.seqno
         FROM pragma_index_list({table}) i, pragma_index_info(i.name) c ORDER BY 1, 4",
        table,
    );
    let (columns, indexes) = (conn.all(columns, sqlite_column).await?, conn.all(indexes, index_column).await?);
    Ok(Some(LiveTable { schema: None, name, columns, indexes: group_indexes(indexes) }))
}

/// SQLite takes any words for a type. These are the ones that people and ORMs use.
fn sqlite_column(row: &mut Row) -> Result<LiveColumn> {
    let (name, sql_type): (String, String) = (row.take()?, row.take()?);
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
        zoneless: kind == Kind::Instant,
        is_enum: false,
        is_domain: false,
        generated: row.take()?,
        nullable: row.take()?,
    })
}

fn index_column(row: &mut Row) -> Result<((String, bool), String)> {
    Ok(((row.take()?, row.take()?), row.take()?))
}

fn group_indexes(columns: Vec<((String, bool), String)>) -> Vec<Index> {
    let groups = columns.into_iter().chunk_by(|(index, _)| index.clone());
    groups
        .into_iter()
        .map(|((_, unique), group)| Index { unique, columns: group.map(|(_, name)| name).collect() })
        .collect()
}
