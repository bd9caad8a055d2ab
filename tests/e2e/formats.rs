//! What a release has stored opens in every later one. `tests/formats` has a database of each format,
//! and the WIT of its release, on which the guest `mirror` is built.

use reqwest::Method;
use serde_json::json;

use crate::{
    mirror::{self, Mirror},
    rig::{self, Simulation, at, event},
    support::{Database, Host, Peer, guests, host::assert_contains},
};

crate::tests! {
    Sqlite | Postgres:
        the_first_format_opens_whole,
        pending_work_keeps_its_idempotency_key,
        orphans_go_on_record;
    All:
        a_newer_format_is_refused,
        a_component_of_the_first_release_runs;
    Sqlite:
        released_files_never_change;
}

/// Each file of a release, after the start of its SHA-256.
const RELEASED: [(&str, &str); 12] = [
    ("20e92ef8208a5863", "host/migrations/postgres/0001_initial.sql"),
    ("d2f88eda9835dd8a", "host/migrations/sqlite/0001_initial.sql"),
    ("dac90cccb265e4ad", "tests/formats/1.postgres.sql"),
    ("35444cec49b33584", "tests/formats/1.sqlite.sql"),
    ("fd97459254dda947", "tests/formats/1.wit/data.wit"),
    ("eb4bf63323aecd76", "tests/formats/1.wit/manifest.wit"),
    ("c6b75b49abbd3a95", "tests/formats/1.wit/outbox.wit"),
    ("4e931e32b32839cd", "tests/formats/1.wit/state.wit"),
    ("1633672df8a9cb51", "tests/formats/1.wit/tasks.wit"),
    ("e38317e76a9f6b06", "tests/formats/1.wit/time.wit"),
    ("e5191f3516d40d6e", "tests/formats/1.wit/types.wit"),
    ("d597e9feedc1d5e0", "tests/formats/1.wit/world.wit"),
];

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes.as_ref()))
}

async fn released_files_never_change(_: Database) {
    for (digest, file) in RELEASED {
        let bytes = std::fs::read(guests::root().join(file)).unwrap();
        assert!(sha256(bytes).starts_with(digest), "{file} has been released: put the change in a new migration");
    }
}

/// Loads the first format's dump, which is from midnight at the start of 2030, with the probe's variant `web`.
async fn restore_first_format(db: &Database) {
    rig::probe_tables(db).await;
    let file = guests::root().join(format!("tests/formats/1.{}.sql", db.kind));
    let dump = std::fs::read_to_string(file).unwrap();
    let setting = if db.is_postgres() { "SET LOCAL check_function_bodies = off;" } else { "" };
    db.try_transaction(&format!("{setting}{dump}")).await.unwrap();
    // No built component is kept in the repository.
    let probe = hex::encode(guests::probe_variant("web"));
    let bytes = if db.is_postgres() { format!("'\\x{probe}'") } else { format!("x'{probe}'") };
    db.run(&format!("UPDATE {} SET digest = '{}', component = {bytes}", db.own("version"), sha256(probe))).await;
}

async fn the_first_format_opens_whole(db: Database) {
    restore_first_format(&db).await;
    let host = Simulation::start(&db, at("00:20:00"), &[]).await;
    let [each, loose, batch] = ["each", "loose", "batch"].map(|name| host.trigger("probe", name));
    assert_eq!(host.get("/v1/tokens").await[1]["name"], "default-viewer");
    assert_eq!(host.get("/v1/audit?action=trigger.add").await[0]["subject"], "default/probe/daily");
    assert_eq!(each.outcomes().await, ["succeeded"]);
    assert_contains(&loose.tasks("dead").await[0]["error"], "go is shut");
    assert_eq!(batch.status().await["overrides"], json!({"paused": true}));

    rig::open_gate(&db, "go").await;
    loose.send(Method::POST, "/retries", "").await.expect(200);
    batch.pause(false).await;
    each.enqueue(event("k", json!([{"write-once": {"key": "claimed"}}, {"count": "n"}, {"web": "greet"}]))).await;
    host.go_to("00:45:00");
    rig::await_entries(
        &db,
        &["2", "bonjour", "cron 2030-01-01T00:40:00Z for 2030-01-01", "first", "retried", "second", "timer"],
    )
    .await;
    let record = rig::run_script(&each, json!([{"web": {"blab": "fail"}}])).await;
    assert_contains(&record["log"], "[secret token]");
}

async fn pending_work_keeps_its_idempotency_key(db: Database) {
    restore_first_format(&db).await;
    let peer = Peer::start().await;
    let fetch = event("", json!([{"web": {"fetch": {"method": "POST", "url": peer.url, "bytes": 0}}}]));
    let values = format!("'probe', 'web', {}, '{fetch}'", db.time(at("00:10:00")));
    db.run(&format!("INSERT INTO {} (plugin, trigger, at, payload) VALUES ({values})", db.own("event"))).await;
    let identity = format!("SELECT trigger_id, id, key, scheduled_at FROM {} ORDER BY id DESC LIMIT 1", db.own("task"));
    let first_formats_key = sha256(format!("[{}]", db.rows(&identity).await[0].replace('|', ",")));

    let host = Simulation::start(&db, at("00:00:00"), &[]).await;
    host.configure("probe", json!({ "url": peer.url })).await;
    host.go_to("00:10:00");
    assert_eq!(peer.await_seen(1).await[0].header("idempotency-key"), &first_formats_key[..32]);
}

/// The first release could accept a task for a trigger that was being removed.
async fn orphans_go_on_record(db: Database) {
    restore_first_format(&db).await;
    db.run(&format!("UPDATE {} SET trigger_id = 99 WHERE is_timer", db.own("task"))).await;
    let host = Simulation::start(&db, at("00:00:00"), &[]).await;
    let entries = host.get("/v1/audit?action=task.orphan").await;
    assert_eq!(entries.as_array().unwrap().len(), 1);
    assert_eq!(entries[0]["detail"]["payload"], json!({"steps": [{"write": "timer"}]}).to_string());
    assert_eq!(db.count(&format!("{} WHERE is_timer", db.own("task"))).await, 0);
}

async fn a_component_of_the_first_release_runs(db: Database) {
    let component = String::from_utf8_lossy(&guests::component("mirror")).into_owned();
    assert!(component.contains("tickhost:job/write@0.1.0") && !component.contains("tickhost:job/write@0.1.1"));
    db.run("CREATE TABLE t (id bigint PRIMARY KEY)").await;
    let host = Host::start(&db, &[]).await;
    let mirror = Mirror::install(&host, json!({"tables": [mirror::table("t", &["id"], &["id"])]})).await;
    mirror.ok(mirror::insert("t", [mirror::series("id", [mirror::int(7)])], &[])).await;
    assert_eq!(db.rows("SELECT id FROM t").await, ["7"]);
}

async fn a_newer_format_is_refused(db: Database) {
    Host::start(&db, &[]).await.kill().await;
    let migrations = db.own("migration");
    let columns = "description, success, checksum, execution_time";
    db.run(&format!(
        "INSERT INTO {migrations} (version, {columns}) SELECT 9999, {columns} FROM {migrations} WHERE version = 1"
    ))
    .await;
    let refusal = Host::refusal(&mut Host::command(&db.url, &[])).await;
    assert_contains(&refusal, "format 9999, which is newer than this release");
}
