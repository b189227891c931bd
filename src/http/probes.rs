//! What a supervisor and a load balancer ask.

use std::sync::Arc;

use axum::extract::State;

use super::openapi::Refusal;
use super::{App, Problem};

/// Whether the broker still writes
///
/// Once this fails, only a restart mends it.
#[utoipa::path(
    get,
    path = "/healthz",
    tag = "operation",
    responses(
        (status = 200, description = "It does", body = String, content_type = "text/plain"),
        (status = 503, response = Refusal),
    )
)]
pub(super) async fn health(State(app): State<Arc<App>>) -> Result<&'static str, Problem> {
    app.broker.check_alive()?;
    Ok("ok\n")
}

/// Whether a publish would succeed now
#[utoipa::path(
    get,
    path = "/readyz",
    tag = "operation",
    responses(
        (status = 200, description = "It would", body = String, content_type = "text/plain"),
        (status = 503, response = Refusal),
    )
)]
pub(super) async fn readiness(State(app): State<Arc<App>>) -> Result<&'static str, Problem> {
    app.broker.check_ready()?;
    Ok("ready\n")
}
