//! Messages that are sent after the commit.

use axum::http::StatusCode;
use itertools::Itertools;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{self, Simulation, event, open_gate, run_script},
    support::{
        Database, Peer, Server, eventually,
        host::assert_contains,
        peer::{Tripwire, answer, status},
    },
};

crate::tests! {
    All:
        only_a_commit_sends,
        retries_wait_and_keep_their_key,
        dead_messages_are_replayed_to_a_mended_url,
        a_key_is_sent_in_order,
        a_silent_receiver_holds_up_only_its_own_key,
        a_refused_message_can_be_discarded_before_it_dies,
        an_undeclared_origin_is_denied_at_the_call,
        a_migration_sends_nothing_again,
        two_deployments_share_no_key;
}

fn post(body: &str, key: Option<&str>) -> Value {
    json!({"web": {"post": {"body": body, "key": key}}})
}

async fn only_a_commit_sends(db: Database) {
    let (host, peer) = rig::web(&db).await;
    let loose = host.trigger("probe", "loose");
    let out = host.trigger("probe", "out");
    out.sign_with(rig::SIGNING_SECRET).await;
    loose.patch(json!({"attempts": 1})).await;
    for failure in [json!("trap"), json!("give-up"), json!({"write-carelessly": "refused"})] {
        run_script(&loose, json!([post("rolled back", None), failure])).await;
    }
    loose.enqueue(event("", json!([post("committed", None), {"await": "go"}]))).await;
    loose.await_running(1).await;
    assert!(peer.seen().is_empty() && out.status().await["backlog"] == 0);

    open_gate(&db, "go").await;
    let seen = peer.await_seen(1).await.remove(0);
    out.await_idle().await;
    assert_eq!(peer.bodies(), ["committed"]);
    assert_eq!(seen.header("authorization"), format!("Bearer {}", rig::SECRET));
    assert_eq!(seen.header("idempotency-key"), seen.header("webhook-id"));
    rig::assert_signed(&seen);
}

async fn retries_wait_and_keep_their_key(db: Database) {
    let host = Simulation::start(&db, rig::at("00:00:00"), &[]).await;
    let peer = rig::install_web(&host, &db).await;
    let out = host.trigger("probe", "out");
    out.patch(json!({"backoff": "1m"})).await;
    let mut answers =
        [status(500), answer((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1800")])), status(204)].into_iter();
    peer.behave(move |_| answers.next().unwrap());
    run_script(&host.trigger("probe", "loose"), json!([post("x", None)])).await;
    for (attempts, due) in [(1, "00:01:"), (2, "00:32:00")] {
        eventually(attempts, async || out.tasks("pending").await[0]["attempts"].clone()).await;
        assert_contains(&out.tasks("pending").await[0]["due-at"], due);
        assert_eq!(peer.seen().len(), attempts);
        host.go_to(if attempts == 1 { "00:02:00" } else { "00:32:00" });
    }
    out.await_idle().await;
    assert_eq!(peer.seen().iter().map(|seen| seen.header("idempotency-key").len()).collect_vec(), [32; 3]);
    assert!(peer.seen().iter().map(|seen| seen.header("idempotency-key")).all_equal());
}

async fn dead_messages_are_replayed_to_a_mended_url(db: Database) {
    let (host, wrong) = rig::web(&db).await;
    let out = host.trigger("probe", "out");
    out.patch(json!({"attempts": 2, "backoff": "10ms"})).await;
    wrong.behave(|seen| answer((StatusCode::NOT_FOUND, format!("no place for {}", seen.header("authorization")))));
    run_script(&host.trigger("probe", "loose"), json!([post("a", None), post("b", None)])).await;
    let dead = out.await_tasks("dead", 2).await;
    assert_eq!(dead[0]["error"], "the receiver answered 404 Not Found no place for Bearer [secret token]");

    let right = Peer::start().await;
    host.configure("probe", json!({"url": right.url})).await;
    assert_eq!(out.send(Method::POST, "/retries", "").await.expect(200), json!({"retried": 2}));
    right.await_seen(2).await;
    let keys = |peer: &Peer| {
        peer.seen()
            .iter()
            .map(|seen| (seen.body.clone(), seen.header("idempotency-key").to_owned()))
            .sorted()
            .dedup()
            .collect_vec()
    };
    assert_eq!(keys(&right), keys(&wrong));
    assert_ne!(keys(&right)[0].1, keys(&right)[1].1);
}

async fn a_key_is_sent_in_order(db: Database) {
    let (host, peer) = rig::web(&db).await;
    let out = host.trigger("probe", "out");
    out.patch(json!({"backoff": "10ms"})).await;
    let mut random = fastrand::Rng::with_seed(3);
    peer.behave(move |_| status(if random.u32(0..5) == 0 { 503 } else { 200 }));
    let sent = (0..200).map(|number| format!("{}{number:03}", number % 5)).collect_vec();
    run_script(&host.trigger("probe", "loose"), sent.iter().map(|body| post(body, Some(&body[..1]))).collect()).await;
    out.await_idle().await;
    let by_key = peer.bodies().into_iter().sorted_by_key(|body| body[..1].to_owned());
    assert_eq!(by_key.dedup().collect_vec(), sent.into_iter().sorted().collect_vec());
    assert!(peer.seen().len() > 200);
}

async fn a_silent_receiver_holds_up_only_its_own_key(db: Database) {
    let (host, peer) = rig::web(&db).await;
    let loose = host.trigger("probe", "loose");
    let out = host.trigger("probe", "out");
    out.patch(json!({"timeout": "1h"})).await;
    peer.behave(|seen| status(200).filter(|_| seen.body != "unanswered"));
    let slow = (0..12).map(|key| post("unanswered", Some(&format!("a{key}"))));
    run_script(&loose, slow.chain([post("first", Some("b"))]).collect()).await;
    peer.await_seen(13).await;
    run_script(&loose, json!([post("second", Some("b"))])).await;
    assert_eq!(peer.await_seen(14).await[13].body, "second");
    out.await_running(12).await;
}

async fn a_refused_message_can_be_discarded_before_it_dies(db: Database) {
    let (host, peer) = rig::web(&db).await;
    let out = host.trigger("probe", "out");
    out.patch(json!({"backoff": "1h"})).await;
    peer.behave(
        |seen| if seen.body == "moved" { answer((StatusCode::FOUND, [("location", "/new")])) } else { status(200) },
    );
    run_script(&host.trigger("probe", "loose"), json!([post("moved", Some("k")), post("next", Some("k"))])).await;
    let refused = out.await_tasks("pending", 1).await.remove(0);
    assert_contains(&refused["error"], "only for 307 and 308");
    out.send(Method::DELETE, &format!("/tasks/{}", refused["id"]), "").await.expect(204);
    eventually(["moved", "next"], async || peer.bodies()).await;
}

async fn an_undeclared_origin_is_denied_at_the_call(db: Database) {
    let (host, _peer) = rig::web(&db).await;
    let tripwire = Tripwire::set();
    let record = run_script(&host.trigger("probe", "loose"), json!([{"web": {"post-to": tripwire.url}}])).await;
    assert_contains(&record["failures"][0]["message"], "the manifest does not declare the origin");
    assert_eq!(host.trigger("probe", "out").status().await["backlog"], 0);
    tripwire.assert_untouched();
}

async fn a_migration_sends_nothing_again(db: Database) {
    let (host, peer) = rig::web(&db).await;
    let mut migrations = ["CREATE TABLE unrelated (id bigint)", "ALTER TABLE ledger ADD note text"].into_iter();
    let application = db.clone();
    peer.behave(move |_| {
        let migrate = application.run(migrations.next().unwrap_or("SELECT 1"));
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(migrate));
        status(200)
    });
    for body in ["first", "second"] {
        run_script(&host.trigger("probe", "loose"), json!([post(body, None)])).await;
        host.trigger("probe", "out").await_idle().await;
    }
    assert_eq!(peer.bodies(), ["first", "second"]);
}

async fn two_deployments_share_no_key(db: Database) {
    let mut keys = Vec::new();
    for db in [db, Database::create(&Server::Sqlite).await] {
        let host = Simulation::start(&db, rig::at("00:00:00"), &[]).await;
        let peer = rig::install_web(&host, &db).await;
        run_script(&host.trigger("probe", "loose"), json!([post("alike", None)])).await;
        keys.push(peer.await_seen(1).await[0].header("idempotency-key").to_owned());
    }
    assert_ne!(keys[0], keys[1]);
}
