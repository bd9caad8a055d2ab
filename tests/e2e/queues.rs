//! Order, batches, retries and dead tasks.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{self, Simulation, await_entries, await_ledger, event, ledger, open_gate, write},
    support::{Database, eventually},
};

crate::tests! {
    All:
        a_failure_withholds_only_its_own_key,
        a_dead_event_holds_its_key_until_discarded,
        only_the_task_at_fault_dies,
        quick_tasks_share_commits,
        retries_and_snoozes_wait_their_time,
        delayed_events_join_the_order_when_due,
        idempotency_keys_commit_once,
        order_survives_random_failures,
        a_long_key_does_not_starve_the_others;
}

async fn a_failure_withholds_only_its_own_key(db: Database) {
    let host = rig::probe(&db, &[]).await;
    for (name, need) in [("each", "need"), ("batch", "need"), ("batch", "need-by-name")] {
        db.run("DELETE FROM ledger; DELETE FROM gate").await;
        let queue = host.trigger("probe", name);
        queue.patch(json!({"attempts": 2, "backoff": "10ms"})).await;
        let events = json!([
            write("a", "a1"),
            event("a", json!([{"write": "a2"}, {need: "fix"}])),
            write("a", "a3"),
            write("b", "b1")
        ]);
        queue.enqueue(events).await;
        let dead = queue.await_tasks("dead", 1).await.remove(0);
        queue.enqueue(json!([write("a", "a4"), write("b", "b2")])).await;
        queue.await_tasks("withheld", 2).await;
        await_entries(&db, &["a1", "b1", "b2"]).await;
        assert_eq!((&dead["attempts"], &dead["error"]), (&json!(2), &json!("fix is shut")));

        open_gate(&db, "fix").await;
        queue.send(Method::POST, &format!("/tasks/{}/retry", dead["id"]), "").await.expect(204);
        queue.await_idle().await;
        assert_eq!(ledger(&db).await[3..], ["a2", "a3", "a4"]);
    }
}

async fn a_dead_event_holds_its_key_until_discarded(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1})).await;
    each.enqueue(json!([event("a", json!(["trap"])), write("a", "a2"), event("b", json!(["trap"])), write("b", "b2")]))
        .await;
    let withheld = each.await_tasks("withheld", 2).await;
    each.send(Method::DELETE, &format!("/tasks/{}", withheld[0]["id"]), "").await.refused(409, "is not dead");

    each.send(Method::DELETE, &format!("/tasks/{}", each.tasks("dead").await[0]["id"]), "").await.expect(204);
    await_ledger(&db, &["a2"]).await;
    each.patch(json!({"on-dead": "continue"})).await;
    await_ledger(&db, &["a2", "b2"]).await;
    assert_eq!(each.tasks("dead").await.len(), 1);
}

async fn only_the_task_at_fault_dies(db: Database) {
    let host = rig::probe(&db, &[]).await;
    for name in ["batch", "each", "loose"] {
        db.run("DELETE FROM ledger").await;
        let queue = host.trigger("probe", name);
        queue.patch(json!({"attempts": 1})).await;
        let script = |n| match n {
            30 => json!([{"write": "lost"}, "trap"]),
            60 => json!([{"write": "lost"}, "give-up"]),
            _ => json!([{"write": format!("{n}")}]),
        };
        queue.enqueue((0..90).map(|n| event(&format!("k{n}"), script(n))).collect()).await;
        queue.await_idle().await;
        assert_eq!(db.rows("SELECT count(*), count(DISTINCT entry) FROM ledger").await, ["88|88"], "{name}");
        assert_eq!(queue.tasks("dead").await.len(), 1, "{name}");
        assert_eq!(queue.outcomes().await.iter().filter(|outcome| *outcome == "failed").count(), 1, "{name}");
    }
}

async fn quick_tasks_share_commits(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    let entries: Vec<_> = (0..1000).map(|n| n.to_string()).collect();
    each.enqueue(entries.iter().map(|entry| write("one key", entry)).collect()).await;
    each.await_idle().await;
    assert_eq!(ledger(&db).await, entries);
    assert!(each.runs().await.iter().any(|run| run["succeeded"].as_u64() > Some(1)));
}

async fn retries_and_snoozes_wait_their_time(db: Database) {
    let host = Simulation::probe(&db).await;
    let loose = host.trigger("probe", "loose");
    loose.patch(json!({"backoff": "10m"})).await;
    let events = json!([
        event("", json!([{"need": "fix"}, {"write": "retried"}])),
        event("", json!([{"snooze-for": "fix"}, {"write": "snoozed"}]))
    ]);
    loose.enqueue(events).await;
    eventually(true, async || loose.tasks("pending").await.iter().all(|task| !task["error"].is_null())).await;
    let waiting = loose.tasks("pending").await;
    assert_eq!([&waiting[0]["attempts"], &waiting[1]["attempts"]], [1, 0]);

    open_gate(&db, "fix").await;
    host.go_to("00:09:59");
    await_ledger(&db, &["snoozed"]).await;
    host.go_to("00:12:30");
    await_ledger(&db, &["snoozed", "retried"]).await;
}

async fn delayed_events_join_the_order_when_due(db: Database) {
    let host = Simulation::probe(&db).await;
    let each = host.trigger("probe", "each");
    each.pause(true).await;
    for (entry, at) in [("third", "00:20:00"), ("second", "00:10:00"), ("fifth", "00:40:00")] {
        each.send(Method::POST, &format!("/events?at=2030-01-01T{at}Z"), write("k", entry).to_string())
            .await
            .expect(202);
    }
    each.enqueue(write("k", "first")).await;
    host.go_to("00:30:00");
    each.enqueue(write("k", "fourth")).await;
    each.pause(false).await;
    await_ledger(&db, &["first", "second", "third", "fourth"]).await;
    host.go_to("00:40:00");
    await_ledger(&db, &["first", "second", "third", "fourth", "fifth"]).await;
}

async fn idempotency_keys_commit_once(db: Database) {
    let host = Simulation::probe(&db).await;
    let loose = host.trigger("probe", "loose");
    loose.patch(json!({"batch": 1})).await;
    let claims = event(
        "",
        json!([{"write-once": {"key": "for ever"}}, {"write-once": {"key": "for a minute", "keep_seconds": 60}}]),
    );
    loose.enqueue(Value::Array(vec![claims.clone(); 40])).await;
    eventually(true, async || {
        // A lock conflict backs off, which takes time on this clock too.
        host.clock.set(host.clock.now() + chrono::TimeDelta::milliseconds(10));
        loose.status().await["backlog"] == 0
    })
    .await;
    assert_eq!(ledger(&db).await, ["for ever", "for a minute"]);

    host.upload(crate::support::guests::probe_variant("second version")).await.expect(201);
    host.go_to("00:30:00");
    loose.enqueue(claims).await;
    await_ledger(&db, &["for ever", "for a minute", "for a minute"]).await;
}

async fn order_survives_random_failures(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let mut random = fastrand::Rng::with_seed(7);
    for name in ["each", "batch"] {
        db.run("DELETE FROM ledger; DELETE FROM gate").await;
        let queue = host.trigger("probe", name);
        queue.patch(json!({"attempts": 10_000, "backoff": "10ms", "batch": 16})).await;
        let mut expected = Vec::new();
        for gate in 0..4 {
            let events = (0..100).map(|_| {
                let key = format!("k{}", random.u32(0..12));
                expected.push(format!("{key} {:04}", expected.len()));
                let mut steps = vec![json!({"write": expected.last()})];
                if random.u32(0..12) == 0 {
                    steps.insert(
                        random.usize(0..=1),
                        json!({random.choice(["need", "need-by-name"]).unwrap(): format!("g{gate}")}),
                    );
                }
                event(&key, steps.into())
            });
            queue.enqueue(events.collect()).await;
            eventually(true, async || !queue.tasks("pending").await.is_empty()).await;
            open_gate(&db, &format!("g{gate}")).await;
        }
        queue.await_idle().await;
        let mut written = ledger(&db).await;
        // The sort is stable, so each key's entries stay in the order in which they were written.
        written.sort_by_key(|entry| entry.split(' ').next().unwrap().to_owned());
        expected.sort();
        assert_eq!(written, expected, "{name}");
    }
}

async fn a_long_key_does_not_starve_the_others(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let batch = host.trigger("probe", "batch");
    batch.patch(json!({"concurrency": 1, "batch": 10})).await;
    batch.enqueue((0..200).map(|_| write("a", "long")).chain([write("b", "short")]).collect()).await;
    batch.await_idle().await;
    assert_eq!(ledger(&db).await.iter().position(|entry| entry == "short"), Some(10));
}
