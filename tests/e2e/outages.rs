//! What a host does about one fault at one chosen moment.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{self, SHORT_LEASE, await_ledger, event, ledger, open_gate, write},
    support::{Database, Host, Proxy, eventually},
};

crate::tests! {
    Servers:
        a_host_frozen_in_mid_statement_loses_its_locks,
        a_lost_reply_to_a_runs_commit_repeats_nothing,
        a_lost_reply_to_a_claims_commit_charges_nothing,
        a_lone_host_gets_over_half_open_connections,
        a_draining_host_keeps_its_lease,
        a_payment_that_races_the_deadline_wins,
        a_connection_that_breaks_on_one_side_charges_nothing;
    Postgres:
        an_outage_during_a_run_charges_nothing,
        the_application_is_not_the_victim_of_a_deadlock,
        requests_give_way_to_the_application,
        a_transaction_that_the_server_ends_charges_nothing;
    Sqlite:
        a_long_write_lock_charges_nothing,
        the_application_writes_while_a_backlog_drains;
    Sqlite with "prlimit":
        a_full_disk_refuses_events_and_charges_nothing;
}

/// The probe on a host behind a proxy, with one attempt for each task, so that any attempt that is used up shows.
async fn behind_proxy(db: &Database, flags: &[&str]) -> (Host, Proxy) {
    rig::probe_tables(db).await;
    let proxy = Proxy::start(&db.url).await;
    let host = Host::spawn(&mut Host::command(&proxy.url, flags)).await;
    host.install("probe").await;
    host.trigger("probe", "each").patch(json!({"attempts": 1})).await;
    (host, proxy)
}

async fn start_slow_run(host: &Host, steps: serde_json::Value) {
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1})).await;
    each.enqueue(event("k", steps)).await;
    each.await_running(1).await;
}

async fn a_host_frozen_in_mid_statement_loses_its_locks(db: Database) {
    if db.is_postgres() {
        // The watchdog's pattern must mean the same under this setting.
        db.set("standard_conforming_strings = off").await;
    }
    let (frozen, proxy) = behind_proxy(&db, &["--lease", "2s", "--transaction-time", "2s"]).await;
    db.run("INSERT INTO account (id) VALUES (1)").await;
    let steps = json!([{"await": "go"}, {"deposit": {"amounts": [[1, 5]], "up_to": 100}}, {"write": "the cue"}]);
    frozen.trigger("probe", "loose").enqueue(event("k", steps)).await;
    frozen.trigger("probe", "loose").await_running(1).await;
    proxy.stall("the cue");
    open_gate(&db, "go").await;
    eventually(true, async || proxy.is_sprung()).await;
    frozen.signal("STOP").await;
    if db.is_postgres() {
        // None of the server's time-outs applies to a connection in this state.
        let stuck = "state = 'active' AND wait_event = 'ClientRead' AND query_start < now() - interval '2.5 s'";
        eventually(1, async || db.count(&db.connections(stuck)).await).await;
    }

    let _other = Host::start(&db, SHORT_LEASE).await;
    await_ledger(&db, &["[true]", "the cue"]).await;
    frozen.signal("CONT").await;
    frozen.signal("TERM").await;
    frozen.exits_cleanly().await;
    assert_eq!((ledger(&db).await.len(), db.rows("SELECT balance FROM account").await), (2, vec!["5".into()]));
}

async fn a_lost_reply_to_a_runs_commit_repeats_nothing(db: Database) {
    let (host, proxy) = behind_proxy(&db, &[]).await;
    start_slow_run(&host, json!([{"await": "go"}, {"write": "the cue"}])).await;
    proxy.lose_commit_reply("the cue");
    open_gate(&db, "go").await;
    await_ledger(&db, &["the cue"]).await;
    host.signal("TERM").await;
    host.exits_cleanly().await;
    assert!(proxy.is_sprung());
    assert_eq!(db.rows(&format!("SELECT outcome FROM {}", db.own("run"))).await, ["succeeded"]);
    assert_eq!(db.count(&db.own("task")).await, 0);
}

async fn a_lost_reply_to_a_claims_commit_charges_nothing(db: Database) {
    let (host, proxy) = behind_proxy(&db, &["--lease", "1h"]).await;
    // Only the write of a lease contains this text.
    proxy.lose_commit_reply(r#""keys":["k"]"#);
    host.trigger("probe", "each").enqueue(write("k", "done")).await;
    await_ledger(&db, &["done"]).await;
    assert!(proxy.is_sprung());
}

async fn an_outage_during_a_run_charges_nothing(db: Database) {
    let (host, proxy) = behind_proxy(&db, SHORT_LEASE).await;
    start_slow_run(&host, json!([{"await": "go"}, {"write": "done"}])).await;
    let name = db.rows("SELECT current_database()").await.remove(0);
    db.run(&format!("ALTER DATABASE {name} SET default_transaction_read_only = on")).await;
    proxy.cut();
    db.run("BEGIN READ WRITE; INSERT INTO gate VALUES ('go'); COMMIT").await;
    eventually(1, async || db.count("tickhost.lease WHERE expires_at < tickhost.micros(now())").await).await;
    host.trigger("probe", "each")
        .send(Method::POST, "/events", write("k", "no").to_string())
        .await
        .refused(503, "read-only");

    db.run(&format!("BEGIN READ WRITE; ALTER DATABASE {name} RESET ALL; COMMIT")).await;
    await_ledger(&db, &["done"]).await;
}

async fn a_lone_host_gets_over_half_open_connections(db: Database) {
    let (_host, proxy) = behind_proxy(&db, &["--read-time", "1s"]).await;
    proxy.silence();
    db.run(&rig::enqueue(&db, "each", &write("k", "done"))).await;
    await_ledger(&db, &["done"]).await;
}

async fn a_draining_host_keeps_its_lease(db: Database) {
    let host = rig::probe(&db, &["--lease", "3s"]).await;
    start_slow_run(&host, json!([{"await": "go"}, {"write": "done"}])).await;
    let other = Host::start(&db, &[]).await;
    host.signal("TERM").await;
    rig::await_renewals(&db).await;
    open_gate(&db, "go").await;
    host.exits_cleanly().await;
    assert_eq!(other.trigger("probe", "each").outcomes().await, ["succeeded"]);
}

/// PostgreSQL checks the application for a deadlock a second after it starts to wait. Here the run closes the
/// cycle of locks at once in one round, and just before that check in the other.
async fn the_application_is_not_the_victim_of_a_deadlock(db: Database) {
    let host = rig::probe(&db, &[]).await;
    db.run("INSERT INTO account (id) VALUES (1), (2)").await;
    let deposit = |id| json!({"deposit": {"amounts": [[id, 1]], "up_to": 1000}});
    for (gate, waited) in [("soon", 0.0), ("late", 0.92)] {
        let each = host.trigger("probe", "each");
        each.enqueue(event("k", json!([deposit(1), {"await": gate}, deposit(2)]))).await;
        eventually(1, async || {
            db.count("account WHERE id NOT IN (SELECT id FROM account FOR UPDATE SKIP LOCKED)").await
        })
        .await;

        let open = format!("SELECT pg_sleep({waited}); INSERT INTO gate VALUES ('{gate}')");
        let application = "UPDATE account SET balance = balance + 10 WHERE id = 2;
                           UPDATE account SET balance = balance + 10 WHERE id = 1";
        let close_the_cycle = async {
            eventually(1, async || db.count(&db.connections("wait_event_type = 'Lock'")).await).await;
            db.run(&open).await;
        };
        tokio::join!(db.run(application), close_the_cycle);
        each.await_idle().await;
    }
    eventually(["22", "22"], async || db.rows("SELECT balance FROM account").await).await;
}

async fn a_payment_that_races_the_deadline_wins(db: Database) {
    let host = rig::shipped(&db, "hold-expiry").await;
    let due = db.time(rig::in_seconds(1));
    db.run("INSERT INTO seat VALUES (1, 'HELD'), (2, 'HELD')").await;
    db.run(&format!("INSERT INTO hold VALUES (1, 1, 'ACTIVE', {due}), (2, 2, 'ACTIVE', {due})")).await;
    let payment = db
        .begin("UPDATE hold SET status = 'CONFIRMED' WHERE id = 1; UPDATE seat SET status = 'SOLD' WHERE id = 1")
        .await;
    eventually(1, async || db.count("hold WHERE status = 'EXPIRED'").await).await;
    payment.commit().await.unwrap();
    host.trigger("hold-expiry", "expire").await_idle().await;
    let ends =
        db.rows("SELECT hold.status, seat.status FROM hold JOIN seat ON seat.id = seat_id ORDER BY hold.id").await;
    assert_eq!(ends, ["CONFIRMED|SOLD", "EXPIRED|AVAILABLE"]);
}

async fn a_long_write_lock_charges_nothing(db: Database) {
    let host = rig::probe(&db, SHORT_LEASE).await;
    start_slow_run(&host, json!([{"await": "go"}, {"write": "done"}])).await;
    host.signal("STOP").await;
    open_gate(&db, "go").await;
    db.hold_write_lock(async {
        host.signal("CONT").await;
        // By now the run has given up waiting too.
        host.trigger("probe", "each")
            .send(Method::POST, "/events", write("k", "no").to_string())
            .await
            .refused(503, "locked");
        host.trigger("probe", "each").send(Method::POST, "/events", write("k", "no").to_string()).await.expect(503);
    })
    .await;
    await_ledger(&db, &["done"]).await;
}

async fn the_application_writes_while_a_backlog_drains(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let batch = host.trigger("probe", "batch");
    batch.pause(true).await;
    batch.enqueue((0..20_000).map(|n| write(&format!("{}", n % 100), "backlog")).collect()).await;
    batch.pause(false).await;
    let mut writes = 0;
    while db.count("ledger").await < 20_000 {
        db.run(&format!("PRAGMA busy_timeout = 5000; INSERT INTO gate VALUES ('{writes}')")).await;
        writes += 1;
    }
    assert!(writes > 10, "only {writes} writes got in");
}

async fn a_full_disk_refuses_events_and_charges_nothing(db: Database) {
    let host = rig::probe(&db, SHORT_LEASE).await;
    start_slow_run(&host, json!([{"await": "go"}, {"write": "done"}])).await;
    host.fill_disk(true).await;
    open_gate(&db, "go").await;
    let statements = host.metric(&["tickhost_statements_total"]).await;
    while host.metric(&["tickhost_statements_total"]).await < statements + 100 {
        host.trigger("probe", "each")
            .send(Method::POST, "/events", write("k", "no").to_string())
            .await
            .refused(503, "disk");
    }
    assert_eq!(db.count("ledger").await, 0);
    host.fill_disk(false).await;
    await_ledger(&db, &["done"]).await;
}

async fn a_connection_that_breaks_on_one_side_charges_nothing(db: Database) {
    let (host, proxy) = behind_proxy(&db, SHORT_LEASE).await;
    start_slow_run(&host, json!([{"await": "go"}, {"write": "the cue"}])).await;
    proxy.hide_reset("the cue");
    open_gate(&db, "go").await;
    await_ledger(&db, &["the cue"]).await;
    assert!(proxy.is_sprung());
}

async fn requests_give_way_to_the_application(db: Database) {
    let (host, _) = rig::web(&db).await;
    let unique = host.trigger("probe", "unique");
    let numbered = |id: u8| json!({"key": "k", "id": id});
    let add = |id| {
        format!("INSERT INTO tickhost.event (plugin, trigger, payload) VALUES ('probe', 'unique', '{}');", numbered(id))
    };
    let timer = "INSERT INTO tickhost.timer (plugin, trigger, key, at) VALUES ('probe', 'timer', 'k', '2099-01-01Z')";
    let mut application = db.begin(&format!("{} {timer}", add(2))).await;

    let timers = host.trigger("probe", "timer");
    let moves = join_all((0..30).map(|_| timers.send(Method::PUT, "/timers/k", r#"{"at": "2098-01-01T00:00:00Z"}"#)));
    let meanwhile = async {
        eventually(true, async || {
            db.count(&db.connections("wait_event_type = 'Lock' AND query ~ 'idempotency'")).await > 0
        })
        .await;
        // With the request waiting for this transaction, this insert would close a cycle of locks.
        application.try_run(&format!("SELECT pg_sleep(1.2); {}", add(1))).await.unwrap();
        unique.enqueue(numbered(3)).await;
        await_ledger(&db, &["k 000003"]).await;
    };
    let (moves, both, ()) = tokio::join!(
        moves,
        unique.send(Method::POST, "/events", json!([numbered(1), numbered(2)]).to_string()),
        meanwhile
    );
    moves.iter().chain([&both]).for_each(|reply| reply.refused(503, "lock"));
    application.commit().await.unwrap();
    rig::await_entries(&db, &["k 000001", "k 000002", "k 000003"]).await;
}

async fn a_transaction_that_the_server_ends_charges_nothing(db: Database) {
    let has_time_limit = db.count("pg_settings WHERE name = 'transaction_timeout'").await > 0;
    if has_time_limit {
        db.set("transaction_timeout = '2s'").await;
    }
    let host = rig::probe(&db, &[]).await;
    start_slow_run(&host, json!([{"write": "done"}, {"await": "go"}])).await;
    if !has_time_limit {
        let writer = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE relation = CAST('ledger' AS regclass)
                      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        eventually(["t"], async || db.rows(writer).await).await;
    }
    let each = host.trigger("probe", "each");
    eventually(false, async || each.runs().await.is_empty()).await;
    assert_eq!(each.tasks("pending").await[0]["attempts"], 0);
    open_gate(&db, "go").await;
    await_ledger(&db, &["done"]).await;
}
