//! `auction-close`.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::{
    rig::{self, in_seconds},
    support::{Database, Host, eventually},
};

crate::tests! {
    All | Orm:
        three_racing_triggers_close_each_auction_once,
        a_kill_changes_nothing,
        the_right_bid_wins,
        a_timer_alone_follows_an_extension;
}

const AUCTIONS: u64 = 5000;
const UNSETTLED: &str = "auction WHERE status IN ('ONGOING', 'RESULT_PENDING')";

async fn three_racing_triggers_close_each_auction_once(db: Database) {
    let _host = race(&db, 1000).await;
    check_race(&db).await;
}

async fn a_kill_changes_nothing(db: Database) {
    let host = race(&db, 25).await;
    let _host = rig::kill_midway(host, &db, "auction WHERE status IN ('WON', 'FAIL')", AUCTIONS).await;
    check_race(&db).await;
}

/// Sets up auctions that end in one second, with every closing trigger on. Every fourth has no
/// bid at its reserve, and the first is extended without its timer being moved.
async fn race(db: &Database, batch: u32) -> Host {
    let host = rig::shipped(db, "auction-close").await;
    // Without the unique index, only the host stands between a race and a second row.
    db.run("DROP TABLE winning_bid").await;
    db.run("CREATE TABLE winning_bid (auction_id bigint, bid_id bigint, bidder_id bigint, price bigint)").await;
    db.run("CREATE TABLE history (auction_id bigint, status text, early_by float)").await;
    let early_by = db.seconds_until("NEW.end_at");
    db.after_status_change("auction", &format!("INSERT INTO history VALUES (NEW.id, NEW.status, {early_by})")).await;

    let auction = format!("i, {}, CASE WHEN i % 4 = 0 THEN 900 ELSE 100 END", db.time(in_seconds(3600)));
    db.fill("auction (id, end_at, reserve_price)", AUCTIONS, &auction).await;
    let bid = format!("i % {AUCTIONS} + 1, i, 100 * ((i - 1 - (i - 1) % {AUCTIONS}) / {AUCTIONS} + 1)");
    db.fill("bid (auction_id, bidder_id, price)", AUCTIONS * 3, &bid).await;
    let [close, sweep, timers, settle] =
        ["close", "sweep", "close-at", "settle"].map(|name| host.trigger("auction-close", name));
    for trigger in [&close, &timers, &settle] {
        trigger.patch(json!({ "batch": batch })).await;
    }
    // The timers are all due, and are let go when the auctions are about to end.
    timers.pause(true).await;
    let trigger = db.rows(&format!("SELECT id FROM {} WHERE name = 'close-at'", db.own("trigger"))).await.remove(0);
    let into = format!(r#"{} (trigger_id, is_timer, "key", scheduled_at, due_at, state)"#, db.own("task"));
    let now = Utc::now().timestamp_micros();
    db.fill(&into, AUCTIONS, &format!("{trigger}, true, '' || i, {now}, {now}, 'pending'")).await;
    sweep.patch(json!({"every": "100ms"})).await;
    let end = in_seconds(2);
    db.run(&format!(
        "UPDATE auction SET end_at = CASE id WHEN 1 THEN {} ELSE {} END",
        db.time(end + TimeDelta::seconds(2)),
        db.time(end)
    ))
    .await;
    timers.pause(false).await;
    host
}

async fn check_race(db: &Database) {
    eventually(0, async || db.count(UNSETTLED).await).await;
    let moves = db
        .rows("SELECT status, count(*), count(DISTINCT auction_id) FROM history GROUP BY status ORDER BY status")
        .await;
    assert_eq!(moves, ["FAIL|1250|1250", "RESULT_PENDING|5000|5000", "WON|3750|3750"]);
    // SQLite's own clock has whole milliseconds.
    assert_eq!(db.count(&format!("history WHERE early_by > {}", db.pick(0.0011, 0.0, 0.0))).await, 0);
    assert_eq!(db.count("auction WHERE version <> 2").await, 0);
    let consistent = "auction a JOIN winning_bid w ON w.auction_id = a.id JOIN bid b ON b.id = w.bid_id
        WHERE a.status = 'WON' AND b.status = 'WON' AND b.auction_id = a.id
        AND a.final_price = 300 AND a.winner_id = b.bidder_id";
    for rows in [consistent, "winning_bid", "user_schedule", "bid WHERE status = 'WON'"] {
        assert_eq!(db.count(rows).await, 3750, "{rows}");
    }
}

async fn the_right_bid_wins(db: Database) {
    let _host = rig::shipped(&db, "auction-close").await;
    let later = db.time(in_seconds(3600));
    db.fill("auction (id, end_at, reserve_price)", 5, &format!("i, {later}, 100")).await;
    let [eight, nine, ten] = ["08", "09", "10"].map(|hour| db.time(rig::time(&format!("2026-01-01T{hour}:00:00Z"))));
    db.run(&format!(
        "INSERT INTO bid (id, auction_id, bidder_id, price, created_at) VALUES
         (1, 1, 11, 100, {ten}), (2, 2, 21, 99, {ten}),
         (3, 3, 31, 200, {ten}), (4, 3, 32, 200, {nine}), (5, 3, 33, 150, {eight}),
         (7, 4, 41, 200, {ten}), (6, 4, 42, 200, {ten})"
    ))
    .await;
    db.run(&format!("UPDATE auction SET end_at = {}", db.time(in_seconds(-86_400)))).await;
    eventually(0, async || db.count(UNSETTLED).await).await;
    let results = db.rows("SELECT status, winner_id, CAST(final_price AS decimal(9)) FROM auction ORDER BY id").await;
    assert_eq!(results, ["WON|11|100", "FAIL|null|null", "WON|32|200", "WON|42|200", "FAIL|null|null"]);
}

async fn a_timer_alone_follows_an_extension(db: Database) {
    db.add_schema("auction-close").await;
    let host = rig::Simulation::start(&db, rig::at("00:00:00"), &[]).await;
    host.install("auction-close").await;
    for other in ["close", "sweep"] {
        host.trigger("auction-close", other).pause(true).await;
    }
    let timers = host.trigger("auction-close", "close-at");
    db.run(&format!("INSERT INTO auction (id, end_at) VALUES (1, {})", db.time(rig::at("02:00:00")))).await;
    timers.set_timer(1, rig::at("01:00:00"), Value::Null).await;

    host.go_to("01:00:00");
    eventually(["succeeded"], async || timers.outcomes().await).await;
    assert_eq!(timers.tasks("pending").await[0]["due-at"], "2030-01-01T02:00:00Z");
    assert_eq!(db.rows("SELECT status FROM auction").await, ["ONGOING"]);
    host.go_to("02:00:00");
    eventually(["FAIL"], async || db.rows("SELECT status FROM auction").await).await;
}
