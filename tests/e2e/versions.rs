//! Activating, rolling back, disabling and deleting plugins.

use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{self, Simulation, await_ledger, write},
    support::{Database, Host, eventually, guests::probe_variant, host::assert_contains},
};

crate::tests! {
    All:
        twenty_uploads_and_rollbacks_lose_and_double_nothing,
        an_admin_approves_one_version,
        a_disabled_plugin_keeps_its_tasks,
        a_plugin_is_deleted_whole_and_never_by_surprise,
        a_waiting_version_can_be_taken_back,
        a_retired_trigger_can_be_removed,
        a_schedule_that_comes_back_makes_up_for_its_absence;
}

const PROBE: &str = "/v1/teams/default/plugins/probe";

async fn twenty_uploads_and_rollbacks_lose_and_double_nothing(db: Database) {
    let mut hosts = vec![rig::probe(&db, &[]).await];
    if db.is_shared() {
        hosts.push(Host::start(&db, &[]).await);
    }
    hosts[0].trigger("probe", "each").patch(json!({"batch": 5})).await;
    hosts[0].trigger("probe", "rate").patch(json!({"every": "100ms", "missed": "all"})).await;
    for round in 0..20 {
        let host = &hosts[round % hosts.len()];
        let events = (0..300).map(|n| write(&format!("k{}", n % 10), &format!("k{} {round:02} {n:03}", n % 10)));
        host.trigger("probe", "each").enqueue(events.collect()).await;
        let before = host.plugin("probe").await["active"].clone();
        host.upload(probe_variant(&format!("version {}", round % 4))).await.expect(201);
        assert_eq!(hosts[0].send(Method::POST, &format!("{PROBE}/rollback"), "").await.expect(201)["active"], before);
    }
    hosts[0].trigger("probe", "each").await_idle().await;
    let written = db.rows("SELECT entry FROM ledger WHERE entry LIKE 'k%' ORDER BY substr(entry, 1, 2), id").await;
    assert!(written.len() == 6000 && written.is_sorted_by(|a, b| a < b), "{}", written.len());
    let tick_times = db.rows("SELECT substr(entry, 6) FROM ledger WHERE entry LIKE 'rate%' ORDER BY id").await;
    let ticks: Vec<_> = tick_times.iter().map(|at| rig::time(at)).collect();
    assert!(ticks.len() > 5 && ticks.windows(2).all(|pair| (pair[1] - pair[0]).num_milliseconds() == 100), "{ticks:?}");
    assert_eq!(hosts[0].get(&format!("{PROBE}/versions")).await.as_array().unwrap().len(), 5);
}

async fn an_admin_approves_one_version(db: Database) {
    let host = rig::probe(&db, &[]).await;
    db.run("CREATE TABLE extra (id bigint)").await;
    let developer = host.member("developer").await;
    developer.send(Method::POST, &format!("{PROBE}/rollback"), "").await.refused(409, "no other active version");
    let upload = async |variant| {
        developer.send(Method::POST, "/v1/teams/default/plugins", probe_variant(variant)).await.expect(202)
    };
    let reviewed = upload("wants more").await["waiting"]["version"].clone();
    upload("fixed origin").await;

    let activate = format!("{PROBE}/versions/{reviewed}/activate");
    developer.send(Method::POST, &activate, "").await.expect(202);
    assert_eq!(
        host.send(Method::POST, &format!("{activate}?approve=true"), "").await.expect(201)["active"]["version"],
        reviewed
    );
    assert_eq!(host.get("/v1/teams/default/grants").await["origins"], json!(null));

    let other = host.new_team("other").await.install("probe").await["active"]["version"].clone();
    developer.send(Method::POST, &format!("{PROBE}/versions/{other}/activate"), "").await.refused(404, "no version");
}

async fn a_disabled_plugin_keeps_its_tasks(db: Database) {
    let host = Simulation::probe(&db).await;
    let developer = host.member("developer").await;
    let switch = |disabled| json!({ "disabled": disabled }).to_string();
    assert_eq!(host.send(Method::PATCH, PROBE, switch(true)).await.expect(200)["disabled"], true);
    developer.send(Method::PATCH, PROBE, switch(false)).await.refused(403, "an admin has disabled");
    developer.send(Method::DELETE, PROBE, "").await.expect(403);
    developer.send(Method::POST, "/v1/teams/default/plugins", probe_variant("second version")).await.expect(201);
    host.trigger("probe", "each").enqueue(write("k", "kept")).await;
    host.go_to("02:30:00");
    assert_eq!(host.trigger("probe", "each").status().await["backlog"], 1);

    host.send(Method::PATCH, PROBE, switch(false)).await.expect(200);
    await_ledger(&db, &["kept"]).await;
    assert_contains(&host.trigger("probe", "rate").runs().await[0]["reason"], "paused, through 2030-01-01T02:00:00Z");
}

async fn a_plugin_is_deleted_whole_and_never_by_surprise(db: Database) {
    let (host, _) = rig::web(&db).await;
    let each = host.trigger("probe", "each");
    rig::run_script(&each, json!([{"write-once": {"key": "k"}}, {"count": "n"}])).await;
    each.enqueue(rig::event("k", json!([{"await": "go"}, {"write": "never"}]))).await;
    each.await_running(1).await;
    host.send(Method::DELETE, PROBE, "").await.refused(409, "tasks that have not ended, or are dead (1)");
    assert_eq!(
        host.send(Method::DELETE, &format!("{PROBE}?discard-tasks=true"), "").await.expect(200),
        json!({"cancelled": 1})
    );
    rig::open_gate(&db, "go").await;
    for table in ["plugin", "version", "trigger", "task", "run", "lease", "state", "idempotency", "setting"] {
        assert_eq!(db.count(&db.own(table)).await, 0, "{table}");
    }
    host.install("probe").await;
    each.enqueue(write("k", "afresh")).await;
    eventually(["k", "1", "afresh"], async || rig::ledger(&db).await).await;
}

async fn a_waiting_version_can_be_taken_back(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let developer = host.member("developer").await;
    developer.send(Method::POST, "/v1/teams/default/plugins", probe_variant("fixed origin")).await.expect(202);
    let mut grants = host.get("/v1/teams/default/grants").await;
    grants["origins"] = json!(["https://api.example.com"]);
    let file = json!({"teams": {"default": {"grants": grants}}}).to_string();
    let diff = host.send(Method::PUT, "/v1/configuration?diff=true", file).await.expect(200);
    assert_contains(&diff["notes"][0], "waiting version 2 of default/probe become active");

    assert!(
        developer.send(Method::POST, &format!("{PROBE}/versions/1/activate"), "").await.expect(200)["waiting"]
            .is_null()
    );
    host.grant("default", &grants).await;
    assert_eq!(host.plugin("probe").await["active"]["version"], 1);
}

async fn a_retired_trigger_can_be_removed(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let loose = host.trigger("probe", "loose");
    loose.pause(true).await;
    loose.enqueue(write("k", "never")).await;
    loose.send(Method::DELETE, "", "").await.refused(409, "the plugin declares");
    host.upload(probe_variant("without loose")).await.expect(201);
    assert_eq!(loose.send(Method::DELETE, "?discard-tasks=true", "").await.expect(200), json!({"cancelled": 1}));
    host.send(Method::POST, &format!("{PROBE}/rollback"), "").await.expect(201);
    loose.enqueue(write("k", "afresh")).await;
    await_ledger(&db, &["afresh"]).await;
}

async fn a_schedule_that_comes_back_makes_up_for_its_absence(db: Database) {
    let host = rig::Simulation::probe(&db).await;
    host.upload(probe_variant("hourly")).await.expect(201);
    host.install("probe").await;
    host.go_to("03:30:00");
    host.send(Method::POST, &format!("{PROBE}/rollback"), "").await.expect(201);
    crate::support::eventually(["skipped", "succeeded"], async || host.trigger("probe", "hourly").outcomes().await)
        .await;
}
