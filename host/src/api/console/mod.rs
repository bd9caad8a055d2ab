//! The console. Its pages only read, behind the API's own guards, and its forms call the API itself.

mod admin;
mod dry_run;
mod editor;
mod find;
mod job;
mod overview;
mod page;
mod parts;
mod plots;
mod plugin;
mod runs;
mod state_machine;
mod tasks;
mod team;
mod trigger;

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use cookie::{Cookie, SameSite};

use super::{Problem, Result, Routes, State, auth, guard};
use crate::{
    domain::access::token::Need,
    host::Host,
    service::{access::tokens, change::Caller},
};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                                       connect-src 'self'; form-action 'self'; base-uri 'none'; \
                                       frame-ancestors 'none'";

pub fn router(host: &Arc<Host>) -> Router<Arc<Host>> {
    const TRIGGER: &str = "/teams/{team}/plugins/{plugin}/triggers/{trigger}";
    let for_anyone =
        Routes::new().route("/", get(overview::page)).route("/teams", get(team::list)).route("/find", get(find::page));
    let for_teams = Routes::new()
        .route("/teams/{team}", get(team::page))
        .route("/teams/{team}/audit", get(admin::audit))
        .route("/teams/{team}/plugins/{plugin}", get(plugin::page))
        .route(TRIGGER, get(trigger::page));
    let for_admins = Routes::new().route("/tokens", get(admin::tokens)).route("/audit", get(admin::audit));
    let pages = guard(host, Need::Nothing, Need::Admin, for_anyone)
        .merge(guard(host, Need::View, Need::Admin, for_teams))
        .merge(guard(host, Need::Admin, Need::Admin, for_admins));

    let file = |content_type, text: &'static str| get(([(header::CONTENT_TYPE, content_type)], text));
    let post_at = |need, path: &str, handler| guard(host, need, need, Routes::new().route(path, handler));
    Router::from(pages)
        .layer(middleware::map_response(render_error))
        .merge(post_at(Need::Nothing, "/sign-in", post(sign_in).delete(sign_out)))
        .merge(post_at(Need::View, &format!("{TRIGGER}/preview"), post(editor::preview)))
        .merge(post_at(Need::Develop, &format!("{TRIGGER}/dry-run"), post(dry_run::report)))
        .route("/console.css", file("text/css; charset=utf-8", include_str!("../../../console/console.css")))
        .route("/console.js", file("text/javascript; charset=utf-8", include_str!("../../../console/console.js")))
        .route("/icon.svg", file("image/svg+xml", include_str!("../../../console/icon.svg")))
        .layer(middleware::map_response(add_security_headers))
}

/// Turns the error of a page's request into a page: the sign-in form, or one that shows the problem.
async fn render_error(mut response: Response) -> Response {
    let Some(problem) = response.extensions_mut().remove::<Problem>() else { return response };
    let status = response.status();
    let body = if status == StatusCode::UNAUTHORIZED { page::sign_in() } else { page::error(&problem) };
    (status, body).into_response()
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn sign_in(caller: Caller, headers: HeaderMap) -> Result<impl IntoResponse> {
    if auth::bearer(&headers).is_none() {
        return Err(Problem::new(StatusCode::FORBIDDEN, "a sign-in cannot prolong itself: it needs the token"));
    }
    let secret = tokens::sign_in(&caller).await?;
    Ok(set_cookie(&headers, secret, tokens::SIGN_IN_LASTS.num_seconds()))
}

async fn sign_out(host: State, headers: HeaderMap) -> Result<impl IntoResponse> {
    tokens::sign_out(&host, auth::cookie(&headers).unwrap_or_default()).await?;
    Ok(set_cookie(&headers, String::new(), 0))
}

fn set_cookie(request: &HeaderMap, secret: String, seconds: i64) -> impl IntoResponse + use<> {
    // Behind a proxy, only the browser knows that it speaks TLS.
    let is_tls = request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = Cookie::build((auth::COOKIE, secret))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(is_tls)
        .max_age(cookie::time::Duration::seconds(seconds));
    (StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie.to_string())])
}
