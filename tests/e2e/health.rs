//! Troubles, and the notices that tell of them.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    cli::shows,
    rig::{self, SHORT_LEASE, SIGNING_SECRET, Simulation, at, event, open_gate, time},
    support::{
        Database, Host, Peer, eventually, guests,
        host::{Trigger, assert_contains},
        peer::status,
    },
};

crate::tests! {
    Both: a_schedule_is_overdue_until_it_succeeds, a_pause_or_an_excluded_day_owes_nothing, waiting_work_is_late_or_backed_up,
        a_team_is_told_once_of_each_trouble, a_dropped_trigger_keeps_what_it_is_sent, retried_occurrences_all_run,
        a_tick_by_hand_is_retried;
    Postgres: hosts_show_with_their_leases;
}

async fn troubles(trigger: &Trigger) -> Vec<Value> {
    trigger.status().await["troubles"].as_array().unwrap().iter().map(|trouble| trouble["kind"].clone()).collect()
}

async fn a_schedule_is_overdue_until_it_succeeds(db: Database) {
    let host = Simulation::probe(&db).await;
    let rate = host.trigger("probe", "rate");
    open_gate(&db, "rate fails").await;
    host.run_until(&rate, at("01:04:59")).await;
    assert_eq!(troubles(&rate).await, ["failing"]);
    host.run_until(&rate, at("02:00:01")).await;
    assert_eq!(troubles(&rate).await, ["overdue", "failing"]);
    let shown = shows(&host, "trigger show probe rate", "", "since it was due at 2030-01-01 01:00:00 UTC").await;
    assert!(shown.contains("its last run failed: told to fail"), "{shown}");
    let scraped = host.send(Method::GET, "/metrics", "").await.text;
    assert_contains(
        &scraped.into(),
        r#"tickhost_trouble{team="default",plugin="probe",trigger="rate",kind="overdue"} 1"#,
    );

    db.run("DELETE FROM gate").await;
    host.run_until(&rate, at("03:30:00")).await;
    assert_eq!((troubles(&rate).await, &rate.status().await["last-success"]), (vec![], &json!(at("03:30:00"))));
}

async fn a_pause_or_an_excluded_day_owes_nothing(db: Database) {
    let host = Simulation::probe(&db).await;
    let [rate, cron] = ["rate", "cron"].map(|name| host.trigger("probe", name));
    rate.pause(true).await;
    cron.patch(json!({"cron": "* * * * * *", "exclude": ["2030-01-01", "2030-01-02"]})).await;
    host.run_until(&cron, time("2030-01-02T12:30:00Z")).await;
    assert_eq!([troubles(&rate).await, troubles(&cron).await].concat(), [""; 0]);
    rate.pause(false).await;
    assert_eq!(troubles(&rate).await, [""; 0]);
}

async fn waiting_work_is_late_or_backed_up(db: Database) {
    let host = Simulation::probe(&db).await;
    let [each, remind] = ["each", "remind"].map(|name| host.trigger("probe", name));
    each.patch(json!({"timeout": "1h"})).await;
    each.enqueue(event("k", json!([{"await": "go"}]))).await;
    each.await_running(1).await;
    assert_eq!(troubles(&each).await, [""; 0]);
    remind.patch(json!({"rate": "1/h", "offset": "24h"})).await;
    db.fill(
        "reminder (id, status, due_at, script)",
        2,
        &format!("i, 'OPEN', {}, '[]'", db.time(time("2029-12-31T00:00:30Z"))),
    )
    .await;
    host.go_to("00:02:00");
    assert_eq!(troubles(&each).await, ["backed-up"]);
    eventually((1, 0), async || {
        (db.count("ledger WHERE entry LIKE 'reminder%'").await, remind.status().await["running"].as_u64().unwrap())
    })
    .await;
    assert_eq!(
        (troubles(&remind).await, &remind.status().await["backlog-age-seconds"]),
        (vec![json!("late")], &json!(90.0))
    );

    open_gate(&db, "go").await;
    db.run("ALTER TABLE account DROP COLUMN balance").await;
    host.plugin("probe").await;
    assert_eq!(troubles(&host.trigger("probe", "loose")).await, ["broken"]);
}

async fn a_team_is_told_once_of_each_trouble(db: Database) {
    let (host, peer) = (Simulation::probe(&db).await, Peer::start().await);
    let (url, developer) = (format!("{}/hooks/unguessable", peer.url), host.member("developer").await);
    developer
        .send(Method::PUT, "/v1/teams/default/notices", json!({ "url": url }).to_string())
        .await
        .refused(403, "not granted");
    shows(&host, "team notify default --approve --private", format!("{url}\n"), "").await;
    for path in ["/v1/audit", "/v1/configuration", "/v1/teams/default/plugins/tickhost/settings"] {
        assert!(!host.get(path).await.to_string().contains("unguessable"), "{path}");
    }
    let [outbox, each] = [host.trigger("tickhost", "notices"), host.trigger("probe", "each")];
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

    // It is told of a plugin that cannot run at all.
    peer.behave(|_| status(200));
    db.run("DROP TABLE account").await;
    host.plugin("probe").await;
    host.trigger("probe", "delay").pause(true).await;
    host.go_to("01:06:00");
    peer.await_seen(3).await;
    outbox.await_idle().await;
    host.stop().await;
    let host = Simulation::start(&db, at("01:07:00"), &[]).await;
    host.trigger("probe", "delay").pause(false).await;
    host.go_to("02:13:00");
    let told = peer
        .await_seen(4)
        .await
        .into_iter()
        .map(|seen| seen.json()["text"].as_str().unwrap().replace("Tickhost: default/probe/", ""));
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
    db.run(&format!(
        r#"INSERT INTO {} (plugin, "trigger", payload) VALUES ('probe', 'loose', '{}')"#,
        db.own("event"),
        rig::write("k", "by SQL")
    ))
    .await;
    eventually(["late"], async || troubles(&loose).await).await;
    loose.send(Method::DELETE, "", "").await.refused(409, "2 tasks that have not ended");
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
    // The rate keeps them waiting while the next occurrence is planned.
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
    assert_eq!(second.metric(&["tickhost_lost_leases_total", "each"]).await, 1);
    second.signal("TERM").await;
    second.exits_cleanly().await;
    assert_eq!(db.rows("SELECT name FROM tickhost.host").await, [name]);
}
