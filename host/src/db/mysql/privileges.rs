//! What the host's user may do.
//!
//! The catalogue does not show privileges that come from a role. So the server is asked to prepare a statement,
//! which checks them and runs nothing.

use itertools::Itertools;

use super::{ENGINE, error, migrations};
use crate::{
    db::{Conn, Error, OpenError, Result, Row, sql},
    domain::require,
};

const LACKS: &str = "the host's database user lacks privileges";

pub async fn is_denied(conn: &mut Conn, statement: &str) -> Result<bool> {
    match conn.probe(sql!("PREPARE probe FROM {statement}", statement)).await {
        Err(error) if error.is_transient() => Err(error),
        prepared => Ok(prepared.is_err_and(|error| error::is_denial(&error))),
    }
}

/// The host's user, as a `GRANT` names it.
pub async fn account(conn: &mut Conn) -> Result<String> {
    let account: String = conn.one(sql!("SELECT current_user()"), Row::take).await?;
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    Ok(format!("{}@{}", ENGINE.syntax.quote(user), ENGINE.syntax.quote(host)))
}

/// The clause that says whose privileges a new procedure has. On MariaDB those of a user leave out its role's.
pub async fn definer(conn: &mut Conn) -> Result<&'static str> {
    let role = sql!("SELECT CASE WHEN version() LIKE '%MariaDB%' THEN current_role() END");
    let Some(role) = conn.one(role, Row::take::<Option<String>>).await? else { return Ok("") };
    conn.script("SET ROLE NONE").await?;
    let needs_role = is_denied(conn, "DELETE FROM tickhost_task").await?;
    conn.script(&format!("SET ROLE {}", ENGINE.syntax.quote(&role))).await?;
    Ok(if needs_role { "DEFINER = CURRENT_ROLE" } else { "" })
}

/// Fails unless the user can create and use the host's tables, with the statements that let it.
pub async fn check_own_tables(conn: &mut Conn) -> Result<(), OpenError> {
    let mut barred = Vec::new();
    for table in migrations::tables() {
        let create = format!("CREATE TABLE {table} (id bigint PRIMARY KEY)");
        let write = format!("REPLACE INTO {table} SELECT * FROM {table}");
        if is_denied(conn, &create).await? || is_denied(conn, &write).await? {
            barred.push(table);
        }
    }
    let (database, account) = (database(conn).await?, account(conn).await?);
    require!(
        barred.is_empty(),
        "{LACKS}: {} {}",
        grant_for_procedures(&database, &account),
        barred.iter().map(|table| format!("GRANT ALL ON {database}.{table} TO {account};")).join(" ")
    );
    Ok(())
}

/// The error of a user that may not create procedures.
pub async fn for_procedures(conn: &mut Conn) -> Result<Error> {
    let grant = grant_for_procedures(&database(conn).await?, &account(conn).await?);
    Ok(Error::Other(format!("{LACKS}: {grant}")))
}

fn grant_for_procedures(database: &str, account: &str) -> String {
    format!("GRANT CREATE ROUTINE ON {database}.* TO {account};")
}

async fn database(conn: &mut Conn) -> Result<String> {
    let name: String = conn.one(sql!("SELECT database()"), Row::take).await?;
    Ok(ENGINE.syntax.quote(&name))
}
