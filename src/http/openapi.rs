//! `GET /openapi.json`, gathered from the `#[utoipa::path]` on each handler, as in `probes.rs`.
//!
//! A doc comment's first line is the summary. Every operation gets a problem as its `default`
//! response, and an id that is made of its method and path.

use axum::Json;
use utoipa::{OpenApi, ToResponse, ToSchema};

use super::probes;

#[derive(OpenApi)]
#[openapi(
    info(title = "Triplewire"),
    components(responses(Refusal)),
    paths(describe, probes::health, probes::readiness,)
)]
struct Routes;

/// An RFC 9457 problem
#[derive(ToSchema, ToResponse)]
#[response(content_type = "application/problem+json")]
#[allow(dead_code, reason = "it only describes `Problem`")]
pub(super) struct Refusal {
    r#type: String,
    title: String,
    status: u16,
    /// The cause.
    detail: String,
    /// Where in the body it lies, from 1.
    line: Option<usize>,
    column: Option<usize>,
}

/// This description
#[utoipa::path(
    get,
    path = "/openapi.json",
    tag = "operation",
    responses((status = 200, description = "An OpenAPI 3.1 document", body = Object))
)]
pub(super) async fn describe() -> Json<utoipa::openapi::OpenApi> {
    Json(Routes::openapi())
}
