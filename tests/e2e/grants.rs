//! A host whose PostgreSQL role may do little.

use serde_json::{Value, json};

use crate::{
    doctor,
    mirror::{self, Mirror, int, series, text, update_if},
    model,
    support::{Database, Host, database::as_user, eventually, guests, host::assert_contains},
};

crate::tests! {
    Postgres: the_documented_grants_are_enough, the_printed_grants_are_enough, also_for_columns_that_are_only_written;
}

/// A role that has only the host's schema.
pub struct Role {
    pub name: String,
    pub url: String,
}

impl Role {
    pub async fn create(db: &Database) -> Self {
        // Roles belong to the whole server, so each gets a name of its own.
        let name = format!("tickhost_test_{}", fastrand::u32(..));
        db.run(&format!("CREATE ROLE {name} LOGIN PASSWORD 'change-me'; CREATE SCHEMA tickhost AUTHORIZATION {name}"))
            .await;
        Self { url: as_user(&db.url, &name), name }
    }

    pub async fn remove(self, db: &Database, host: Host) {
        host.kill().await;
        db.run(&format!("DROP OWNED BY {0} CASCADE; DROP ROLE {0}", self.name)).await;
    }
}

/// Runs the statements that the refusal of an upload gives, and uploads again.
async fn install_as_told(db: &Database, host: &Host, manifest: Value) -> Mirror {
    let refusal = mirror::upload(host, manifest.clone()).await.expect(422);
    db.run(refusal["detail"].as_str().unwrap().split_once("lacks privileges: ").unwrap().1).await;
    Mirror::install(host, manifest).await
}

async fn the_printed_grants_are_enough(db: Database) {
    db.run(model::TABLE).await;
    let role = Role::create(&db).await;
    let host = Host::spawn(&mut Host::command(&role.url, model::FLAGS)).await;
    model::check(&install_as_told(&db, &host, model::manifest()).await, 100).await;
    role.remove(&db, host).await;
}

async fn also_for_columns_that_are_only_written(db: Database) {
    db.run(
        "CREATE SCHEMA types; CREATE TYPE types.mood AS ENUM ('sad', 'glad');
         CREATE TABLE t (id bigint PRIMARY KEY, version bigint, n bigint DEFAULT 0, mood types.mood)",
    )
    .await;
    let role = Role::create(&db).await;
    let host = Host::spawn(&mut Host::command(&role.url, &[])).await;
    let mut table = mirror::table("t", &["id"], &["id", "version", "n", "mood"]);
    table["columns"][2]["access"] = json!(["Update"]);
    table["columns"][3]["access"] = json!(["Insert", "Update"]);
    let mirror = install_as_told(&db, &host, json!({ "tables": [table] })).await;

    let key = || series("id", [int(1)]);
    for (version, mood) in [(1, "sad"), (2, "glad")] {
        let row = [key(), series("version", [int(version)]), series("mood", [text(mood)])];
        mirror.ok(json!({"Upsert": ["t", row, "version"]})).await;
    }
    mirror.ok(update_if("t", [key()], "n", json!({"Add": {"Value": int(5)}}))).await;
    assert_eq!(db.rows("SELECT * FROM t").await, ["1|2|5|glad"]);
    role.remove(&db, host).await;
}

async fn the_documented_grants_are_enough(db: Database) {
    db.add_schema("hold-expiry").await;
    let [role, app] = ["host", "app"].map(|name| format!("tickhost_test_{name}_{}", fastrand::u32(..)));
    let manual = std::fs::read_to_string(guests::root().join("docs/databases.md")).unwrap();
    let block = |start: &str| {
        let block =
            manual.split("```sql\n").find(|block| block.starts_with(start)).unwrap().split("```").next().unwrap();
        block.replace("tickhost_host", &role).replace("shop_app", &app)
    };
    let setup = block("CREATE ROLE");
    let [create_role, create_schema, grants] = setup.splitn(3, '\n').collect::<Vec<_>>()[..] else { panic!("{setup}") };
    let url = as_user(&db.url, &role);

    db.run(create_role).await;
    assert_contains(&Host::refusal(&mut Host::command(&url, &[])).await, "CREATE SCHEMA tickhost AUTHORIZATION");
    assert_eq!(doctor::finding(&doctor::examine(&url, &[]).await, "privileges")["level"], "fail");
    db.run(create_schema).await;
    let host = Host::spawn(&mut Host::command(&url, &[])).await;
    host.upload(guests::component("hold-expiry"))
        .await
        .refused(422, r#"GRANT SELECT ("id", "seat_id", "expires_at", "status") ON "public"."hold" TO "t"#);
    host.upload(guests::component("hold-expiry")).await.refused(422, r#"GRANT UPDATE ("status") ON "public"."seat""#);
    db.run(grants).await;
    host.install("hold-expiry").await;
    db.run("INSERT INTO seat VALUES (1, 'HELD'); INSERT INTO hold VALUES (1, 1, 'ACTIVE', now())").await;
    eventually(["AVAILABLE"], async || db.rows("SELECT status FROM seat").await).await;
    assert!(doctor::examine(&url, &[]).await.iter().all(|finding| finding["level"] == "ok"));

    // Rows that a policy hides would be taken for absent.
    db.run("ALTER TABLE seat ENABLE ROW LEVEL SECURITY").await;
    assert_contains(&host.plugin("hold-expiry").await["problem"], "row-level security may hide rows of `seat`");
    let accepting = Host::spawn(&mut Host::command(&url, &["--accept-row-security"])).await;
    assert!(accepting.plugin("hold-expiry").await["problem"].is_null());
    accepting.kill().await;

    // The application's role reaches the two views, and nothing else of the host's.
    mirror::upload(&host, json!({})).await.expect(201);
    db.run(&format!("CREATE ROLE {app}; {}", block("GRANT USAGE ON SCHEMA tickhost"))).await;
    db.run(&format!(
        r#"BEGIN; SET LOCAL ROLE {app};
           INSERT INTO tickhost.event (plugin, trigger, payload) VALUES ('mirror', 'calls', '{{"calls": []}}');
           COMMIT"#
    ))
    .await;
    eventually(["succeeded"], async || host.trigger("mirror", "calls").outcomes().await).await;
    assert_eq!(
        db.count(&format!(
            "pg_tables WHERE schemaname = 'tickhost'
             AND has_table_privilege('{app}', schemaname || '.' || tablename,
             'SELECT, INSERT, UPDATE, DELETE')"
        ))
        .await,
        0
    );

    host.kill().await;
    db.run(&format!("DROP OWNED BY {role}, {app} CASCADE; DROP ROLE {role}, {app}")).await;
}
