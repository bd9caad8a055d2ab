//! Every route of the OpenAPI document, with every kind of token.

use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{self, Simulation, at},
    support::{Api, Database, host::Reply},
};

crate::tests! {
    All: each_route_admits_only_its_roles, a_token_expires_and_shows_only_its_team;
}

/// Who may call a route beside an admin, as letters: the team's Developer, Viewer and Intake token, Others' tokens,
/// a Monitor's, or a caller with No token.
fn admitted(method: &str, path: &str) -> &'static str {
    let path = path
        .replace("/v1/teams/{team}", "TEAM")
        .replace("TEAM/plugins/{plugin}", "PLUGIN")
        .replace("PLUGIN/triggers/{trigger}", "TRIGGER");
    match (method, path.as_str()) {
        ("get", "/healthz" | "/readyz") => "DVIOMN",
        ("get", "/metrics") => "M",
        ("get", "/v1/teams" | "/v1/cron/next" | "/openapi.json") => "DVO",
        ("get", "TEAM/grants" | "TEAM/audit" | "TEAM/plugins" | "PLUGIN" | "PLUGIN/versions" | "PLUGIN/settings")
        | ("get", "TRIGGER" | "TRIGGER/runs" | "TRIGGER/tasks" | "TEAM/search" | "TEAM/jobs" | "TEAM/jobs/{job}") => {
            "DV"
        }
        ("post", "TRIGGER/events") | ("put" | "delete", "TRIGGER/timers/{key}") => "DI",
        ("post", "TEAM/plugins" | "PLUGIN/rollback" | "PLUGIN/versions/{version}/activate")
        | ("post", "TRIGGER/runs" | "TRIGGER/backfills" | "TRIGGER/retries" | "TRIGGER/tasks/{id}/retry")
        | ("post", "TEAM/versions" | "TRIGGER/dry-runs" | "TRIGGER/discards")
        | ("put", "TEAM/notices")
        | ("patch", "PLUGIN" | "PLUGIN/settings")
        | ("put" | "delete", "TRIGGER/signing-secret")
        | ("delete", "PLUGIN" | "TRIGGER/tasks/{id}") => "D",
        _ => "",
    }
}

async fn each_route_admits_only_its_roles(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let intake = json!({"name": "intake", "role": "intake", "team": "default", "plugin": "probe", "trigger": "each"});
    let callers = [
        ('A', Api::clone(&host)),
        ('D', host.member("developer").await),
        ('V', host.member("viewer").await),
        ('I', host.with_token(intake).await),
        ('M', host.with_token(json!({"name": "prometheus", "role": "monitor"})).await),
        ('O', host.new_team("other").await.member("developer").await),
    ];
    let mut paths = host.get("/openapi.json").await["paths"].take();
    paths["/openapi.json"] = json!({"get": {}});
    let mut routes = 0;
    for (template, operations) in paths.as_object().unwrap() {
        for name in operations.as_object().unwrap().keys() {
            let method = name.to_uppercase().parse::<Method>().unwrap();
            let admitted = admitted(name, template);
            let path = template.replace("{team}", "default").replace("{plugin}", "probe").replace("{trigger}", "each");
            // The query keeps the one request that could delete something from doing so.
            let path = format!("{}?discard-tasks=maybe", path.replace(['{', '}'], ""));
            for (letter, caller) in &callers {
                let status = caller.send(method.clone(), &path, "").await.status;
                let is_right = if *letter == 'A' || admitted.contains(*letter) {
                    ![401, 403, 500].contains(&status)
                } else {
                    status == 403
                };
                assert!(is_right, "{letter} got {status} for {method} {template}");
            }
            for request in
                [host.request(method.clone(), &path), host.request(method.clone(), &path).bearer_auth("guess")]
            {
                assert_eq!(
                    Reply::to(request).await.status,
                    if admitted.contains('N') { 200 } else { 401 },
                    "{method} {template}"
                );
            }
            routes += 1;
        }
    }
    assert!(routes > 40, "{routes}");
}

async fn a_token_expires_and_shows_only_its_team(db: Database) {
    let host = Simulation::probe(&db).await;
    host.new_team("other").await;
    let token = json!({"name": "guest", "role": "viewer", "team": "other", "expires-at": at("01:00:00")});
    let viewer = host.with_token(token).await;
    assert_eq!(viewer.get("/v1/teams").await, json!([{"name": "other"}]));
    assert_eq!(viewer.get("/v1/teams/other/plugins").await, json!([]));
    assert_eq!(host.get("/v1/teams?after=default&limit=1").await, json!([{"name": "other"}]));
    assert!(!host.get("/v1/tokens").await.to_string().contains(&viewer.token));
    host.go_to("01:00:00");
    viewer.send(Method::GET, "/v1/teams", "").await.refused(401, "expired");

    for (token, status, cause) in [
        (json!({"name": "guest", "role": "admin"}), 409, "already"),
        (json!({"name": "x", "role": "admin", "team": "other"}), 422, "names no team"),
        (json!({"name": "x", "role": "developer"}), 422, "only a `team`"),
        (json!({"name": "x", "role": "viewer", "team": "nobody"}), 404, "no team"),
    ] {
        host.send(Method::POST, "/v1/tokens", token.to_string()).await.refused(status, cause);
    }
    host.send(Method::DELETE, "/v1/tokens/admin", "").await.refused(409, "cannot revoke itself");
}
