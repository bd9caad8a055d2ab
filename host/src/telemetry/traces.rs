//! OpenTelemetry. A trace passes from one commit to the next as the `traceparent` of a stored task.

use std::collections::HashMap;

use opentelemetry::{
    propagation::TextMapPropagator,
    trace::{Status, TraceContextExt, TracerProvider},
};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing::{Level, Span, Subscriber, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

use crate::domain::{
    Invalid,
    id::LeaseToken,
    invalid, require,
    task::{Task, record::Record},
    trigger::Trigger,
};

pub const HEADER: &str = "traceparent";

/// Dropping it sends the last spans.
pub struct Exporter(SdkTracerProvider);

impl Exporter {
    /// There is one only if a collector is named. The library reads the `OTEL_` variables that are not named here.
    pub fn from_environment() -> Result<Option<Self>, Invalid> {
        let has_collector =
            variable("OTEL_EXPORTER_OTLP_ENDPOINT").or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")).is_some();
        let is_off = lists("OTEL_SDK_DISABLED", "true") || lists("OTEL_TRACES_EXPORTER", "none");
        if !has_collector || is_off {
            return Ok(None);
        }
        check_variables()?;
        let mut resource = Resource::builder();
        let is_named =
            variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name"));
        if variable("OTEL_SERVICE_NAME").is_none() && !is_named {
            resource = resource.with_service_name("tickhost");
        }
        let exporter = SpanExporter::builder().with_http().build().map_err(|error| invalid!("{error}"))?;
        let provider = SdkTracerProvider::builder().with_batch_exporter(exporter);
        Ok(Some(Self(provider.with_resource(resource.build()).build())))
    }

    /// It exports the spans of this file, and no others.
    pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("tickhost"));
        layer
            .with_location(false)
            .with_threads(false)
            .with_filter(Targets::new().with_target(module_path!(), Level::ERROR))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Whether a variable is this word, or a list that has it.
fn lists(name: &str, word: &str) -> bool {
    variable(name).is_some_and(|list| list.split(',').any(|item| item.trim().eq_ignore_ascii_case(word)))
}

/// Refuses what the library would pass over in silence.
fn check_variables() -> Result<(), Invalid> {
    let own_protocol = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL";
    let protocol = if variable(own_protocol).is_some() { own_protocol } else { "OTEL_EXPORTER_OTLP_PROTOCOL" };
    for (name, only) in
        [("OTEL_TRACES_EXPORTER", "otlp"), ("OTEL_PROPAGATORS", "tracecontext"), (protocol, "http/protobuf")]
    {
        require!(variable(name).is_none() || lists(name, only), "{name} is set, and only `{only}` is supported");
    }
    for (signal, file) in itertools::iproduct!(["", "TRACES_"], ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"]) {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}{file}");
        require!(variable(&name).is_none(), "{name} is set, and is not supported");
    }
    Ok(())
}

impl Drop for Exporter {
    fn drop(&mut self) {
        // It has logged whatever went wrong.
        let _ = self.0.shutdown();
    }
}

/// Puts a new span below `parent`, and returns the span's own `traceparent` if spans are exported.
fn continue_in(span: &Span, parent: Option<&str>) -> Option<String> {
    let (format, mut headers) = (TraceContextPropagator::new(), HashMap::new());
    headers.extend(parent.map(|parent| (HEADER.to_owned(), parent.to_owned())));
    span.set_parent(format.extract(&headers)).ok()?;
    format.inject_context(&span.context(), &mut headers);
    headers.remove(HEADER)
}

/// Lets the receiver of a task's request continue its trace.
pub fn pass_on(task: &Task, headers: &mut http::HeaderMap) {
    if let Some(trace) = task.trace.as_ref().and_then(|trace| trace.parse().ok()) {
        headers.entry(HEADER).or_insert(trace);
    }
}

/// The span of a request that adds events, and the trace that they carry.
pub fn intake(trigger: &Trigger, parent: Option<&str>) -> (Span, Option<String>) {
    let Trigger { owner, name, .. } = trigger;
    let span = tracing::error_span!("intake", team = owner.team, plugin = owner.plugin, trigger = name);
    let trace = continue_in(&span, parent);
    (span, trace)
}

/// A run, once in each trace that its tasks come from. The first also holds its lines of the log.
pub struct RunSpans(Vec<Span>);

impl RunSpans {
    /// Moves each task's trace on to its span, so that what the task adds or sends lies below that.
    pub fn start(trigger: &Trigger, lease: LeaseToken, tasks: &mut [Task]) -> Self {
        let (Trigger { owner, name, .. }, count) = (trigger, tasks.len());
        let (mut spans, mut traces) = (Vec::<Span>::new(), HashMap::new());
        for task in tasks {
            let start = |parent: &Option<String>| {
                let span = tracing::error_span!(
                    parent: None, "run",
                    team = owner.team, plugin = owner.plugin, trigger = name, lease = lease.0, tasks = count, run = Empty,
                );
                let trace = continue_in(&span, parent.as_deref());
                if let Some(first) = spans.first() {
                    span.add_link(first.context().span().span_context().clone());
                }
                spans.push(span);
                trace
            };
            task.trace = traces.entry(task.trace.take()).or_insert_with_key(start).clone();
        }
        Self(spans)
    }

    pub fn first(&self) -> Span {
        self.0.first().cloned().unwrap_or_else(Span::none)
    }

    /// `id` is the record's. No error's text leaves, because that may quote the application's rows.
    pub fn end(&self, id: i64, record: &Record) {
        let outcome = <&str>::from(record.outcome);
        for span in &self.0 {
            span.record("run", id).set_attribute("outcome", outcome);
            if record.outcome.is_failure() {
                span.set_status(Status::error(outcome));
            }
        }
    }
}
