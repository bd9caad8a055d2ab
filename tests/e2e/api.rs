//! Tokens, bad requests and the API's own description.

use std::{collections::BTreeSet, os::unix::fs::PermissionsExt};

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{self, await_ledger, write},
    support::{Api, Database, Host, guests, host::Reply},
};

crate::tests! {
    All: the_first_token_goes_to_a_private_file, a_stranger_is_not_told_the_databases_errors,
        bad_requests_are_refused_whole, events_come_in_three_shapes, overrides_lie_over_what_is_declared;
    Sqlite: every_response_is_described, the_openapi_document_matches_its_snapshot;
}

async fn the_first_token_goes_to_a_private_file(db: Database) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tickhost-admin-token");
    let mut command = Host::command(&db.url, &[]);
    let first = Host::spawn(command.env_remove("TICKHOST_ADMIN_TOKEN").current_dir(&folder)).await;
    let token = std::fs::read_to_string(&file).unwrap().trim().to_owned();
    assert!(first.printed.ends_with("/tickhost-admin-token") && !first.printed.contains(&token), "{}", first.printed);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(db.count(&format!("{} WHERE hash <> '{token}'", db.own("token"))).await, 1);
    first.kill().await;

    std::fs::remove_file(&file).unwrap();
    let second = Host::spawn(&mut command).await;
    assert!(second.printed.is_empty() && !file.exists(), "another token was made");
    assert_eq!(Api { token, ..second.clone() }.get("/v1/teams/default/plugins").await, json!([]));
}

async fn a_stranger_is_not_told_the_databases_errors(db: Database) {
    let host = rig::probe(&db, &[]).await;
    for (table, column) in [("token", "hash"), ("trigger", "overrides")] {
        db.run(&format!("ALTER TABLE {} RENAME COLUMN {column} TO hidden", db.own(table))).await;
    }
    let events = format!("{}/events", host.trigger("probe", "each").path);
    for request in [
        host.request(Method::GET, "/v1/teams").bearer_auth("guess"),
        host.request(Method::POST, &events).header("webhook-signature", "v1,guess"),
    ] {
        let reply = Reply::to(request).await;
        assert_eq!(reply.expect(503)["detail"], "the database does not answer: the host's log says why");
    }
}

/// OpenAPI requires it.
async fn every_response_is_described(db: Database) {
    let document = Host::start(&db, &[]).await.get("/openapi.json").await;
    let members = |object: &Value| object.as_object().unwrap().clone();
    let mut responses = 0;
    for (path, operations) in members(&document["paths"]) {
        for (method, operation) in members(&operations) {
            for (status, response) in members(&operation["responses"]) {
                assert!(response["description"].as_str() > Some(""), "{method} {path} {status}");
                responses += 1;
            }
        }
    }
    assert!(responses > 100);
}

/// A change to the API must show in `tests/openapi.json`. `TICKHOST_TEST_UPDATE=1` rewrites that file.
async fn the_openapi_document_matches_its_snapshot(db: Database) {
    let served = Host::start(&db, &[]).await.get("/openapi.json").await;
    let file = guests::root().join("tests/openapi.json");
    if std::env::var("TICKHOST_TEST_UPDATE").is_ok_and(|value| value == "1") {
        std::fs::write(&file, format!("{served:#}\n")).unwrap();
    }
    let snapshot: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let differences = differences("", Some(&snapshot), Some(&served));
    assert!(
        differences.is_empty(),
        "/openapi.json differs from tests/openapi.json, which TICKHOST_TEST_UPDATE=1 rewrites:\n{}",
        differences.join("\n")
    );
}

/// Describes each place at which two JSON values differ.
fn differences(path: &str, snapshot: Option<&Value>, served: Option<&Value>) -> Vec<String> {
    match (snapshot, served) {
        _ if snapshot == served => Vec::new(),
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
            let of_member = |name: &String| differences(&format!("{path}[{name:?}]"), old.get(name), new.get(name));
            names.into_iter().flat_map(of_member).collect()
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            let of_item = |index: usize| differences(&format!("{path}[{index}]"), old.get(index), new.get(index));
            (0..old.len().max(new.len())).flat_map(of_item).collect()
        }
        _ => {
            let show = |value: Option<&Value>| value.map_or("nothing".to_owned(), Value::to_string);
            vec![format!("{path}\n  snapshot: {}\n  served:   {}", show(snapshot), show(served))]
        }
    }
}

async fn bad_requests_are_refused_whole(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let before = host.plugin("probe").await;
    let good = write("k", "x").to_string();
    let huge = json!({"key": "k", "steps": "x".repeat(300_000)}).to_string();
    for (method, path, body, status, cause) in [
        (Method::POST, "each/events", format!("{good}\n{{\"key\": oops}}"), 400, "line 2 column"),
        (Method::POST, "each/events", format!("[{good},"), 400, "not JSON"),
        (Method::POST, "each/events", " \n".into(), 400, "empty"),
        (
            Method::POST,
            "each/events",
            format!("{good}\n\n{{}}"),
            422,
            "event 2 on line 3: the event has no string or number at `/key`",
        ),
        (Method::POST, "each/events", format!("[{good}, 7]"), 422, "must be a JSON object"),
        (Method::POST, "each/events", huge, 422, "262144 bytes"),
        (Method::POST, "each/events?at=tomorrow", good.clone(), 400, "not a time"),
        (Method::POST, "timer/events", good.clone(), 409, "of the kind `timer`, not a queue"),
        (Method::POST, "nothing/events", good.clone(), 404, "trigger `nothing`"),
        (Method::PUT, "timer/timers/k", r#"{"at": "2027-01-01T09:00:00"}"#.into(), 422, "with an offset"),
        (Method::PUT, "timer/timers/k", "{}".into(), 422, "missing field `at`"),
        (Method::PUT, "timer/timers/k", "{".into(), 400, "EOF"),
        (Method::PUT, "timer/timers/%00", "{}".into(), 400, "NUL"),
        (Method::PATCH, "each", r#"{"pause": true}"#.into(), 422, "unknown field `pause`"),
        (Method::PATCH, "each", r#"{"paused": true, "batch": 0}"#.into(), 422, "`batch` must be from 1"),
        (Method::PATCH, "each", r#"{"every": "1s"}"#.into(), 422, "does not apply to queue"),
        (Method::PATCH, "rate", r#"{"every": 60}"#.into(), 422, "every: `60` has no unit"),
        (Method::GET, "each/runs?limit=0", String::new(), 422, "`limit` must be"),
        (Method::POST, "each/tasks/1/retry", String::new(), 404, "no task 1"),
        (Method::POST, "each", String::new(), 405, "method"),
        (Method::GET, "each/nothing", String::new(), 404, "no such path"),
    ] {
        host.send(method, &format!("/v1/teams/default/plugins/probe/triggers/{path}"), body)
            .await
            .refused(status, cause);
    }
    host.trigger("probe", "each").send(Method::PATCH, "", vec![b' '; (1 << 20) + 1]).await.refused(413, "1 MiB");
    assert_eq!(host.plugin("probe").await, before);
    assert_eq!(db.count("ledger").await, 0);
}

async fn events_come_in_three_shapes(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let [a, b, c, d, e] = ["a", "b", "c", "d", "'); DROP TABLE ledger; --"].map(|entry| write("k", entry));
    for (body, count) in [
        (format!("{a:#}"), 1),
        (format!("{:#}", json!([b, c])), 2),
        (format!("\u{feff}{d}\r\n\r\n{e}\r\n"), 2),
        ("[]".into(), 0),
    ] {
        assert_eq!(
            host.trigger("probe", "each").send(Method::POST, "/events", body).await.expect(202),
            json!({ "accepted": count, "duplicates": 0 })
        );
    }
    await_ledger(&db, &["a", "b", "c", "d", "'); DROP TABLE ledger; --"]).await;
}

async fn overrides_lie_over_what_is_declared(db: Database) {
    let host = rig::shipped(&db, "hold-expiry").await;
    let expire = host.trigger("hold-expiry", "expire");
    expire.patch(json!({"batch": 7, "timeout": "PT90S"})).await;
    let status = expire.patch(json!({"batch": null, "paused": true})).await;
    assert_eq!(status["overrides"], json!({"paused": true, "timeout": "1m 30s"}));
    assert_eq!([&status["policy"]["batch"], &status["policy"]["attempts"]], [1000, 10]);
}
