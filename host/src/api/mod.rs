//! The HTTP API. Handlers only translate between HTTP and [`crate::service`].

mod auth;
mod console;
mod extract;
mod memory;
mod problem;
mod routes;
mod server;
mod socket;

use std::sync::Arc;

use axum::{Extension, Json, Router, http::StatusCode, middleware, routing::get};
use utoipa::{
    OpenApi, openapi,
    openapi::{
        Content, Ref, RefOr, Response, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::server::serve;
use self::{
    auth::Needs,
    routes::{
        configuration, dry_runs, health, intake, jobs, plugins, schedules, settings, tasks, teams, time_columns,
        tokens, triggers,
    },
};
use crate::{
    domain::access::token::Need, host::Host, protocol::problem::Problem, service::intake::group_commit::GroupCommit,
};

type State = axum::extract::State<Arc<Host>>;
type Routes = OpenApiRouter<Arc<Host>>;
type Result<T> = std::result::Result<T, Problem>;

#[derive(OpenApi)]
#[openapi(info(title = "Tickhost"), security(("token" = [])), components(schemas(Problem)))]
struct Api;

fn router(host: Arc<Host>) -> Router {
    let guard = |read, write, routes| guard(&host, read, write, routes);
    let for_teams = Routes::new()
        .routes(routes!(plugins::upload, plugins::list))
        .routes(routes!(plugins::show, plugins::disable, plugins::remove))
        .routes(routes!(plugins::versions))
        .routes(routes!(plugins::stage))
        .routes(routes!(dry_runs::run))
        .routes(routes!(plugins::activate))
        .routes(routes!(plugins::rollback))
        .routes(routes!(teams::team_audit))
        .routes(routes!(settings::list, settings::patch))
        .routes(routes!(settings::set_signing_secret, settings::remove_signing_secret))
        .routes(routes!(tasks::runs, schedules::run_now))
        .routes(routes!(schedules::backfill))
        .routes(routes!(tasks::list))
        .routes(routes!(tasks::retry))
        .routes(routes!(tasks::find))
        .routes(routes!(tasks::retry_dead))
        .routes(routes!(tasks::discard_dead))
        .routes(routes!(teams::notices))
        .routes(routes!(tasks::discard));
    let shown_to_teams = Routes::new()
        .routes(routes!(teams::grants, teams::replace_grants))
        .routes(routes!(triggers::add))
        .routes(routes!(jobs::list))
        .routes(routes!(jobs::show, jobs::put, jobs::remove))
        .routes(routes!(schedules::reset))
        .routes(routes!(triggers::show, triggers::patch, triggers::remove));
    let for_admins = Routes::new()
        .routes(routes!(tokens::list, tokens::create))
        .routes(routes!(tokens::revoke))
        .routes(routes!(teams::remove))
        .routes(routes!(teams::audit))
        .routes(routes!(configuration::export, configuration::apply))
        .routes(routes!(time_columns::list))
        .routes(routes!(time_columns::set, time_columns::remove))
        .routes(routes!(health::hosts));
    let events = Routes::new()
        .routes(routes!(intake::enqueue))
        .layer(Extension(GroupCommit::default()))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&host), auth::by_signature_or_token))
        .route_layer(Extension(Needs { to_read: Need::Intake, to_write: Need::Intake }));
    let timers = Routes::new().routes(routes!(intake::set_timer, intake::cancel_timer));
    let for_anyone = Routes::new().routes(routes!(health::live)).routes(routes!(health::ready));
    let shown_to_any_token =
        Routes::new().routes(routes!(schedules::preview)).routes(routes!(teams::list, teams::create));
    let for_monitors = Routes::new().routes(routes!(health::metrics));

    let mut api = Routes::with_openapi(Api::openapi())
        .merge(for_anyone)
        .merge(guard(Need::Nothing, Need::Admin, shown_to_any_token))
        .merge(guard(Need::Intake, Need::Intake, timers))
        .merge(events)
        .merge(guard(Need::Monitor, Need::Monitor, for_monitors))
        .merge(guard(Need::View, Need::Develop, for_teams))
        .merge(guard(Need::View, Need::Admin, shown_to_teams))
        .merge(guard(Need::Admin, Need::Admin, for_admins));
    let document = complete(api.to_openapi());
    let description = Routes::new().route("/openapi.json", get(Json(document)));
    let api = api.merge(guard(Need::Nothing, Need::Nothing, description));

    let no_such_path = Problem::new(StatusCode::NOT_FOUND, "there is no such path: /openapi.json lists them");
    let wrong_method = Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this path does not take that method");
    Router::from(api)
        .merge(console::router(&host))
        .fallback(no_such_path)
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn_with_state(Arc::clone(&host), memory::track))
        .with_state(host)
}

/// Lets a token through if it has what is needed for reading, or for anything else.
fn guard(host: &Arc<Host>, to_read: Need, to_write: Need, routes: Routes) -> Routes {
    let by_token = middleware::from_fn_with_state(Arc::clone(host), auth::by_token);
    routes.route_layer(by_token).route_layer(Extension(Needs { to_read, to_write }))
}

/// Adds to the document what holds for every route: the token, and the answer to a request that fails.
fn complete(mut document: openapi::OpenApi) -> openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem =
        ResponseBuilder::new().description("What went wrong").content("application/problem+json", problem).build();
    for path in document.paths.paths.values_mut() {
        let operations = [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            let responses = &mut operation.responses.responses;
            responses.iter_mut().for_each(|(status, response)| describe(status, response));
            responses.extend(["4XX", "5XX"].map(|status| (status.to_owned(), problem.clone().into())));
        }
    }
    document
}

/// Describes a response by its status, unless it has a description. OpenAPI requires one of each response.
fn describe(status: &str, response: &mut RefOr<Response>) {
    if let RefOr::T(response) = response
        && response.description.is_empty()
    {
        let reason = status.parse().ok().and_then(|status: StatusCode| status.canonical_reason());
        response.description = reason.unwrap_or(status).to_owned();
    }
}
