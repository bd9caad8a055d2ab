//! Who may add a job, what is refused, and the commands for jobs.

use reqwest::Method;
use serde_json::{Value, json};

use super::{FLAG, RARELY};
use crate::{
    cli::{attempt, shows},
    mirror::merged,
    rig::{Simulation, at, in_seconds},
    support::{Database, Host, Peer, eventually, host::assert_contains},
};

crate::tests! {
    All: mistakes_are_refused_by_their_cause, a_dry_run_counts_rows_and_changes_none, a_pause_stops_an_endless_job;
    MySql: maintenance_that_reports_an_error_fails;
    Sqlite: only_admins_and_hosts_with_the_flag_have_jobs, jobs_have_commands, jobs_are_applied_and_exported;
    Sqlite: a_failing_job_is_retried_and_reported;
}

const CLEAR: &str = "DELETE FROM t";

async fn start(db: &Database) -> Host {
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, at timestamptz); INSERT INTO t (id) VALUES (1), (2)").await;
    Host::start(db, FLAG).await
}

async fn mistakes_are_refused_by_their_cause(db: Database) {
    let host = start(&db).await;
    let deadline = |more: Value| merged(json!({"cron": null, "deadline": "t.at"}), more);
    for (change, cause) in [
        (json!({"sql": "DELETE FROM missing"}), "missing"),
        (json!({"sql": "DELETE FROM t WHERE absent = 1"}), "absent"),
        (json!({"sql": "DELETE FORM t"}), "syntax"),
        (json!({"sql": "DELETE FROM t; DROP TABLE t"}), "line 1, column 14: there may be only one statement"),
        (json!({"sql": "DELETE FROM t WHERE id = :id"}), "line 1, column 26: `:id` is no parameter"),
        (json!({"sql": "DELETE FROM t WHERE id = :key"}), "only a timer or a deadline has a `:key`"),
        (deadline(json!({"sql": "SELECT :payload"})), "only a timer or a queue has a `:payload`"),
        (json!({"sql": "COMMIT", "no-transaction": true}), "cannot be `COMMIT`"),
        (json!({"sql": " "}), "there is no SQL"),
        (
            json!({"sql": "WITH w AS (SELECT 1) SELECT * FROM w", "until-done": true}),
            "needs an INSERT, UPDATE or DELETE",
        ),
        (json!({"cron": "0 3 32 * *"}), "32"),
        (json!({"every": "1s"}), "exactly one of"),
        (json!({"where": "id = 1"}), "`where` is for a job that has a `deadline`"),
        (json!({"time-limit": "2h"}), "from 1ms to 1h"),
        (deadline(json!({"deadline": "t.id"})), "`t.id`"),
        (deadline(json!({"where": "absent = 1"})), "absent"),
        (deadline(json!({"where": "id = = 1"})), "`where`: the database refuses it"),
        (deadline(json!({"until-done": true})), "takes no `until-done`"),
    ] {
        host.put_job("it", merged(json!({"cron": RARELY, "sql": CLEAR}), change)).await.refused(422, cause);
    }
    // SQLite would take a misspelt name for a text, and the host's sessions on MySQL would join texts with `||`.
    let (condition, cause) = if db.is_mysql() { ("id = 1 || id = 2", "`OR`") } else { (r#""di" <> 'x'"#, "di") };
    let misread = format!("DELETE FROM t WHERE {condition}");
    host.put_job("it", json!({"cron": RARELY, "sql": misread})).await.refused(422, cause);
    host.put_job("it", deadline(json!({"sql": CLEAR, "where": condition}))).await.refused(422, cause);
    host.put_job("notices", json!({"cron": RARELY, "sql": CLEAR})).await.refused(422, "the host's own");
    assert_eq!(host.get("/v1/teams/default/plugins").await, json!([]));
    assert_eq!(db.count("t").await, 2);
}

async fn a_dry_run_counts_rows_and_changes_none(db: Database) {
    let host = start(&db).await;
    host.add_job("clear", json!({"cron": RARELY, "sql": "DELETE FROM t WHERE id > 0"})).await;
    let shown = shows(&host, "trigger dry-run tickhost clear --explain", "", "rows=2 DELETE FROM t").await;
    assert!(shown.contains("2 rows") && shown.contains("plan clear"), "{shown}");
    host.add_job("all", json!({"cron": RARELY, "sql": CLEAR, "until-done": true})).await;
    shows(&host, "trigger dry-run tickhost all", "", "2 rows").await;
    assert_eq!(db.count("t").await, 2);
}

async fn a_pause_stops_an_endless_job(db: Database) {
    let host = start(&db).await;
    db.run("ALTER TABLE t ADD n bigint DEFAULT 0").await;
    let sql = db.pick(r#"UPDATE "t" SET "n" = "n" + 1"#, "UPDATE t SET n = n + 1", "UPDATE t SET n = n + 1");
    let endless = host.add_job("count", json!({"cron": RARELY, "sql": sql, "until-done": true})).await;
    endless.run_now().await;
    eventually(0, async || db.count("t WHERE n < 3").await).await;
    endless.pause(true).await;
    endless.await_running(0).await;
    let rows = db.rows("SELECT sum(n) FROM t").await.remove(0);
    assert_eq!(endless.runs().await[0]["log"], format!("info: {rows} rows\n"));

    db.run("UPDATE t SET n = 0").await;
    endless.pause(false).await;
    eventually(0, async || db.count("t WHERE n < 3").await).await;
    let ending = json!({"cron": RARELY, "sql": CLEAR, "until-done": true}).to_string();
    host.send(Method::PUT, "/v1/teams/default/jobs/count?replace=true", ending).await.expect(200);
    endless.await_run("succeeded").await;
    assert_eq!(db.count("t").await, 0);
}

async fn maintenance_that_reports_an_error_fails(db: Database) {
    let host = start(&db).await;
    let job = |table| json!({"cron": RARELY, "sql": format!("OPTIMIZE TABLE {table}"), "no-transaction": true});
    let broken = host.add_job("broken", job("absent")).await;
    broken.run_now().await;
    assert_contains(&broken.await_run("retrying").await["reason"], "absent");
    let sound = host.add_job("sound", job("t")).await;
    sound.run_now().await;
    sound.await_run("succeeded").await;
}

async fn only_admins_and_hosts_with_the_flag_have_jobs(db: Database) {
    let host = start(&db).await;
    let job = json!({"cron": RARELY, "sql": CLEAR});
    host.add_job("clear", job.clone()).await;
    let developer = host.member("developer").await;
    developer.put_job("own", job.clone()).await.refused(403, "may not do this");
    developer.trigger("tickhost", "clear").send(Method::POST, "/dry-runs", "{}").await.refused(403, "only an admin");
    developer.send(Method::DELETE, "/v1/teams/default/plugins/tickhost", "").await.refused(403, "only an admin");
    assert!(attempt(&developer, "plugin disable tickhost", b"").await.unwrap_err().contains("only an admin"));
    host.send(Method::DELETE, "/v1/teams/default/plugins/tickhost", "").await.refused(409, "has the job `clear`");
    assert_eq!(developer.get("/v1/teams/default/jobs/clear").await["job"], job);
    host.kill().await;

    let host = Simulation::start(&db, in_seconds(0), &[]).await;
    host.put_job("other", job).await.refused(403, "--sql-jobs");
    let clear = host.trigger("tickhost", "clear");
    clear.send(Method::POST, "/dry-runs", "{}").await.refused(403, "--sql-jobs");
    clear.run_now().await;
    host.clock.set(in_seconds(120));
    eventually(["late"], async || clear.troubles().await).await;
    assert_contains(&clear.status().await["warnings"][0], "--sql-jobs");
    assert_eq!(db.count("t").await, 2);
    host.stop().await;

    let _host = Simulation::start(&db, in_seconds(180), FLAG).await;
    eventually(0, async || db.count("t").await).await;
}

async fn jobs_have_commands(db: Database) {
    let host = start(&db).await;
    let add = "job add clear --every 1h --zone Asia/Seoul --sql-file - attempts=3";
    shows(&host, add, "\u{feff}DELETE FROM t\r\nWHERE id = 1;\r\n", "policy.attempts 3").await;
    assert!(attempt(&host, add, CLEAR.as_bytes()).await.unwrap_err().contains("`--replace` changes it"));
    shows(&host, "trigger run tickhost clear", "", "").await;
    eventually(1, async || db.count("t").await).await;

    shows(&host, "trigger pause tickhost clear", "", "policy.paused true").await;
    shows(&host, &format!("{add} --replace"), format!("-- all\n{CLEAR}"), "policy.paused true").await;
    let refusal = attempt(&host, "job add clear --timer --sql-file -", CLEAR.as_bytes()).await.unwrap_err();
    assert!(refusal.contains("there is a job `clear` already"), "{refusal}");
    let refusal = attempt(&host, "job add clear --timer --sql-file - --replace", CLEAR.as_bytes()).await.unwrap_err();
    assert!(refusal.contains("cannot become `timer`"), "{refusal}");
    shows(&host, "job list", "", "clear fixed-rate true").await;
    assert!(shows(&host, "job show clear", "", "kind fixed-rate").await.ends_with("\n-- all\nDELETE FROM t\n"));
    shows(&host, "run logs tickhost", "", "1 row").await;
    shows(&host, "audit", "", "job.replace").await;
    shows(&host, "job remove clear --discard-tasks", "", "cancelled").await;
    assert!(attempt(&host, "job show clear", b"").await.unwrap_err().contains("has no job `clear`"));
}

async fn jobs_are_applied_and_exported(db: Database) {
    let host = start(&db).await;
    let file = r#"
        [teams.shop.jobs.clear]
        cron = "0 3 29 2 *"
        sql = "DELETE FROM t"
        until-done = true
        settings.zone = "Europe/Paris"

        [teams.shop.jobs.expire]
        deadline = "t.at"
        where = "id > 1"
        sql = "DELETE FROM t WHERE id = :key""#;
    shows(&host, "apply - --diff", file, "teams.shop.jobs.clear.sql").await;
    shows(&host, "apply -", file, "teams.shop.jobs.expire.where").await;
    shows(&host, "apply -", file, "Nothing to change.").await;
    let exported = shows(&host, "export", "", "until-done = true").await;
    shows(&host, "apply -", exported, "Nothing to change.").await;

    let broken = file.replace("id > 1", "id > 2").replace("WHERE id", "WHERE absent");
    let refusal = attempt(&host, "apply -", broken.as_bytes()).await.unwrap_err();
    assert!(refusal.contains("job shop/expire: the database refuses the statement"), "{refusal}");
    shows(&host, "apply -", file.replace("0 3", "0 4"), "0 3 29 2 * 0 4 29 2 *").await;
    shows(&host, "apply -", "[teams.shop]", "job shop/clear is not in the file").await;
}

async fn a_failing_job_is_retried_and_reported(db: Database) {
    db.run("CREATE TABLE t (id bigint PRIMARY KEY); INSERT INTO t VALUES (1)").await;
    let host = Simulation::start(&db, at("00:00:00"), FLAG).await;
    let job = json!({"cron": "0 1 * * *", "sql": "INSERT INTO t VALUES (1)", "settings": {"attempts": 2}});
    let clash = host.add_job("clash", job).await;
    host.go_to("01:00:00");
    assert_contains(&clash.await_run("retrying").await["reason"], "UNIQUE");
    host.go_to("01:01:00");
    clash.await_run("dead").await;

    // A team that has named no URL gets no notices that could not be sent.
    host.stop().await;
    let host = Simulation::start(&db, at("01:02:00"), FLAG).await;
    let peer = Peer::start().await;
    shows(&host, "team notify default --approve --private", &peer.url, "").await;
    host.go_to("01:03:00");
    assert_eq!(peer.await_seen(1).await[0].json()["text"], "Tickhost: default/tickhost/clash has dead tasks");
    eventually(["succeeded"], async || host.trigger("tickhost", "notices").outcomes().await).await;
}
