//! Dry runs show everything, and change nothing.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    cli::shows,
    mirror::{self, Mirror, insert, int, series, table},
    rig::{self, event, in_seconds},
    support::{
        Database, Host, guests,
        host::{Trigger, assert_contains},
    },
};

crate::tests! {
    All:
        it_shows_rows_and_tasks_and_leaves_them,
        a_version_that_is_not_active_can_be_tried,
        nothing_is_sent_unless_asked,

        a_checkpoint_ends_it,
        each_row_shows_once_with_what_it_was_given;
    Sqlite | Postgres: deferred_constraints_are_checked;
}

async fn dry_run(trigger: &Trigger, asked: Value) -> Value {
    trigger.send(Method::POST, "/dry-runs", asked.to_string()).await.expect(200)
}

fn script(steps: Value) -> Value {
    json!({"tasks": [{"payload": event("k", steps)}]})
}

async fn assert_no_trace(db: &Database) {
    for table in ["task", "lease", "run", "idempotency", "state"] {
        assert_eq!(db.count(&db.own(table)).await, 0, "{table}");
    }
}

async fn it_shows_rows_and_tasks_and_leaves_them(db: Database) {
    let host = rig::shipped(&db, "auction-close").await;
    db.run(&format!("INSERT INTO auction (id, end_at) VALUES (1, {})", db.time(in_seconds(3600)))).await;
    let close = host.trigger("auction-close", "close");
    close.send(Method::POST, "/dry-runs", "{}").await.refused(409, "nothing is due");

    let report = dry_run(&close, json!({"at": in_seconds(7200)})).await;
    let before = &report["rows"][0]["before"];
    let after = &report["rows"][0]["after"];
    assert_eq!(
        [&report["run"]["outcome"], &before["status"], &after["status"]],
        ["succeeded", "ONGOING", "RESULT_PENDING"]
    );
    assert!(before.get("winner_id").is_none(), "it may be written, but not read");
    assert_eq!(after["version"], "(written)");
    assert_eq!([&report["tasks"][0]["trigger"], &report["tasks"][0]["payload"]], ["settle", r#"{"auction_id":1}"#]);

    let line = format!("trigger dry-run auction-close close-at --key 1 --at {:?}", in_seconds(7200));
    shows(&host, &line, "", r#"status="RESULT_PENDING" version="(written)" task settle 1"#).await;
    assert_eq!(db.rows("SELECT status, version FROM auction").await, ["ONGOING|0"]);
    assert_no_trace(&db).await;
}

async fn a_version_that_is_not_active_can_be_tried(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let developer = host.member("developer").await;
    let stage = async |variant| {
        let reply = developer.send(Method::POST, "/v1/teams/default/versions", guests::probe_variant(variant)).await;
        reply.expect(200)["version"].clone()
    };
    let unique = developer.trigger("probe", "unique");
    let asked = |version: Value| json!({"version": version, "tasks": [{"payload": {"key": "k", "id": 7}}]});

    let report = dry_run(&unique, asked(stage("web").await)).await;
    assert_eq!(report["rows"], json!([{"table": "ledger", "before": null, "after": {"entry": "k 000007"}}]));
    unique.send(Method::POST, "/dry-runs", asked(Value::Null).to_string()).await.refused(404, "no trigger `unique`");
    unique
        .send(Method::POST, "/dry-runs", asked(stage("wants more").await).to_string())
        .await
        .refused(403, "tickhost team grant default --");
    let status = host.plugin("probe").await;
    assert_eq!(
        (&status["active"]["version"], &status["waiting"], db.count("ledger").await),
        (&json!(1), &Value::Null, 0)
    );
}

async fn nothing_is_sent_unless_asked(db: Database) {
    let (host, peer) = rig::web(&db).await;
    let web = host.trigger("probe", "web");
    let asked = script(json!([
        {"web": {"repeat": 1}},
        {"web": {"post": {"body": "hello"}}},
        {"write-once": {"key": "k"}},
        {"count": "n"},
    ]));
    assert_contains(&dry_run(&web, asked.clone()).await["run"]["failures"][0]["message"], "a dry run sends no request");
    assert_eq!(peer.seen().len(), 0);

    let report = dry_run(&web, mirror::merged(asked, json!({"http": true}))).await;
    assert_eq!(report["messages"], json!([{"outbox": "out", "method": "POST", "url": "{url}", "body": "hello"}]));
    assert_eq!(peer.bodies(), [""]);

    let fetch = json!({"web": {"fetch": {"method": "POST", "url": peer.url, "bytes": 0}}});
    let report =
        dry_run(&web, mirror::merged(script(json!([fetch, {"write": rig::SECRET}])), json!({"http": true}))).await;
    assert!(peer.seen()[1].header("idempotency-key").starts_with("dry-run-"));
    assert_eq!(report["rows"][0]["after"]["entry"], "[secret token]");
    assert_no_trace(&db).await;
}

async fn deferred_constraints_are_checked(db: Database) {
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, parent bigint REFERENCES t DEFERRABLE INITIALLY DEFERRED)").await;
    let host = Host::start(&db, &[]).await;
    Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id", "parent"])]})).await;
    for (parent, outcome) in [(1, "succeeded"), (2, "dead")] {
        let call = insert("t", [series("id", [int(1)]), series("parent", [int(parent)])], &[]);
        let asked = json!({"tasks": [{"payload": {"calls": [call]}}]});
        let report = dry_run(&host.trigger("mirror", "calls"), asked).await;
        assert_eq!(report["run"]["outcome"], outcome);
        assert_eq!(report["run"]["reason"].to_string().to_lowercase().contains("foreign key"), parent == 2);
    }
}

async fn a_checkpoint_ends_it(db: Database) {
    let host = rig::probe(&db, &[]).await;
    db.fill("account (id)", 5, "i").await;
    let report = dry_run(&host.trigger("probe", "each"), script(json!([{"purge": {"page": 2, "pause_ms": 0}}]))).await;
    assert_contains(&report["run"]["reason"], "first checkpoint");
    assert_eq!(
        report["rows"][1],
        json!({"table": "account", "before": {"id": 2, "balance": 0, "status": "OPEN"}, "after": null})
    );
    assert_eq!((report["rows"].as_array().unwrap().len(), db.count("account").await), (3, 5));
    assert_no_trace(&db).await;
}

async fn each_row_shows_once_with_what_it_was_given(db: Database) {
    let host = rig::shipped(&db, "inventory-sync").await;
    let update = |stock: u8| {
        let at = format!("2030-01-01T00:00:0{stock}Z");
        json!({
            "payload": {
                "property_id": 1,
                "room_id": 1,
                "stay_date": "2030-03-01",
                "price": 7,
                "stock": stock,
                "updated_at": at,
            },
        })
    };
    let report = dry_run(&host.trigger("inventory-sync", "updates"), json!({"tasks": [update(1), update(2)]})).await;
    let [row] = &report["rows"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&row["before"], &row["after"]["stock"], &row["after"]["price"]], [&Value::Null, &json!(2), &json!(7)]);
}
