//! `/v1/ontologies` and `/v1/mappings`.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequest, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use utoipa::ToSchema;

use super::openapi::Refusal;
use super::{App, Body, Caller, Lane, Parameters, Problem, headers};
use crate::broker::library::{Kind, Listed};

type Name = Result<Path<String>, PathRejection>;
type Answer = Result<Response, Problem>;

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/v1/ontologies", get(list_ontologies))
        .route("/v1/ontologies/{name}", get(get_ontology).put(put_ontology).delete(delete_ontology))
        .route("/v1/mappings", get(list_mappings))
        .route("/v1/mappings/{name}", get(get_mapping).put(put_mapping).delete(delete_mapping))
}

#[derive(Serialize, ToSchema)]
struct OntologyList {
    ontologies: Vec<Listed>,
}

#[derive(Serialize, ToSchema)]
struct MappingList {
    mappings: Vec<Listed>,
}

/// List the ontologies that were put
#[utoipa::path(
    get,
    path = "/v1/ontologies",
    tag = "knowledge",
    responses((status = 200, description = "In the order of their names", body = OntologyList))
)]
pub(super) async fn list_ontologies(
    State(app): State<Arc<App>>,
    caller: Caller,
    query: Parameters,
) -> Answer {
    Ok(Json(OntologyList { ontologies: list(&app, caller, Kind::Ontology, query).await? }).into_response())
}

/// Read an ontology
#[utoipa::path(
    get,
    path = "/v1/ontologies/{name}",
    tag = "knowledge",
    params(("name" = String, Path)),
    responses(
        (status = 200, description = "The bytes that were put", body = String, content_type = "*/*"),
        (status = 404, response = Refusal),
    )
)]
pub(super) async fn get_ontology(
    State(app): State<Arc<App>>,
    caller: Caller,
    name: Name,
    query: Parameters,
) -> Answer {
    read(&app, caller, Kind::Ontology, name, query).await
}

/// Add or replace an ontology
///
/// For administrators. It is stored, and in force for the next publish.
#[utoipa::path(
    put,
    path = "/v1/ontologies/{name}",
    tag = "knowledge",
    params(("name" = String, Path)),
    request_body(content(
        (String = "text/turtle"),
        (String = "application/rdf+xml"),
        (String = "application/ld+json"),
        (String = "application/n-quads"),
    )),
    responses(
        (status = 200, description = "Replaced", body = Listed),
        (status = 201, description = "Added", body = Listed),
        (status = 400, response = Refusal),
    )
)]
pub(super) async fn put_ontology(
    State(app): State<Arc<App>>,
    caller: Caller,
    name: Name,
    query: Parameters,
    request: Request,
) -> Answer {
    put(&app, caller, Kind::Ontology, name, query, request).await
}

/// Delete an ontology
///
/// For administrators.
#[utoipa::path(
    delete,
    path = "/v1/ontologies/{name}",
    tag = "knowledge",
    params(("name" = String, Path)),
    responses((status = 204, description = "Deleted"), (status = 404, response = Refusal))
)]
pub(super) async fn delete_ontology(
    State(app): State<Arc<App>>,
    caller: Caller,
    name: Name,
    query: Parameters,
) -> Answer {
    delete(&app, caller, Kind::Ontology, name, query).await
}

/// List the mappings that were put
#[utoipa::path(
    get,
    path = "/v1/mappings",
    tag = "knowledge",
    responses((status = 200, description = "In the order of their names", body = MappingList))
)]
pub(super) async fn list_mappings(State(app): State<Arc<App>>, caller: Caller, query: Parameters) -> Answer {
    Ok(Json(MappingList { mappings: list(&app, caller, Kind::Mapping, query).await? }).into_response())
}

/// Read a mapping
#[utoipa::path(
    get,
    path = "/v1/mappings/{name}",
    tag = "knowledge",
    params(("name" = String, Path)),
    responses(
        (status = 200, description = "Its files", content_type = "application/x-tar"),
        (status = 404, response = Refusal),
    )
)]
pub(super) async fn get_mapping(
    State(app): State<Arc<App>>,
    caller: Caller,
    name: Name,
    query: Parameters,
) -> Answer {
    read(&app, caller, Kind::Mapping, name, query).await
}

/// Add or replace a mapping
///
/// For administrators. It is stored, and in force for the next publish.
#[utoipa::path(
    put,
    path = "/v1/mappings/{name}",
    tag = "knowledge",
    params(("name" = String, Path)),
    request_body(description = "An uncompressed tar of its folder", content_type = "application/x-tar"),
    responses(
        (status = 200, description = "Replaced", body = Listed),
        (status = 201, description = "Added", body = Listed),
        (status = 400, response = Refusal),
    )
)]
pub(super) async fn put_mapping(
    State(app): State<Arc<App>>,
    caller: Caller,
    name: Name,
    query: Parameters,
    request: Request,
) -> Answer {
    put(&app, caller, Kind::Mapping, name, query, request).await
}

/// Delete a mapping
///
/// For administrators. It is refused while a topic's settings need the mapping.
#[utoipa::path(
    delete,
    path = "/v1/mappings/{name}",
    tag = "knowledge",
    params(("name" = String, Path)),
    responses(
        (status = 204, description = "Deleted"),
        (status = 404, response = Refusal),
        (status = 409, response = Refusal),
    )
)]
pub(super) async fn delete_mapping(
    State(app): State<Arc<App>>,
    caller: Caller,
    name: Name,
    query: Parameters,
) -> Answer {
    delete(&app, caller, Kind::Mapping, name, query).await
}

async fn list(
    app: &App,
    Caller(user): Caller,
    kind: Kind,
    query: Parameters,
) -> Result<Vec<Listed>, Problem> {
    app.broker.access.check_browse(&user, "/")?;
    query.finish()?;
    app.run(Lane::Inspect, move |broker| Ok(broker.items(kind)?)).await
}

async fn read(app: &App, Caller(user): Caller, kind: Kind, name: Name, query: Parameters) -> Answer {
    app.broker.access.check_browse(&user, "/")?;
    let Path(name) = name?;
    query.finish()?;
    let item = app.run(Lane::Inspect, move |broker| Ok(broker.item(kind, &name)?)).await?;
    // A browser must not run what an XML file holds as a page of ours.
    let headers = [
        (header::CONTENT_TYPE, item.content_type.as_str()),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, item.body).into_response())
}

async fn put(
    app: &Arc<App>,
    Caller(user): Caller,
    kind: Kind,
    name: Name,
    query: Parameters,
    request: Request,
) -> Answer {
    let Path(name) = name?;
    query.finish()?;
    app.broker.check_librarian(&user)?;
    let content_type = headers::single(request.headers(), "Content-Type")?.map(|it| headers::essence(&it));
    let body = Body::from_request(request, app).await?;
    let put = move |broker: &Arc<crate::broker::Broker>| {
        Ok(broker.put_item(&user, kind, &name, content_type.as_deref(), body.bytes())?)
    };
    let (is_new, listed) = app.run(Lane::Change, put).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(listed)).into_response())
}

async fn delete(app: &App, Caller(user): Caller, kind: Kind, name: Name, query: Parameters) -> Answer {
    let Path(name) = name?;
    query.finish()?;
    app.run(Lane::Change, move |broker| Ok(broker.delete_item(&user, kind, &name)?)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
