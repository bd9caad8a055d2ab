//! Plugins' settings and secrets.

use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{self, SECRET, run_script},
    support::{
        Database, Host,
        host::{SECRET_KEY, assert_contains},
    },
};

crate::tests! {
    All: a_setting_that_becomes_a_secret_is_sealed;
    All: settings_have_defaults_and_outlive_uploads, a_secret_shows_nowhere, the_key_can_be_replaced_and_must_be_right;
    Servers: every_host_runs_with_a_new_value;
}

const SETTINGS: &str = "/v1/teams/default/plugins/probe/settings";

async fn greet(host: &Host) {
    run_script(&host.trigger("probe", "loose"), json!([{"web": "greet"}])).await;
}

async fn settings_have_defaults_and_outlive_uploads(db: Database) {
    let (host, _) = rig::web(&db).await;
    greet(&host).await;
    host.configure("probe", json!({"greeting": 42})).await;
    for (patch, cause) in [
        (json!({"greeting": "lost", "nothing": "x"}), "declares no setting `nothing`"),
        (json!({"url": "example.com"}), "starts with https://"),
        (json!({"url": "https://me:password@example.com"}), "user or password"),
        (json!({"token": "short"}), "8 bytes"),
    ] {
        host.send(Method::PATCH, SETTINGS, patch.to_string()).await.refused(422, cause);
    }
    for variant in ["plain", "web"] {
        host.upload(crate::support::guests::probe_variant(variant)).await.expect(201);
    }
    greet(&host).await;
    host.configure("probe", json!({"greeting": null})).await;
    greet(&host).await;
    assert_eq!(rig::ledger(&db).await, ["hello", "42", "hello"]);
}

async fn every_host_runs_with_a_new_value(db: Database) {
    let (first, _) = rig::web(&db).await;
    let second = Host::start(&db, &[]).await;
    for (setter, runner, value) in [(&first, &second, "a"), (&second, &first, "b"), (&first, &second, "c")] {
        setter.configure("probe", json!({ "greeting": value })).await;
        greet(runner).await;
    }
    assert_eq!(rig::ledger(&db).await, ["a", "b", "c"]);
}

async fn a_secret_shows_nowhere(db: Database) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut command = Host::command(&db.url, &[]);
    let host = Host::spawn(command.env("TICKHOST_LOG", "tickhost=trace").stderr(log.reopen().unwrap())).await;
    rig::install_web(&host, &db).await;
    let loose = host.trigger("probe", "loose");
    let out = host.trigger("probe", "out");
    out.pause(true).await;
    out.sign_with(rig::SIGNING_SECRET).await;
    loose.patch(json!({"attempts": 1})).await;
    for how in ["panic", "error"] {
        assert_eq!(
            run_script(&loose, json!([{"web": {"blab": how}}])).await["log"].as_str().unwrap().lines().next(),
            Some(r#"info: "[secret token]""#)
        );
    }
    assert_contains(
        &run_script(&loose, json!([{"web": "post-secret"}])).await["failures"][0]["message"],
        "cannot contain the secret `token`",
    );
    run_script(&loose, json!([{"web": {"post": {"body": "x"}}}])).await;

    let listed = host.get(SETTINGS).await;
    assert_eq!(
        [&listed[2]["name"], &listed[2]["set"], &listed[2]["value"]],
        [&json!("token"), &json!(true), &json!(null)]
    );
    let mut shown =
        format!("{listed} {:?} {:?} {}", loose.runs().await, out.tasks("pending").await, host.plugin("probe").await);
    shown += &host.send(Method::PATCH, SETTINGS, json!(SECRET).to_string()).await.text;
    shown += &out.send(Method::PUT, "/signing-secret", json!(rig::SIGNING_SECRET).to_string()).await.text;
    for table in ["setting", "task", "run"] {
        shown += &db.rows(&format!("SELECT * FROM {}", db.own(table))).await.concat();
    }
    shown += &std::fs::read_to_string(log.path()).unwrap();
    assert!(
        shown.contains("[secret token]") && !shown.contains(&SECRET[..6]) && !shown.contains(&rig::SIGNING_SECRET[6..])
    );
}

async fn the_key_can_be_replaced_and_must_be_right(db: Database) {
    let keyless = Host::spawn(Host::command(&db.url, &[]).env_remove("TICKHOST_SECRET_KEY")).await;
    keyless.upload(crate::support::guests::component("call-app")).await.expect(201);
    let signing = json!({"secret": rig::SIGNING_SECRET}).to_string();
    keyless
        .trigger("call-app", "app")
        .send(Method::PUT, "/signing-secret", signing)
        .await
        .refused(422, "TICKHOST_SECRET_KEY");
    keyless.kill().await;
    let (host, peer) = rig::web(&db).await;
    host.kill().await;

    let new_key = "f".repeat(64);
    for (key, cause) in [(&new_key[..], "stored with a key that is not"), (&new_key[1..], "64 hexadecimal digits")] {
        let ended = Host::command(&db.url, &[]).env("TICKHOST_SECRET_KEY", key).output().await.unwrap();
        let message = String::from_utf8(ended.stderr).unwrap();
        assert!(message.contains(cause) && !message.contains(key), "{message}");
    }
    Host::start(&db, &["--secret-key", &format!("{new_key},{SECRET_KEY}")]).await.kill().await;
    let host = Host::start(&db, &["--secret-key", &new_key]).await;
    run_script(&host.trigger("probe", "loose"), json!([{"web": {"post": {"body": "x"}}}])).await;
    assert_eq!(peer.await_seen(1).await[0].header("authorization"), format!("Bearer {SECRET}"));
}

async fn a_setting_that_becomes_a_secret_is_sealed(db: Database) {
    let (host, _) = rig::web(&db).await;
    host.configure("probe", json!({"greeting": "soon to be hushed"})).await;
    host.upload(crate::support::guests::probe_variant("secret greeting")).await.expect(201);
    host.install("probe").await;
    assert_eq!(db.count(&format!("{} WHERE value LIKE '%hushed%'", db.own("setting"))).await, 0);
    assert!(!host.get("/v1/configuration").await.to_string().contains("hushed"));
}
