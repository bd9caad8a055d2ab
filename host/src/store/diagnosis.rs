//! What `tickhost doctor` asks the database about itself.

use super::db::{Conn, Dialect, Result, Row, sql};

/// Something that keeps PostgreSQL from clearing away dead rows.
pub struct Holdback {
    pub what: String,
    pub seconds: Option<i64>,
}

pub async fn server(conn: &mut Conn) -> Result<String> {
    let describe = match conn.dialect() {
        Dialect::Postgres => sql!(
            "SELECT format('PostgreSQL %s, as role %s, %s TLS', current_setting('server_version'), current_user,
                           CASE WHEN (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()) THEN 'with' ELSE 'without' END)"
        ),
        Dialect::Sqlite => sql!("SELECT 'SQLite ' || sqlite_version()"),
    };
    conn.one(describe, Row::take).await
}

/// For PostgreSQL: whether the role is a superuser, and the statement that it needs before a host
/// can keep its tables, if any.
pub async fn role(conn: &mut Conn) -> Result<(bool, Option<String>)> {
    let role = sql!(
        "SELECT rolsuper, CASE
             WHEN n.oid IS NULL AND NOT has_database_privilege(current_database(), 'CREATE') THEN format('CREATE SCHEMA tickhost AUTHORIZATION %I', rolname)
             WHEN NOT (has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE')) THEN format('ALTER SCHEMA tickhost OWNER TO %I', rolname)
         END
         FROM pg_roles LEFT JOIN pg_namespace n ON nspname = 'tickhost' WHERE rolname = current_user"
    );
    conn.one(role, |row| Ok((row.take()?, row.take()?))).await
}

/// For PostgreSQL: transactions older than `seconds`, and those that a role without `pg_monitor`
/// sees to be far behind, though it cannot see when they began.
pub async fn holdbacks(conn: &mut Conn, seconds: i64) -> Result<Vec<Holdback>> {
    let holdbacks = sql!(
        "SELECT format('the transaction of process %s (role %s)', pid, usename), CAST(extract(epoch FROM now() - xact_start) AS int8)
         FROM pg_stat_activity
         WHERE datname = current_database() AND pid <> pg_backend_pid() AND coalesce(backend_xmin, backend_xid) IS NOT NULL
           AND coalesce(xact_start < now() - {seconds} * interval '1 s', greatest(age(backend_xmin), age(backend_xid)) > 10000)
         UNION ALL
         SELECT format('the prepared transaction %L', gid), CAST(extract(epoch FROM now() - prepared) AS int8)
         FROM pg_prepared_xacts WHERE database = current_database() AND prepared < now() - {seconds} * interval '1 s'
         UNION ALL
         SELECT format('the replication slot %s', slot_name), NULL FROM pg_replication_slots WHERE age(xmin) > 10000",
        seconds,
    );
    conn.all(holdbacks, |row| Ok(Holdback { what: row.take()?, seconds: row.take()? })).await
}
