//! Fixed-rate and fixed-delay schedules, on a clock that the tests move.

use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{self, Simulation, at, await_ledger, open_gate},
    support::{Database, eventually, guests, host::Trigger},
};

crate::tests! {
    All:
        fixed_rate_keeps_its_grid,
        fixed_delay_counts_from_the_end,
        the_next_tick_is_the_retry,
        one_tick_waits_behind_a_slow_one,
        uploads_and_restarts_keep_the_schedule,
        a_retry_holds_back_later_occurrences,
        the_latest_takes_the_place_of_one_that_never_started,
        a_backfill_gives_way_and_keeps_its_bounds,
        skips_in_a_row_are_one_record,
        jitter_skips_nothing;
}

/// A host on which only this one of the probe's hourly schedules runs.
async fn only(db: &Database, name: &str) -> (Simulation, Trigger) {
    let host = Simulation::probe(db).await;
    host.trigger("probe", if name == "rate" { "delay" } else { "rate" }).pause(true).await;
    let trigger = host.trigger("probe", name);
    (host, trigger)
}

async fn await_next(trigger: &Trigger, time_of_day: &str) {
    eventually(json!(at(time_of_day)), async || trigger.status().await["next"].clone()).await;
}

async fn fixed_rate_keeps_its_grid(db: Database) {
    let (host, rate) = only(&db, "rate").await;
    host.go_to("01:07:00");
    await_ledger(&db, &["rate 2030-01-01T01:00:00Z"]).await;
    await_next(&rate, "02:00:00").await;

    host.go_to("06:30:00");
    await_ledger(&db, &["rate 2030-01-01T01:00:00Z", "rate 2030-01-01T06:00:00Z"]).await;
    let skipped = &rate.runs().await[1];
    assert_eq!(
        [&skipped["outcome"], &skipped["tasks"], &skipped["scheduled-at"]],
        [&json!("skipped"), &json!(4), &json!(at("02:00:00"))]
    );
}

async fn fixed_delay_counts_from_the_end(db: Database) {
    let (host, delay) = only(&db, "delay").await;
    open_gate(&db, "delay waits").await;
    host.go_to("01:00:00");
    delay.await_running(1).await;
    host.go_to("03:20:00");
    open_gate(&db, "delay goes on").await;
    await_next(&delay, "04:20:00").await;
    host.go_to("04:20:00");
    await_ledger(&db, &["delay 2030-01-01T01:00:00Z", "delay 2030-01-01T04:20:00Z"]).await;
}

async fn the_next_tick_is_the_retry(db: Database) {
    let (host, rate) = only(&db, "rate").await;
    open_gate(&db, "rate fails").await;
    host.go_to("01:00:00");
    eventually(["failed"], async || rate.outcomes().await).await;
    db.run("DELETE FROM gate").await;
    host.go_to("02:00:00");
    await_ledger(&db, &["rate 2030-01-01T02:00:00Z"]).await;
}

async fn one_tick_waits_behind_a_slow_one(db: Database) {
    let (host, rate) = only(&db, "rate").await;
    open_gate(&db, "rate waits").await;
    for (now, next) in [("01:00:00", "02:00:00"), ("02:00:00", "03:00:00"), ("03:00:00", "04:00:00")] {
        host.go_to(now);
        await_next(&rate, next).await;
    }
    open_gate(&db, "rate goes on").await;
    await_ledger(&db, &["rate 2030-01-01T01:00:00Z", "rate 2030-01-01T02:00:00Z"]).await;
    assert_eq!(rate.runs().await[0]["reason"], "overlap");
}

async fn uploads_and_restarts_keep_the_schedule(db: Database) {
    let (host, rate) = only(&db, "rate").await;
    rate.patch(json!({"every": "2h"})).await;
    host.go_to("00:50:00");
    host.upload(guests::probe_variant("second version")).await.expect(201);
    host.stop().await;

    let host = Simulation::start(&db, at("01:30:00"), &[]).await;
    await_next(&host.trigger("probe", "rate"), "02:00:00").await;
    host.go_to("02:00:00");
    await_ledger(&db, &["rate 2030-01-01T02:00:00Z"]).await;
}

async fn a_retry_holds_back_later_occurrences(db: Database) {
    let host = Simulation::probe(&db).await;
    let cron = host.trigger("probe", "cron");
    cron.patch(json!({"cron": "* * * * *", "missed": "all", "backoff": "10m"})).await;
    open_gate(&db, "cron fails").await;
    host.go_to("00:01:00");
    eventually(["retrying"], async || cron.outcomes().await).await;
    db.run("DELETE FROM gate").await;
    host.go_to("00:03:00");
    cron.await_tasks("pending", 3).await;
    host.go_to("00:14:00");
    eventually(14, async || db.count("ledger").await).await;
    assert!(rig::ledger(&db).await.is_sorted());
}

async fn the_latest_takes_the_place_of_one_that_never_started(db: Database) {
    let (host, rate) = only(&db, "rate").await;
    rate.patch(json!({"rate": "1/4h"})).await;
    for (time, next) in [("01:00:00", "02:00:00"), ("02:00:00", "03:00:00"), ("05:00:00", "06:00:00")] {
        host.go_to(time);
        await_next(&rate, next).await;
        rate.await_running(0).await;
    }
    await_ledger(&db, &["rate 2030-01-01T01:00:00Z", "rate 2030-01-01T05:00:00Z"]).await;
    let missed = &rate.runs().await[1];
    assert_eq!((&missed["tasks"], &missed["reason"]), (&json!(3), &json!("missed, through 2030-01-01T04:00:00Z")));
}

async fn a_backfill_gives_way_and_keeps_its_bounds(db: Database) {
    let (host, rate) = only(&db, "rate").await;
    rate.patch(json!({"start": "2029-12-31T20:00:00Z"})).await;
    let backfill = async |from: &str| {
        let range = json!({"from": from, "to": "2029-12-31T23:00:00Z"});
        rate.send(Method::POST, "/backfills", range.to_string()).await.expect(202)
    };
    open_gate(&db, "rate waits").await;
    assert_eq!(backfill("2029-12-01T00:00:00Z").await["accepted"], 4);
    rate.await_running(1).await;
    host.go_to("01:00:00");
    await_next(&rate, "02:00:00").await;
    open_gate(&db, "rate goes on").await;
    rate.await_idle().await;
    assert_eq!(rig::ledger(&db).await[1], "rate 2030-01-01T01:00:00Z");

    // On another grid, the same hours count as done.
    rate.patch(json!({"start": "2029-12-31T20:20:00Z"})).await;
    assert_eq!(backfill("2029-12-31T20:00:00Z").await, json!({"accepted": 0, "left-out": 3}));
}

async fn skips_in_a_row_are_one_record(db: Database) {
    let (host, rate) = only(&db, "rate").await;
    rate.patch(json!({"exclude": ["2030-01-01"]})).await;
    for hour in 1..=5 {
        host.run_until(&rate, at(&format!("0{hour}:00:00"))).await;
    }
    let [skipped] = &rate.runs().await[..] else { panic!("{:?}", rate.runs().await) };
    assert_eq!((&skipped["tasks"], &skipped["reason"]), (&json!(5), &json!("excluded, through 2030-01-01T05:00:00Z")));
}

async fn jitter_skips_nothing(db: Database) {
    let (host, rate) = only(&db, "rate").await;
    rate.patch(json!({"jitter": "24h"})).await;
    for hour in 1..=5 {
        host.run_until(&rate, at(&format!("0{hour}:55:00"))).await;
    }
    assert_eq!(rate.outcomes().await, ["succeeded"; 5]);
}
