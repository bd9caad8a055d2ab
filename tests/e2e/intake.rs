//! Events by HTTP, as partners send them.

use std::io::Write;

use chrono::Utc;
use flate2::{Compression, write::GzEncoder};
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{self, Simulation, await_ledger},
    support::{Api, Database, eventually, host::Reply},
};

crate::tests! {
    All:
        every_usual_spelling_gives_the_same_events,
        unreadable_bodies_are_refused_whole,
        an_envelope_is_opened,
        a_repeated_request_stores_nothing,
        a_repeated_id_is_dropped_whichever_way_it_comes,
        an_intake_token_reaches_one_trigger,
        a_signature_stands_for_a_token,
        a_full_queue_answers_429,
        concurrent_requests_share_commits;
}

const BULK: &str = "/v1/teams/default/plugins/probe/triggers/bulk/events";

fn numbered(id: u64) -> Value {
    json!({"key": "k", "id": id})
}

fn receipt(accepted: usize, duplicates: usize) -> Value {
    json!({"accepted": accepted, "duplicates": duplicates})
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

async fn with_key(host: &Api, key: &str, body: impl Into<reqwest::Body>) -> Reply {
    Reply::to(host.request(Method::POST, BULK).bearer_auth(&host.token).header("idempotency-key", key).body(body)).await
}

async fn every_usual_spelling_gives_the_same_events(db: Database) {
    let (host, _) = rig::web(&db).await;
    let bulk = host.trigger("probe", "bulk");
    bulk.pause(true).await;
    let events @ [a, b] = [
        r#"{"key":"서울","id":123456789012345678901234567890}"#,
        r#"{"key":9007199254740993, "price":0.10000000000000000001e2}"#,
    ];
    let utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{a}\r\n{b}\r\n").encode_utf16().flat_map(to_bytes).collect();
    let bodies: [Vec<u8>; 11] = [
        format!("\u{feff}{a}\n\u{feff}{b}\n").into(),
        format!("{a}\n{b}").into(),
        format!("\u{feff}\r\n{a}\r\n\r\n  \t\r\n{b}\r\n\r\n").into(),
        format!("{a}\r{b}\r").into(),
        format!("{a}{b}").into(),
        format!("\u{feff}[\r\n\t{a},\r\n\t{b}\r\n]").into(),
        format!("[{a}]\n[{b}]\n").into(),
        gzip(format!("\u{feff}{a}\r\n{b}\r\n").as_bytes()),
        [gzip(format!("{a}\n").as_bytes()), gzip(b.as_bytes())].concat(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for body in bodies {
        assert_eq!(bulk.send(Method::POST, "/events", body).await.expect(202), receipt(2, 0));
    }
    let stored = bulk.tasks("queued").await;
    assert_eq!(stored.iter().map(|task| task["payload"].as_str().unwrap()).collect::<Vec<_>>(), events.repeat(11));
    assert_eq!([&stored[0]["key"], &stored[1]["key"]], ["서울", "9007199254740993"]);
}

async fn unreadable_bodies_are_refused_whole(db: Database) {
    let (host, _) = rig::web(&db).await;
    let good = numbered(1).to_string();
    for (body, status, cause) in [
        ([good.as_bytes(), b"\n{\"key\":\"caf\xe9\"}"].concat(), 400, "line 2 is not UTF-8"),
        (format!("{good}\n{{\"key\":\"k\"\n{good}").into(), 400, "from line 2 on"),
        (format!("{good}\r{{}}").into(), 422, "event 2 on line 2"),
        (gzip(good.as_bytes())[..25].to_vec(), 400, "gzip data is damaged"),
        (gzip(format!("{good}\r\n\r\n{{\"key\":}}").as_bytes()), 400, "line 3"),
        (gzip(&vec![b' '; (16 << 20) + 1]), 413, "longer than 16777216 bytes"),
        (good.repeat(100_001).into(), 413, "100000 events"),
    ] {
        host.send(Method::POST, BULK, body).await.refused(status, cause);
    }
    assert_eq!(db.count(&db.own("task")).await + db.count("ledger").await, 0);
}

async fn an_envelope_is_opened(db: Database) {
    let (host, _) = rig::web(&db).await;
    let bulk = host.trigger("probe", "bulk");
    bulk.send(Method::PATCH, "", r#"{"envelope": "data"}"#).await.refused(422, "such as `/data`");
    bulk.patch(json!({"envelope": "/data/items"})).await;
    let [many, one] = [json!([numbered(1), numbered(2)]), numbered(3)]
        .map(|items| json!({"type": "batch", "data": {"items": items}}));
    host.send(Method::POST, BULK, format!("{many}\n{{}}")).await.refused(422, "line 2 has no events at `/data/items`");
    host.send(Method::POST, BULK, format!("{many}\n{one}")).await.expect(202);
    await_ledger(&db, &["k 000001", "k 000002", "k 000003"]).await;
}

async fn a_repeated_request_stores_nothing(db: Database) {
    let host = Simulation::start(&db, rig::at("00:00:00"), &[]).await;
    rig::install_web(&host, &db).await;
    let body = json!([numbered(1), numbered(2)]).to_string();
    let replies = join_all((0..8).map(|_| with_key(&host, "first", body.clone()))).await;
    assert_eq!(replies.iter().filter(|reply| reply.expect(202) == receipt(2, 0)).count(), 1);
    assert_eq!(with_key(&host, "first", gzip(body.as_bytes())).await.expect(202), receipt(0, 2));
    for _ in 0..2 {
        with_key(&host, "first", numbered(3).to_string()).await.refused(422, "used for another body");
    }
    // A refused request does not use up its key.
    with_key(&host, "second", "{}").await.expect(422);
    with_key(&host, "second", numbered(4).to_string()).await.expect(202);

    host.clock.set(rig::time("2030-01-08T00:00:00Z"));
    with_key(&host, "first", numbered(5).to_string()).await.expect(202);
    let entries = async || db.rows("SELECT entry FROM ledger WHERE entry LIKE 'k %' ORDER BY id").await;
    eventually(["k 000001", "k 000002", "k 000004", "k 000005"], entries).await;
}

async fn a_repeated_id_is_dropped_whichever_way_it_comes(db: Database) {
    let (host, _) = rig::web(&db).await;
    let unique = host.trigger("probe", "unique");
    let post = async |ids: &[u64]| {
        unique.send(Method::POST, "/events", Value::from_iter(ids.iter().copied().map(numbered)).to_string()).await
    };
    let by_sql = |event: Value| rig::enqueue(&db, "unique", &event);
    assert_eq!(post(&[1, 2, 1]).await.expect(202), receipt(2, 1));
    for id in [2, 3, 3] {
        db.run(&by_sql(numbered(id))).await;
    }
    let steps = [3, 4, 4].map(|id| json!({"web": {"enqueue-unique": numbered(id)}}));
    rig::run_script(&host.trigger("probe", "each"), json!(steps)).await;
    assert_eq!(post(&[3, 4, 5]).await.expect(202), receipt(1, 2));
    await_ledger(&db, &["k 000001", "k 000002", "k 000003", "k 000004", "k 000005"]).await;

    unique.send(Method::POST, "/events", r#"{"key": "k"}"#).await.refused(422, "at `/id`, its id");
    assert!(db.try_rows(&by_sql(json!({"key": "k"}))).await.unwrap_err().to_string().contains("its id"));
}

async fn an_intake_token_reaches_one_trigger(db: Database) {
    let (host, _) = rig::web(&db).await;
    let token = json!({"name": "partner", "role": "intake", "team": "default", "plugin": "probe", "trigger": "bulk"});
    let partner = host.with_token(token).await;
    partner.trigger("probe", "bulk").enqueue(numbered(1)).await;
    await_ledger(&db, &["k 000001"]).await;
    partner.trigger("probe", "unique").send(Method::POST, "/events", "{}").await.refused(403, "role intake");
    partner.trigger("probe", "bulk").send(Method::GET, "/tasks", "").await.expect(403);

    host.send(Method::DELETE, "/v1/tokens/partner", "").await.expect(204);
    partner.send(Method::POST, BULK, "{}").await.refused(401, "not known");
}

async fn a_signature_stands_for_a_token(db: Database) {
    let (host, _) = rig::web(&db).await;
    let post = async |id: &str, age: i64, signed: u64, sent: u64| {
        let timestamp = (Utc::now().timestamp() - age).to_string();
        let signatures = format!("v1,AAAA {}", rig::signature(id, &timestamp, &numbered(signed).to_string()));
        let request = host.request(Method::POST, BULK).header("webhook-id", id).header("webhook-timestamp", timestamp);
        let request = request
            .header("webhook-signature", signatures)
            .header("idempotency-key", fastrand::u64(..))
            .basic_auth("gateway", None::<&str>);
        Reply::to(request.body(numbered(sent).to_string())).await
    };
    post("a", 0, 1, 1).await.refused(401, "has a signing secret");
    let bulk = host.trigger("probe", "bulk");
    bulk.send(Method::PUT, "/signing-secret", r#"{"secret": "hunter2"}"#).await.refused(422, "`whsec_`");
    bulk.sign_with(&format!("whsec_{} {}", "A".repeat(32), rig::SIGNING_SECRET)).await;
    assert_eq!(bulk.status().await["signed"], true);

    post("a", 0, 1, 2).await.refused(401, "does not match");
    let delayed =
        host.request(Method::POST, &format!("{BULK}?at=2099-01-01T00:00:00Z")).header("webhook-signature", "v1,");
    Reply::to(delayed).await.refused(403, "does not cover the query");
    post("a", 600, 1, 1).await.refused(401, "within 300");
    assert_eq!(post("a", 0, 1, 1).await.expect(202), receipt(1, 0));
    assert_eq!(post("a", 5, 1, 1).await.expect(202), receipt(0, 1));
    await_ledger(&db, &["k 000001"]).await;
    bulk.send(Method::DELETE, "/signing-secret", "").await.expect(204);
    post("b", 0, 1, 1).await.expect(401);
}

async fn a_full_queue_answers_429(db: Database) {
    let (host, _) = rig::web(&db).await;
    let bulk = host.trigger("probe", "bulk");
    bulk.patch(json!({"paused": true, "depth": 10})).await;
    host.send(Method::POST, BULK, numbered(0).to_string().repeat(11)).await.refused(413, "holds 10 events");
    let replies =
        join_all((0..30).map(async |id| with_key(&host, &format!("key {id}"), numbered(id).to_string()).await)).await;
    let turned_away: Vec<_> = (0..).zip(&replies).filter(|(_, reply)| reply.status == 429).collect();
    assert_eq!((turned_away.len(), bulk.tasks("queued").await.len()), (20, 10));
    let (id, reply) = turned_away[0];
    assert_eq!(reply.headers["retry-after"], "5");

    let stored = replies.iter().position(|reply| reply.status == 202).unwrap() as u64;
    assert_eq!(
        with_key(&host, &format!("key {stored}"), numbered(stored).to_string()).await.expect(202),
        receipt(0, 1)
    );

    bulk.pause(false).await;
    eventually(202, async || with_key(&host, &format!("key {id}"), numbered(id).to_string()).await.status).await;
    eventually(11, async || db.count("ledger").await).await;
}

async fn concurrent_requests_share_commits(db: Database) {
    let (host, _) = rig::web(&db).await;
    let bulk = host.trigger("probe", "bulk");
    bulk.pause(true).await;
    join_all((0..64).map(|id| bulk.enqueue(numbered(id)))).await;
    host.kill().await;
    assert_eq!(db.count(&db.own("task")).await, 64);
    if db.is_postgres() {
        let commits = db.count("(SELECT DISTINCT CAST(xmin AS text) FROM tickhost.task) AS commits").await;
        assert!(commits < 64, "{commits}");
    }
}
