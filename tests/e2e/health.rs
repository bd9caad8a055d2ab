//! Troubles, and the notices that tell of them.

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::shows,
    rig::{self, SHORT_LEASE, SIGNING_SECRET, Simulation, at, event, open_gate, time},
    support::{Database, Host, Peer, eventually, guests, host::assert_contains, peer::status},
};

crate::tests! {
    All: a_schedule_is_overdue_until_it_succeeds, a_pause_or_an_excluded_day_owes_nothing, waiting_work_is_backed_up,
        a_team_is_told_once_of_each_trouble, a_dropped_trigger_keeps_what_it_is_sent, retried_occurrences_all_run,
        a_tick_by_hand_is_retried, only_its_own_success_ends_a_trouble, dead_tasks_are_blamed_on_their_own_errors;
    Servers: hosts_show_with_their_leases;
}

async fn a_schedule_is_overdue_until_it_succeeds(db: Database) {
    let host = Simulation::probe(&db).await;
    let rate = host.trigger("probe", "rate");
    open_gate(&db, "rate fails").await;
    host.run_until(&rate, at("01:04:59")).await;
    assert_eq!(rate.troubles().await, ["failing"]);
    host.run_until(&rate, at("02:00:01")).await;
    assert_eq!(rate.troubles().await, ["overdue", "failing"]);
    let shown = shows(&host, "trigger show probe rate", "", "since it was due at 2030-01-01 01:00:00 UTC").await;
    assert!(shown.contains("its last run failed: told to fail"), "{shown}");
    let scraped = host.send(Method::GET, "/metrics", "").await.text;
    assert_contains(
        &scraped.into(),
        r#"tickhost_trouble{team="default",plugin="probe",trigger="rate",kind="overdue"} 1"#,
    );

    db.run("DELETE FROM gate").await;
    host.run_until(&rate, at("03:30:00")).await;
    assert_eq!((rate.troubles().await, &rate.status().await["last-success"]), (vec![], &json!(at("03:30:00"))));
}

async fn a_pause_or_an_excluded_day_owes_nothing(db: Database) {
    let host = Simulation::probe(&db).await;
    let [rate, cron] = ["rate", "cron"].map(|name| host.trigger("probe", name));
    rate.pause(true).await;
    cron.patch(json!({"cron": "* * * * * *", "exclude": ["2030-01-01", "2030-01-02"]})).await;
    host.run_until(&cron, time("2030-01-02T12:30:00Z")).await;
    assert_eq!([rate.troubles().await, cron.troubles().await].concat(), [""; 0]);
    shows(&host, "task find 2030-01-01T05:00:00Z --trigger rate", "", "the trigger is paused").await;
    rate.pause(false).await;
    assert_eq!(rate.troubles().await, [""; 0]);
}

async fn waiting_work_is_backed_up(db: Database) {
    let host = Simulation::probe(&db).await;
    let [each, remind] = ["each", "remind"].map(|name| host.trigger("probe", name));
    each.patch(json!({"timeout": "1h"})).await;
    each.enqueue(event("k", json!([{"await": "go"}]))).await;
    each.await_running(1).await;
    assert_eq!(each.troubles().await, [""; 0]);
    remind.patch(json!({"rate": "1/h", "offset": "24h"})).await;
    let reminder = format!("i, 'OPEN', {}, '[]'", db.time(time("2029-12-31T00:00:30Z")));
    db.fill("reminder (id, status, due_at, script)", 2, &reminder).await;
    host.go_to("00:02:00");
    assert_eq!(each.troubles().await, ["backed-up"]);
    eventually((1, 0), async || {
        (db.count("ledger WHERE entry LIKE 'reminder%'").await, remind.status().await["running"].as_u64().unwrap())
    })
    .await;
    assert_eq!(
        (remind.troubles().await, &remind.status().await["backlog-age-seconds"]),
        (vec![json!("backed-up")], &json!(90.0))
    );

    open_gate(&db, "go").await;
    db.run("ALTER TABLE reminder DROP COLUMN script").await;
    host.plugin("probe").await;
    assert_eq!(remind.troubles().await, ["broken"]);
    shows(&host, "task find 7", "", "the rows of default/probe/remind have not been looked at").await;
}

async fn a_team_is_told_once_of_each_trouble(db: Database) {
    let host = Simulation::probe(&db).await;
    let peer = Peer::start().await;
    let url = format!("{}/hooks/unguessable", peer.url);
    let developer = host.member("developer").await;
    developer
        .send(Method::PUT, "/v1/teams/default/notices", json!({ "url": url }).to_string())
        .await
        .refused(403, "not granted");
    shows(&host, "team notify default --approve --private", format!("{url}\n"), "").await;
    for path in ["/v1/audit", "/v1/configuration", "/v1/teams/default/plugins/tickhost/settings"] {
        assert!(!host.get(path).await.to_string().contains("unguessable"), "{path}");
    }
    let outbox = host.trigger("tickhost", "notices");
    let each = host.trigger("probe", "each");
    outbox.sign_with(SIGNING_SECRET).await;
    each.patch(json!({"attempts": 1})).await;
    each.enqueue(event("k", json!([{"need": "go"}]))).await;
    each.await_tasks("dead", 1).await;
    peer.behave(|_| status(503));
    host.go_to("00:01:00");
    let first = peer.await_seen(1).await.remove(0);
    rig::assert_signed(&first);
    assert_eq!([&first.json()["type"], &first.json()["data"]["trigger"]], ["trigger.dead", "each"]);
    eventually(["retrying"], async || outbox.outcomes().await).await;

    // The team is told of ticks that wait for a table.
    peer.behave(|_| status(200));
    db.run("DROP TABLE gate").await;
    host.plugin("probe").await;
    host.trigger("probe", "delay").pause(true).await;
    host.go_to("01:06:00");
    peer.await_seen(3).await;
    outbox.await_idle().await;
    host.stop().await;
    let host = Simulation::start(&db, at("01:07:00"), &[]).await;
    host.trigger("probe", "delay").pause(false).await;
    host.go_to("02:13:00");
    let notices = peer.await_seen(4).await;
    let texts = notices.iter().map(|seen| seen.json()["text"].as_str().unwrap().to_owned());
    let told = texts.map(|text| text.replace("Tickhost: default/probe/", ""));
    assert_eq!(
        itertools::sorted(told).collect::<Vec<_>>(),
        ["delay is overdue", "each has dead tasks", "each has dead tasks", "rate is overdue"]
    );
}

async fn a_dropped_trigger_keeps_what_it_is_sent(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let loose = host.trigger("probe", "loose");
    host.upload(guests::probe_variant("without loose")).await.expect(201);
    loose.enqueue(rig::write("k", "by HTTP")).await;
    db.run(&rig::enqueue(&db, "loose", &rig::write("k", "by SQL"))).await;
    eventually(["late"], async || loose.troubles().await).await;
    loose.send(Method::DELETE, "", "").await.refused(409, "tasks that have not ended, or are dead (2)");
    host.send(Method::POST, "/v1/teams/default/plugins/probe/rollback", "").await.expect(201);
    rig::await_entries(&db, &["by HTTP", "by SQL"]).await;
}

async fn retried_occurrences_all_run(db: Database) {
    let host = Simulation::probe(&db).await;
    let cron = host.trigger("probe", "cron");
    cron.patch(json!({"cron": "0 * * * *", "attempts": 1, "rate": "1/m"})).await;
    open_gate(&db, "cron fails").await;
    for time in ["01:00:00", "02:00:00", "03:59:30"] {
        host.run_until(&cron, at(time)).await;
    }
    db.run("DELETE FROM gate").await;
    // The rate keeps the retried occurrences waiting while the next occurrence is planned.
    assert_eq!(cron.send(Method::POST, "/retries", "").await.expect(200)["retried"], 3);
    cron.patch(json!({"timeout": "1m"})).await;
    host.go_to("04:00:00");
    eventually(json!(at("05:00:00")), async || cron.status().await["next"].clone()).await;
    cron.patch(json!({"rate": null})).await;
    eventually(4, async || db.count("ledger WHERE entry LIKE 'cron%'").await).await;
}

async fn a_tick_by_hand_is_retried(db: Database) {
    let host = Simulation::probe(&db).await;
    let rate = host.trigger("probe", "rate");
    open_gate(&db, "rate fails").await;
    rate.send(Method::POST, "/runs", "").await.expect(202);
    eventually(["retrying"], async || rate.outcomes().await).await;
    db.run("DELETE FROM gate").await;
    host.go_to("00:00:02");
    eventually(["retrying", "succeeded"], async || rate.outcomes().await).await;
}

async fn only_its_own_success_ends_a_trouble(db: Database) {
    let host = Simulation::probe(&db).await;
    let [cron, timer] = ["cron", "timer"].map(|name| host.trigger("probe", name));
    cron.patch(json!({"cron": "0 1 * * *", "attempts": 1})).await;
    open_gate(&db, "cron fails").await;
    host.run_until(&cron, at("01:10:00")).await;
    db.run("DELETE FROM gate").await;
    let earlier = json!({"from": "2029-12-30T00:00:00Z", "to": "2029-12-31T12:00:00Z"});
    cron.send(Method::POST, "/backfills", earlier.to_string()).await.expect(202);
    cron.await_idle().await;
    assert_eq!(cron.troubles().await, ["overdue", "dead"]);
    cron.send(Method::POST, "/discards?error=", "").await.refused(422, "`error` is empty");
    shows(&host, "task retry probe cron --key 2030-01-01T01:00:00Z", "", "retried 1").await;
    eventually([""; 0], async || cron.troubles().await).await;

    timer.set_timer("a", at("01:00:00"), json!({"steps": ["give-up"]})).await;
    timer.await_idle().await;
    timer.set_timer("z", at("23:00:00"), json!({"steps": []})).await;
    timer.send(Method::DELETE, "/timers/z", "").await.expect(204);
    assert_eq!(timer.troubles().await, ["failing"]);

    timer.patch(json!({"attempts": 1})).await;
    for (count, gate) in [(1, "zzz"), (2, "aaa")] {
        timer.set_timer(gate, at("01:00:00"), json!({"steps": [{ "need": gate }]})).await;
        timer.await_tasks("dead", count).await;
    }
    assert_contains(&timer.status().await["troubles"][0]["detail"], "2 tasks are out of attempts, with several errors");
}

async fn hosts_show_with_their_leases(db: Database) {
    let first = rig::probe(&db, SHORT_LEASE).await;
    first.trigger("probe", "each").enqueue(event("k", json!([{"await": "go"}]))).await;
    first.trigger("probe", "each").await_running(1).await;
    let name = first.get("/v1/hosts").await[0]["name"].as_str().unwrap().to_owned();
    let second = Host::start(&db, SHORT_LEASE).await;
    assert_eq!(shows(&second, "hosts", "", "false default/probe/each").await.lines().count(), 3);

    first.kill().await;
    open_gate(&db, "go").await;
    let each = second.trigger("probe", "each");
    each.await_idle().await;
    assert_contains(&each.runs().await[0]["reason"], &name);
    let hosts = second.get("/v1/hosts").await;
    assert!(hosts.as_array().unwrap().iter().all(|host| host["silent"] == (host["name"] == name)), "{hosts}");
    assert_eq!(second.metric(&["tickhost_lost_leases_total", "each"]).await, 1);
    second.signal("TERM").await;
    second.exits_cleanly().await;
    assert_eq!(db.rows(&format!("SELECT name FROM {}", db.own("host"))).await, [name]);
}

async fn dead_tasks_are_blamed_on_their_own_errors(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let loose = host.trigger("probe", "loose");
    loose.patch(json!({"attempts": 1})).await;
    for gate in ["first", "first", "last"] {
        rig::run_script(&loose, json!([{ "need": gate }])).await;
    }
    let detail = async || loose.status().await["troubles"][0]["detail"].clone();
    assert_contains(&detail().await, "3 tasks are out of attempts, with several errors");
    loose.send(Method::POST, "/discards?error=last", "").await.expect(200);
    assert_eq!(detail().await, "2 tasks are out of attempts: first is shut");
}
