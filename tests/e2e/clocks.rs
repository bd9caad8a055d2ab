//! How triggers recover after the database's clock has been far ahead for a moment.

use chrono::TimeDelta;
use itertools::Itertools;
use reqwest::Method;
use serde_json::json;

use crate::{
    cli::shows,
    rig::{self, Simulation, at, await_ledger, write},
    support::{Database, eventually, host::Trigger},
};

crate::tests! {
    All: a_cron_says_so_and_can_be_reset, rates_and_delays_mend_themselves, a_rate_limit_does_not_rest_for_a_year,
        events_and_retries_are_planned_again;
}

const YEAR: TimeDelta = TimeDelta::days(365);

/// Lets the schedule run a year ahead, and then sets the clock right.
async fn slip(host: &Simulation, schedule: &Trigger) {
    host.run_until(schedule, at("00:10:00") + YEAR).await;
    host.go_to("00:10:00");
}

async fn a_cron_says_so_and_can_be_reset(db: Database) {
    let host = Simulation::probe(&db).await;
    let cron = host.trigger("probe", "cron");
    cron.patch(json!({"cron": "0 * * * *"})).await;
    cron.send(Method::POST, "/reset", "").await.refused(409, "no schedule that is ahead");
    slip(&host, &cron).await;
    assert_eq!(cron.troubles().await, ["ahead"]);
    shows(&host, "trigger show probe cron", "", "tickhost trigger reset probe cron").await;

    shows(&host, "trigger reset probe cron", "", "").await;
    assert_eq!(cron.troubles().await, [""; 0]);
    host.go_to("01:00:00");
    eventually(1, async || db.count("ledger WHERE entry LIKE 'cron 2030-01-01T01:00%'").await).await;
}

async fn rates_and_delays_mend_themselves(db: Database) {
    let host = Simulation::probe(&db).await;
    let [rate, delay] = ["rate", "delay"].map(|name| host.trigger("probe", name));
    host.run_until(&rate, at("00:10:00") + YEAR).await;
    slip(&host, &delay).await;
    for schedule in [&rate, &delay] {
        eventually(json!(at("01:10:00")), async || schedule.status().await["next"].take()).await;
    }
    host.go_to("01:10:00");
    eventually(2, async || db.count("ledger WHERE entry LIKE '% 2030-01-01T01:10%'").await).await;
}

async fn a_rate_limit_does_not_rest_for_a_year(db: Database) {
    let host = Simulation::probe(&db).await;
    for schedule in ["rate", "delay"] {
        host.trigger("probe", schedule).pause(true).await;
    }
    let loose = host.trigger("probe", "loose");
    loose.patch(json!({"rate": "1/s"})).await;
    host.clock.set(at("00:10:00") + YEAR);
    rig::run_script(&loose, json!([])).await;
    host.go_to("00:10:00");
    loose.enqueue(write("", "ran")).await;
    await_ledger(&db, &["ran"]).await;
}

async fn events_and_retries_are_planned_again(db: Database) {
    let host = Simulation::probe(&db).await;
    for schedule in ["rate", "delay"] {
        host.trigger("probe", schedule).pause(true).await;
    }
    let [loose, timer] = ["loose", "timer"].map(|name| host.trigger("probe", name));
    host.clock.set(at("00:10:00") + YEAR);
    loose.patch(json!({"backoff": "30m"})).await;
    loose.enqueue(rig::event("", json!([{"need": "a gate that stays shut"}]))).await;
    let tried_once = format!("{} WHERE attempts = 1", db.own("task"));
    eventually(1, async || db.count(&tried_once).await).await;
    loose.pause(true).await;
    loose.enqueue(write("", "accepted ahead")).await;
    let shut = json!([{"need": "a gate that stays shut"}]);
    timer.patch(json!({"backoff": "30m"})).await;
    db.run(&rig::set_timer(&db, "failed", "2030-06-01T00:00:00Z", shut)).await;
    eventually(2, async || db.count(&tried_once).await).await;
    db.run(&rig::set_timer(&db, "named", "2031-06-01T00:00:00Z", json!([{"write": "timer"}]))).await;

    host.go_to("00:10:00");
    loose.pause(false).await;
    await_ledger(&db, &["accepted ahead"]).await;
    host.go_to("00:50:00");
    let tried_twice = format!("{} WHERE attempts = 2", db.own("task"));
    eventually(1, async || db.count(&tried_twice).await).await;
    let timers = timer.await_tasks("pending", 2).await;
    let due_times: Vec<_> = timers.iter().map(|timer| timer["due-at"].as_str().unwrap()).sorted().collect();
    assert_eq!(due_times, ["2030-06-01T00:00:00Z", "2031-06-01T00:00:00Z"]);
}
