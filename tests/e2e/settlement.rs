//! `daily-settlement`, through a year of clock changes.

use chrono::{NaiveDate, TimeDelta};
use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{Simulation, at, time},
    support::{
        Database, eventually,
        host::{Trigger, assert_contains},
    },
};

crate::tests! {
    All:
        a_year_in_paris,
        a_year_in_new_york,
        it_waits_for_unsettled_auctions,
        a_change_of_zone_counts_each_auction_once;
}

const SETTLEMENTS: &str = "SELECT business_date, auctions, total FROM settlement ORDER BY business_date";

async fn start(db: &Database, now: &str) -> (Simulation, Trigger) {
    db.add_schema("auction-close").await;
    // Without the unique index, only the plugin stands between a second run and a second row.
    db.run("CREATE TABLE settlement (business_date date, auctions bigint, total bigint)").await;
    let host = Simulation::start(db, time(now), &[]).await;
    host.install("daily-settlement").await;
    let daily = host.trigger("daily-settlement", "daily");
    (host, daily)
}

async fn a_year_in_paris(db: Database) {
    // 02:00 is skipped on the short day, and comes twice on the long one.
    a_year(&db, "Europe/Paris", "0 2 * * *", ["2024-03-31", "2024-10-27"]).await;
}

async fn a_year_in_new_york(db: Database) {
    // Here it is 01:00 that comes twice.
    a_year(&db, "America/New_York", "0 1,2 * * *", ["2024-03-10", "2024-11-03"]).await;
}

/// Settles each day of 2024, in which an auction for 100 is won in every hour, on the hour.
async fn a_year(db: &Database, zone: &str, cron: &str, [short, long]: [&str; 2]) {
    let (mut host, mut daily) = start(db, "2024-01-01T12:00:00Z").await;
    daily.patch(json!({"zone": zone, "cron": cron, "on-repeat": "both"})).await;
    let hour = db.time_after(time("2023-12-30T00:00:00Z"), "i * 3600000.0");
    db.fill("auction (id, status, end_at, final_price)", 372 * 24, &format!("i, 'WON', {hour}, 100")).await;
    db.run("INSERT INTO auction (id, status, end_at) VALUES (0, 'FAIL', '2024-05-05 12:00:00')").await;

    let first: NaiveDate = "2024-01-01".parse().unwrap();
    let outage = long.parse::<NaiveDate>().unwrap() - TimeDelta::days(1);
    for today in first.iter_days().skip(1).take(366) {
        let noon = today.and_hms_opt(12, 0, 0).unwrap().and_utc();
        match (today - outage).num_days() {
            0..=2 => continue,
            3 => {
                host.stop().await;
                host = Simulation::start(db, noon, &[]).await;
                daily = host.trigger("daily-settlement", "daily");
                let range = json!({"from": noon - TimeDelta::days(10), "to": noon, "rerun": true});
                daily.send(Method::POST, "/backfills", range.to_string()).await.expect(202);
                daily.send(Method::POST, "/runs", "").await.expect(202);
            }
            _ => {}
        }
        host.run_until(&daily, noon).await;
    }

    let expected = first.iter_days().take(366).map(|day| day.to_string()).map(|day| {
        let hours = 24 - i32::from(day == short) + i32::from(day == long);
        format!("{day}|{hours}|{}", hours * 100)
    });
    assert_eq!(db.rows(SETTLEMENTS).await, expected.collect::<Vec<_>>());
    assert!(daily.outcomes().await.iter().all(|outcome| outcome == "succeeded"));
}

async fn it_waits_for_unsettled_auctions(db: Database) {
    let (host, daily) = start(&db, "2030-01-01T00:00:00Z").await;
    daily.patch(json!({"attempts": 2})).await;
    let end = db.time(time("2029-12-31T23:59:59Z"));
    db.run(&format!("INSERT INTO auction (id, status, end_at) VALUES (1, 'RESULT_PENDING', {end})")).await;
    host.go_to("02:00:00");
    eventually(["retrying"], async || daily.outcomes().await).await;
    host.run_until(&daily, at("02:00:00") + TimeDelta::days(1)).await;
    let dead = daily.await_tasks("dead", 1).await.remove(0);
    assert_contains(&dead["error"], "1 of the auctions of 2029-12-31 are not settled");
    assert_eq!(db.rows(SETTLEMENTS).await, ["2030-01-01|0|0"]);

    db.run("UPDATE auction SET status = 'WON', final_price = 700").await;
    daily.send(Method::POST, &format!("/tasks/{}/retry", dead["id"]), "").await.expect(204);
    eventually(["2029-12-31|1|700", "2030-01-01|0|0"], async || db.rows(SETTLEMENTS).await).await;
}

async fn a_change_of_zone_counts_each_auction_once(db: Database) {
    let (host, daily) = start(&db, "2030-01-01T00:00:00Z").await;
    let hour = db.time_after(time("2029-12-31T00:00:00Z"), "(i - 1) * 3600000");
    db.fill("auction (id, status, end_at, final_price)", 200, &format!("i, 'WON', {hour}, 1")).await;
    host.run_until(&daily, at("10:00:00")).await;
    daily.patch(json!({"zone": "Asia/Seoul"})).await;
    host.run_until(&daily, time("2030-01-02T20:00:00Z")).await;
    daily.patch(json!({"zone": "UTC"})).await;
    host.run_until(&daily, time("2030-01-04T03:00:00Z")).await;
    assert_eq!(
        db.rows(SETTLEMENTS).await,
        ["2029-12-31|24|24", "2030-01-01|15|15", "2030-01-02|24|24", "2030-01-03|33|33"]
    );
}
