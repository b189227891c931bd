//! Pausing and resuming a subscription, and sending a failed event again.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::subscriptions::Named;
use super::{App, Caller, Lane, Parameters, Problem};

/// Stop sending a subscription's events, and keep them
#[utoipa::path(
    post,
    path = "/v1/subscriptions/{id}/pause",
    tag = "subscriptions",
    params(("id" = String, Path)),
    responses((status = 204, description = "It is paused, durably"))
)]
pub(super) async fn pause(
    State(app): State<Arc<App>>,
    Named(name): Named,
    parameters: Parameters,
) -> Result<StatusCode, Problem> {
    parameters.finish()?;
    app.run(Lane::Change, move |broker| Ok(broker.set_paused(&name, true)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// End a subscription's pause or back-off
#[utoipa::path(
    post,
    path = "/v1/subscriptions/{id}/resume",
    tag = "subscriptions",
    params(("id" = String, Path)),
    responses((status = 204, description = "Its backlog is being sent"))
)]
pub(super) async fn resume(
    State(app): State<Arc<App>>,
    Named(name): Named,
    parameters: Parameters,
) -> Result<StatusCode, Problem> {
    parameters.finish()?;
    app.run(Lane::Change, move |broker| Ok(broker.set_paused(&name, false)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send the event of an error report again
#[utoipa::path(
    post,
    path = "/v1/events/{uid}/retry",
    tag = "subscriptions",
    params(("uid" = String, Path, description = "The report's")),
    responses((status = 200, description = "The `subscription` whose journal has the event again, and its `uid`", body = Object))
)]
pub(super) async fn retry(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    uid: Result<Path<String>, PathRejection>,
    parameters: Parameters,
) -> Result<impl IntoResponse, Problem> {
    parameters.finish()?;
    let Path(uid) = uid?;
    app.run(Lane::Change, move |broker| Ok(Json(broker.resend(&user, &uid)?))).await
}
