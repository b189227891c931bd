//! `GET /openapi.json`, gathered from the `#[utoipa::path]` on each handler, as in `probes.rs`.
//!
//! A doc comment's first line is the summary. Every operation gets a problem as its `default`
//! response, and an id that is made of its method and path.

use axum::Json;
use serde_json::{Value, json};
use utoipa::{OpenApi, ToResponse, ToSchema};

use super::{
    backup, delivery, discovery, events, explain, gateways, journal, kn, library, lift, metrics, named,
    probes, publish, reply, subscriptions, terms, timers, topics, users, websocket,
};

#[derive(OpenApi)]
#[openapi(
    info(title = "Triplewire"),
    components(responses(Refusal)),
    paths(
        describe,
        subscriptions::save,
        subscriptions::list,
        subscriptions::delete_many,
        subscriptions::get,
        subscriptions::put,
        subscriptions::delete,
        delivery::pause,
        delivery::resume,
        delivery::retry,
        users::list,
        users::add,
        users::show,
        users::change,
        users::remove,
        users::tokens,
        users::add_token,
        users::remove_token,
        users::me,
        users::ticket,
        backup::backup,
        probes::health,
        probes::readiness,
        metrics::metrics,
        library::list_ontologies,
        library::get_ontology,
        library::put_ontology,
        library::delete_ontology,
        library::list_mappings,
        library::get_mapping,
        library::put_mapping,
        library::delete_mapping,
        publish::publish,
        named::post,
        reply::reply,
        events::get,
        events::trace,
        discovery::discover,
        gateways::show,
        terms::list,
        timers::list,
        timers::get,
        timers::cancel,
        lift::lift,
        explain::explain,
        topics::get,
        topics::put,
        journal::events,
        journal::acknowledge,
        journal::renew,
        websocket::open,
        kn::get,
        kn::post,
    )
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
    /// The seconds until a quota lets the request through.
    retry_after: Option<u64>,
    /// The uid of the error report that holds an invalid document.
    report: Option<String>,
}

/// This description
#[utoipa::path(
    get,
    path = "/openapi.json",
    tag = "operation",
    responses((status = 200, description = "An OpenAPI 3.1 document", body = Object))
)]
pub(super) async fn describe() -> Json<Value> {
    Json(document())
}

fn document() -> Value {
    let routes = Routes::openapi();
    #[cfg(feature = "mesh")]
    let routes = routes.merge_from(super::mesh::Routes::openapi());
    let mut document = json!(routes);
    // OpenAPI has no empty parameter in a path, so the root topic needs a path of its own.
    for path in ["/v1/topics", "/kn"] {
        let mut root = document["paths"][format!("{path}/{{path}}")].clone();
        for (_, operation) in members(&mut root) {
            if let Some(Value::Array(parameters)) = operation.get_mut("parameters") {
                parameters.retain(|parameter| parameter["in"] != "path");
            }
        }
        document["paths"][path] = root;
    }
    for (path, methods) in members(&mut document["paths"]) {
        for (method, operation) in members(methods) {
            operation["operationId"] = operation_id(method, path).into();
            operation["responses"]["default"] = json!({"$ref": "#/components/responses/Refusal"});
        }
    }
    document["components"]["securitySchemes"] = json!({
        "token": {"type": "http", "scheme": "bearer"},
        "password": {"type": "http", "scheme": "basic"},
        "certificate": {"type": "mutualTLS"},
    });
    document["security"] = json!([{"token": []}, {"password": []}, {"certificate": []}, {}]);
    document
}

fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

/// Generated clients name their functions by it, so it must not change with a handler's name.
fn operation_id(method: &str, path: &str) -> String {
    let words = path.split(|letter: char| !letter.is_alphanumeric());
    let words = words.filter(|word| !matches!(*word, "" | "v1"));
    std::iter::once(method).chain(words).collect::<Vec<_>>().join("_")
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashMap};

    use regex::Regex;

    use super::*;

    fn operations(document: &Value) -> impl Iterator<Item = (String, &Value)> {
        document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
            methods.as_object().unwrap().iter().map(move |(method, it)| (format!("{method} {path}"), it))
        })
    }

    /// axum tells its routes only through `Debug`. Should that change, none is found and the test fails.
    fn served() -> BTreeSet<String> {
        let router = format!("{:?}", crate::http::routes());
        let router = router.split("fallback_router").next().unwrap();
        let paths = Regex::new(r#"RouteId\((\d+)\): "([^"]+)""#).unwrap();
        let paths: HashMap<_, _> = paths
            .captures_iter(router)
            .map(|found| found.extract())
            .map(|(_, [id, path])| (id, path))
            .collect();
        let routes = Regex::new(r"RouteId\((\d+)\): MethodRouter\(MethodRouter \{ (.*?), fallback").unwrap();
        let mut served = BTreeSet::new();
        for (_, [id, methods]) in routes.captures_iter(router).map(|found| found.extract()) {
            if crate::http::console::is_public(paths[id]) {
                continue;
            }
            let path = paths[id].trim_end_matches('/').replace("{*", "{");
            let methods = methods.split(", ").filter_map(|method| method.split_once(": "));
            served.extend(methods.filter(|(_, it)| *it != "None").map(|(name, _)| format!("{name} {path}")));
        }
        served
    }

    #[test]
    fn the_routes_that_are_served_are_those_that_are_described() {
        let (served, described) = (served(), operations(&document()).map(|(name, _)| name).collect());
        let differing: Vec<_> = served.symmetric_difference(&described).collect();
        assert!(
            differing.is_empty(),
            "each needs a route, a #[utoipa::path] and a line above: {differing:#?}"
        );
    }

    #[test]
    fn each_operation_is_whole_and_each_reference_leads_somewhere() {
        let (document, mut ids, mut faults) = (document(), BTreeSet::new(), Vec::new());
        for (name, operation) in operations(&document) {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let declared = parameters.filter(|it| it["in"] == "path").map(|it| it["name"].as_str().unwrap());
            let spelled: BTreeSet<_> = name.split(['{', '}']).skip(1).step_by(2).collect();
            let statuses = operation["responses"].as_object().unwrap();
            let tag = operation["tags"][0].as_str();
            for (is_sound, lack) in [
                (spelled == declared.collect(), "its path's parameters"),
                (operation["summary"].is_string(), "a summary"),
                (tag.is_some_and(|tag| !tag.contains("::")), "a tag"),
                (statuses.keys().any(|status| status.starts_with(['1', '2'])), "a success"),
                (ids.insert(operation["operationId"].to_string()), "an id of its own"),
            ] {
                faults.extend((!is_sound).then(|| format!("{name} lacks {lack}")));
            }
        }
        let text = document.to_string();
        for reference in text.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()) {
            faults.extend(document.pointer(reference).is_none().then(|| format!("{reference} is missing")));
        }
        assert!(faults.is_empty(), "{faults:#?}");
    }
}
