//! The host's tables on PostgreSQL, which have a schema of their own.

use async_trait::async_trait;

use crate::{
    db::{
        Conn, OpenError, Result, Row, Statement,
        migration::{FORMAT, Migrations},
        sql,
    },
    domain::{Invalid, invalid, require},
};

/// The advisory lock of a host that is migrating: "tickhost" in ASCII.
const LOCK: i64 = 0x7469_636b_686f_7374;
const DROP_EMPTY: &str = include_str!("../../../migrations/postgres/drop_empty.sql");

pub struct PostgresMigrations;

#[async_trait]
impl Migrations for PostgresMigrations {
    fn scripts(&self) -> [&'static str; FORMAT] {
        [
            include_str!("../../../migrations/postgres/0001_initial.sql"),
            include_str!("../../../migrations/postgres/0002_safe_intake.sql"),
        ]
    }

    async fn lock(&self, tx: &mut Conn) -> Result<()> {
        tx.script(&format!("SELECT pg_advisory_xact_lock({LOCK})")).await
    }

    fn list_tables(&self) -> Statement {
        sql!("SELECT CAST(tablename AS text) FROM pg_tables WHERE schemaname = 'tickhost'")
    }

    /// A publication may send a subscriber the rows of tables which it does not have.
    async fn replication_hazard(&self, conn: &mut Conn) -> Result<Option<Invalid>> {
        let find = sql!(
            "SELECT CAST(pubname AS text) FROM pg_publication WHERE puballtables
             UNION ALL
             SELECT CAST(pubname AS text) FROM pg_publication_tables WHERE schemaname = 'tickhost'
             UNION ALL
             SELECT split_part((pg_identify_object(classid, objid, objsubid)).identity, ' in publication ', 2)
             FROM pg_depend
             WHERE classid = to_regclass('pg_publication_namespace') AND refobjid = to_regnamespace('tickhost')
             LIMIT 1"
        );
        let Some(name) = conn.optional(find, Row::take::<String>).await? else { return Ok(None) };
        Ok(Some(invalid!(
            "the publication {name} would publish the host's new tables, and a subscriber that lacks them halts: \
             have it publish only the application's tables, or start with --accept-publication and give each \
             subscriber the host's tables"
        )))
    }

    async fn drop_all(&self, tx: &mut Conn, tables: Vec<String>) -> Result<String> {
        let grants = sql!(
            "SELECT format('GRANT %s ON tickhost.%I TO %s;', privilege_type, relname,
                           CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END)
             FROM pg_class, aclexplode(relacl)
             WHERE relnamespace = to_regnamespace('tickhost') AND relname IN ('event', 'timer') AND grantee <> relowner"
        );
        let grants = tx.all(grants, Row::take::<String>).await?.concat();
        tx.script(&format!("{DROP_EMPTY} DROP TABLE {}", tables.join(", "))).await?;
        Ok(grants)
    }

    /// `CREATE SCHEMA IF NOT EXISTS` needs the right to create schemas even if this one is there.
    async fn prepare(&self, tx: &mut Conn) -> Result<(&'static str, &'static str), OpenError> {
        let ask = sql!(
            "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'tickhost'),
                    has_database_privilege(current_database(), 'CREATE')"
        );
        let read = |row: &mut Row| Ok((row.take::<bool>()?, row.take::<bool>()?));
        let (exists, may_create) = tx.one(ask, read).await?;
        if !exists {
            require!(
                may_create,
                "the role may not create the schema `tickhost`: \
                 have an admin run CREATE SCHEMA tickhost AUTHORIZATION the role"
            );
            tx.script("CREATE SCHEMA tickhost").await?;
        }
        Ok(("timestamptz", "bytea"))
    }
}
