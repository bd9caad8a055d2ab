//! The log on standard error.

use std::io::IsTerminal;

use tracing_subscriber::{EnvFilter, Layer, Registry, field::MakeExt, fmt};

use crate::{config::LogFormat, domain::printable};

/// The layer that writes the log. It is filtered by `TICKHOST_LOG`, or else by `default`.
pub(super) fn layer(default: &str, format: LogFormat) -> impl Layer<Registry> {
    // Logging the layer's own errors would panic when the log is on a disk that is full.
    let lines = fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let lines = match format {
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        LogFormat::Text => {
            let field = fmt::format::debug_fn(|line, field, value| {
                let text = printable(&format!("{value:?}"));
                if field.name() == "message" { line.write_str(&text) } else { write!(line, "{field}={text}") }
            });
            lines.fmt_fields(field.delimited(" ")).with_ansi(std::io::stderr().is_terminal()).boxed()
        }
    };
    let filter = EnvFilter::try_from_env("TICKHOST_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    lines.with_filter(filter)
}
