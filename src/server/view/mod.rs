//! The live view: one page, which polls one JSON route.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};

use super::Sources;
use super::overview::{Overview, Selection};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn routes(address: SocketAddr) -> Router<Arc<Sources>> {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", asset("text/html; charset=utf-8", include_str!("index.html")))
        .route("/view.js", asset("text/javascript; charset=utf-8", include_str!("view.js")))
        .route("/view.css", asset("text/css; charset=utf-8", include_str!("view.css")))
        .route("/overview.json", get(overview))
        .layer(middleware::from_fn_with_state(address.ip().is_loopback(), guard))
}

/// Against DNS rebinding: a web page could point a name of its own at loopback, and then read what is served there.
async fn guard(State(is_private): State<bool>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_local = host.is_some_and(|host| {
        host.host() == "localhost" || host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    });
    if is_private && !is_local {
        return (StatusCode::FORBIDDEN, "on loopback, the view answers only to localhost or an address\n")
            .into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn overview(State(sources): State<Arc<Sources>>, request: Request) -> Response {
    let selection = Selection::parse(request.uri().query().unwrap_or_default());
    let waiting = sources.controller.waiting().await;
    sources.render(move |sources| Json(Overview::of(sources, waiting, &selection))).await
}
