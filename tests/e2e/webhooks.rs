//! Webhooks, as their providers send them.

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::Utc;
use itertools::Itertools;
use reqwest::Method;
use ring::hmac;
use serde_json::{Value, json};

use crate::{
    cli, rig,
    support::{
        Database, Host,
        host::{Reply, Trigger, assert_contains},
    },
};

crate::tests! {
    All: each_provider_is_checked_and_its_repeats_dropped;
    Sqlite:
        slack_gets_the_answers_that_it_needs,
        forms_become_json,
        named_headers_are_passed_on,
        a_wrong_setup_is_named;
}

const EVENTS: &str = "/v1/teams/default/plugins/tickhost/triggers/inbox/events";
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");
const SECRET: &str = "whsec_a secret with spaces";

/// A paused queue, whose events can be looked at.
struct Inbox {
    host: Host,
    queue: Trigger,
}

/// A request whose signature is `age` seconds old.
#[derive(Clone, Copy)]
struct Delivery<'a> {
    provider: &'a str,
    id: &'a str,
    age: i64,
    body: &'a str,
}

impl Delivery<'_> {
    fn headers(self) -> Vec<(&'static str, String)> {
        let Self { provider, id, age, body } = self;
        let time = (Utc::now().timestamp() - age).to_string();
        let key = hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes());
        let tag = |prefix: &str| hmac::sign(&key, format!("{prefix}{body}").as_bytes());
        match provider {
            "standard" => {
                let signature = rig::signature(id, &time, body);
                vec![("svix-id", id.into()), ("svix-timestamp", time), ("svix-signature", signature)]
            }
            "github" => {
                let signature = format!("sha256={}", hex::encode(tag("")));
                vec![("x-github-delivery", id.into()), ("x-hub-signature-256", signature)]
            }
            "stripe" => vec![("stripe-signature", format!("t={time},v1={}", hex::encode(tag(&format!("{time}.")))))],
            "shopify" => {
                vec![("x-shopify-webhook-id", id.into()), ("x-shopify-hmac-sha256", BASE64_STANDARD.encode(tag("")))]
            }
            "slack" => {
                let signature = format!("v0={}", hex::encode(tag(&format!("v0:{time}:"))));
                vec![("x-slack-request-timestamp", time), ("x-slack-signature", signature)]
            }
            _ => unreachable!(),
        }
    }
}

impl Inbox {
    async fn new(db: &Database) -> Self {
        let host = Host::start(db, &["--sql-jobs"]).await;
        let queue =
            host.add_job("inbox", json!({"queue": true, "sql": "SELECT 1", "settings": {"paused": true}})).await;
        Self { host, queue }
    }

    /// Sets the queue up as the manual does. The secret is the second of two, in a file from Windows.
    async fn expect(&self, provider: &str) {
        cli::shows(&self.host, &format!("trigger set tickhost inbox provider={provider}"), "", "").await;
        let secret = if provider == "standard" { rig::SIGNING_SECRET } else { SECRET };
        let file = format!("\u{feff}whsec_{}\r\n{secret}\r\n", "A".repeat(32));
        cli::shows(&self.host, "trigger sign tickhost inbox", file, "").await;
    }

    async fn deliver(&self, delivery: Delivery<'_>, others: &[(&str, &str)]) -> Reply {
        let signed = delivery.headers();
        let signed = signed.iter().map(|(name, value)| (*name, value.as_str()));
        self.post(signed.chain(others.iter().copied()), delivery.body).await
    }

    async fn post_with_token(&self, headers: &[(&str, &str)], body: &str) -> Reply {
        let bearer = format!("Bearer {}", self.host.token);
        self.post(headers.iter().copied().chain([("authorization", bearer.as_str())]), body).await
    }

    async fn post(&self, headers: impl Iterator<Item = (&str, &str)>, body: &str) -> Reply {
        let request = self.host.request(Method::POST, EVENTS).body(body.to_owned());
        Reply::to(headers.fold(request, |request, (name, value)| request.header(name, value))).await
    }

    /// The stored events, the oldest first.
    async fn events(&self) -> Vec<Value> {
        let tasks = self.queue.tasks("pending").await.into_iter();
        let payload = |task: Value| serde_json::from_str(task["payload"].as_str().unwrap()).unwrap();
        tasks.sorted_by_key(|task| task["id"].as_i64()).map(payload).collect()
    }
}

async fn each_provider_is_checked_and_its_repeats_dropped(db: Database) {
    let inbox = Inbox::new(&db).await;
    let mut expected = Vec::new();
    for provider in ["standard", "github", "stripe", "shopify", "slack"] {
        inbox.expect(provider).await;
        let status = if provider == "slack" { 200 } else { 202 };
        for id in ["1", "2"].map(|number| format!("{provider}-{number}")) {
            let event = |attempt: u32| json!({"id": id, "event_id": id, "attempt": attempt});
            let body = event(1).to_string();
            let first = Delivery { provider, id: &id, age: 0, body: &body };

            let forged = first.headers();
            let forged = forged.iter().map(|(name, value)| (*name, value.as_str()));
            inbox.post(forged, &event(9).to_string()).await.refused(401, "does not match");
            if !["github", "shopify"].contains(&provider) {
                inbox.deliver(Delivery { age: 600, ..first }, &[]).await.refused(401, "within 300");
                inbox.deliver(Delivery { age: -600, ..first }, &[]).await.refused(401, "within 300");
            }

            inbox.deliver(first, &[]).await.expect(status);
            let other_keys = [("webhook-id", "new"), ("idempotency-key", "new")];
            inbox.deliver(Delivery { age: 5, ..first }, &other_keys).await.expect(status);
            let changed = inbox.deliver(Delivery { body: &event(2).to_string(), ..first }, &[]).await;
            changed.expect(if provider == "standard" { 422 } else { status });
            expected.push(event(1));
        }
    }
    assert_eq!(inbox.events().await, expected);
}

async fn slack_gets_the_answers_that_it_needs(db: Database) {
    let inbox = Inbox::new(&db).await;
    inbox.expect("slack").await;
    let body = r#"{"token": "t", "challenge": "<3eZ\"brw>", "type": "url_verification"}"#;
    let challenge = Delivery { provider: "slack", id: "", age: 0, body };
    assert_eq!(inbox.deliver(challenge, &[]).await.expect(200), json!({"challenge": "<3eZ\"brw>"}));
    inbox.deliver(Delivery { age: 600, ..challenge }, &[]).await.expect(401);

    let command = "command=%2Fdeploy&text=shop+now&trigger_id=1.2";
    let click = "payload=%7B%22type%22%3A%22block_actions%22%2C%22trigger_id%22%3A%223.4%22%7D";
    for body in [command, click, command, click] {
        let reply = inbox.deliver(Delivery { body, ..challenge }, &[FORM]).await;
        assert_eq!((reply.status, reply.text.as_str()), (200, ""));
    }
    let expected = [
        json!({"command": "/deploy", "text": "shop now", "trigger_id": "1.2"}),
        json!({"type": "block_actions", "trigger_id": "3.4"}),
    ];
    assert_eq!(inbox.events().await, expected);
}

async fn forms_become_json(db: Database) {
    let inbox = Inbox::new(&db).await;
    inbox.post_with_token(&[FORM], "city=Z%C3%BCrich&tag=a&tag=b").await.expect(202);
    // `curl` gives any body this type.
    inbox.post_with_token(&[FORM], r#"{"url": "/?a=b"}"#).await.expect(202);
    inbox.post_with_token(&[FORM], "sku,quantity\n1,2").await.refused(400, "not JSON");
    inbox.post_with_token(&[FORM], "city=Z%FCrich").await.refused(422, "not in UTF-8");
    inbox.post_with_token(&[FORM], &"a=&".repeat(300_000)).await.refused(422, "a form may be");
    assert_eq!(inbox.events().await, [json!({"city": "Zürich", "tag": ["a", "b"]}), json!({"url": "/?a=b"})]);
}

async fn named_headers_are_passed_on(db: Database) {
    let inbox = Inbox::new(&db).await;
    cli::shows(&inbox.host, "trigger set tickhost inbox headers=X-GitHub-Event,x-try,x-absent", "", "").await;
    let headers = |attempt| [("x-github-event", "pu\"sh"), ("x-try", attempt), ("x-other", "no"), ("webhook-id", "a")];
    inbox.post_with_token(&headers("9"), r#"[{"n": 1}, {}]"#).await.expect(202);
    assert_eq!(inbox.post_with_token(&headers("10"), r#"[{"n": 1}, {}]"#).await.expect(202)["duplicates"], 2);
    inbox.post_with_token(&headers("9"), r#"[{"n": 2}, {}]"#).await.refused(422, "another body");

    inbox.post_with_token(&[], r#"{"_headers": {"x-github-event": "push"}}"#).await.refused(422, "the queue's own");
    inbox.post_with_token(&[("x-try", &"x".repeat(5000))], "{}").await.refused(422, "4096 bytes");
    inbox.post_with_token(&[("x-try", &"x".repeat(4000))], &"{}".repeat(50_000)).await.refused(413, "`headers`");
    let passed = json!({"x-github-event": "pu\"sh", "x-try": "9"});
    assert_eq!(inbox.events().await, [json!({"n": 1, "_headers": passed}), json!({"_headers": passed})]);
}

async fn a_wrong_setup_is_named(db: Database) {
    let inbox = Inbox::new(&db).await;
    let set = async |settings: Value| inbox.queue.send(Method::PATCH, "", settings.to_string()).await;
    let sign =
        async |secret| inbox.queue.send(Method::PUT, "/signing-secret", json!({"secret": secret}).to_string()).await;
    set(json!({"provider": "paypal"})).await.refused(422, "`stripe`");
    let job = json!({"queue": true, "sql": "SELECT 1", "settings": {"provider": "paypal"}});
    assert!(inbox.host.put_job("other", job).await.expect(422)["detail"].as_str().unwrap().ends_with("`slack`"));
    set(json!({"headers": ["Authorization"]})).await.refused(422, "credential");
    set(json!({"headers": ["x y"]})).await.refused(422, "not a header's name");
    set(json!({"headers": "x-github-*"})).await.refused(422, "no pattern");
    inbox.post([].into_iter(), "{}").await.refused(401, "or a signature");
    sign(SECRET).await.refused(422, "first set the queue's `provider`");
    let status = set(json!({"provider": "stripe"})).await.expect(200);
    assert_contains(&status["warnings"][0], "no signing secret for `stripe`");
    sign("sk_test_an_api_key").await.refused(422, "starts with `whsec_`");

    inbox.expect("github").await;
    let edited = json!({"queue": true, "sql": "SELECT 2"}).to_string();
    let status = inbox.host.send(Method::PUT, "/v1/teams/default/jobs/inbox?replace=true", edited).await.expect(200);
    assert_eq!((&status["overrides"]["provider"], &status["warnings"]), (&json!("github"), &json!([])));
    sign("short").await.refused(422, "8 or more bytes");
    let delivery = |provider| Delivery { provider, id: "1", age: 0, body: "{}" };
    inbox.deliver(delivery("stripe"), &[]).await.refused(401, "is `stripe`, but the queue's `provider` is `github`");
    assert_eq!(inbox.host.metric(&["tickhost_signatures_refused_total", "inbox"]).await, 1);
    let status = set(json!({"provider": null})).await.expect(200);
    assert_contains(&status["warnings"][0], "no signing secret for `standard`");
    inbox.deliver(delivery("standard"), &[]).await.refused(401, "a signing secret for its `provider`");
    assert!(inbox.events().await.is_empty());
}
