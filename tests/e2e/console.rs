//! The console, in a real browser and at its guards.

use reqwest::{Method, RequestBuilder, header};
use serde_json::json;

use crate::{
    browser::Browser,
    rig::{self, Simulation, await_ledger, event, in_seconds},
    support::{
        Api, Database, Host, guests,
        host::{Reply, assert_contains},
    },
};

crate::tests! {
    All with "chromedriver": an_admin_goes_from_an_upload_to_a_retry, schedules_are_run_and_tried,
        teams_and_tokens_are_managed;
    Sqlite with "chromedriver": a_job_is_added_run_and_removed;
    All: pages_admit_only_their_roles, a_sign_in_is_safe, a_revoked_tokens_sign_in_stays_ended;
}

const ENTER: &str = "\u{e007}";
const SCRIPT: &str = "<script>document.title = 'struck'</script><img src=x>";
const PROBE: &str = "/teams/default/plugins/probe";

async fn signed_in(host: &Api) -> Browser {
    let browser = Browser::start().await;
    browser.open(&format!("{}/#token={}", host.url, host.token)).await;
    browser.sees("h1", "Overview").await;
    browser
}

async fn an_admin_goes_from_an_upload_to_a_retry(db: Database) {
    rig::probe_tables(&db).await;
    let host = Host::start(&db, &[]).await;
    let browser = Browser::start().await;
    browser.open(&host.url).await;
    browser.fill("[name=token]", &format!("guess{ENTER}")).await;
    browser.sees("output", "the token is not known").await;
    browser.fill("[name=token]", &format!("{}{ENTER}", host.token)).await;
    browser.sees("#timelines", "No plugin is active yet").await;

    let file = tempfile::Builder::new().suffix(".wasm").tempfile().unwrap();
    std::fs::write(&file, guests::component("probe")).unwrap();
    browser.click("Teams").await;
    browser.click("default").await;
    browser.fill("[type=file]", file.path().to_str().unwrap()).await;
    browser.click("Upload").await;
    browser.sees("#waiting", "insert ledger entry").await;
    browser.click("Overview").await;
    browser.sees("#attention", "waiting default/probe").await;
    browser.click("default/probe").await;
    browser.click("Approve").await;
    browser.sees("h1", "probe active").await;
    browser.sees(".machine", "OPEN CLOSED").await;

    browser.click("cron").await;
    browser.fill("[name=cron]", "30 2 * * 9").await;
    browser.sees("#preview .bad", "9").await;
    browser.fill("[name=cron]", "30 2 * * *").await;
    browser.fill("[name=zone]", "Europe/Paris").await;
    browser.sees("#preview", "moved").await;
    browser.sees("#preview", "the clocks show 02:30:00 twice").await;
    let cron = host.trigger("probe", "cron");
    assert_eq!(cron.status().await["overrides"], json!({}));
    browser.click("Save").await;
    browser.sees("#settings", "cron overridden 0 0 29 2 *").await;
    assert_eq!(cron.status().await["overrides"], json!({"cron": "30 2 * * *", "zone": "Europe/Paris"}));
    cron.pause(true).await;

    // The overview shows the dead task without being asked to.
    browser.click("Overview").await;
    browser.sees("#attention", "Nothing is late").await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1})).await;
    each.enqueue(event(SCRIPT, json!([{"log": SCRIPT}, {"need": SCRIPT}, {"write": "retried"}]))).await;
    browser.sees("#attention", &format!("dead default/probe/each 1 task is out of attempts: {SCRIPT}")).await;
    browser.click("Find").await;
    browser.fill("[name=key]", &format!("{SCRIPT}{ENTER}")).await;
    browser.click("Log").await;
    browser.sees("#findings pre", &format!("info: {SCRIPT}")).await;
    assert_eq!(browser.count("main script, main img").await, 0);

    rig::open_gate(&db, &SCRIPT.replace('\'', "''")).await;
    browser.click("Retry").await;
    await_ledger(&db, &["retried"]).await;
    browser.open(&format!("{}{PROBE}/triggers/each", host.url)).await;
    browser.sees("#runs", "succeeded").await;
    assert_eq!(
        (browser.count("main script, main img").await, browser.count(".plots rect.succeeded").await > 0),
        (0, true)
    );

    browser.click("Sign out").await;
    browser.sees("h1", "Sign in").await;
    browser.client.close().await.unwrap();
}

async fn a_job_is_added_run_and_removed(db: Database) {
    rig::probe_tables(&db).await;
    let host = Host::start(&db, &["--sql-jobs"]).await;
    let browser = signed_in(&host).await;
    browser.open(&format!("{}/teams/default", host.url)).await;
    browser.fill("[name=job]", "mark").await;
    browser.fill("[name=sql]", "INSERT INTO nowhere VALUES (1)").await;
    browser.fill("[name=cron]", "0 3 29 2 *").await;
    browser.fill("[name=zone]", "Europe/Paris").await;
    browser.click("Add the job").await;
    browser.sees("#new-job output", "nowhere").await;

    browser.fill("[name=sql]", "INSERT INTO ledger (entry) VALUES ('<b>marked</b>')").await;
    browser.click("Add the job").await;
    browser.sees("#summary pre", "VALUES ('<b>marked</b>')").await;
    browser.sees("#preview", "in February (Europe/Paris)").await;
    browser.click("Run now").await;
    await_ledger(&db, &["<b>marked</b>"]).await;
    browser.sees("#runs", "succeeded").await;

    browser.click("Remove").await;
    browser.client.accept_alert().await.unwrap();
    browser.sees("#new-job", "New job").await;
    assert_eq!(host.get("/v1/teams/default/jobs").await, json!([]));
    browser.client.close().await.unwrap();
}

async fn schedules_are_run_and_tried(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let browser = signed_in(&host).await;
    browser.open(&format!("{}{PROBE}/triggers/rate", host.url)).await;
    rig::open_gate(&db, "rate waits").await;
    browser.fill("[name=from]", &in_seconds(-3 * 3600 - 1800).to_rfc3339()).await;
    browser.fill("[name=to]", &format!("{}{ENTER}", in_seconds(-1800).to_rfc3339())).await;
    browser.sees("#summary", "Backfill 0 of 3").await;
    browser.click("Overview").await;
    browser.sees("#hosts", "default/probe/rate: 1 task for").await;
    browser.client.back().await.unwrap();
    rig::open_gate(&db, "rate goes on").await;
    browser.click("Run now").await;
    crate::support::eventually(4, async || db.count("ledger").await).await;
    browser.fill("[name=every]", "2h").await;
    browser.click("Pause").await;
    browser.sees("h1", "paused").await;
    let kept = "return [document.querySelector('[name=every]').value, document.activeElement.textContent]";
    assert_eq!(browser.client.execute(kept, Vec::new()).await.unwrap(), json!(["2h", "Resume"]));
    browser.click("Resume").await;
    browser.sees("h1", "ok").await;

    db.run("INSERT INTO account VALUES (1, 'OPEN', 5)").await;
    browser.open(&format!("{}{PROBE}/triggers/each", host.url)).await;
    let payload = event("k", json!([{"deposit": {"amounts": [[1, 7]], "up_to": 100}}]));
    browser.fill("[name=payload]", &payload.to_string()).await;
    browser.click("Dry run").await;
    browser.sees("#dry-run-report del", "5").await;
    browser.sees("#dry-run-report ins", "12").await;
    assert_eq!(db.rows("SELECT balance FROM account").await, ["5"]);

    host.upload(guests::probe_variant("secret greeting")).await.expect(201);
    browser.open(&format!("{}{PROBE}", host.url)).await;
    browser.fill("[name=greeting]", &format!("a long secret{ENTER}")).await;
    browser.sees("#status", "saved").await;
    assert!(!browser.client.source().await.unwrap().contains("a long secret"));
    browser.click("Roll back").await;
    browser.sees("#versions", "1 active").await;
    browser.client.close().await.unwrap();
}

async fn teams_and_tokens_are_managed(db: Database) {
    let host = Host::start(&db, &[]).await;
    let browser = signed_in(&host).await;
    browser.click("Teams").await;
    browser.fill("[name=name]", &format!("billing{ENTER}")).await;
    browser.click("Edit").await;
    browser.fill("[name=grants]", r#"{"origins": ["https://pay.example"]}"#).await;
    browser.click("Save").await;
    browser.sees("main", "reach https://pay.example").await;

    browser.click("Tokens").await;
    browser.fill("[name=name]", &format!("reader{ENTER}")).await;
    browser.sees("#status", "tkh_").await;
    browser.sees("table", "reader viewer billing").await;
    browser.click("Revoke").await;
    browser.client.accept_alert().await.unwrap();
    browser.sees("#status", "revoked").await;
    browser.click("Audit log").await;
    browser.sees("table", "admin token.revoke reader").await;
    browser.client.close().await.unwrap();
}

async fn page(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    assert_contains(
        &response.headers()[header::CONTENT_SECURITY_POLICY].to_str().unwrap().into(),
        "script-src 'self';",
    );
    assert_eq!(response.headers()[header::CONTENT_TYPE], "text/html; charset=utf-8");
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn pages_admit_only_their_roles(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let viewer = host.member("viewer").await;
    let other = host.new_team("other").await.member("developer").await;
    let trigger = format!("{PROBE}/triggers/cron");
    for (path, statuses) in [
        ("/", [200, 200, 200]),
        ("/?last=month&skip=99", [200, 200, 200]),
        ("/teams", [200, 200, 200]),
        ("/find?team=default&key=k", [200, 200, 403]),
        ("/teams/default", [200, 200, 403]),
        ("/teams/default/audit", [200, 200, 403]),
        (PROBE, [200, 200, 403]),
        (&trigger, [200, 200, 403]),
        ("/teams/default/plugins/nothing", [404, 404, 403]),
        ("/tokens", [200, 403, 403]),
        ("/audit", [200, 403, 403]),
    ] {
        for (caller, expected) in [&*host, &viewer, &other].into_iter().zip(statuses) {
            let (status, text) = page(host.request(Method::GET, path).bearer_auth(&caller.token)).await;
            assert_eq!(status, expected, "{path}: {text}");
            assert!(caller.team != "other" || !text.contains("probe"), "{path}: {text}");
            assert!(
                caller.token != viewer.token
                    || text.matches("data-api=\"P").count() == text.matches("data-changes").count(),
                "{path}"
            );
        }
        let (status, text) = page(host.request(Method::GET, path)).await;
        assert!(status == 401 && text.contains("Sign in") && !text.contains("probe"), "{path}");
    }
    viewer.send(Method::POST, &format!("{trigger}/dry-run"), "{}").await.expect(403);
    other.send(Method::POST, &format!("{trigger}/preview"), "{}").await.expect(403);
}

async fn a_sign_in_is_safe(db: Database) {
    let host = Simulation::probe(&db).await;
    let developer = host.member("developer").await;
    let sign_in = async |origin: &str| {
        let request =
            host.request(Method::POST, "/sign-in").bearer_auth(&developer.token).header(header::ORIGIN, origin);
        Reply::to(request).await.headers[header::SET_COOKIE].to_str().unwrap().to_owned()
    };
    let [plain, tls] = [sign_in("http://jobs.example").await, sign_in("https://jobs.example").await];
    assert!(
        plain.contains("HttpOnly") && plain.contains("SameSite=Lax") && !plain.contains(&developer.token),
        "{plain}"
    );
    assert!(tls.contains("Secure") && !plain.contains("Secure"));

    let with = |cookie: &str, method, path| {
        host.request(method, path).header(header::COOKIE, format!("a=b; {}", cookie.split(';').next().unwrap()))
    };
    let own = |request: RequestBuilder| Reply::to(request.header("x-tickhost-console", "1"));
    let run = "/v1/teams/default/plugins/probe/triggers/rate/runs";
    let list = "/v1/teams";
    Reply::to(with(&plain, Method::POST, run)).await.refused(403, "own pages");
    own(with(&plain, Method::POST, run)).await.expect(202);
    own(with(&plain, Method::POST, list)).await.refused(403, "role developer");
    own(with(&plain, Method::POST, "/sign-in")).await.refused(403, "needs the token");
    let preflight = host.request(Method::OPTIONS, run).header(header::ORIGIN, "https://elsewhere.example");
    assert!(!Reply::to(preflight).await.headers.contains_key(header::ACCESS_CONTROL_ALLOW_ORIGIN));

    own(with(&plain, Method::DELETE, "/sign-in")).await.expect(204);
    own(with(&plain, Method::GET, list)).await.expect(401);
    own(with(&tls, Method::GET, list)).await.expect(200);
    host.go_to("12:00:00");
    own(with(&tls, Method::GET, list)).await.expect(401);

    // A token of the same name is another token.
    let last = sign_in("").await;
    host.send(Method::DELETE, "/v1/tokens/default-developer", "").await.expect(204);
    host.member("developer").await;
    own(with(&last, Method::GET, list)).await.expect(401);
}

/// A restart with the same variable makes the same token again.
async fn a_revoked_tokens_sign_in_stays_ended(db: Database) {
    let host = Host::start(&db, &[]).await;
    let signed_in = Reply::to(host.request(Method::POST, "/sign-in").bearer_auth(&host.token)).await;
    let cookie = signed_in.headers[header::SET_COOKIE].to_str().unwrap().split(';').next().unwrap();
    let other = host.with_token(json!({"name": "other", "role": "admin"})).await;
    other.send(Method::DELETE, "/v1/tokens/admin", "").await.expect(204);
    host.kill().await;

    let host = Host::start(&db, &[]).await;
    let request = host.request(Method::GET, "/v1/teams").header(header::COOKIE, cookie);
    Reply::to(request.header("x-tickhost-console", "1")).await.expect(401);
}
