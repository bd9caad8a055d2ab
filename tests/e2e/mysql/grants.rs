//! A host whose user may do little.

use serde_json::{Value, json};
use sqlx::{Connection, MySqlConnection};

use crate::{
    doctor::{examine, finding},
    mirror::{self, Mirror},
    model,
    rig::{self, await_ledger, enqueue, write},
    support::{Database, Host, Kind, database::as_user, eventually, guests, host::assert_contains},
};

crate::tests! {
    MySql:
        the_printed_grants_are_enough,
        column_grants_serve_a_deadline,
        privileges_may_come_from_a_role,
        the_application_needs_only_to_execute;
}

/// Runs the statements that a refusal gives.
async fn grant_as_told(db: &Database, refusal: &Value) {
    let refusal = refusal.as_str().unwrap();
    db.run(refusal[refusal.find("GRANT ").unwrap_or_else(|| panic!("{refusal}"))..].trim()).await;
}

/// Starts a host whose user has at first no privilege, and then each that it asks for.
async fn start_from_nothing(db: &Database, flags: &[&str]) -> Host {
    db.run(&format!("REVOKE ALL ON {0}.* FROM {0}", db.name)).await;
    grant_as_told(db, &Host::refusal(&mut Host::command(&db.url, &[])).await).await;
    assert_eq!(finding(&examine(&db.url, &[]).await, "privileges")["level"], "fail");
    grant_as_told(db, &Host::refusal(&mut Host::command(&db.url, &[])).await).await;
    Host::start(db, flags).await
}

async fn the_printed_grants_are_enough(db: Database) {
    db.run(model::TABLE).await;
    let host = start_from_nothing(&db, model::FLAGS).await;
    grant_as_told(&db, &mirror::upload(&host, model::manifest()).await.expect(422)["detail"]).await;
    model::check(&Mirror::install(&host, model::manifest()).await, 100).await;

    // This one adds to columns that it does not read.
    db.add_schema("auction-close").await;
    grant_as_told(&db, &host.upload(guests::component("auction-close")).await.expect(422)["detail"]).await;
    host.install("auction-close").await;
}

async fn column_grants_serve_a_deadline(db: Database) {
    db.add_schema("hold-expiry").await;
    db.run("ALTER TABLE hold ADD card text").await;
    let host = start_from_nothing(&db, &[]).await;
    grant_as_told(&db, &host.upload(guests::component("hold-expiry")).await.expect(422)["detail"]).await;
    host.install("hold-expiry").await;
    db.run("INSERT INTO seat VALUES (1, 'HELD'); INSERT INTO hold VALUES (1, 1, 'ACTIVE', now(), 'hush')").await;
    eventually(["AVAILABLE"], async || db.rows("SELECT status FROM seat").await).await;

    let findings = examine(&db.url, &[]).await;
    assert!(["privileges", "plugins", "indexes"].iter().all(|check| finding(&findings, check)["level"] == "ok"));
    let grants = db.rows(&format!("SHOW GRANTS FOR {}", db.name)).await.concat();
    assert!(!grants.contains("card") && !grants.contains("SELECT ON"), "{grants}");

    db.run(&format!("REVOKE SELECT (seat_id) ON hold FROM {}", db.name)).await;
    assert_contains(&host.plugin("hold-expiry").await["problem"], "GRANT SELECT (`seat_id`) ON `hold`");
}

async fn privileges_may_come_from_a_role(db: Database) {
    let (user, role) = (&db.name, db.name.replace("test", "role"));
    let default_role = if db.kind == Kind::MariaDb { "FOR" } else { "TO" };
    db.run(&format!(
        "CREATE ROLE {role}; GRANT ALL ON {user}.* TO {role}; REVOKE ALL ON {user}.* FROM {user};
         GRANT {role} TO {user}; SET DEFAULT ROLE {role} {default_role} {user}"
    ))
    .await;
    let host = rig::probe(&db, &[]).await;
    db.run(&enqueue(&db, "each", &write("k", "ran"))).await;
    await_ledger(&db, &["ran"]).await;
    host.kill().await;
    db.run(&format!("DROP ROLE {role}")).await;
}

async fn the_application_needs_only_to_execute(db: Database) {
    let _host = rig::probe(&db, &[]).await;
    let user = db.name.replace("test", "app");
    let manual = std::fs::read_to_string(guests::root().join("docs/mysql.md")).unwrap();
    let grants = manual.split("```sql\n").find(|block| block.starts_with("GRANT EXECUTE")).unwrap();
    let grants = grants.split("```").next().unwrap().replace("shop_app", &user).replace("shop.", "");
    db.run(&format!("CREATE USER {user} IDENTIFIED BY 'change-me'; {}", grants.trim())).await;

    let mut application = MySqlConnection::connect(&as_user(&db.url, &user)).await.unwrap();
    let calls = [
        enqueue(&db, "each", &write("k", "event")),
        rig::set_timer(&db, "k", "2020-01-01T00:00:00Z", json!([{"write": "timer"}])),
        "CALL tickhost_cancel_timer(NULL, 'probe', 'timer', 'other')".into(),
    ];
    sqlx::raw_sql(sqlx::AssertSqlSafe(calls.concat())).execute(&mut application).await.unwrap();
    sqlx::raw_sql("SELECT * FROM tickhost_task").execute(&mut application).await.unwrap_err();
    rig::await_entries(&db, &["event", "timer"]).await;
    db.run(&format!("DROP USER {user}")).await;
}
