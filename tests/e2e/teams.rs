//! Teams, grants and the audit log.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    mirror::{Mirror, int, read_only, select, series, table, update_if},
    rig::{self, await_ledger, event, open_gate},
    support::{
        Database, Host, eventually, guests,
        host::{Reply, assert_contains},
    },
};

crate::tests! {
    Postgres:
        a_change_that_has_committed_says_so;
    All:
        a_narrowed_grant_stops_the_run_under_way,
        concurrent_edits_keep_each_other,
        no_error_shows_a_column_that_is_not_granted,
        an_upload_learns_nothing_of_other_tables,
        teams_have_their_own_state_and_log;
}

async fn a_narrowed_grant_stops_the_run_under_way(db: Database) {
    let host = rig::probe(&db, &["--lease", "1h"]).await;
    let other = if db.is_shared() { Some(Host::start(&db, &[]).await) } else { None };
    let admin = other.as_ref().unwrap_or(&host);
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1, "timeout": "1h"})).await;
    each.enqueue(event("k", json!([{"await": "go"}, {"write": "once"}]))).await;
    each.await_running(1).await;

    let wide = host.get("/v1/teams/default/grants").await;
    let mut narrow = wide.clone();
    narrow["tables"]["ledger"]["insert"] = json!([]);
    admin.grant("default", &narrow).await;
    // The guest reads the gate for as long as it runs, so the statements stop when it does.
    let statements =
        async || host.metric(&["tickhost_statements_total"]).await + admin.metric(&["tickhost_statements_total"]).await;
    eventually(true, async || {
        let before = statements().await;
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        statements().await - before < 10
    })
    .await;
    open_gate(&db, "go").await;
    assert_contains(
        &host.plugin("probe").await["problem"],
        r#"no longer granted {"tables":{"ledger":{"insert":["entry"]}}}"#,
    );
    assert_eq!(db.count("ledger").await, 0);

    admin.grant("default", &wide).await;
    await_ledger(&db, &["once"]).await;
}

async fn concurrent_edits_keep_each_other(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    let edits = json!({"batch": 7, "concurrency": 2, "attempts": 3, "paused": true, "depth": 9});
    join_all(edits.as_object().unwrap().iter().map(|(name, value)| each.patch(json!({ name: value })))).await;
    assert_eq!(each.status().await["overrides"], edits);

    let path = "/v1/teams/default/grants";
    let tag = host.send(Method::GET, path, "").await.headers["etag"].clone();
    let put = |n| {
        let request = host.request(Method::PUT, path).bearer_auth(&host.token).header("if-match", &tag);
        Reply::to(request.json(&json!({"functions": [format!("f{n}")]})))
    };
    let statuses = join_all((0..5).map(put)).await.into_iter().map(|reply| reply.status);
    assert_eq!(Vec::from_iter(itertools::sorted(statuses)), [200, 412, 412, 412, 412]);
    host.send(Method::PUT, path, "{}").await.refused(428, "If-Match");
}

async fn no_error_shows_a_column_that_is_not_granted(db: Database) {
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY, n bigint CHECK (n <> 1), card text);
         INSERT INTO t VALUES (1, 0, '4111-hush')",
    )
    .await;
    db.run(db.pick(
        "CREATE VIEW v AS SELECT json_extract('{}', card) AS n FROM t;
         CREATE TRIGGER loud BEFORE UPDATE ON t WHEN NEW.n = 2 BEGIN SELECT RAISE(ABORT, 'no: ' || NEW.card); END",
        "CREATE VIEW v AS SELECT CAST(card AS bigint) AS n FROM t;
         CREATE FUNCTION loud() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN RAISE check_violation USING MESSAGE = NEW.card; END $$;
         CREATE TRIGGER loud BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.n = 2) EXECUTE FUNCTION loud()",
        "CREATE VIEW v AS SELECT ~0 + length(concat(card, '4111-hush')) AS n FROM t;
         CREATE TRIGGER loud BEFORE UPDATE ON t FOR EACH ROW
         IF NEW.n = 2 THEN SET @card = NEW.card; SIGNAL SQLSTATE '23000' SET MESSAGE_TEXT = @card; END IF",
    ))
    .await;
    let host = Host::start(&db, &[]).await;
    let manifest = json!({"tables": [table("t", &["id"], &["id", "n"]), read_only("v", &[], &["n"])]});
    let mirror = Mirror::install(&host, manifest).await;
    let set = |n| update_if("t", [series("id", [int(1)])], "n", json!({"To": {"Value": int(n)}}));
    for (call, cause) in [
        (set(1), "onstraint"),
        (set(2), "trigger or function"),
        (select("v", &["n"], json!({})), db.pick("JSON path", "invalid input syntax", "out of range")),
    ] {
        let record = mirror.run(&[call]).await.1.to_string();
        assert!(record.contains(cause) && !record.contains("hush") && !record.contains("4111-"), "{record}");
    }
}

async fn an_upload_learns_nothing_of_other_tables(db: Database) {
    rig::probe_tables(&db).await;
    db.run("CREATE TABLE extra (hush bigint)").await;
    let host = Host::start(&db, &[]).await;
    let developer = host.member("developer").await;
    developer.upload(guests::component("probe")).await.refused(403, "only an admin may approve");
    for variant in ["unknown column", "unknown table", "host's table"] {
        let waiting =
            developer.send(Method::POST, "/v1/teams/default/plugins", guests::probe_variant(variant)).await.expect(202);
        assert_contains(&waiting["waiting"]["reason"], "approval");
        assert!(!waiting.to_string().contains("hush"));
        let approve =
            format!("/v1/teams/default/plugins/probe/versions/{}/activate?approve=true", waiting["waiting"]["version"]);
        host.send(Method::POST, &approve, "").await.refused(422, "has no");
    }
    let grant = host.request(Method::PUT, "/v1/teams/default/grants").bearer_auth(&host.token).header("if-match", "*");
    Reply::to(grant.json(&json!({"tables": {db.own("token"): {"read": ["hash"]}}})))
        .await
        .refused(422, "cannot be granted");
    assert_eq!(host.get("/v1/teams/default/grants").await, json!({"tables": {}}));
}

async fn teams_have_their_own_state_and_log(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let shop = host.new_team("shop").await;
    shop.install("probe").await;
    let developer = shop.member("developer").await;
    for api in [&*host, &developer] {
        rig::run_script(&api.trigger("probe", "each"), json!([{"write-once": {"key": "k"}}, {"count": "n"}])).await;
    }
    assert_eq!(rig::ledger(&db).await, ["k", "1", "k", "1"]);

    shop.trigger("probe", "each").pause(true).await;
    developer.trigger("probe", "rate").send(Method::POST, "/runs", "").await.expect(202);
    developer.trigger("probe", "each").send(Method::POST, "/runs", "").await.expect(409);
    let say = |entry: &Value| format!("{} {} {}", entry["actor"], entry["action"], entry["subject"]).replace('"', "");
    let log = developer.get("/v1/teams/shop/audit").await;
    let expected = [
        "shop-developer trigger.run shop/probe/rate",
        "admin trigger.override shop/probe/each",
        "admin plugin.activate shop/probe",
        "admin team.grant shop",
        "admin plugin.upload shop/probe",
        "admin team.create shop",
    ];
    assert_eq!(log.as_array().unwrap().iter().map(say).collect::<Vec<_>>(), expected);
    assert_eq!(log[1]["detail"], json!({"before": {}, "after": {"paused": true}}));
    let page = host.get(&format!("/v1/audit?action=plugin.activate&limit=1&before={}", log[2]["id"])).await;
    assert_eq!(say(&page[0]), "admin plugin.activate default/probe");

    host.send(Method::DELETE, "/v1/teams/shop", "").await.refused(409, "still has the plugin");
    let delete = "/v1/teams/shop/plugins/probe?discard-tasks=true";
    developer.send(Method::DELETE, delete, "").await.refused(403, "an admin has set up trigger `each`");
    shop.trigger("probe", "each").patch(json!({"paused": null})).await;
    developer.send(Method::DELETE, delete, "").await.expect(200);
    host.send(Method::DELETE, "/v1/teams/default", "").await.refused(409, "cannot be deleted");
    host.send(Method::DELETE, "/v1/teams/shop", "").await.expect(204);
    developer.send(Method::GET, "/v1/teams", "").await.expect(401);
    let again = host.new_team("shop").await;
    assert_eq!(again.get("/v1/teams/shop/audit").await.as_array().unwrap().len(), 1);
}

/// After a grant the host tries every waiting plugin, and one of another team's is deleted just then.
async fn a_change_that_has_committed_says_so(db: Database) {
    rig::probe_tables(&db).await;
    let host = Host::start(&db, &[]).await;
    let developer = host.new_team("other").await.member("developer").await;
    developer.send(Method::POST, "/v1/teams/other/plugins", guests::component("probe")).await.expect(202);
    let delete_plugins = "SELECT FROM tickhost.team WHERE name = 'other' FOR UPDATE;
                          DELETE FROM tickhost.version;
                          DELETE FROM tickhost.plugin";
    let deletion = db.begin(delete_plugins).await;
    let delete = async {
        eventually(1, async || db.count(&db.connections("wait_event_type = 'Lock'")).await).await;
        deletion.commit().await.unwrap();
    };
    let grants = host.get("/v1/teams/default/grants").await;
    tokio::join!(host.grant("default", &grants), delete);
}
