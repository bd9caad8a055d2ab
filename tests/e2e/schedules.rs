//! Fixed-rate and fixed-delay schedules, on a clock that the tests move.

use serde_json::json;

use crate::{
    rig::{Simulation, at, await_ledger, open_gate},
    support::{Database, eventually, guests, host::Trigger},
};

crate::tests! {
    Both: fixed_rate_keeps_its_grid, fixed_delay_counts_from_the_end, the_next_tick_is_the_retry, one_tick_waits_behind_a_slow_one,
        uploads_and_restarts_keep_the_schedule;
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
