//! `GET /v1/gateways`: how the sources are doing, and the servers that subscriptions send to.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;

use super::{App, Caller, Parameters, Problem};
use crate::broker::access::Action;
use crate::gateway::View;

/// Show this broker's gateways
///
/// It is for administrators. The counts are those since this broker started.
#[utoipa::path(
    get,
    path = "/v1/gateways",
    tag = "operation",
    responses((status = 200, description = "Its `sources`, and its `destinations` by server", body = Object))
)]
pub(super) async fn show(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    parameters: Parameters,
) -> Result<Json<View>, Problem> {
    app.broker.access.check(&user, Action::Administer, "/")?;
    parameters.finish()?;
    Ok(Json(app.gateways.view()))
}
