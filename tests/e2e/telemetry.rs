//! Metrics, logs, traces and readiness.

use std::sync::Arc;

use axum::{body::Bytes, routing::post};
use itertools::Itertools;
use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span};
use parking_lot::Mutex;
use prost::Message;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{self, event, write},
    support::{
        Database, Host, Peer, eventually, guests,
        host::{Reply, assert_contains},
    },
};

crate::tests! {
    All: metrics_tell_of_runs_and_backlogs, readiness_follows_the_scheduler, a_trace_goes_from_a_webhook_to_the_outbox;
    Sqlite: the_log_names_the_run, traces_follow_the_standard_variables;
}

async fn metrics_tell_of_runs_and_backlogs(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1})).await;
    rig::run_script(&each, json!([])).await;
    rig::run_script(&each, json!([{"need": "go"}])).await;
    each.enqueue(write("k", "held back")).await;
    rig::run_script(&host.trigger("probe", "loose"), json!([])).await;
    let scrape = async || host.send(Method::GET, "/metrics", "").await.text;
    eventually(true, async || scrape().await.contains(r#"trigger="loose",outcome="succeeded"} 1"#)).await;
    let text = scrape().await.replace(r#"team="default",plugin="probe",trigger="each""#, "");
    for sample in [
        r#"runs_total{,outcome="dead"} 1"#,
        "tasks_succeeded_total{} 1",
        r#"runs_total{team="default",plugin="probe",trigger="cron",outcome="failed"} 0"#,
        "attempts_failed_total{} 1",
        "lost_leases_total{} 0",
        "lateness_seconds_count{} 2",
        "duration_seconds_count{} 2",
        "backlog{} 1.0",
        "backlog_age_seconds{} ",
        "dead_tasks{} 1.0",
        "last_success_timestamp_seconds{} 1",
        r#"trouble{,kind="dead"} 1"#,
        r#"trouble{,kind="overdue"} 0"#,
    ] {
        assert!(text.contains(&format!("\ntickhost_{sample}")), "{sample}\n{text}");
    }
    let rules = std::fs::read_to_string(guests::root().join("docs/deploy/alerts.yml")).unwrap();
    for name in rules.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("tickhost_"))
    {
        assert!(text.contains(&format!("\n{name}{{")), "{name}");
    }

    host.upload(guests::probe_variant("without loose")).await.expect(201);
    host.trigger("probe", "loose").send(Method::DELETE, "", "").await.expect(200);
    eventually(false, async || scrape().await.contains("loose")).await;
}

async fn readiness_follows_the_scheduler(db: Database) {
    let host = Host::start(&db, &[]).await;
    let ready = async || Reply::to(host.request(Method::GET, "/readyz")).await;
    ready().await.expect(200);
    let lease = db.own("lease");
    db.run(&format!("ALTER TABLE {lease} RENAME COLUMN expires_at TO hidden")).await;
    eventually(503, async || ready().await.status).await;
    ready().await.refused(503, "scheduler");
    db.run(&format!("ALTER TABLE {lease} RENAME COLUMN hidden TO expires_at")).await;
    eventually(200, async || ready().await.status).await;
}

async fn the_log_names_the_run(db: Database) {
    rig::probe_tables(&db).await;
    for format in ["json", "text"] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = Host::command(&db.url, &["--log-format", format]);
        let host = Host::spawn(command.env("TICKHOST_LOG", "warn").stderr(log.reopen().unwrap())).await;
        host.upload(guests::component("probe")).await;
        let loose = host.trigger("probe", "loose");
        loose.patch(json!({"attempts": 1})).await;
        let run = rig::run_script(&loose, json!([{"need": "\u{1b}[2J\nforged"}])).await["id"].take();
        let read = || std::fs::read_to_string(&log).unwrap();
        eventually(true, async || read().ends_with('\n')).await;
        let line = read();
        assert!(line.lines().count() == 1 && !line.contains('\u{1b}'), "{line}");
        if format == "json" {
            let line: Value = serde_json::from_str(&line).unwrap();
            assert_eq!(["team", "plugin", "trigger"].map(|field| &line["span"][field]), ["default", "probe", "loose"]);
            assert_eq!((&line["span"]["run"], &line["outcome"]), (&run, &json!("dead")));
        } else {
            assert_contains(&line.clone().into(), r#"team="default" plugin="probe" trigger="loose""#);
            assert_contains(&line.into(), &format!("run={run}"));
        }
        host.kill().await;
    }
}

async fn a_trace_goes_from_a_webhook_to_the_outbox(db: Database) {
    let spans = Arc::new(Mutex::new(Vec::<Span>::new()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let collected = Arc::clone(&spans);
    let collector = format!("http://{}", listener.local_addr().unwrap());
    let collect = async move |body: Bytes| {
        let export = ExportTraceServiceRequest::decode(body).unwrap();
        let batches = export.resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        collected.lock().extend(batches.flat_map(|batch| batch.spans));
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/v1/traces", post(collect))).into_future());
    let mut command = Host::command(&db.url, &[]);
    let host = Host::spawn(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector).env("NO_PROXY", "*")).await;
    let peer = rig::install_web(&host, &db).await;

    // Two webhooks that share a run keep their own traces.
    let each = host.trigger("probe", "each");
    let traces = ["1a".repeat(16), "2b".repeat(16)];
    let caller = "3c".repeat(8);
    each.pause(true).await;
    for trace in &traces {
        let request = host.request(Method::POST, &format!("{}/events", each.path)).bearer_auth(&host.token);
        let request = request.header("traceparent", format!("00-{trace}-{caller}-01"));
        Reply::to(request.json(&event(trace, json!([{"web": {"post": {"body": trace}}}])))).await.expect(202);
    }
    each.pause(false).await;
    let seen = peer.await_seen(2).await;
    host.signal("TERM").await;
    host.exits_cleanly().await;

    let spans = spans.lock();
    for trace in &traces {
        let sent = seen.iter().find(|seen| seen.body == *trace).unwrap().header("traceparent").split('-').collect_vec();
        assert_eq!(sent[1], trace);
        let by_id = |id: &str| {
            spans.iter().find(|span| hex::encode(&span.span_id) == id && hex::encode(&span.trace_id) == *trace)
        };
        let chain =
            std::iter::successors(by_id(sent[2]), |span| by_id(&hex::encode(&span.parent_span_id))).collect_vec();
        assert_eq!(chain.iter().map(|span| &span.name).collect_vec(), ["run", "run", "intake"]);
        assert_eq!(hex::encode(&chain[2].parent_span_id), caller);
    }
}

async fn traces_follow_the_standard_variables(db: Database) {
    rig::probe(&db, &[]).await.kill().await;
    for (variable, value, is_exported, is_refused) in [
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip", true, false),
        ("OTEL_SDK_DISABLED", "TRUE", false, false),
        ("OTEL_TRACES_EXPORTER", "none", false, false),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", false, true),
        ("OTEL_PROPAGATORS", "b3", false, true),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "authority.crt", false, true),
    ] {
        let collector = Peer::start().await;
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = Host::command(&db.url, &[]);
        command.envs([("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url), ("NO_PROXY", "*"), (variable, value)]);
        let host = Host::spawn(command.stderr(log.reopen().unwrap())).await;
        rig::run_script(&host.trigger("probe", "each"), json!([])).await;
        host.signal("TERM").await;
        host.exits_cleanly().await;
        let is_named = std::fs::read_to_string(&log).unwrap().contains(variable);
        let encoding = collector.seen().first().map(|seen| seen.header("content-encoding").to_owned());
        assert_eq!((encoding.as_deref(), is_named), (is_exported.then_some("gzip"), is_refused), "{variable}");
    }
}
