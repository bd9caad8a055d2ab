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

/// Sends spans to a collector. Dropping it sends the last spans.
pub struct Exporter(SdkTracerProvider);

impl Exporter {
    /// Makes an exporter if the environment names a collector. The OpenTelemetry library reads the `OTEL_`
    /// variables that are not named here.
    pub fn from_environment() -> Result<Option<Self>, Invalid> {
        let has_collector = is_set("OTEL_EXPORTER_OTLP_ENDPOINT") || is_set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
        let is_off = lists("OTEL_SDK_DISABLED", "true") || lists("OTEL_TRACES_EXPORTER", "none");
        if !has_collector || is_off {
            return Ok(None);
        }
        check_variables()?;
        let mut resource = Resource::builder();
        let is_named =
            variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name"));
        if !is_set("OTEL_SERVICE_NAME") && !is_named {
            resource = resource.with_service_name("tickhost");
        }
        let exporter = SpanExporter::builder().with_http().build().map_err(|error| invalid!("{error}"))?;
        let provider = SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build());
        Ok(Some(Self(provider.build())))
    }

    /// The layer that exports the spans of this file, and no others.
    pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("tickhost"));
        let own_spans = Targets::new().with_target(module_path!(), Level::ERROR);
        layer.with_location(false).with_threads(false).with_filter(own_spans)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn is_set(name: &str) -> bool {
    variable(name).is_some()
}

/// Whether a variable is this word, or a list that has it.
fn lists(name: &str, word: &str) -> bool {
    variable(name).is_some_and(|list| list.split(',').any(|item| item.trim().eq_ignore_ascii_case(word)))
}

/// Refuses the settings that the OpenTelemetry library would silently ignore.
fn check_variables() -> Result<(), Invalid> {
    let own_protocol = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL";
    let protocol = if is_set(own_protocol) { own_protocol } else { "OTEL_EXPORTER_OTLP_PROTOCOL" };
    let supported =
        [("OTEL_TRACES_EXPORTER", "otlp"), ("OTEL_PROPAGATORS", "tracecontext"), (protocol, "http/protobuf")];
    for (name, only) in supported {
        require!(!is_set(name) || lists(name, only), "{name} is set, and only `{only}` is supported");
    }
    for (signal, file) in itertools::iproduct!(["", "TRACES_"], ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"]) {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}{file}");
        require!(!is_set(&name), "{name} is set, and is not supported");
    }
    Ok(())
}

impl Drop for Exporter {
    fn drop(&mut self) {
        // The provider has already logged whatever went wrong.
        let _ = self.0.shutdown();
    }
}

/// Puts a new span below `parent`, and returns the span's own `traceparent` if spans are exported.
fn continue_in(span: &Span, parent: Option<&str>) -> Option<String> {
    let format = TraceContextPropagator::new();
    let mut headers = HashMap::new();
    if let Some(parent) = parent {
        headers.insert(HEADER.to_owned(), parent.to_owned());
    }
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

/// A run's spans: one in each trace that its tasks come from. The first span also holds the run's log lines.
pub struct RunSpans(Vec<Span>);

impl RunSpans {
    /// Moves each task's trace on to its span, so that what the task adds or sends lies below that.
    pub fn start(trigger: &Trigger, lease: LeaseToken, tasks: &mut [Task]) -> Self {
        let Trigger { owner, name, .. } = trigger;
        let count = tasks.len();
        let mut spans = Vec::<Span>::new();
        // Maps the `traceparent` that a task came with to that of the run's span in the same trace.
        let mut traces = HashMap::new();
        for task in tasks {
            let start = |parent: &Option<String>| {
                let span = tracing::error_span!(
                    parent: None,
                    "run",
                    team = owner.team,
                    plugin = owner.plugin,
                    trigger = name,
                    lease = lease.0,
                    tasks = count,
                    run = Empty,
                );
                let trace = continue_in(&span, parent.as_deref());
                if let Some(first) = spans.first() {
                    span.add_link(first.context().span().span_context().clone());
                }
                spans.push(span);
                trace
            };
            let parent = task.trace.take();
            task.trace = traces.entry(parent).or_insert_with_key(start).clone();
        }
        Self(spans)
    }

    pub fn first(&self) -> Span {
        self.0.first().cloned().unwrap_or_else(Span::none)
    }

    /// Notes the outcome, and the `id` of the run's record, on each span. No error's text is exported, because
    /// it may quote the application's rows.
    pub fn end(&self, id: i64, record: &Record) {
        let outcome = <&str>::from(record.outcome);
        for span in &self.0 {
            span.record("run", id);
            span.set_attribute("outcome", outcome);
            if record.outcome.is_failure() {
                span.set_status(Status::error(outcome));
            }
        }
    }
}
