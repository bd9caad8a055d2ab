//! `tickhost test`.

use serde_json::json;

use crate::{
    cli::attempt_in,
    support::{Api, Database, guests},
};

crate::tests! {
    All: the_shipped_plugins_pass_their_scenarios, the_rust_sdk_conforms;
    Sqlite: a_failure_shows_the_difference, mistakes_in_a_file_are_named, faults_find_a_request_that_cannot_be_repeated;
}

/// The flags for the test's database.
pub fn on(db: &Database) -> String {
    db.pick(
        "--faults".to_owned(),
        format!("--faults --database {}?dbname={}", db.url, db.name),
        format!("--faults --database {}/{}", db.server_url, db.name),
    )
}

async fn passes(db: &Database, package: &str, which: &str) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("plugin.wasm"), guests::component(package)).unwrap();
    std::os::unix::fs::symlink(guests::root().join("plugins"), folder.path().join("plugins")).unwrap();
    let output = attempt_in(folder.path(), &Api::new(""), &format!("test plugin.wasm {which} {}", on(db))).await;
    assert!(
        output.as_ref().is_ok_and(|output| output.starts_with("ok ")),
        "{package}: {}",
        output.unwrap_or_else(|error| error)
    );
}

async fn the_shipped_plugins_pass_their_scenarios(db: Database) {
    for plugin in ["auction-close", "call-app", "daily-settlement", "hold-expiry", "inventory-sync"] {
        passes(&db, plugin, &format!("--scenarios plugins/{plugin}/scenarios")).await;
    }
    assert!(db.try_rows("SELECT * FROM hold").await.is_err(), "the database that the URL names is left alone");
}

async fn the_rust_sdk_conforms(db: Database) {
    passes(&db, "conformance", "--conformance").await;
}

/// Plays one scenario on the probe.
async fn play(scenario: &str, flags: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let schema = include_str!("../guests/probe/schema.sql").replace("SERIAL_KEY", "INTEGER PRIMARY KEY");
    let scenario = format!("\u{feff}schema = ['schema.sql']\n{scenario}").replace('\n', "\r\n");
    for (name, bytes) in
        [("probe.wasm", guests::probe_variant("web")), ("schema.sql", schema.into()), ("it.toml", scenario.into())]
    {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    attempt_in(folder.path(), &Api::new(""), &format!("test probe.wasm --scenarios it.toml{flags}")).await
}

async fn a_failure_shows_the_difference(_: Database) {
    let scenario = "[[step]]
        name = 'two entries'
        send.each = [{ key = 'a', steps = [{ write = 'found' }] }, { key = 'b', steps = ['trap'] }]
        expect.rows.ledger = [{ entry = 'expected' }]";
    let output = play(scenario, "").await.unwrap_err();
    for part in [
        "FAILED  it.toml: step 1 (two entries): at 2030-01-01T00:00:00Z",
        "expect.rows.ledger (- expected, + found)\n  - {\"entry\":\"expected\"}\n  + {\"entry\":\"found\"}",
        "each retrying",
        "script.rs:",
        "1 of 1 scenarios have failed",
    ] {
        assert!(output.contains(part), "{part}: {output}");
    }
}

async fn mistakes_in_a_file_are_named(_: Database) {
    for (step, cause) in [
        ("expect.row.ledger = []", "unknown field `row`"),
        ("send.each = [{ key = 'k', steps = ['trap'] }]\nexpect.count.ledger = 0", "a task of `each` has failed"),
        ("send.loose = [{}]\nexpect.count.ledger = 0", "missing field `steps`"),
        ("downtime = '-1h'\nexpect.count.ledger = 0", "cannot be negative"),
        ("advance = '1h'", "it expects nothing"),
        ("advance = 5\nexpect.count.ledger = 0", "has no unit"),
        ("until = 2030-01-01T09:00:00\nexpect.count.ledger = 0", "not a time with an offset"),
        ("until = 2020-01-01T00:00:00Z\nexpect.count.ledger = 0", "already"),
        ("expect.rows.ledger = [{ entyr = 'x' }]", "no such column"),
        ("expect.runs.eahc = []", "trigger `eahc`"),
        (
            "settings.url = 'https://a.example'\nsend.web = [{ steps = [{ web = { repeat = 1 } }] }]\n\
             expect.count.ledger = 0",
            "no stub answers GET https://a.example/",
        ),
    ] {
        let output = play(&format!("[[step]]\n{step}"), "").await.unwrap_err();
        assert!(output.contains(cause), "{step}: {output}");
    }
}

async fn faults_find_a_request_that_cannot_be_repeated(_: Database) {
    let scenario = |step: serde_json::Value| {
        format!(
            "[[step]]
            settings.url = 'https://a.example'
            stub = [{{ url = 'https://a.example' }}]
            send.web = ['{}']
            expect.requests = [{{ method = 'POST' }}]",
            json!({"steps": [{ "web": step }]})
        )
    };
    let careless = scenario(json!("post-carelessly"));
    play(&careless, "").await.unwrap();
    assert!(play(&careless, " --faults").await.unwrap_err().contains("may be sent twice, and has no Idempotency-Key"));
    assert!(play(&scenario(json!("post-by-attempt")), " --faults").await.unwrap_err().contains("Idempotency-Key"));
    play(&scenario(json!({"fetch": {"method": "POST", "url": "https://a.example", "bytes": 1}})), " --faults")
        .await
        .unwrap();
}
