//! `inventory-sync`.

use std::collections::BTreeMap;

use chrono::{FixedOffset, TimeDelta};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig,
    support::{Api, Database, Host, Peer, eventually, host::assert_contains, peer::answer},
};

crate::tests! {
    All | Orm: shuffled_updates_leave_the_newest, a_kill_changes_nothing, a_bad_update_holds_back_no_other,
        a_killed_reconciliation_goes_on_from_its_page;
}

const UPDATES: u64 = 20_000;
const ROWS: &str = "SELECT property_id, room_id, CAST(price AS decimal(9)) FROM inventory ORDER BY 1, 2";

fn update(property: u32, room: u32, price: i64, updated_at: &str) -> Value {
    json!({
        "property_id": property,
        "room_id": room,
        "stay_date": "2027-03-01",
        "price": price,
        "stock": 3,
        "updated_at": updated_at,
    })
}

/// Sends updates in a random order, with ties and mixed offsets. Returns the rows that must be left,
/// and how many updates are stale.
async fn send_shuffled(host: &Api) -> (Vec<String>, u64) {
    let mut random = fastrand::Rng::with_seed(2);
    let mut newest = BTreeMap::new();
    let mut stale = 0;
    let mut lines = Vec::new();
    for price in 0..UPDATES as i64 {
        let property = random.u32(1..=100);
        let room = random.u32(1..=10);
        let at = rig::time("2027-01-01T00:00:00Z") + TimeDelta::microseconds(random.i64(0..30) * 400);
        let stored = newest.entry((property, room)).or_insert((at, price));
        if at >= stored.0 {
            *stored = (at, price)
        } else {
            stale += 1
        }
        let offset = FixedOffset::east_opt(random.i32(-12..=12) * 3600).unwrap();
        lines.push(update(property, room, price, &at.with_timezone(&offset).to_rfc3339()).to_string());
    }
    for request in lines.chunks(1000) {
        host.trigger("inventory-sync", "updates").send(Method::POST, "/events", request.join("\n")).await.expect(202);
    }
    (newest.iter().map(|((property, room), (_, price))| format!("{property}|{room}|{price}")).collect(), stale)
}

async fn shuffled_updates_leave_the_newest(db: Database) {
    let host = rig::shipped(&db, "inventory-sync").await;
    let (newest, stale) = send_shuffled(&host).await;
    host.trigger("inventory-sync", "updates").await_idle().await;
    assert_eq!(db.rows(ROWS).await, newest);
    eventually(stale, async || host.metric(&["tickhost_guest_total", "stale_updates"]).await).await;
}

async fn a_kill_changes_nothing(db: Database) {
    let host = rig::shipped(&db, "inventory-sync").await;
    let updates = host.trigger("inventory-sync", "updates");
    updates.patch(json!({"paused": true, "batch": 25})).await;
    let (newest, _) = send_shuffled(&host).await;
    let waiting = updates.status().await;
    assert!(waiting["backlog"] == UPDATES && waiting["backlog-age-seconds"].as_f64() > Some(0.0), "{waiting}");
    updates.pause(false).await;

    let done = format!("inventory WHERE price >= {}", UPDATES / 2);
    eventually(true, async || db.count(&done).await > 0).await;
    host.kill().await;
    assert_ne!(db.rows(ROWS).await, newest, "the work was over before the kill");
    let host = Host::start(&db, rig::SHORT_LEASE).await;
    let updates = host.trigger("inventory-sync", "updates");
    updates.await_idle().await;
    assert_eq!(db.rows(ROWS).await, newest);
    assert_eq!(updates.runs().await.iter().map(|run| run["succeeded"].as_u64().unwrap()).sum::<u64>(), UPDATES);
}

async fn a_bad_update_holds_back_no_other(db: Database) {
    let host = rig::shipped(&db, "inventory-sync").await;
    let updates = host.trigger("inventory-sync", "updates");
    updates.patch(json!({"backoff": "10ms"})).await;
    let at = "2027-01-01T09:00:00+09:00";
    let events = json!([
        update(1, 1, 10, at),
        update(1, 2, -5, at),
        update(1, 3, 30, "yesterday"),
        update(1, 4, 40, at),
        update(2, 1, 50, at)
    ]);
    updates.enqueue(events).await;
    updates.await_idle().await;

    assert_eq!(db.rows(ROWS).await, ["1|1|10", "1|4|40", "2|1|50"]);
    let dead = updates.await_tasks("dead", 2).await;
    assert_contains(&dead[0]["payload"], "-5");
    assert_contains(&dead[1]["error"], "updated_at: `yesterday` is not a time with an offset");
    assert!(dead.iter().all(|task| task["attempts"] == 1));

    let as_pandas = json!({
        "property_id": "3",
        "room_id": 1.0,
        "stay_date": "2027-03-01T00:00:00.000",
        "price": "60.00",
        "stock": 3,
        "updated_at": at,
    });
    updates.enqueue(as_pandas).await;
    eventually(1, async || {
        db.count("inventory WHERE property_id = 3 AND price = 60 AND stay_date = '2027-03-01'").await
    })
    .await;
}

async fn a_killed_reconciliation_goes_on_from_its_page(db: Database) {
    let host = rig::shipped(&db, "inventory-sync").await;
    let partner = Peer::start().await;
    let page_of = |path: &str| path.split_once("&cursor=page+").map_or(1, |(_, page)| page.parse().unwrap());
    let serve = |stalls_at: u32| {
        partner.behave(move |seen| {
            assert_eq!(seen.header("authorization"), "Bearer partners-token");
            let page: u32 = page_of(&seen.path);
            let items = (1..=5).map(|room| update(page, room, 10, "2027-01-01T09:00:00Z"));
            let items: Value = items.chain([json!({"property_id": null}), json!([7])]).collect();
            let next = (page < 100).then(|| format!("page {}", page + 1));
            answer(json!({"items": items, "next": next}).to_string()).filter(|_| page != stalls_at)
        })
    };
    let settings = json!({"partner-url": format!("{}/rates?all=1", partner.url), "partner-token": "partners-token\n"});
    host.configure("inventory-sync", settings).await;
    serve(40);
    host.trigger("inventory-sync", "reconcile").send(Method::POST, "/runs", "").await.expect(202);
    partner.await_seen(40).await;
    host.kill().await;

    serve(0);
    let host = Host::start(&db, &[]).await;
    host.trigger("inventory-sync", "reconcile").await_idle().await;
    let pages: Vec<u32> = partner.seen().iter().map(|seen| page_of(&seen.path)).collect();
    assert_eq!(pages, Vec::from_iter((1..=40).chain(40..=100)));
    eventually(500, async || db.count("inventory").await).await;
}
