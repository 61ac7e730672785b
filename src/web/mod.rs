//! The HTTP routes. They render what was last sampled, and never wait on a target.

pub mod access;
mod connections;
mod page;
pub mod server;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use crate::clock;
use crate::export::prometheus::{self, Format};
use crate::health::Health;
use crate::model::snapshot::Daemon;
use crate::observer::Fleet;
use crate::view::Overview;

#[derive(Clone)]
pub struct Site {
    pub fleet: Arc<Fleet>,
    pub health: Health,
    /// Gives jvmtap's own figures.
    pub daemon: Arc<dyn Fn() -> Daemon + Send + Sync>,
}

pub fn routes(site: Site, token: Option<access::Token>) -> Router {
    let mut data = Router::new().route("/", get(status)).route("/metrics", get(metrics));
    if let Some(token) = token {
        data = data.route_layer(axum::middleware::from_fn_with_state(token, access::require_token));
    }
    data.route("/healthz", get(healthy))
        .route("/readyz", get(ready))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .with_state(site)
}

async fn metrics(State(Site { fleet, daemon, .. }): State<Site>, headers: HeaderMap) -> Response {
    let accept = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let format = negotiate(&accept.collect::<Vec<_>>().join(","));
    let jvms = fleet.snapshots();
    match prometheus::render(&jvms, &Daemon { targets: jvms.len(), ..daemon() }, format) {
        Ok(text) => ([(header::CONTENT_TYPE, format.content_type())], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn healthy(State(Site { fleet, health, .. }): State<Site>) -> (StatusCode, String) {
    let mut dead = health.dead();
    if fleet.is_search_stuck(clock::now()) {
        dead.push("the search for JVMs");
    }
    if dead.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, format!("no longer working: {}. Restart jvmtap.\n", dead.join(", ")))
    }
}

async fn ready(State(Site { fleet, .. }): State<Site>) -> (StatusCode, &'static str) {
    if fleet.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "still searching for JVMs\n")
    }
}

async fn status(State(Site { fleet, .. }): State<Site>) -> impl IntoResponse {
    let jvms = Overview::of_all(&fleet, page::RECENT, page::STEPS_PER_BAR);
    (
        [(header::CONTENT_SECURITY_POLICY, page::POLICY.as_str()), (header::CACHE_CONTROL, "no-store")],
        Html(page::render(&jvms, fleet.has_found_any())),
    )
}

/// The format to serve: OpenMetrics for a client that names it and likes classic text no better.
fn negotiate(accept: &str) -> Format {
    let quality = |wanted: &str| {
        let of_range = |range: &str| {
            let mut parts = range.split(';').map(str::trim);
            parts.next().filter(|media_type| media_type.eq_ignore_ascii_case(wanted))?;
            parts.find_map(|part| part.strip_prefix("q=")).map_or(Some(1.0), |quality| quality.parse().ok())
        };
        accept.split(',').filter_map(of_range).fold(0.0, f64::max)
    };
    let open_metrics = quality("application/openmetrics-text");
    if open_metrics > 0.0 && open_metrics >= quality("text/plain") { Format::OpenMetrics } else { Format::Classic }
}
