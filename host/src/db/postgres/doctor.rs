//! What `tickhost doctor` checks on PostgreSQL.

use crate::{
    db::{
        Conn, Result, Row,
        doctor::{Findings, Level},
        sql,
    },
    domain::time::Period,
};

pub async fn describe(conn: &mut Conn) -> Result<String> {
    let describe = sql!(
        "SELECT format('PostgreSQL %s, as role %s, %s TLS', current_setting('server_version'), current_user,
                CASE WHEN (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()) THEN 'with' ELSE 'without' END)"
    );
    conn.one(describe, Row::take).await
}

/// Checks that the role can keep the host's tables, and is no superuser.
pub async fn check_role(conn: &mut Conn, findings: &mut Findings) -> Result<()> {
    let role = sql!(
        "SELECT rolsuper, CASE
             WHEN n.oid IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
                 THEN format('CREATE SCHEMA tickhost AUTHORIZATION %I', rolname)
             WHEN NOT (has_schema_privilege(n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'USAGE'))
                 THEN format('ALTER SCHEMA tickhost OWNER TO %I', rolname)
         END
         FROM pg_roles LEFT JOIN pg_namespace n ON nspname = 'tickhost' WHERE rolname = current_user"
    );
    let read = |row: &mut Row| Ok((row.take::<bool>()?, row.take::<Option<String>>()?));
    let (level, message) = match conn.one(role, read).await? {
        (_, Some(remedy)) => (Level::Fail, format!("the role cannot keep the host's tables: {remedy}")),
        (true, None) => (Level::Warn, "the role is a superuser, which the host does not need".into()),
        (false, None) => (Level::Ok, "the role can keep the host's tables".into()),
    };
    findings.note("privileges", level, message);
    Ok(())
}

pub fn check_pooler(is_pooled: bool, findings: &mut Findings) {
    if is_pooled {
        let message = "one in transaction mode: the host prepares no statements, and polls each second";
        findings.note("pooler", Level::Warn, message);
    }
    findings.otherwise("pooler", "none, or one in session mode");
}

/// Reports what keeps dead rows from being cleared: transactions older than `old`, and those that a role without
/// `pg_monitor` sees to be far behind, though it cannot see when they began.
pub async fn check_vacuum(conn: &mut Conn, old: Period, findings: &mut Findings) -> Result<()> {
    let obstacles = sql!(
        "SELECT format('the transaction of process %s (role %s)', pid, usename),
                CAST(extract(epoch FROM now() - xact_start) AS int8)
         FROM pg_stat_activity
         WHERE datname = current_database() AND pid <> pg_backend_pid()
           AND coalesce(backend_xmin, backend_xid) IS NOT NULL
           AND coalesce(xact_start < now() - {seconds} * interval '1 s',
                        greatest(age(backend_xmin), age(backend_xid)) > 10000)
         UNION ALL
         SELECT format('the prepared transaction %L', gid), CAST(extract(epoch FROM now() - prepared) AS int8)
         FROM pg_prepared_xacts
         WHERE database = current_database() AND prepared < now() - {seconds} * interval '1 s'
         UNION ALL
         SELECT format('the replication slot %s', slot_name), NULL
         FROM pg_replication_slots
         WHERE age(xmin) > 10000",
        seconds = old.delta().num_seconds(),
    );
    let read = |row: &mut Row| Ok((row.take::<String>()?, row.take::<Option<i64>>()?));
    for (what, seconds) in conn.all(obstacles, read).await? {
        let age = seconds.map_or("is far behind".into(), |seconds| format!("is {} old", Period::seconds(seconds)));
        findings.note("vacuum", Level::Warn, format!("{what} {age}, and keeps dead rows from being cleared"));
    }
    findings.otherwise("vacuum", "no old transaction holds it back");
    Ok(())
}
