//! PostgreSQL's catalogue.

use sea_query::Expr;

use super::{LiveColumn, LiveFunction, LiveTable, Name};
use crate::{
    domain::{manifest::Access, value::Kind},
    store::db::{Conn, Dialect, List, Result, Row, sql},
};

/// Splits `schema.name`, and gives the condition on `pg_namespace n` for finding it. Without a
/// schema it is looked for on the search path.
fn locate(name: &str) -> (&str, Expr) {
    let (schema, name) = name.split_once('.').map_or((None, name), |(schema, name)| (Some(schema.to_owned()), name));
    let condition = "coalesce(n.nspname = $1, n.nspname = ANY (current_schemas(false)))
        AND n.nspname NOT IN ('tickhost', 'information_schema') AND n.nspname !~ '^pg_'";
    (name, Expr::cust_with_values(condition, [schema]))
}

pub async fn table(conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
    let (name, in_schema) = locate(name);
    let find = sql!(
        "SELECT CAST(c.oid AS int8), CAST(n.nspname AS text), c.relkind IN ('v', 'm'), has_schema_privilege(n.oid, 'USAGE'),
                has_table_privilege(c.oid, 'DELETE'), EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 7 = 7),
                row_security_active(c.oid)
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
         WHERE CAST(c.relname AS text) = {name} AND c.relkind IN ('r', 'p', 'v', 'm') AND {in_schema}
         ORDER BY array_position(current_schemas(false), n.nspname) LIMIT 1",
        name, in_schema,
    );
    let read = |row: &mut Row| {
        let oid: i64 = row.take()?;
        let table = LiveTable {
            name: Name { schema: row.take()?, name: name.to_owned() },
            is_view: row.take()?,
            reachable: row.take()?,
            may_delete: row.take()?,
            fills_rows: row.take()?,
            hides_rows: row.take()?,
            columns: Vec::new(),
            indexes: Vec::new(),
        };
        Ok((oid, table))
    };
    let Some((oid, table)) = conn.optional(find, read).await? else { return Ok(None) };

    let attributes = "SELECT attnum, CAST(attname AS text), atttypid, atttypmod, attgenerated <> '' OR attidentity = 'a', NOT attnotnull,
            attnotnull AND NOT atthasdef AND attidentity = '', has_column_privilege(attrelid, attnum, 'SELECT'),
            has_column_privilege(attrelid, attnum, 'INSERT'), has_column_privilege(attrelid, attnum, 'UPDATE')
        FROM pg_attribute WHERE attrelid = CAST($1 AS oid) AND attnum > 0 AND NOT attisdropped";
    let indexes = sql!(
        "SELECT CAST(indexrelid AS text), indisunique AND indimmediate AND indpred IS NULL, coalesce(CAST(attname AS text), '')
         FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS k (number, place)
         LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = k.number
         WHERE indrelid = CAST({oid} AS oid) AND indisvalid AND k.place <= indnkeyatts ORDER BY indexrelid, k.place",
        oid,
    );
    Ok(Some(LiveTable {
        columns: columns(conn, attributes, oid).await?,
        indexes: super::indexes(conn, indexes).await?,
        ..table
    }))
}

/// The application's functions that have this name.
pub async fn functions(conn: &mut Conn, name: &str) -> Result<Vec<LiveFunction>> {
    let (name, in_schema) = locate(name);
    let find = sql!(
        "SELECT CAST(p.oid AS int8), CAST(n.nspname AS text), t.typtype = 'c' OR t.typname = 'record',
                has_function_privilege(p.oid, 'EXECUTE') AND has_schema_privilege(n.oid, 'USAGE')
         FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_type t ON t.oid = p.prorettype
         WHERE CAST(p.proname AS text) = {name} AND p.prokind = 'f' AND {in_schema}",
        name,
        in_schema,
    );
    let types = "SELECT place, CAST(place AS text), type, -1, false, true, false, true, true, true
        FROM pg_proc, unnest(CAST(proargtypes AS oid[]) || prorettype) WITH ORDINALITY AS a (type, place) WHERE oid = CAST($1 AS oid)";
    let mut functions = Vec::new();
    for (oid, schema, returns_rows, may_execute) in
        conn.all(find, |row| Ok((row.take()?, row.take()?, row.take()?, row.take()?))).await?
    {
        let mut arguments = columns(conn, types, oid).await?;
        let name = Name { schema, name: name.to_owned() };
        functions.extend(arguments.pop().map(|result| LiveFunction {
            name,
            arguments,
            result,
            returns_rows,
            may_execute,
        }));
    }
    Ok(functions)
}

/// Reads the columns that a query on `oid` lists, and follows each domain down to its base type.
async fn columns(conn: &mut Conn, source: &'static str, oid: i64) -> Result<Vec<LiveColumn>> {
    let columns = sql!(
        "WITH RECURSIVE col (place, name, type, modifier, generated, nullable, required, may_read, may_insert, may_update, is_domain) AS (
             SELECT *, false FROM ({source}) AS source
             UNION ALL
             SELECT place, name, typbasetype, greatest(modifier, typtypmod), generated, nullable, required AND typdefault IS NULL,
                    may_read, may_insert, may_update, true
             FROM col JOIN pg_type t ON t.oid = col.type AND typtype = 'd')
         SELECT name, format_type(type, -1), modifier, typtype = 'e', is_domain, generated, nullable, required, may_read, may_insert, may_update
         FROM col JOIN pg_type t ON t.oid = col.type AND typtype <> 'd' ORDER BY place",
        source = Expr::cust_with_values(source, [oid]),
    );
    conn.all(columns, column).await
}

fn column(row: &mut Row) -> Result<LiveColumn> {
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
    let mut column = LiveColumn {
        zoneless: sql_type == "timestamp without time zone",
        name,
        kind,
        sql_type,
        size,
        is_enum: row.take()?,
        is_domain: row.take()?,
        generated: row.take()?,
        nullable: row.take()?,
        required: row.take()?,
        privileges: Vec::new(),
    };
    for access in [Access::Read, Access::Insert, Access::Update] {
        column.privileges.extend(row.take::<bool>()?.then_some(access));
    }
    Ok(column)
}

pub fn fingerprint(tables: &[Name], functions: &[Name]) -> Expr {
    let names = |names: &[Name]| Dialect::Postgres.rows([("name", List::of(names.iter().map(Name::quoted)))]).into();
    Expr::cust_with_exprs(
        "md5(concat(
            (SELECT string_agg(concat_ws(' ', has_table_privilege(oid, 'DELETE'), (SELECT count(*) FROM pg_index WHERE indrelid = oid), (
                 SELECT string_agg(concat_ws(' ', attname, atttypid, atttypmod, attnotnull, atthasdef, has_column_privilege(oid, attnum, 'SELECT'),
                     has_column_privilege(oid, attnum, 'INSERT'), has_column_privilege(oid, attnum, 'UPDATE')), ',' ORDER BY attnum)
                 FROM pg_attribute WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped)), ';')
             FROM $1 AS t, to_regclass(t.name) AS oid),
            (SELECT string_agg(concat_ws(' ', oid, has_function_privilege(oid, 'EXECUTE')), ';') FROM $2 AS f, to_regproc(f.name) AS oid),
            (SELECT string_agg(concat_ws(' ', table_name, column_name, format), ';' ORDER BY table_name, column_name) FROM tickhost.time_column)))",
        [names(tables), names(functions)],
    )
}
