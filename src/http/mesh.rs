//! `GET /v1/mesh`: the mesh as this broker sees it.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use utoipa::OpenApi;

use super::{App, Caller, Lane, Parameters, Problem};
use crate::broker::access::Action;
use crate::mesh::View;

#[derive(OpenApi)]
#[openapi(paths(show))]
pub(super) struct Routes;

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new().route("/v1/mesh", get(show))
}

/// Show this broker's place in its mesh
///
/// It is for administrators. With no mesh, `id` is null and the lists are empty.
#[utoipa::path(
    get,
    path = "/v1/mesh",
    tag = "operation",
    responses((status = 200, description = "Its `addresses`, fit for `--mesh-join`, its `peers` and `ranges`, and what it has `held`", body = Object))
)]
async fn show(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    parameters: Parameters,
) -> Result<Response, Problem> {
    app.broker.access.check(&user, Action::Administer, "/")?;
    parameters.finish()?;
    let node = app.mesh.clone();
    app.run(Lane::Inspect, move |_| {
        Ok(Json(node.map_or_else(|| Ok(View::default()), |node| node.view())?).into_response())
    })
    .await
}
