//! The commands that call a host, `apply` among them.

use serde_json::{Value, json};

use crate::{
    cli::{attempt, shows},
    rig::{self, await_ledger, event, write},
    support::{Database, Host, guests},
};

crate::tests! {
    Sqlite: each_operation_has_a_command;
    All: a_file_leaves_a_pause_and_the_log_keeps_no_url, a_file_is_applied_whole_or_not_at_all;
}

async fn each_operation_has_a_command(db: Database) {
    rig::probe_tables(&db).await;
    let host = Host::start(&db, &[]).await;
    shows(&host, "plugin upload -", guests::probe_variant("web"), "waiting.needs.tables.ledger.insert entry").await;
    shows(&host, "plugin activate probe 1 --approve", "", "active.version 1").await;
    shows(&host, "plugin upload -", guests::component("probe"), "active.version 2").await;
    for (line, input, part) in [
        ("plugin rollback probe", "", "active.version 1"),
        ("plugin versions probe --limit 1", "", "VERSION UPLOADED-AT DIGEST 2 "),
        (
            "plugin set probe greeting=hi --secret token",
            "a long secret\n",
            "token true true A secret greeting false true hi hello",
        ),
        ("plugin set probe --unset greeting", "", "greeting false false hello"),
        ("plugin settings probe", "", "NAME SECRET SET"),
        ("plugin disable probe", "", "disabled true"),
        ("plugin list", "", "probe 1 true"),
        ("plugin enable probe", "", "disabled false"),
        ("plugin show probe", "", "each queue false false 0 0"),
        ("trigger set probe each attempts=1 timeout=1m", "", "overrides.timeout 1m"),
        ("trigger pause probe each", "", "policy.paused true"),
        ("trigger send probe each - --idempotency-key a", &write("k", "sent").to_string(), "accepted 1"),
        ("trigger send probe each -", &event("\u{1b}[2J", json!([{"need": "\u{1b}[2J"}])).to_string(), "accepted 1"),
        ("task list probe each --key k", "", "1 k queued 0"),
        ("trigger resume probe each", "", "policy.paused false"),
        ("trigger add probe seoul zone=Asia/Seoul --handler cron", "", "handler cron"),
        ("trigger list probe", "", "seoul cron"),
        ("trigger remove probe seoul", "", "cancelled 0"),
        ("trigger backfill probe cron --from 2025-01-01T00:00:00Z --to 2025-02-01T00:00:00Z", "", "accepted 0"),
        ("trigger set-timer probe timer a/b 2099-01-01T00:00:00Z --payload {\"n\":1.10}", "", ""),
        ("task list probe timer --json", "", r#""key": "a/b", "payload": "{\"n\":1.10}""#),
        ("trigger cancel-timer probe timer a/b", "", ""),
        ("run list probe timer --outcome cancelled", "", "the timer was cancelled"),
        ("trigger sign probe each", rig::SIGNING_SECRET, ""),
        ("trigger show probe each", "", "signed true"),
        ("trigger unsign probe each", "", ""),
        ("team create shop", "", "name shop"),
        (
            "team grant shop --table seat --read id,status --delete --origin https://example.com",
            "",
            "tables.seat.read id, status",
        ),
        (
            "team revoke shop --table seat --read status",
            "",
            "origins https://example.com tables.seat.delete [] tables.seat.read id",
        ),
        ("team revoke shop --table seat", "", "origins"),
        ("team grants shop --json", "", r#""tables": {}"#),
        ("token create ci --role viewer --team shop --expires-in 90d", "", "secret tkh_"),
        ("token list", "", "ci viewer shop 20"),
        ("token revoke ci", "", ""),
        ("team delete shop", "", ""),
        ("team list", "", "NAME default"),
        ("time-column set reminder due_at Asia/Seoul", "", "format Asia/Seoul"),
        ("time-column list", "", "reminder due_at Asia/Seoul"),
        ("time-column remove reminder due_at", "", ""),
        ("audit --all --action token.revoke", "", "admin token.revoke ci"),
    ] {
        shows(&host, line, input, part).await;
    }
    assert!(attempt(&host, "team revoke default --table LEDGER", b"").await.unwrap_err().contains("has none of that"));
    host.new_team("odd").await.grant("odd", &json!({"tables": {"t": {"delete": ["id"]}}})).await;
    shows(&host, "team revoke odd --table t --delete --json", "", r#""tables": {}"#).await;
    assert!(host.get("/openapi.json").await["components"]["schemas"]["AuditEntry"]["properties"]["actor"].is_object());
    await_ledger(&db, &["sent"]).await;
    let each = host.trigger("probe", "each");
    each.await_tasks("dead", 1).await;
    assert!(!shows(&host, "task list probe each --state dead", "", "is shut").await.contains('\u{1b}'));
    for line in ["task retry probe each 2", "task retry probe each --all"] {
        shows(&host, line, "", "").await;
        each.await_tasks("dead", 1).await;
    }
    shows(&host, "task discard probe each 2", "", "").await;
    shows(&host, "trigger run probe rate", "", "scheduled-at").await;
    assert!(!shows(&host, "audit", "", "plugin.set default/probe").await.contains("long secret"));
    shows(&host, "plugin delete probe --discard-tasks", "", "cancelled").await;
    assert_eq!(
        attempt(&host, "plugin show probe", b"").await,
        Err("error: team `default` has no plugin `probe`\n".into())
    );
}

const FILE: &str = r#"
[teams.default.grants]
origins = ["https://shop.example.com"]
tables.reminder.read = ["id", "due_at", "status"]

[teams.default.plugins.call-app]
settings.url = "https://shop.example.com/jobs"
added.nightly = { handler = "call", source = "cron" }
triggers.nightly = { cron = "0 2 * * *", exclude = [2027-12-25], start = 2027-01-01T00:00:00Z }
triggers.app.rate = "10/s"

[teams.default.plugins.call-app.added.due]
handler = "call"
source.deadline = { table = "reminder", key = ["id"], column = "due_at", where = { status = "OPEN" } }

[teams.shop.plugins.hold-expiry]
"#;

async fn a_file_is_applied_whole_or_not_at_all(db: Database) {
    rig::probe_tables(&db).await;
    let host = Host::start(&db, &[]).await;
    host.install("call-app").await;
    host.trigger("call-app", "app").patch(json!({"batch": 7})).await;
    let before = shows(&host, "export", "", "batch = 7").await;
    for (file, cause) in [
        (FILE.replace("10/s", "fast"), "triggers.app.rate: `fast` is not a rate"),
        (FILE.replace("triggers.app", "triggers.ap"), "default/call-app: there is no trigger `ap`"),
        (FILE.replace("0 2 * * *", "0 25 * * *"), "hour"),
        (FILE.replace(r#"["https://shop.example.com"]"#, "[]"), "not granted the origin"),
        (FILE.replace(r#", "status"]"#, "]"), "must cover the deadlines"),
        (FILE.replace("grants]", "grant]"), "unknown field `grant`"),
        (FILE.replace("]\norigins", "\norigins"), "line 2"),
    ] {
        let error = attempt(&host, "apply -", file.as_bytes()).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let as_notepad = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    let diff = shows(&host, "apply - --diff", &as_notepad, "teams.default.plugins.call-app.triggers.app.batch 7").await;
    assert_eq!(shows(&host, "export", "", "").await, before);

    assert_eq!(shows(&host, "apply -", &as_notepad, "shop/hold-expiry is not active yet").await, diff);
    let nightly = host.trigger("call-app", "nightly").status().await;
    assert_eq!(
        nightly["overrides"],
        json!({"cron": "0 2 * * *", "exclude": ["2027-12-25"], "start": "2027-01-01T00:00:00Z"})
    );
    assert_eq!(host.plugin("call-app").await["problem"], Value::Null);
    let exported = shows(&host, "export", "", "[teams.shop").await;
    for file in [FILE, &exported] {
        shows(&host, "apply -", file, "Nothing to change.").await;
    }
    shows(
        &host,
        "apply - --diff",
        "[teams.default]\ngrants = {}\nplugins.call-app = {}",
        "call-app cannot run without",
    )
    .await;
}

async fn a_file_leaves_a_pause_and_the_log_keeps_no_url(db: Database) {
    let (host, peer) = crate::rig::web(&db).await;
    host.configure("probe", json!({"url": format!("{}/hook?token=unguessable", peer.url)})).await;
    assert!(!host.get("/v1/audit").await.to_string().contains("unguessable"));

    let file = shows(&host, "export", "", "").await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"paused": true, "batch": 7})).await;
    shows(&host, "apply -", file, "").await;
    assert_eq!(each.status().await["overrides"], json!({"paused": true}));
}
