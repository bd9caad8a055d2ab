//! A job of each kind of trigger, and its parameters.

use chrono::TimeDelta;
use serde_json::json;

use super::{FLAG, RARELY};
use crate::{
    rig::{Simulation, at, in_seconds, time},
    support::{Database, Host, eventually, host::assert_contains},
};

crate::tests! {
    All | Orm: a_schedule_gives_its_time_and_date, a_deadline_gives_its_rows_key;
    All: keys_and_payloads_stay_text, one_event_that_fails_spoils_no_other, some_statements_run_without_a_transaction;
    Servers: ticks_commit_once_through_kills;
}

async fn a_schedule_gives_its_time_and_date(db: Database) {
    db.run(&format!("CREATE TABLE tick (at {}, day date, note varchar(20))", db.time_type())).await;
    let host = Simulation::start(&db, at("00:00:00"), FLAG).await;
    let sql = "-- It's the day's mark?\nINSERT INTO tick SELECT :scheduled_at, :date, ':key ?' /* :date */;";
    let job = json!({"cron": "0 22 * * *", "sql": sql, "settings": {"zone": "America/New_York"}});
    let mark = host.add_job("mark", job).await;
    let evening = time("2030-01-01T22:00:00-05:00");
    host.run_until(&mark, evening - TimeDelta::hours(1)).await;
    host.run_until(&mark, evening + TimeDelta::minutes(1)).await;

    let stored = db.time(evening);
    let is_evening = if db.is_shared() { format!("at = {stored}") } else { format!("at = datetime({stored})") };
    assert_eq!(db.count(&format!("tick WHERE {is_evening} AND day = '2030-01-01' AND note = ':key ?'")).await, 1);
    assert_eq!(mark.await_run("succeeded").await["log"], "info: 1 row\n");
}

async fn a_deadline_gives_its_rows_key(db: Database) {
    let [due, later] = [in_seconds(-1), in_seconds(3600)].map(|at| db.time(at));
    db.run(&format!(
        "CREATE TABLE coupon (code varchar(9) UNIQUE, id bigint PRIMARY KEY, status varchar(9), valid_until {});
         INSERT INTO coupon VALUES ('a', 1, 'OPEN', {due}), ('b', 2, 'USED', {due}), ('c', 3, 'OPEN', {later})",
        db.time_type()
    ))
    .await;
    let host = Host::start(&db, FLAG).await;
    let job = json!({
        "deadline": "coupon.valid_until",
        "where": "status = 'OPEN' OR status = 'NEW?' -- it's not used",
        "sql": "UPDATE coupon SET status = 'EXPIRED' WHERE id = :key",
    });
    let expire = host.add_job("expire", job).await;
    assert_eq!(expire.await_run("succeeded").await["keys"], json!(["1"]));
    assert_eq!(db.rows("SELECT status FROM coupon ORDER BY id").await, ["EXPIRED", "USED", "OPEN"]);
    assert_eq!(host.get("/v1/teams/default/grants").await["tables"].as_object().map_or(0, |tables| tables.len()), 0);
}

async fn keys_and_payloads_stay_text(db: Database) {
    db.run("CREATE TABLE note (name varchar(99), words varchar(99))").await;
    let host = Host::start(&db, FLAG).await;
    let words =
        db.pick(":payload ->> 'words'", ":payload ->> 'words'", "json_unquote(json_extract(:payload, '$.words'))");
    let timers =
        host.add_job("note", json!({"timer": true, "sql": format!("INSERT INTO note VALUES (:key, {words})")})).await;
    let text = r"\'); DROP TABLE note; -- é $1 :key";
    timers.set_timer(text.replace('\\', "%5C"), in_seconds(0), json!({ "words": text })).await;
    eventually([format!("{text}|{text}")], async || db.rows("SELECT * FROM note").await).await;
}

async fn one_event_that_fails_spoils_no_other(db: Database) {
    db.run("CREATE TABLE seen (n bigint PRIMARY KEY)").await;
    let host = Host::start(&db, FLAG).await;
    let number = db.pick(":payload ->> 'n'", "CAST(:payload ->> 'n' AS bigint)", "json_value(:payload, '$.n')");
    let sql = format!("INSERT INTO seen VALUES ({number})");
    let job = json!({"queue": true, "sql": sql, "settings": {"attempts": 1, "concurrency": 1}});
    let queue = host.add_job("see", job).await;
    queue.enqueue(json!([{"n": 1}, {"n": 2}, {"n": 1}, {"n": 3}])).await;
    db.run(&db.add_event("tickhost", "see", json!({"n": 4}), None)).await;
    queue.await_tasks("dead", 1).await;
    eventually(["1", "2", "3", "4"], async || db.rows("SELECT n FROM seen ORDER BY n").await).await;

    db.run("DELETE FROM seen").await;
    queue.send(reqwest::Method::POST, "/retries", "{}").await.expect(200);
    eventually(["1"], async || db.rows("SELECT n FROM seen").await).await;
}

async fn some_statements_run_without_a_transaction(db: Database) {
    db.run("CREATE TABLE t (n bigint)").await;
    let host = Host::start(&db, FLAG).await;
    let sql = db.pick("VACUUM", "CREATE INDEX CONCURRENTLY made ON t (n)", "CREATE INDEX made ON t (n)");
    host.put_job("tidy", json!({"cron": RARELY, "sql": sql})).await.refused(422, "`--no-transaction`");
    let tidy = host.add_job("tidy", json!({"cron": RARELY, "sql": sql, "no-transaction": true})).await;
    tidy.send(reqwest::Method::POST, "/dry-runs", "{}").await.refused(422, "nothing could roll its dry run back");
    tidy.run_now().await;
    tidy.await_run("succeeded").await;
    if db.is_shared() {
        db.run(&db.drop_index("made", "t")).await;
    }

    db.run("DROP TABLE t").await;
    let broken = json!({"cron": RARELY, "sql": "DELETE FROM t", "no-transaction": true});
    assert_contains(&host.put_job("broken", broken).await.expect(422)["detail"], "the database refuses the statement");
}

async fn ticks_commit_once_through_kills(db: Database) {
    db.run("CREATE TABLE tick (at timestamptz)").await;
    let flags = ["--sql-jobs", "--lease", "1s"];
    let mut hosts = vec![Host::start(&db, &flags).await, Host::start(&db, &flags).await];
    let sql = "INSERT INTO tick VALUES (:scheduled_at)";
    hosts[0].add_job("mark", json!({"every": "100ms", "sql": sql, "settings": {"missed": "all"}})).await;
    for ticks in [5, 10, 15] {
        eventually(true, async || db.count("tick").await >= ticks).await;
        hosts.remove(0).kill().await;
        hosts.push(Host::start(&db, &flags).await);
    }
    let mark = hosts[0].trigger("tickhost", "mark");
    mark.pause(true).await;
    mark.await_running(0).await;
    let succeeded = mark.outcomes().await.iter().filter(|outcome| *outcome == "succeeded").count();
    assert_eq!(db.rows("SELECT count(*), count(DISTINCT at) FROM tick").await, [format!("{succeeded}|{succeeded}")]);
}
