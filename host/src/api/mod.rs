//! The HTTP API. Handlers only translate between HTTP and [`crate::service`].

mod auth;
mod console;
mod extract;
mod health;
mod intake;
mod plugins;
mod problem;
mod schedules;
mod tasks;
mod time_columns;
mod triggers;

use std::sync::Arc;

use axum::{Json, Router, http::StatusCode, middleware, routing::get};
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use self::problem::Problem;
use crate::service::Host;

type State = axum::extract::State<Arc<Host>>;
type Result<T> = std::result::Result<T, Problem>;

#[derive(OpenApi)]
#[openapi(info(title = "Tickhost"), security(("token" = [])), components(schemas(Problem)))]
struct Api;

pub fn router(host: Arc<Host>) -> Router {
    let guarded = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(plugins::upload, plugins::list))
        .routes(routes!(plugins::show))
        .routes(routes!(triggers::add))
        .routes(routes!(triggers::show, triggers::patch, triggers::remove))
        .routes(routes!(intake::enqueue))
        .routes(routes!(intake::set_timer, intake::cancel_timer))
        .routes(routes!(tasks::runs, schedules::run_now))
        .routes(routes!(schedules::backfill))
        .routes(routes!(schedules::preview))
        .routes(routes!(tasks::list))
        .routes(routes!(tasks::retry))
        .routes(routes!(tasks::discard))
        .routes(routes!(time_columns::list))
        .routes(routes!(time_columns::set, time_columns::remove))
        .routes(routes!(health::metrics));
    let (guarded, mut document) = guarded.split_for_parts();
    let (open, open_document) =
        OpenApiRouter::new().routes(routes!(health::live)).routes(routes!(health::ready)).split_for_parts();
    document.merge(open_document);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);

    guarded
        .route("/openapi.json", get(Json(document)))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&host), auth::require_token))
        .merge(open)
        .merge(console::router())
        .fallback(Problem::new(StatusCode::NOT_FOUND, "there is no such path: /openapi.json lists them"))
        .method_not_allowed_fallback(Problem::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "this path does not take that method",
        ))
        .with_state(host)
}
