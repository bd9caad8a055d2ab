//! Crons, and what all schedules share, on a clock that the tests move.

use chrono::TimeDelta;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{self, Simulation, at, await_entries, await_ledger, ledger, open_gate, time},
    support::{Database, eventually, guests, host::Trigger},
};

crate::tests! {
    All:
        hourly_runs_25_times_on_the_long_day,
        missed_occurrences_follow_the_policy,
        a_month_offline_neither_floods_nor_stops,
        overlap_can_skip_or_allow,
        start_end_and_excluded_dates_bound_it,
        jitter_delays_the_run_but_not_its_time,
        a_pause_skips_on_record,
        a_pause_keeps_what_may_not_be_missed,
        runs_by_hand_and_backfills,
        a_failed_occurrence_is_retried,
        an_edit_neither_drops_nor_invents,
        a_weekly_job_fires_through_daily_restarts,
        an_admin_adds_a_schedule;
    Servers:
        two_hosts_fire_each_occurrence_once;
}

/// A host on which only this one of the probe's schedules runs, with these settings.
async fn only(db: &Database, name: &str, settings: Value) -> (Simulation, Trigger) {
    let host = Simulation::probe(db).await;
    for other in ["rate", "delay", "cron"].into_iter().filter(|other| *other != name) {
        host.trigger("probe", other).pause(true).await;
    }
    let trigger = host.trigger("probe", name);
    trigger.patch(settings).await;
    (host, trigger)
}

/// Each skip as its reason and how many occurrences it covers.
async fn skips(trigger: &Trigger) -> Vec<String> {
    let runs = trigger.runs().await.into_iter().filter(|run| run["outcome"] == "skipped");
    runs.map(|run| format!("{} {}", run["tasks"], run["reason"].as_str().unwrap())).collect()
}

/// The times of day of the ticks that have run.
async fn ticks(db: &Database) -> Vec<String> {
    ledger(db).await.iter().map(|entry| entry.split_once('T').unwrap().1[..5].to_owned()).collect()
}

async fn hourly_runs_25_times_on_the_long_day(db: Database) {
    let midnight = time("2030-10-26T22:00:00Z");
    let (host, cron) = only(&db, "cron", json!({"cron": "@hourly", "zone": "Europe/Paris", "start": midnight})).await;
    let rate = host.trigger("probe", "rate");
    rate.patch(json!({"paused": false, "every": "24h", "zone": "Europe/Paris", "start": midnight})).await;
    for hour in 0..=48 {
        host.run_until(&cron, midnight + TimeDelta::hours(hour)).await;
        host.run_until(&rate, midnight + TimeDelta::hours(hour)).await;
    }
    assert_eq!(db.count("ledger WHERE entry LIKE 'cron % for 2030-10-27'").await, 25);
    let daily = db.rows("SELECT entry FROM ledger WHERE entry LIKE 'rate%' ORDER BY id").await;
    assert_eq!(daily, ["rate 2030-10-26T22:00:00Z", "rate 2030-10-27T22:00:00Z", "rate 2030-10-28T22:00:00Z"]);
}

async fn missed_occurrences_follow_the_policy(db: Database) {
    let (host, cron) = only(&db, "cron", json!({"cron": "0 * * * *"})).await;
    host.run_until(&cron, at("03:30:00")).await;
    cron.patch(json!({"missed": "all"})).await;
    host.run_until(&cron, at("06:30:00")).await;
    cron.patch(json!({"missed": "skip"})).await;
    host.run_until(&cron, at("09:30:00")).await;
    host.run_until(&cron, at("10:00:30")).await;
    assert_eq!(ticks(&db).await, ["03:00", "04:00", "05:00", "06:00", "10:00"]);
    assert_eq!(
        skips(&cron).await,
        ["2 missed, through 2030-01-01T02:00:00Z", "3 missed, through 2030-01-01T09:00:00Z"]
    );
}

async fn a_month_offline_neither_floods_nor_stops(db: Database) {
    let (host, _) = only(&db, "cron", json!({"cron": "* * * * * *", "zone": "Europe/Paris"})).await;
    host.trigger("probe", "rate").patch(json!({"paused": false, "every": "1s", "missed": "all"})).await;
    host.stop().await;

    let back = time("2030-02-01T00:00:00Z");
    let host = Simulation::start(&db, back, &[]).await;
    for (name, kept) in [("cron", 1), ("rate", 1000)] {
        let trigger = host.trigger("probe", name);
        host.run_until(&trigger, back).await;
        assert_eq!(
            skips(&trigger).await,
            [format!("{} missed, through {:?}", 31 * 86_400 - kept, back - TimeDelta::seconds(kept))]
        );
    }
    for (name, runs) in [("cron", 2), ("rate", 1001)] {
        host.run_until(&host.trigger("probe", name), back + TimeDelta::seconds(1)).await;
        let entries = db.rows(&format!("SELECT entry FROM ledger WHERE entry LIKE '{name}%' ORDER BY id")).await;
        assert!(entries.len() == runs && entries.is_sorted(), "{name}: {}", entries.len());
    }
}

async fn overlap_can_skip_or_allow(db: Database) {
    let (host, cron) = only(&db, "cron", json!({"cron": "0 * * * *", "overlap": "skip"})).await;
    open_gate(&db, "cron waits").await;
    host.go_to("01:00:00");
    cron.await_running(1).await;
    host.go_to("02:00:00");
    eventually(["1 overlap"], async || skips(&cron).await).await;
    cron.patch(json!({"overlap": "allow"})).await;
    host.go_to("03:00:00");
    cron.await_running(2).await;
    open_gate(&db, "cron goes on").await;
    await_entries(&db, &["cron 2030-01-01T01:00:00Z for 2030-01-01", "cron 2030-01-01T03:00:00Z for 2030-01-01"]).await;
}

async fn start_end_and_excluded_dates_bound_it(db: Database) {
    // 08:00 in Seoul is the day before in UTC, and the excluded dates are Seoul's.
    let bounds = json!({
        "cron": "0 8 * * *",
        "zone": "Asia/Seoul",
        "start": "2030-01-03T08:00:00+09:00",
        "end": "2030-01-06T08:00:00+09:00",
        "exclude": ["2030-01-04"],
    });
    let (host, cron) = only(&db, "cron", bounds).await;
    for day in 0..8 {
        host.run_until(&cron, at("23:00:00") + TimeDelta::days(day)).await;
    }
    let dates: Vec<_> = ledger(&db).await.iter().map(|entry| entry[entry.len() - 5..].to_owned()).collect();
    assert_eq!(dates, ["01-03", "01-05", "01-06"]);
    assert_eq!(skips(&cron).await, ["1 excluded"]);
    assert_eq!(cron.status().await["next"], json!(null));
}

async fn jitter_delays_the_run_but_not_its_time(db: Database) {
    let (host, cron) = only(&db, "cron", json!({"cron": "59 23 * * *", "jitter": "6h"})).await;
    host.go_to("23:59:00");
    let due = time(cron.await_tasks("pending", 1).await[0]["due-at"].as_str().unwrap());
    assert!(at("23:59:00") < due && due <= at("23:59:00") + TimeDelta::hours(6));
    host.clock.set(due);
    await_ledger(&db, &["cron 2030-01-01T23:59:00Z for 2030-01-01"]).await;
}

async fn a_pause_skips_on_record(db: Database) {
    let (host, cron) = only(&db, "cron", json!({"cron": "0 * * * *"})).await;
    host.run_until(&cron, at("01:00:00")).await;
    cron.pause(true).await;
    cron.send(Method::POST, "/runs", "").await.refused(409, "paused");
    host.go_to("04:30:00");
    cron.pause(false).await;
    host.run_until(&cron, at("05:00:00")).await;
    assert_eq!(ticks(&db).await, ["01:00", "05:00"]);
    assert_eq!(skips(&cron).await, ["3 paused, through 2030-01-01T04:00:00Z"]);
}

async fn a_pause_keeps_what_may_not_be_missed(db: Database) {
    let (host, cron) = only(&db, "cron", json!({"cron": "0 * * * *", "missed": "all"})).await;
    cron.pause(true).await;
    host.go_to("02:30:00");
    cron.pause(false).await;
    host.run_until(&cron, at("02:30:00")).await;

    for (disabled, then) in [(true, "04:30:00"), (false, "05:00:00")] {
        let change = json!({ "disabled": disabled }).to_string();
        host.send(Method::PATCH, "/v1/teams/default/plugins/probe", change).await.expect(200);
        host.go_to(then);
    }
    host.run_until(&cron, at("05:00:00")).await;
    assert_eq!(ticks(&db).await, ["01:00", "02:00", "03:00", "04:00", "05:00"]);
    assert_eq!(skips(&cron).await, [""; 0]);
}

async fn runs_by_hand_and_backfills(db: Database) {
    let (host, rate) = only(&db, "rate", json!({})).await;
    let backfill = async |range: Value| rate.send(Method::POST, "/backfills", range.to_string()).await;
    host.run_until(&rate, at("03:20:00")).await;
    assert_eq!(rate.send(Method::POST, "/runs", "").await.expect(202)["scheduled-at"], json!(at("03:20:00")));
    rate.await_idle().await;

    let range = json!({"from": "2029-12-31T22:30:00Z", "to": at("03:00:00")});
    assert_eq!(backfill(range.clone()).await.expect(202), json!({"accepted": 4, "left-out": 1}));
    assert_eq!(backfill(range).await.expect(202), json!({"accepted": 0, "left-out": 5}));
    rate.await_idle().await;
    backfill(json!({"from": at("03:00:00"), "to": at("03:00:00"), "rerun": true})).await.expect(202);
    rate.await_idle().await;
    host.run_until(&rate, at("04:00:00")).await;
    assert_eq!(ticks(&db).await, ["03:00", "03:20", "23:00", "00:00", "01:00", "02:00", "03:00", "04:00"]);

    backfill(json!({"from": at("00:00:00"), "to": at("09:00:00")})).await.refused(422, "for the past");
    backfill(json!({"from": "2020-01-01T00:00:00Z", "to": at("00:00:00")})).await.refused(422, "10000 occurrences");
    host.trigger("probe", "each").send(Method::POST, "/runs", "").await.refused(409, "not a schedule");
}

async fn a_failed_occurrence_is_retried(db: Database) {
    let (host, cron) = only(&db, "cron", json!({"cron": "0 23 * * *"})).await;
    open_gate(&db, "cron fails").await;
    host.go_to("23:00:00");
    eventually(["retrying"], async || cron.outcomes().await).await;
    db.run("DELETE FROM gate").await;
    // In the new zone the occurrence would fall on the second.
    cron.patch(json!({"zone": "Asia/Seoul"})).await;
    host.clock.set(time("2030-01-02T01:00:00Z"));
    await_ledger(&db, &["cron 2030-01-01T23:00:00Z for 2030-01-01"]).await;
}

async fn an_edit_neither_drops_nor_invents(db: Database) {
    let (host, cron) = only(&db, "cron", json!({"cron": "0 2 * * *", "missed": "all"})).await;
    host.go_to("15:30:00");
    cron.patch(json!({"cron": "0 * * * *"})).await;
    host.run_until(&cron, at("16:00:00")).await;
    cron.patch(json!({"cron": "0 16,17 * * *"})).await;
    host.upload(guests::probe_variant("second version")).await.expect(201);
    host.run_until(&cron, at("17:00:00")).await;
    assert_eq!(ticks(&db).await, ["02:00", "16:00", "17:00"]);

    cron.send(Method::PATCH, "", r#"{"cron": "0 25 * * *"}"#).await.refused(422, "the hour field");
    cron.send(Method::PATCH, "", r#"{"cron": "CRON_TZ=Asia/Seoul @daily", "zone": "UTC"}"#)
        .await
        .refused(422, "keep one of them");
    assert_eq!(cron.status().await["words"], "at 16:00 and 17:00, every day (UTC)");
}

async fn a_weekly_job_fires_through_daily_restarts(db: Database) {
    let (mut host, _) = only(&db, "cron", json!({"cron": "0 3 * * SUN"})).await;
    // The host is up only at noon each day.
    for day in 0..8 {
        host.stop().await;
        let noon = at("12:00:00") + TimeDelta::days(day);
        host = Simulation::start(&db, noon, &[]).await;
        host.run_until(&host.trigger("probe", "cron"), noon).await;
    }
    assert_eq!(ledger(&db).await, ["cron 2030-01-06T03:00:00Z for 2030-01-06"]);
}

async fn an_admin_adds_a_schedule(db: Database) {
    let (host, cron) = only(&db, "cron", json!({"cron": "0 2 * * *"})).await;
    let add = async |name: &str, settings: Value| {
        let addition = json!({"name": name, "handler": "cron", "overrides": settings});
        host.send(Method::POST, "/v1/teams/default/plugins/probe/triggers", addition.to_string()).await
    };
    add("seoul", json!({"cron": "0 2 * * *", "zone": "Asia/Seoul"})).await.expect(201);
    add("rate", json!({})).await.refused(409, "already");
    add("odd", json!({"every": "1h"})).await.refused(422, "does not apply to cron");
    host.upload(guests::probe_variant("second version")).await.expect(201);
    let seoul = host.trigger("probe", "seoul");
    host.go_to("17:00:00");
    await_entries(&db, &["cron 2030-01-01T02:00:00Z for 2030-01-01", "cron 2030-01-01T17:00:00Z for 2030-01-02"]).await;

    cron.send(Method::DELETE, "", "").await.refused(409, "the plugin declares");
    assert_eq!(seoul.send(Method::DELETE, "", "").await.expect(200), json!({"cancelled": 0}));
    host.run_until(&cron, at("17:00:00") + TimeDelta::days(1)).await;
    assert_eq!(db.count("ledger").await, 3);
}

async fn two_hosts_fire_each_occurrence_once(db: Database) {
    let (first, cron) = only(&db, "cron", json!({"cron": "* * * * *", "missed": "all"})).await;
    let second = Simulation::start(&db, rig::at("00:00:00"), &[]).await;
    for minute in 1..=60 {
        let now = at("00:00:00") + TimeDelta::minutes(minute);
        second.clock.set(now);
        first.run_until(&cron, now).await;
    }
    assert_eq!(db.rows("SELECT count(*), count(DISTINCT entry) FROM ledger").await, ["60|60"]);
}
