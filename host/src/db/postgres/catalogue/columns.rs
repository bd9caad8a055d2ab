//! Reads the columns of a table or a query, or the arguments and result of a function.

use itertools::Itertools;
use sea_query::Expr;

use crate::{
    db::{
        Conn, Result, Row,
        catalogue::{LiveColumn, quote},
        sql,
    },
    domain::{data::value::Kind, plugin::manifest::Access},
};

/// Reads the columns that a query lists, and follows each domain down to its base type.
pub(super) async fn columns(conn: &mut Conn, source: Expr) -> Result<Vec<LiveColumn>> {
    let columns = sql!(
        "WITH RECURSIVE col (place, name, type, modifier, generated, nullable, required,
                             may_read, may_insert, may_update, is_domain) AS (
             SELECT *, false FROM ({source}) AS source
             UNION ALL
             SELECT place, name, typbasetype, greatest(modifier, typtypmod), generated, nullable,
                    required AND typdefault IS NULL, may_read, may_insert, may_update, true
             FROM col JOIN pg_type t ON t.oid = col.type AND typtype = 'd')
         SELECT name,
                -- With `quote_all_identifiers` on, even `text` has quotes. Only `bit` and `char` need theirs.
                CASE WHEN t.typnamespace = to_regnamespace('pg_catalog')
                      AND ltrim(t.typname, '_') NOT IN ('bit', 'char')
                     THEN replace(format_type(type, -1), chr(34), '') ELSE format_type(type, -1) END,
                greatest(modifier, element.typtypmod),
                coalesce(to_regtype('numeric') IN (element.oid, element.typbasetype), false),
                (SELECT CAST(CAST(oprnamespace AS regnamespace) AS text) FROM pg_operator o
                 WHERE (oprname, oprleft, oprright) = ('=', t.oid, t.oid) AND NOT pg_operator_is_visible(o.oid)
                 LIMIT 1),
                CASE WHEN NOT has_schema_privilege(t.typnamespace, 'USAGE')
                     THEN CAST(CAST(t.typnamespace AS regnamespace) AS text) END,
                CAST((SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid) AS text),
                is_domain, generated, nullable, required, may_read, may_insert, may_update
         FROM col
         JOIN pg_type t ON t.oid = col.type AND typtype <> 'd'
         LEFT JOIN pg_type element ON element.oid = t.typelem
         ORDER BY place",
        source,
    );
    conn.all(columns, column).await
}

/// The types of a query's columns. The query does not run.
pub(super) async fn of_query(conn: &mut Conn, query: Expr, names: &[&str]) -> Result<Vec<LiveColumn>> {
    let types = names.iter().map(|name| format!("CAST(pg_typeof(q.{}) AS oid)", quote(name))).join(", ");
    let source = format!(
        "SELECT place, CAST('' AS text), type, -1, false, true, false, true, false, false
         FROM unnest((SELECT ARRAY[{types}] FROM (SELECT) one LEFT JOIN (SELECT * FROM ($1) q LIMIT 0) q ON true))
              WITH ORDINALITY AS a (type, place)"
    );
    columns(conn, Expr::cust_with_expr(source, query)).await
}

fn column(row: &mut Row) -> Result<LiveColumn> {
    let name: String = row.take()?;
    let sql_type: String = row.take()?;
    let modifier: i64 = row.take()?;
    // A modifier is -1, or 4 more than the length, or than the precision and scale packed together.
    // An instant's is its precision as it is.
    let second_digits = u32::try_from(modifier).ok().filter(|_| sql_type.starts_with("timestamp"));
    let modifier = i32::try_from(modifier - 4).ok().filter(|modifier| *modifier >= 0);
    // The scale is the low 11 bits, with a sign.
    let scale = modifier.map(|packed| ((packed & 0x7ff) ^ 0x400) - 0x400);
    let is_decimal_array = row.take()?;
    let (kind, size) = match sql_type.as_str() {
        _ if is_decimal_array => (Kind::Text, scale),
        "boolean" => (Kind::Boolean, None),
        "smallint" | "integer" | "bigint" => (Kind::Integer, None),
        "real" | "double precision" => (Kind::Float, None),
        "numeric" => (Kind::Decimal, scale),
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
        second_digits,
        is_decimal_array,
        operator_schema: row.take()?,
        barred_schema: row.take()?,
        labels: row.take::<Option<String>>()?.and_then(|labels| serde_json::from_str(&labels).ok()),
        is_domain: row.take()?,
        auto_increments: false,
        collation: None,
        generated: row.take()?,
        nullable: row.take()?,
        required: row.take()?,
        privileges: Vec::new(),
    };
    for access in [Access::Read, Access::Insert, Access::Update] {
        let is_granted: bool = row.take()?;
        if is_granted {
            column.privileges.push(access);
        }
    }
    Ok(column)
}
