//! Deadlines on the application's own rows.

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::shows,
    mirror::{self, deadline, read_only},
    rig::{self, Simulation, at, await_entries, await_ledger, in_seconds, ledger, open_gate},
    support::{Database, Host, eventually, host::assert_contains},
};

crate::tests! {
    All:
        a_row_is_delivered_once_for_each_time,
        a_change_during_the_run_voids_it,
        offset_and_since_choose_the_rows,
        the_upload_reports_what_is_overdue,
        a_row_that_fails_for_good_does_not_come_back,
        a_retry_waits_for_a_raised_offset,
        a_row_without_a_key_is_reported,
        a_new_reminder_waits_for_a_word_on_old_rows,
        every_spent_row_is_looked_at_again,
        a_change_of_zone_does_not_send_the_history_again;
    Servers:
        a_locked_row_is_taken_later,
        a_locked_table_holds_up_no_other_plugin;
    Postgres:
        a_key_that_no_task_can_have_is_reported;
    Sqlite:
        every_spelling_of_a_time_is_an_instant,
        text_that_is_not_utf8_fails_only_its_own_task;
}

async fn add(db: &Database, id: u32, due: chrono::DateTime<chrono::Utc>, script: &str) {
    db.run(&format!("INSERT INTO reminder (id, due_at, script) VALUES ({id}, {}, '{script}')", db.time(due))).await;
}

async fn a_row_is_delivered_once_for_each_time(db: Database) {
    let host = Simulation::probe(&db).await;
    let remind = host.trigger("probe", "remind");
    add(&db, 1, at("00:10:00"), "[]").await;
    add(&db, 2, at("00:10:00.000001"), "[]").await;
    host.go_to("00:10:00");
    await_ledger(&db, &["reminder 1"]).await;
    host.go_to("00:11:00");
    await_ledger(&db, &["reminder 1", "reminder 2"]).await;

    add(&db, 3, rig::time("2001-01-01T00:00:00Z"), "[]").await;
    await_ledger(&db, &["reminder 1", "reminder 2", "reminder 3"]).await;
    db.run(&format!("UPDATE reminder SET due_at = {} WHERE id = 1", db.time(at("00:20:00")))).await;
    host.go_to("00:20:00");
    await_ledger(&db, &["reminder 1", "reminder 2", "reminder 3", "reminder 1"]).await;

    db.run("UPDATE reminder SET status = 'DONE' WHERE id <> 3").await;
    assert_eq!(remind.await_tasks("spent", 1).await[0]["key"], "3");
}

async fn a_change_during_the_run_voids_it(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let remind = host.trigger("probe", "remind");
    remind.pause(true).await;
    let row = format!(r#"i, {}, '[{{"await": "go"}}]'"#, db.time(in_seconds(-1)));
    db.fill("reminder (id, due_at, script)", 4, &row).await;
    remind.pause(false).await;
    remind.await_running(1).await;
    db.run(&format!(
        r#"UPDATE reminder SET status = 'PAID' WHERE id = 1; UPDATE reminder SET due_at = {} WHERE id = 2;
           UPDATE reminder SET script = '[{{"write": "as edited"}}]' WHERE id = 3"#,
        db.time(in_seconds(3600))
    ))
    .await;
    open_gate(&db, "go").await;
    remind.await_idle().await;
    await_entries(&db, &["as edited", "reminder 3", "reminder 4"]).await;
}

async fn offset_and_since_choose_the_rows(db: Database) {
    let host = Simulation::probe(&db).await;
    host.trigger("probe", "remind").patch(json!({"offset": "-15m", "since": at("00:10:00")})).await;
    for (id, due) in [(1, "00:24:59"), (2, "00:25:00"), (3, "00:45:00"), (4, "00:45:01")] {
        add(&db, id, at(due), "[]").await;
    }
    host.go_to("00:30:00");
    await_entries(&db, &["reminder 2", "reminder 3"]).await;
}

async fn the_upload_reports_what_is_overdue(db: Database) {
    rig::probe_tables(&db).await;
    db.run(&db.drop_index("reminder_by_due", "reminder")).await;
    let row = format!(r#"i, {}, '[{{"await": "go"}}]'"#, db.time(in_seconds(-3600)));
    db.fill("reminder (id, due_at, script)", 3, &row).await;
    let host = Host::start(&db, &[]).await;
    let plugin = host.install("probe").await;
    let remind = plugin["triggers"].as_array().unwrap().iter().find(|trigger| trigger["name"] == "remind").unwrap();
    assert_eq!(remind["due-rows"], 3);
    assert_contains(&remind["missing-index"], "CREATE INDEX");

    db.run(remind["missing-index"].as_str().unwrap()).await;
    open_gate(&db, "go").await;
    await_entries(&db, &["reminder 1", "reminder 2", "reminder 3"]).await;
}

async fn a_row_that_fails_for_good_does_not_come_back(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let remind = host.trigger("probe", "remind");
    add(&db, 1, in_seconds(-2), r#"["give-up"]"#).await;
    eventually(["failed"], async || remind.outcomes().await).await;
    add(&db, 2, in_seconds(-1), "[]").await;
    eventually(["failed", "succeeded"], async || remind.outcomes().await).await;
}

async fn a_locked_row_is_taken_later(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let remind = host.trigger("probe", "remind");
    remind.patch(json!({"paused": true, "attempts": 1})).await;
    db.fill("reminder (id, due_at)", 3, &format!("i, {}", db.time(in_seconds(-1)))).await;
    let application = db.begin("SELECT id FROM reminder WHERE id = 2 FOR UPDATE").await;
    remind.pause(false).await;
    await_entries(&db, &["reminder 1", "reminder 3"]).await;
    application.commit().await.unwrap();
    await_entries(&db, &["reminder 1", "reminder 2", "reminder 3"]).await;
}

async fn every_spelling_of_a_time_is_an_instant(db: Database) {
    let host = Simulation::probe(&db).await;
    db.run(
        "INSERT INTO reminder (id, due_at) VALUES
         (1, '2030-01-01 00:10:00'), (2, '2030-01-01T09:10:00+09:00'),
         (3, '2029-12-31T14:10:00.000-10:00'),
         (4, '2029-12-31T14:10:00.001-10:00'), (5, '2030-01-01 00:11'), (6, 'soon'), (7, NULL)",
    )
    .await;
    host.go_to("00:10:00");
    host.trigger("probe", "remind").await_idle().await;
    assert_eq!(itertools::sorted(ledger(&db).await).collect::<Vec<_>>(), ["reminder 1", "reminder 2", "reminder 3"]);
}

async fn a_retry_waits_for_a_raised_offset(db: Database) {
    let host = Simulation::probe(&db).await;
    let remind = host.trigger("probe", "remind");
    add(&db, 1, at("00:00:00"), r#"[{"need": "fix"}]"#).await;
    eventually(["retrying"], async || remind.outcomes().await).await;
    open_gate(&db, "fix").await;
    remind.patch(json!({"offset": "1h"})).await;
    host.go_to("00:30:00");
    eventually(json!(at("01:00:00")), async || remind.tasks("pending").await[0]["due-at"].clone()).await;
    host.go_to("01:00:00");
    eventually(1, async || db.count("ledger WHERE entry = 'reminder 1'").await).await;
}

async fn a_locked_table_holds_up_no_other_plugin(db: Database) {
    let host = rig::probe(&db, &[]).await;
    db.add_schema("hold-expiry").await;
    host.install("hold-expiry").await;
    host.trigger("hold-expiry", "sweep").pause(true).await;
    let _migration = db.begin(if db.is_mysql() { "LOCK TABLE reminder WRITE" } else { "LOCK TABLE reminder" }).await;
    for id in 1..=2 {
        db.run(&format!(
            "INSERT INTO seat VALUES ({id}, 'HELD'); INSERT INTO hold VALUES ({id}, {id}, 'ACTIVE', now())"
        ))
        .await;
        eventually(id, async || db.count("hold WHERE status = 'EXPIRED'").await).await;
    }
    let stuck = match db.is_mysql() {
        true => "command = 'Query' AND time > 5",
        false => "wait_event_type = 'Lock' AND query_start < now() - interval '5 s'",
    };
    assert_eq!(db.count(&db.connections(stuck)).await, 0);
}

async fn text_that_is_not_utf8_fails_only_its_own_task(db: Database) {
    let host = Simulation::probe(&db).await;
    db.run(
        "INSERT INTO reminder (id, due_at, script)
         VALUES (1, '2029-01-01', CAST(x'ff' AS TEXT)), (2, '2029-01-02', '[]')",
    )
    .await;
    await_ledger(&db, &["reminder 2"]).await;
    assert_contains(
        &host.trigger("probe", "remind").await_tasks("pending", 1).await[0]["error"],
        "column `reminder.script`",
    );
}

async fn a_row_without_a_key_is_reported(db: Database) {
    let due = db.time(in_seconds(-60));
    db.run(&format!(
        "CREATE TABLE t (code text UNIQUE, at timestamptz); INSERT INTO t VALUES (NULL, {due}), ('a', {due})"
    ))
    .await;
    let host = Host::start(&db, &[]).await;
    let triggers = [deadline("t", "at", json!({}), None)];
    let manifest = json!({"tables": [read_only("t", &["code"], &["code", "at"])], "triggers": triggers});
    mirror::upload(&host, manifest).await.expect(201);
    eventually(1, async || mirror::delivered(&host).await.len()).await;
    let trouble = host.trigger("mirror", "due").status().await["troubles"][0].take();
    assert_eq!(trouble["kind"], "unreadable");
    assert_contains(&trouble["detail"], "its `t.code` is NULL");
}

async fn a_new_reminder_waits_for_a_word_on_old_rows(db: Database) {
    rig::probe_tables(&db).await;
    for (id, hours) in [(1, -24 * 365), (2, -25), (3, -23)] {
        add(&db, id, in_seconds(hours * 3600), "[]").await;
    }
    let host = Host::start(&db, &[]).await;
    host.install("probe").await;
    let remind = host.trigger("probe", "remind");
    assert_eq!(remind.troubles().await, ["old-rows"]);
    let shown = shows(&host, "trigger show probe remind", "", "2 of its rows are overdue by more than a day").await;
    assert!(shown.contains("trigger resume probe remind") && shown.contains("since=TIME paused=null"), "{shown}");

    let since = in_seconds(-24 * 3600).to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
    shows(&host, &format!("trigger set probe remind since={since} paused=null"), "", "").await;
    remind.await_tasks("spent", 1).await;
    assert_eq!((ledger(&db).await, remind.troubles().await), (vec!["reminder 3".into()], vec![]));

    // An added deadline is as new as an uploaded one.
    let again = host.add_trigger("probe", json!({"name": "again", "handler": "remind"})).await;
    assert_eq!(again.troubles().await, ["old-rows"]);
    again.pause(false).await;
    await_entries(&db, &["reminder 1", "reminder 2", "reminder 3", "reminder 3"]).await;
}

async fn every_spent_row_is_looked_at_again(db: Database) {
    const ROWS: u64 = 20_000;
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, at timestamptz, paid bigint); CREATE INDEX t_by_at ON t (at)").await;
    db.fill("t (id, at)", ROWS, &format!("i, {}", db.time_after(in_seconds(0), "-i * 1000"))).await;
    let host = Host::start(&db, &[]).await;
    let triggers = [deadline("t", "at", json!({"filter": [{"IsNull": "paid"}]}), None)];
    let tables = [read_only("t", &["id"], &["id", "at", "paid"])];
    mirror::upload(&host, json!({"tables": tables, "triggers": triggers})).await.expect(201);
    host.trigger("mirror", "due").patch(json!({"batch": 2000})).await;
    let spent = async || db.count(&format!("{} WHERE state = 'spent'", db.own("task"))).await;
    eventually(ROWS, spent).await;

    db.run("UPDATE t SET paid = 1 WHERE id % 500 = 0").await;
    eventually(ROWS - 40, spent).await;
    db.run("UPDATE t SET paid = NULL").await;
    eventually(ROWS + 40, async || host.metric(&["tasks_succeeded_total", "due"]).await).await;
}

async fn a_key_that_no_task_can_have_is_reported(db: Database) {
    let host = Host::start(&db, &[]).await;
    let long = "(SELECT string_agg(md5(CAST(n AS text)), '') FROM generate_series(1, 84) n)";
    let cases = [
        ("text", "'a'", long),
        ("timestamptz", "now()", "'infinity'"),
        ("date", "current_date", "'infinity'"),
        ("numeric", "1.5", "'NaN'"),
        ("real", "1.5", "'Infinity'"),
    ];
    for (name, (kind, good, bad)) in ["a", "b", "c", "d", "e"].into_iter().zip(cases) {
        db.run(&format!("CREATE TABLE {name} (id {kind} PRIMARY KEY, at timestamptz DEFAULT now())")).await;
        db.run(&format!("INSERT INTO {name} VALUES ({bad}), ({good})")).await;
        let tables = [read_only(name, &["id"], &["id", "at"])];
        let triggers = [deadline(name, "at", json!({}), None)];
        mirror::upload(&host, json!({"name": name, "tables": tables, "triggers": triggers})).await.expect(201);
        let due = host.trigger(name, "due");
        eventually(["succeeded"], async || due.outcomes().await).await;
        assert_eq!(due.troubles().await, ["unreadable"], "{kind}");
    }
}

async fn a_change_of_zone_does_not_send_the_history_again(db: Database) {
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, at timestamp); INSERT INTO t VALUES (1, '2020-01-01 00:00:00')")
        .await;
    let host = Host::start(&db, &["--column-zone", "UTC"]).await;
    let triggers = [deadline("t", "at", json!({}), None)];
    let manifest = json!({"tables": [read_only("t", &["id"], &["id", "at"])], "triggers": triggers});
    mirror::upload(&host, manifest).await.expect(201);
    let due = host.trigger("mirror", "due");
    due.pause(false).await;
    due.await_tasks("spent", 1).await;
    for (zone, troubles) in [("UTC", vec![]), ("Asia/Seoul", vec!["old-rows"])] {
        host.send(Method::PUT, "/v1/time-columns/t/at", json!({ "format": zone }).to_string()).await.expect(200);
        assert_eq!(due.troubles().await, troubles);
    }
}
