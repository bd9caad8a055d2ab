//! Finds the application's tables and functions by name.

use sea_query::Expr;

use super::columns::columns;
use crate::db::{
    Conn, Result, Row, catalogue,
    catalogue::{LiveFunction, LiveTable, Name},
    sql,
};

/// Splits `schema.name`, and gives the condition on `pg_namespace n` for finding it. Without a
/// schema it is looked for on the search path.
fn locate(name: &str) -> (&str, Expr) {
    let (schema, name) = match name.split_once('.') {
        Some((schema, name)) => (Some(schema.to_owned()), name),
        None => (None, name),
    };
    let condition = "coalesce(n.nspname = $1, n.nspname = ANY (current_schemas(false)))
        AND n.nspname NOT IN ('tickhost', 'information_schema') AND n.nspname !~ '^pg_'";
    (name, Expr::cust_with_values(condition, [schema]))
}

pub(super) async fn table(conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
    let (name, in_schema) = locate(name);
    let find = sql!(
        "SELECT CAST(c.oid AS int8), CAST(n.nspname AS text), c.relkind IN ('v', 'm'),
                has_schema_privilege(n.oid, 'USAGE'),
                has_table_privilege(c.oid, 'DELETE'),
                EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgtype & 7 = 7),
                row_security_active(c.oid),
                c.relhassubclass OR c.relhasrules OR EXISTS (
                    SELECT FROM pg_trigger WHERE tgrelid = c.oid AND (NOT tgisinternal OR tgconstrrelid = c.oid))
         FROM pg_class c
         JOIN pg_namespace n ON n.oid = c.relnamespace
         WHERE CAST(c.relname AS text) = {name} AND c.relkind IN ('r', 'p', 'v', 'm') AND {in_schema}
         ORDER BY array_position(current_schemas(false), n.nspname) LIMIT 1",
        name,
        in_schema,
    );
    let read = |row: &mut Row| {
        let oid: i64 = row.take()?;
        let table = LiveTable {
            name: Name { schema: row.take()?, name: name.to_owned() },
            is_view: row.take()?,
            is_transactional: true,
            reachable: row.take()?,
            may_delete: row.take()?,
            fills_rows: row.take()?,
            hides_rows: row.take()?,
            hides_columns: false,
            is_entangled: row.take()?,
            barred_sequences: Vec::new(),
            columns: Vec::new(),
            indexes: Vec::new(),
        };
        Ok((oid, table))
    };
    let Some((oid, table)) = conn.optional(find, read).await? else { return Ok(None) };

    let attributes = "SELECT attnum, CAST(attname AS text), atttypid, atttypmod,
            attgenerated <> '' OR attidentity = 'a',
            NOT attnotnull,
            attnotnull AND NOT atthasdef AND attidentity = '',
            has_column_privilege(attrelid, attnum, 'SELECT'),
            has_column_privilege(attrelid, attnum, 'INSERT'),
            has_column_privilege(attrelid, attnum, 'UPDATE')
        FROM pg_attribute
        WHERE attrelid = CAST($1 AS oid) AND attnum > 0 AND NOT attisdropped";
    let indexes = sql!(
        "SELECT CAST(indexrelid AS text), indisunique AND indpred IS NULL, indisunique OR indisexclusion,
                coalesce(pg_get_expr(indpred, indrelid), ''), coalesce(CAST(attname AS text), '')
         FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS k (number, place)
         LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = k.number
         WHERE indrelid = CAST({oid} AS oid) AND indisvalid AND k.place <= indnkeyatts
         ORDER BY indisprimary DESC, indexrelid, k.place",
        oid,
    );
    let barred_sequences = sql!(
        "SELECT CAST(attname AS text), CAST(CAST(s.oid AS regclass) AS text)
         FROM pg_attrdef a
         JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
         JOIN pg_depend d ON (d.classid, d.objid) = (CAST('pg_attrdef' AS regclass), a.oid)
         JOIN pg_class s ON s.oid = d.refobjid
         WHERE adrelid = CAST({oid} AS oid)
           AND CASE s.relkind WHEN 'S' THEN NOT has_sequence_privilege(s.oid, 'USAGE, UPDATE') END",
        oid,
    );
    Ok(Some(LiveTable {
        barred_sequences: conn.all(barred_sequences, |row| Ok((row.take()?, row.take()?))).await?,
        columns: columns(conn, Expr::cust_with_values(attributes, [oid])).await?,
        indexes: catalogue::indexes(conn, indexes).await?,
        ..table
    }))
}

/// The application's functions that have this name.
pub(super) async fn functions(conn: &mut Conn, name: &str) -> Result<Vec<LiveFunction>> {
    let (name, in_schema) = locate(name);
    let find = sql!(
        "SELECT CAST(p.oid AS int8), CAST(n.nspname AS text), t.typtype = 'c' OR t.typname = 'record',
                has_function_privilege(p.oid, 'EXECUTE') AND has_schema_privilege(n.oid, 'USAGE'), p.provolatile = 'v'
         FROM pg_proc p
         JOIN pg_namespace n ON n.oid = p.pronamespace
         JOIN pg_type t ON t.oid = p.prorettype
         WHERE CAST(p.proname AS text) = {name} AND p.prokind = 'f' AND {in_schema}",
        name,
        in_schema,
    );
    let types = "SELECT place, CAST(place AS text), type, -1, false, true, false, true, true, true
        FROM pg_proc, unnest(CAST(proargtypes AS oid[]) || prorettype) WITH ORDINALITY AS a (type, place)
        WHERE oid = CAST($1 AS oid)";
    let found =
        conn.all(find, |row| Ok((row.take::<i64>()?, row.take()?, row.take()?, row.take()?, row.take()?))).await?;

    let mut functions = Vec::new();
    for (oid, schema, returns_rows, may_execute, is_volatile) in found {
        let mut arguments = columns(conn, Expr::cust_with_values(types, [oid])).await?;
        let Some(result) = arguments.pop() else { continue };
        let name = Name { schema, name: name.to_owned() };
        functions.push(LiveFunction { name, arguments, result, returns_rows, may_execute, is_volatile });
    }
    Ok(functions)
}

/// See [`crate::db::Catalogue::own_operators`]. An extension's operators are left out.
pub(super) async fn own_operators(conn: &mut Conn) -> Result<Vec<String>> {
    let signs = sql!(
        "SELECT CAST(oprname AS text) FROM pg_operator o
         WHERE o.oid >= 16384 AND oprleft < 16384 AND oprright < 16384 AND pg_operator_is_visible(o.oid)
           AND NOT EXISTS (SELECT FROM pg_depend
                           WHERE (classid, objid, deptype) = (CAST('pg_operator' AS regclass), o.oid, 'e'))"
    );
    conn.all(signs, Row::take).await
}
