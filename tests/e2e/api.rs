//! Tokens, bad requests and the API's own description.

use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{self, await_ledger, write},
    support::{Api, Database, Host},
};

crate::tests! {
    Both: the_first_start_prints_a_token, bad_requests_are_refused_whole, events_come_in_three_shapes,
        overrides_lie_over_what_is_declared;
}

async fn the_first_start_prints_a_token(db: Database) {
    let start = async || Host::spawn(Host::command(&db.url, &[]).env_remove("TICKHOST_ADMIN_TOKEN")).await;
    let first = start().await;
    let token = first.token.clone();
    first.kill().await;
    assert_eq!(db.count(&format!("{} WHERE hash <> '{token}'", db.own("token"))).await, 1);

    let second = start().await;
    assert_ne!(second.token, token, "the token was printed again");
    assert_eq!(Api { token, ..second.clone() }.get("/v1/teams/default/plugins").await, json!([]));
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
