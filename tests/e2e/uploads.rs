//! Uploads, approval and versions.

use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{self, await_ledger, write},
    support::{
        Database, Host,
        guests::{self, probe_variant},
        host::assert_contains,
    },
};

crate::tests! {
    All:
        a_bad_upload_is_refused_and_changes_nothing,
        more_access_waits_for_approval,
        a_dropped_trigger_keeps_its_tasks,
        an_upload_under_load_compiles_once;
}

const PLUGINS: &str = "/v1/teams/default/plugins";

async fn a_bad_upload_is_refused_and_changes_nothing(db: Database) {
    let host = rig::probe(&db, &[]).await;
    db.run("CREATE TABLE extra (id bigint)").await;
    let before = host.get(PLUGINS).await;
    let wat = |text| wat::parse_str(text).unwrap();
    for (component, status, cause) in [
        (Vec::new(), 422, "not a WebAssembly component"),
        (b"#!/bin/sh".to_vec(), 422, "not a WebAssembly component"),
        (wat("(module)"), 422, "core WebAssembly module"),
        (guests::component("probe")[..5000].to_vec(), 422, "not a valid component"),
        (wat("(component)"), 422, "does not fit the world"),
        (wat(r#"(component (import "acme:mail/send" (instance (export "send" (func)))))"#), 422, "acme:mail/send"),
        (probe_variant("bad name"), 422, "`Bad Name` is not"),
        (probe_variant("twin triggers"), 422, "trigger `each` is named twice"),
        (probe_variant("zero interval"), 422, "trigger `busy`: `every` must be"),
        (probe_variant("bad cron"), 422, "trigger `odd`: the day of the month field"),
        (probe_variant("panics"), 422, "no manifest today"),
        (probe_variant("queries"), 422, "may call no import"),
        (probe_variant("unknown table"), 422, "no table `nowhere`"),
        (probe_variant("unknown column"), 422, "no column `nothing`"),
        (probe_variant("host's table"), 422, "no table `tickhost_token`"),
        (probe_variant("host's schema"), 422, "no table `tickhost.token`"),
        (probe_variant("catalogue"), 422, "no table `pg_class`"),
        (probe_variant("key not unique"), 422, "no primary key or unique index on (id)"),
        (probe_variant("loose as timer"), 409, "cannot become `timer`"),
    ] {
        host.upload(component).await.refused(status, cause);
    }
    host.send(Method::POST, "/v1/teams/nobody/plugins", guests::component("probe"))
        .await
        .refused(404, "no team `nobody`");
    assert_eq!(host.get(PLUGINS).await, before);
    assert_eq!(db.count(&db.own("version")).await, 1);
}

async fn more_access_waits_for_approval(db: Database) {
    rig::probe_tables(&db).await;
    db.run("CREATE TABLE extra (id bigint)").await;
    let host = Host::start(&db, &[]).await;
    let waiting = host.send(Method::POST, PLUGINS, guests::component("probe")).await.expect(202);
    assert_eq!((&waiting["active"], &waiting["triggers"]), (&json!(null), &json!([])));
    let first = host.install("probe").await;
    assert_eq!(host.upload(guests::component("probe")).await.expect(200), first);

    let second = host.send(Method::POST, PLUGINS, probe_variant("second version")).await.expect(201);
    let third = host.send(Method::POST, PLUGINS, probe_variant("wants more")).await.expect(202);
    assert_eq!(third["active"], second["active"]);
    assert_eq!(third["waiting"]["needs"], json!({"tables": {"extra": {"read": ["id"]}}}));
    assert_contains(&third["waiting"]["reason"], "--approve");
    host.trigger("probe", "each").enqueue(write("k", "the old version runs on")).await;
    await_ledger(&db, &["the old version runs on"]).await;
    assert_eq!(host.upload(probe_variant("wants more")).await.expect(201)["waiting"], json!(null));
}

async fn a_dropped_trigger_keeps_its_tasks(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let loose = host.trigger("probe", "loose");
    loose.pause(true).await;
    loose.enqueue(write("", "kept")).await;
    host.upload(probe_variant("without loose")).await.expect(201);
    let dropped = loose.patch(json!({"paused": null})).await;
    assert_eq!((&dropped["retired"], &dropped["backlog"]), (&json!(true), &json!(1)));

    host.install("probe").await;
    await_ledger(&db, &["kept"]).await;
}

async fn an_upload_under_load_compiles_once(db: Database) {
    let cache = tempfile::tempdir().unwrap();
    let host = rig::probe(&db, &["--look-every", "10ms", "--cache", cache.path().to_str().unwrap()]).await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"batch": 1})).await;
    each.enqueue((0..3000).map(|n| write(&n.to_string(), "x")).collect()).await;
    for version in ["second", "third"] {
        host.upload(probe_variant(version)).await.expect(201);
    }
    each.patch(json!({"batch": null})).await;
    each.await_idle().await;
    assert_eq!((host.metric(&["tickhost_compilations_total"]).await, db.count("ledger").await), (3, 3000));
}
