//! PostgreSQL's catalogue.

use async_trait::async_trait;
use chrono::NaiveDate;
use sea_query::Expr;

use super::{ENGINE, codec::PostgresCodec};
use crate::{
    db::{
        Catalogue, Codec, Conn, List, Result, Row, Statement, catalogue,
        catalogue::{LiveColumn, LiveFunction, LiveTable, Name},
        sql,
    },
    domain::{
        Invalid,
        data::{time_format::TimeFormat, value::Kind},
        plugin::manifest::Access,
        require,
        time::{Timestamp, zone::Zone},
    },
};

pub struct PostgresCatalogue;

#[async_trait]
impl Catalogue for PostgresCatalogue {
    async fn table(&self, conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
        table(conn, name).await
    }

    async fn functions(&self, conn: &mut Conn, name: &str) -> Result<Option<Vec<LiveFunction>>> {
        functions(conn, name).await.map(Some)
    }

    fn system_prefixes(&self) -> &'static [&'static str] {
        &["pg_catalog.", "information_schema."]
    }

    fn fingerprint(&self, tables: &[Name], functions: &[Name]) -> Expr {
        fingerprint(tables, functions)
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

    fn codec(&self, column: LiveColumn, format: Option<TimeFormat>, _: &[String]) -> Box<dyn Codec> {
        Box::new(PostgresCodec { column, format })
    }
}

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

async fn table(conn: &mut Conn, name: &str) -> Result<Option<LiveTable>> {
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
            reachable: row.take()?,
            may_delete: row.take()?,
            fills_rows: row.take()?,
            hides_rows: row.take()?,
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
         ORDER BY indexrelid, k.place",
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
        columns: columns(conn, attributes, oid).await?,
        indexes: catalogue::indexes(conn, indexes).await?,
        ..table
    }))
}

/// The application's functions that have this name.
async fn functions(conn: &mut Conn, name: &str) -> Result<Vec<LiveFunction>> {
    let (name, in_schema) = locate(name);
    let find = sql!(
        "SELECT CAST(p.oid AS int8), CAST(n.nspname AS text), t.typtype = 'c' OR t.typname = 'record',
                has_function_privilege(p.oid, 'EXECUTE') AND has_schema_privilege(n.oid, 'USAGE')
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
    let found = conn.all(find, |row| Ok((row.take()?, row.take()?, row.take()?, row.take()?))).await?;

    let mut functions = Vec::new();
    for (oid, schema, returns_rows, may_execute) in found {
        let mut arguments = columns(conn, types, oid).await?;
        let Some(result) = arguments.pop() else { continue };
        let name = Name { schema, name: name.to_owned() };
        functions.push(LiveFunction { name, arguments, result, returns_rows, may_execute });
    }
    Ok(functions)
}

/// Reads the columns that a query on `oid` lists, and follows each domain down to its base type.
async fn columns(conn: &mut Conn, source: &'static str, oid: i64) -> Result<Vec<LiveColumn>> {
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
        source = Expr::cust_with_values(source, [oid]),
    );
    conn.all(columns, column).await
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

/// A hash of all that the catalogue says about these tables and functions, and of the formats of time columns.
///
/// Only types numbered from 16384 are the application's own, and so may be enums.
fn fingerprint(tables: &[Name], functions: &[Name]) -> Expr {
    let names = |names: &[Name]| ENGINE.syntax.rows([("name", List::of(names.iter().map(Name::quoted)))]).into();
    Expr::cust_with_exprs(
        "md5(concat(
            (SELECT string_agg(concat_ws(' ',
                 has_table_privilege(oid, 'DELETE'),
                 row_security_active(oid),
                 ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = oid AND indisvalid ORDER BY 1),
                 ARRAY(SELECT g.oid FROM pg_trigger g WHERE tgrelid = relation.oid ORDER BY 1),
                 (SELECT string_agg(concat_ws(' ',
                      attname, atttypid, atttypmod, attnotnull, atthasdef,
                      has_column_privilege(oid, attnum, 'SELECT'),
                      has_column_privilege(oid, attnum, 'INSERT'),
                      has_column_privilege(oid, attnum, 'UPDATE'),
                      CASE WHEN atttypid >= 16384 THEN (
                          SELECT string_agg(enumlabel, ' ' ORDER BY enumsortorder)
                          FROM pg_enum WHERE enumtypid = atttypid)
                      END), ',' ORDER BY attnum)
                  FROM pg_attribute WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped)), ';')
             FROM $1 AS t, to_regclass(t.name) AS relation (oid)),
            (SELECT string_agg(concat_ws(' ', oid, has_function_privilege(oid, 'EXECUTE')), ';')
             FROM $2 AS f, to_regproc(f.name) AS oid),
            (SELECT string_agg(concat_ws(' ', table_name, column_name, format), ';' ORDER BY table_name, column_name)
             FROM tickhost.time_column)))",
        [names(tables), names(functions)],
    )
}
