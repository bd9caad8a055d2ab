//! Requests that guests make.

use axum::http::StatusCode;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{self, await_entries, event, run_script},
    support::{
        Database, Host, Peer, guests,
        host::{Trigger, assert_contains},
        peer::{Tripwire, answer},
    },
};

crate::tests! {
    All:
        a_neighbours_failure_repeats_no_request,
        no_request_is_made_under_locks,
        origins_are_granted_like_tables;
    Sqlite:
        a_request_arrives_as_it_was_made,
        what_is_not_granted_is_never_connected_to,
        redirects_keep_the_method_and_drop_credentials,
        time_size_and_number_are_capped;
}

fn fetch(method: &str, url: &str, bytes: usize) -> Value {
    json!({"web": {"fetch": {"method": method, "url": url, "bytes": bytes}}})
}

async fn start(db: &Database) -> (Host, Peer, Trigger) {
    let (host, peer) = rig::web(db).await;
    let web = host.trigger("probe", "web");
    web.patch(json!({"attempts": 1})).await;
    (host, peer, web)
}

async fn refusal(web: &Trigger, step: Value) -> Value {
    run_script(web, json!([step])).await["failures"][0]["message"].clone()
}

async fn a_request_arrives_as_it_was_made(db: Database) {
    let (_host, peer, web) = start(&db).await;
    peer.behave(|_| answer("y".repeat(300_000)));
    let steps = json!([fetch("PUT", &format!("{}/a/b?c=d", peer.url), 200_000), fetch("GET", &peer.url, 0)]);
    let run = run_script(&web, steps).await;
    assert_eq!(run["log"], "info: 200 300000\n".repeat(2), "{run}");
    let [put, get] = &peer.seen()[..] else { panic!() };
    assert_eq!((put.method.as_str(), put.path.as_str(), put.body.len()), ("PUT", "/a/b?c=d&q=a%26b+c", 200_000));
    assert_eq!((get.path.as_str(), get.header("x-key")), ("/?q=a%26b+c", "private"));
}

async fn a_neighbours_failure_repeats_no_request(db: Database) {
    let (host, peer) = rig::web(&db).await;
    let web = host.trigger("probe", "web");
    web.send(Method::PATCH, "", r#"{"batch": 10}"#).await.refused(422, "calls HTTP");
    web.patch(json!({"attempts": 3, "backoff": "10ms"})).await;
    let task = |name: &str, last: Value| {
        event("", json!([fetch("POST", &format!("{}/{name}", peer.url), 0), {"write": name}, last]))
    };
    let events = json!([task("a", json!("checkpoint")), task("b", json!("trap")), task("c", json!({"write": "c"}))]);
    web.enqueue(events).await;
    web.await_tasks("dead", 1).await;
    await_entries(&db, &["a", "c", "c"]).await;

    let keys_of = |path: &str| {
        let requests = peer.seen().into_iter().filter(|seen| seen.path.starts_with(path));
        Vec::from_iter(requests.map(|seen| seen.header("idempotency-key").to_owned()))
    };
    let [a, b, c] = ["/a", "/b", "/c"].map(keys_of);
    assert_eq!((a.len(), c.len(), &b), (1, 1, &vec![b[0].clone(); 3]));
    assert!(a != c && a[0] != b[0]);
}

async fn no_request_is_made_under_locks(db: Database) {
    let (host, peer, web) = start(&db).await;
    let get = fetch("GET", &peer.url, 0);
    assert_contains(&run_script(&web, json!([{"write": "lost"}, get])).await["reason"], "while the run holds locks");
    assert_contains(&refusal(&host.trigger("probe", "each"), get.clone()).await, "does not declare that it calls HTTP");
    assert!(peer.seen().is_empty());
    assert_eq!(run_script(&web, json!([{"write": "kept"}, "checkpoint", get])).await["outcome"], "succeeded");
    assert_eq!((rig::ledger(&db).await, peer.seen().len()), (vec!["kept".into()], 1));
}

async fn what_is_not_granted_is_never_connected_to(db: Database) {
    let (host, peer, web) = start(&db).await;
    let tripwire = Tripwire::set();
    assert_contains(&refusal(&web, fetch("GET", &tripwire.url, 0)).await, "not granted the origin");
    let target = tripwire.url.clone();
    peer.behave(move |_| answer((StatusCode::TEMPORARY_REDIRECT, [("location", target.clone())])));
    assert_contains(&refusal(&web, fetch("GET", &peer.url, 0)).await, "not granted the origin");
    let out = host.trigger("probe", "out");
    out.patch(json!({"attempts": 1})).await;
    run_script(&web, json!([{"web": {"post-to": peer.url}}])).await;
    assert_contains(&out.await_tasks("dead", 1).await[0]["error"], "not granted the origin");

    // A name that is granted, but not as private, and stands for loopback.
    let by_name = tripwire.url.replace("127.0.0.1", "localhost");
    let settings = "/v1/teams/default/plugins/probe/settings?approve=true";
    host.send(Method::PATCH, settings, json!({"other-url": tripwire.url}).to_string())
        .await
        .refused(422, "private address");
    host.send(Method::PATCH, settings, json!({"other-url": by_name}).to_string()).await.expect(200);
    assert_contains(&refusal(&web, fetch("GET", &by_name, 0)).await, "not granted as private");
    tripwire.assert_untouched();
}

async fn redirects_keep_the_method_and_drop_credentials(db: Database) {
    let (host, peer, web) = start(&db).await;
    let other = Peer::start().await;
    host.configure("probe", json!({"other-url": other.url})).await;
    let elsewhere = other.url.clone();
    peer.behave(move |seen| {
        let (code, location) = match &seen.path[..2] {
            "/a" => (308, "/b"),
            "/b" => (307, elsewhere.as_str()),
            "/c" => (302, "/a"),
            _ => (307, "/loop"),
        };
        answer((StatusCode::from_u16(code).unwrap(), [("location", location.to_owned())]))
    });
    assert_eq!(run_script(&web, json!([fetch("POST", &format!("{}/a", peer.url), 3)])).await["outcome"], "succeeded");
    let second = &peer.seen()[1];
    let third = &other.seen()[0];
    assert_eq!(
        [second.header("x-key"), third.header("x-key"), third.method.as_str(), &third.body],
        ["private", "", "POST", "xxx"]
    );
    assert_contains(&refusal(&web, fetch("POST", &format!("{}/c", peer.url), 3)).await, "answered 302");
    assert_contains(&refusal(&web, fetch("GET", &format!("{}/loop", peer.url), 0)).await, "more than 5 times");
}

async fn time_size_and_number_are_capped(db: Database) {
    let (_host, peer, web) = start(&db).await;
    assert_contains(&refusal(&web, json!({"web": {"repeat": 1001}})).await, "1000 requests");
    assert_eq!(peer.seen().len(), 1000);
    assert_contains(&refusal(&web, fetch("POST", &peer.url, (8 << 20) + 1)).await, "8 MiB");
    peer.behave(|_| answer(vec![0_u8; (8 << 20) + 1]));
    assert_contains(&refusal(&web, fetch("GET", &peer.url, 0)).await, "answer's body may be 8 MiB");
    peer.behave(|_| None);
    web.patch(json!({"timeout": "200ms"})).await;
    assert_contains(&refusal(&web, fetch("GET", &peer.url, 0)).await, "timeout of 200ms");
}

async fn origins_are_granted_like_tables(db: Database) {
    let (host, peer, web) = start(&db).await;
    let settings = "/v1/teams/default/plugins/probe/settings";
    host.send(Method::PATCH, settings, r#"{"url": "https://example.com/hook"}"#)
        .await
        .refused(403, "origin https://example.com:");
    let waiting =
        host.send(Method::POST, "/v1/teams/default/plugins", guests::probe_variant("fixed origin")).await.expect(202);
    assert_eq!(waiting["waiting"]["needs"]["origins"], json!(["https://api.example.com"]));

    let mut grants = host.get("/v1/teams/default/grants").await;
    assert_eq!(grants["private-origins"].take(), json!([peer.url]));
    grants["private-origins"] = json!([]);
    host.grant("default", &grants).await;
    assert_contains(&refusal(&web, fetch("GET", &peer.url, 0)).await, "not granted the origin");
}
