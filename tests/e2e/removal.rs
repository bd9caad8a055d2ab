//! Triggers and plugins are removed while work for them arrives.

use reqwest::Method;
use serde_json::json;

use crate::{
    mirror::{self, insert, int, series, table},
    rig::{self, await_ledger, enqueue, write},
    support::{Database, Host, eventually, guests},
};

crate::tests! {
    All: an_event_that_races_a_removal_runs_or_is_refused, a_large_trigger_goes_whole;
    Servers: an_open_transaction_keeps_its_trigger, an_older_snapshot_cannot_add_to_a_removed_trigger;
}

async fn an_event_that_races_a_removal_runs_or_is_refused(db: Database) {
    db.run("CREATE TABLE t (id bigint PRIMARY KEY)").await;
    let host = Host::start(&db, &[]).await;
    let open = json!({
        "name": "open",
        "source": "Open",
        "delivery": "Batch",
        "calls_http": false,
        "settings": {"exclude": []},
    });
    mirror::upload(&host, json!({"tables": [table("t", &["id"], &["id"])], "triggers": [open]})).await.expect(201);

    let mut accepted = Vec::new();
    for round in 0..30 {
        let queue = host.add_trigger("mirror", json!({"name": "brief", "handler": "open", "source": "queue"})).await;
        // The longer an event is, the later it gets from the look at its trigger to its commit.
        let event =
            json!({"calls": [insert("t", [series("id", [int(round)])], &[])], "pad": vec![0; round as usize * 3000]});
        let remove = eventually(200, async || queue.send(Method::DELETE, "", "").await.status);
        let (sent, ()) = tokio::join!(queue.send(Method::POST, "/events", event.to_string()), remove);
        assert!([202, 404].contains(&sent.status), "{}", sent.text);
        accepted.extend((sent.status == 202).then(|| round.to_string()));
    }
    assert_eq!(db.rows("SELECT id FROM t ORDER BY id").await, accepted);
}

async fn an_open_transaction_keeps_its_trigger(db: Database) {
    let host = rig::probe(&db, &[]).await;
    host.upload(guests::probe_variant("without loose")).await.expect(201);
    let application = db.begin(&enqueue(&db, "loose", &write("", "kept"))).await;
    let loose = host.trigger("probe", "loose");
    loose.send(Method::DELETE, "", "").await.refused(409, "still open");
    host.send(Method::DELETE, "/v1/teams/default/plugins/probe", "").await.refused(409, "still open");

    application.commit().await.unwrap();
    loose.send(Method::DELETE, "", "").await.refused(409, "tasks that have not ended, or are dead (1)");
    host.upload(guests::probe_variant("with loose again")).await.expect(201);
    await_ledger(&db, &["kept"]).await;
}

async fn an_older_snapshot_cannot_add_to_a_removed_trigger(db: Database) {
    let host = rig::probe(&db, &[]).await;
    // That level is MySQL's default.
    let level = if db.is_mysql() { "" } else { "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;" };
    let mut application = db.begin(&format!("{level} SELECT * FROM ledger")).await;
    host.send(Method::DELETE, "/v1/teams/default/plugins/probe", "").await.expect(200);
    let error = application.try_run(&enqueue(&db, "loose", &write("", "late"))).await.unwrap_err();
    assert_eq!(error.as_database_error().unwrap().code().unwrap(), if db.is_mysql() { "45000" } else { "40001" });
}

async fn a_large_trigger_goes_whole(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let loose = host.trigger("probe", "loose");
    loose.pause(true).await;
    loose.enqueue(vec![json!({}); 12_000].into()).await;
    let removed = host.send(Method::DELETE, "/v1/teams/default/plugins/probe?discard-tasks=true", "").await;
    assert_eq!(removed.expect(200)["cancelled"], 12_000);
    eventually([0, 0], async || [db.count(&db.own("task")).await, db.count(&db.own("removed")).await]).await;
}
