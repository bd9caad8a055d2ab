//! `call-app`.

use itertools::Itertools;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{self, Simulation, at},
    support::{Api, Database, Peer, eventually, guests, host::Reply},
};

crate::tests! {
    All: any_kind_of_trigger_calls_the_application, a_wrong_choice_is_refused, large_payloads_go_in_several_messages;
}

async fn start(db: &Database) -> (Simulation, Peer) {
    db.run(
        "CREATE TABLE subscription
         (id bigint PRIMARY KEY, plan text, renews_at timestamptz, cancelled_at timestamptz, card text)",
    )
    .await;
    let host = Simulation::start(db, at("00:00:00"), &[]).await;
    let app = Peer::start().await;
    host.install("call-app").await;
    host.configure("call-app", json!({"url": format!("{}/jobs", app.url)})).await;
    host.trigger("call-app", "app").sign_with(rig::SIGNING_SECRET).await;
    (host, app)
}

async fn add(host: &Api, name: &str, source: Value, settings: Value) -> Reply {
    let addition = json!({"name": name, "handler": "call", "source": source, "overrides": settings});
    host.send(Method::POST, "/v1/teams/default/plugins/call-app/triggers", addition.to_string()).await
}

fn renewals(more: Value) -> Value {
    let rows = json!({
        "table": "subscription",
        "key": ["id"],
        "column": "renews_at",
        "where": {"plan": ["basic", "pro"]},
        "is-null": ["cancelled_at"],
    });
    json!({"deadline": crate::mirror::merged(rows, more)})
}

/// Each task that the application has been told of.
fn calls(app: &Peer) -> Vec<String> {
    let tasks = |call: Value| {
        let say = |task: &Value| {
            format!("{} {} {} {}", call["trigger"], task["key"], task["scheduled_at"], task["payload"]).replace('"', "")
        };
        call["tasks"].as_array().unwrap().iter().map(say).collect_vec()
    };
    app.seen().iter().inspect(|seen| rig::assert_signed(seen)).flat_map(|seen| tasks(seen.json())).sorted().collect()
}

async fn any_kind_of_trigger_calls_the_application(db: Database) {
    let (host, app) = start(&db).await;
    let ten = db.time(at("00:10:00"));
    let later = db.time(at("05:00:00"));
    db.run(&format!(
        "INSERT INTO subscription (id, plan, renews_at, cancelled_at) VALUES
         (1, 'pro', {ten}, NULL), (2, 'free', {ten}, NULL), (3, 'pro', {ten}, {ten}), (4, 'basic', {later}, NULL)"
    ))
    .await;
    add(&host, "renewals", renewals(json!({})), json!({"offset": "5m"})).await.expect(201);
    add(&host, "nightly", json!("cron"), json!({"cron": "20 9 * * *", "zone": "Asia/Seoul"})).await.expect(201);
    add(&host, "trials", json!("timer"), json!({})).await.expect(201);
    host.trigger("call-app", "trials").set_timer("user-7", at("00:25:00"), json!({"n": 1})).await;
    assert_eq!(
        host.get("/v1/teams/default/grants").await["tables"],
        json!({"subscription": {"read": ["cancelled_at", "id", "plan", "renews_at"]}})
    );

    host.go_to("00:30:00");
    let mut expected = vec![
        "nightly null 2030-01-01T00:20:00Z {date:2030-01-01,zone:Asia/Seoul}",
        "renewals 1 2030-01-01T00:15:00Z null",
        "trials user-7 2030-01-01T00:25:00Z {n:1}",
    ];
    eventually(expected.clone(), async || calls(&app)).await;

    // The choices outlive an upload and a restart, and a row that still matches is not posted again.
    host.upload([guests::component("call-app"), vec![0, 2, 1, b'x']].concat()).await.expect(201);
    host.trigger("call-app", "app").await_idle().await;
    host.stop().await;
    let _host = Simulation::start(&db, at("06:00:00"), &[]).await;
    expected.insert(2, "renewals 4 2030-01-01T05:05:00Z null");
    eventually(expected, async || calls(&app)).await;
}

async fn a_wrong_choice_is_refused(db: Database) {
    let (host, _) = start(&db).await;
    for (source, cause) in [
        (Value::Null, "`source` must be given"),
        (json!("cron"), "cron"),
        (renewals(json!({"table": "nowhere"})), "no table `nowhere`"),
        (renewals(json!({"table": db.own("token")})), "no table"),
        (renewals(json!({"column": "nothing"})), "no column `nothing`"),
        (renewals(json!({"key": ["plan"]})), "unique"),
        (renewals(json!({"key": []})), "no key"),
        (renewals(json!({"where": {"id": "seven"}})), "`subscription.id`"),
        (renewals(json!({"where": {"plan": {}}})), "`where` takes"),
    ] {
        add(&host, "wrong", source, json!({})).await.refused(422, cause);
    }
    assert_eq!(host.get("/v1/teams/default/grants").await["tables"], json!({}));
    assert_eq!(host.plugin("call-app").await["triggers"].as_array().unwrap().len(), 2);
}

async fn large_payloads_go_in_several_messages(db: Database) {
    let (host, app) = start(&db).await;
    add(&host, "relay", json!("queue"), json!({})).await.expect(201);
    host.trigger("call-app", "relay")
        .enqueue((0..10).map(|n| json!({"n": n, "text": "x".repeat(250_000)})).collect())
        .await;
    eventually(10, async || calls(&app).len()).await;
}
