//! `auction-close` with an auction engine and notifications.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    rig::{self, in_seconds},
    support::{Database, Host, Peer, eventually, host::assert_contains, peer::status},
};

crate::tests! {
    All | Orm: auctions_wait_for_the_engine_and_settle_once, each_winner_is_notified_under_one_key;
    All: a_wrong_result_settles_nothing;
}

/// Adds auctions that have ended. Auction `n` has the bids `2n - 1`, of 200, and `2n`, of 100.
async fn end_auctions(db: &Database, from: u64, count: u64) {
    let before = from - 1;
    db.fill("auction (id, end_at)", count, &format!("{before} + i, {}", db.time(in_seconds(3600)))).await;
    let bid = format!("{} + i, {before} + (i + i % 2) / 2, i, 100 + 100 * (i % 2)", before * 2);
    db.fill("bid (id, auction_id, bidder_id, price)", count * 2, &bid).await;
    db.run(&format!("UPDATE auction SET end_at = {} WHERE id >= {from}", db.time(in_seconds(-1)))).await;
}

async fn await_statuses(db: &Database, expected: &[&str]) {
    let counts = "SELECT rtrim(CAST(status AS char(20))), count(*) FROM auction GROUP BY 1 ORDER BY 1";
    eventually(expected, async || db.rows(counts).await).await;
}

fn asked(engine: &Peer) -> Vec<u64> {
    engine.seen().iter().map(|seen| seen.json()["auction_id"].as_u64().unwrap()).sorted().dedup().collect()
}

async fn auctions_wait_for_the_engine_and_settle_once(db: Database) {
    let host = rig::shipped(&db, "auction-close").await;
    let engine = Peer::start().await;
    host.configure("auction-close", json!({"engine-url": engine.url})).await;
    let [outbox, result] = ["engine", "result"].map(|name| host.trigger("auction-close", name));
    outbox.patch(json!({"backoff": "10ms", "timeout": "3s"})).await;

    // The engine is down, first with errors and then in silence, and auctions go on closing.
    engine.behave(|_| status(503));
    end_auctions(&db, 1, 100).await;
    engine.await_seen(200).await;
    engine.behave(|_| None);
    engine.await_seen(engine.seen().len() + 1).await;
    end_auctions(&db, 101, 100).await;
    await_statuses(&db, &["RESULT_PENDING|200"]).await;

    engine.behave(|_| status(202));
    eventually(200, async || asked(&engine).len()).await;
    outbox.await_idle().await;
    await_statuses(&db, &["RESULT_PENDING|200"]).await;
    // The engine prefers the lower bid, repeats itself, and then changes its mind.
    let rulings = |bid: fn(u64) -> Option<u64>| {
        asked(&engine).into_iter().map(move |id| json!({"auction_id": id, "bid_id": bid(id)}))
    };
    let lower_bids = || rulings(|id| Some(id * 2));
    result.enqueue(lower_bids().chain(lower_bids()).chain(rulings(|_| None)).collect()).await;
    result.await_idle().await;
    result.enqueue(rulings(|id| Some(id * 2 - 1)).collect()).await;
    result.await_idle().await;
    await_statuses(&db, &["WON|200"]).await;
    for rows in
        ["auction WHERE final_price = 100 AND version = 2", "winning_bid", "user_schedule", "bid WHERE status = 'WON'"]
    {
        assert_eq!(db.count(rows).await, 200, "{rows}");
    }
}

async fn a_wrong_result_settles_nothing(db: Database) {
    let host = rig::shipped(&db, "auction-close").await;
    let engine = Peer::start().await;
    host.configure("auction-close", json!({"engine-url": engine.url})).await;
    end_auctions(&db, 1, 3).await;
    engine.await_seen(3).await;
    let result = host.trigger("auction-close", "result");
    result.enqueue(json!([{"auction_id": 1}, {"auction_id": 2, "bid_id": 1}, {"auction_id": 3, "bid_id": null}])).await;
    result.await_idle().await;
    assert_eq!(db.rows("SELECT status FROM auction ORDER BY id").await, ["RESULT_PENDING", "RESULT_PENDING", "FAIL"]);
    let runs = Value::from(result.runs().await).to_string().into();
    assert_contains(&runs, "missing field `bid_id`");
    assert_contains(&runs, "auction 2 has no placed bid 1");

    result.enqueue(json!([{"auction_id": 1, "bid_id": 1}, {"auction_id": 2, "bid_id": 3}])).await;
    await_statuses(&db, &["FAIL|1", "WON|2"]).await;
}

async fn each_winner_is_notified_under_one_key(db: Database) {
    let host = rig::shipped(&db, "auction-close").await;
    let peer = Peer::start().await;
    host.configure("auction-close", json!({"notify-url": peer.url})).await;
    host.trigger("auction-close", "settle").patch(json!({"batch": 50, "attempts": 2, "backoff": "10ms"})).await;
    // Auction 7 cannot be settled, and takes its batch down with it at first.
    db.run(
        "DROP TABLE user_schedule;
         CREATE TABLE user_schedule (user_id bigint, auction_id bigint CHECK (auction_id <> 7))",
    )
    .await;
    let mut count = 0;
    peer.behave(move |_| {
        count += 1;
        status(200).filter(|_| count <= 100)
    });
    end_auctions(&db, 1, 500).await;
    peer.await_seen(110).await;
    host.kill().await;

    peer.behave(|_| status(200));
    let host = Host::start(&db, &[]).await;
    await_statuses(&db, &["RESULT_PENDING|1", "WON|499"]).await;
    host.trigger("auction-close", "notify").await_idle().await;
    let seen = peer.seen();
    let notices = seen
        .iter()
        .map(|seen| (seen.json()["auction_id"].as_u64().unwrap(), seen.header("idempotency-key")))
        .sorted()
        .dedup()
        .collect_vec();
    assert_eq!(
        notices.iter().map(|(auction, _)| *auction).collect_vec(),
        (1..=500).filter(|&id| id != 7).collect_vec()
    );
    assert!(notices.iter().map(|(_, key)| key).all_unique() && seen.len() > 499);
    assert!(seen.iter().any(|seen| seen.json() == json!({"auction_id": 2, "bid_id": 3, "bidder_id": 3, "price": 200})));
}
