//! The console: static files that hold no data, and read the API with the user's token.

use axum::{Router, http::header, routing::get};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; frame-ancestors 'none'; form-action 'none'";

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let file = |content_type, text: &'static str| {
        get(([(header::CONTENT_TYPE, content_type), (header::CONTENT_SECURITY_POLICY, POLICY)], text))
    };
    Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("../../console/index.html")))
        .route("/console.css", file("text/css; charset=utf-8", include_str!("../../console/console.css")))
        .route("/console.js", file("text/javascript; charset=utf-8", include_str!("../../console/console.js")))
}
