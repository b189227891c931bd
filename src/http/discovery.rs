//! `GET /v1/discovery`: the brokers that handle a topic.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::{App, Caller, Lane, Parameters, Problem};
use crate::graph::topic::normalize_destination;

#[derive(Default, Serialize, ToSchema)]
pub(super) struct Discovery {
    /// This one comes first, if it is among them.
    #[schema(inline)]
    brokers: Vec<Discovered>,
    /// Only if some brokers of the mesh could not be asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    incomplete: Option<bool>,
}

#[derive(Default, Serialize, ToSchema)]
struct Discovered {
    /// Its peer id. A broker with no mesh has none.
    id: Option<String>,
    organisation: Option<String>,
    /// In the mesh.
    addresses: Vec<String>,
    /// Whether it is this broker.
    local: bool,
}

/// Find the brokers that handle a topic
///
/// For a request topic, those with a listener or a flow for it now. For a broadcast topic, those where a stream, a
/// pull, a webhook, a route or a rule that names it is at work.
#[utoipa::path(
    get,
    path = "/v1/discovery",
    tag = "topics",
    params(("topic" = String, Query, description = "A topic, with no wildcard")),
    responses((status = 200, description = "This broker and those of its mesh", body = Discovery))
)]
pub(super) async fn discover(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    mut parameters: Parameters,
) -> Result<Json<Discovery>, Problem> {
    let topic = parameters.text("topic")?;
    parameters.finish()?;
    let topic = topic.ok_or_else(|| Problem::invalid("the parameter `topic` is needed"))?;
    let topic = normalize_destination(&topic)
        .map_err(|cause| Problem::invalid(format_args!("in `topic`: {cause}")))?;
    app.broker.check_discovery(&user, &topic)?;
    let asked = topic.clone();
    let is_local = app.run(Lane::Inspect, move |broker| Ok(broker.handles(&asked)?)).await?;
    #[cfg(feature = "mesh")]
    if let Some(node) = &app.mesh {
        return Ok(Json(in_mesh(node, &topic, is_local).await));
    }
    let own = is_local.then(|| Discovered { local: true, ..Discovered::default() });
    Ok(Json(Discovery { brokers: Vec::from_iter(own), ..Discovery::default() }))
}

#[cfg(feature = "mesh")]
async fn in_mesh(node: &Arc<crate::mesh::Node>, topic: &str, is_local: bool) -> Discovery {
    let (others, is_unsure) = node.discover(topic).await;
    let all = is_local
        .then(|| (node.as_handler(), true))
        .into_iter()
        .chain(others.into_iter().map(|it| (it, false)));
    let brokers = all.map(|(handler, local)| Discovered {
        id: Some(handler.id()),
        organisation: handler.organisation().map(str::to_owned),
        addresses: handler.addresses(),
        local,
    });
    Discovery { brokers: brokers.collect(), incomplete: is_unsure.then_some(true) }
}
