//! Creating, replacing, showing and deleting subscriptions.

use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::journal::describe_failure;
use super::{App, Body, Caller, Lane, Parameters, Problem, headers};
use crate::broker::ranking::{Order, Selection};
use crate::broker::{Broker, IfExists, Prepared, Saved, stored_subscription};
use crate::pattern::Subscription;
use crate::store::{Name, StoredSubscription};

const MOST_TRIES_AT_A_STATUS: usize = 4;
/// Each takes several reads to show in full.
const MOST_RANKED: usize = 1000;
const ORDERS: [(&str, Order); 4] =
    [("id", Order::Id), ("cost", Order::Cost), ("backlog", Order::Backlog), ("error", Order::Error)];
const JSON_LINES: [&str; 4] =
    ["application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonlines"];
/// A request with fewer subscriptions is parsed on one thread.
const LINES_FOR_A_THREAD: usize = 256;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The subscription that a request's path names.
pub(super) struct Named(pub(super) Name);

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Path(id) = Path::from_request_parts(parts, state).await?;
        let Caller(owner) = Caller::from_request_parts(parts, state).await?;
        Ok(Self(Name { owner, id }))
    }
}

/// Create one subscription, or one a line
///
/// All are saved, or none. `PUT` does the same, and replaces those that exist. With a gateway's URL in `to`, `login`
/// has the credentials for its server, and is never shown again.
#[utoipa::path(
    method(post, put),
    path = "/v1/subscriptions",
    tag = "subscriptions",
    request_body(content((Object = "application/json"), (String = "application/x-ndjson"))),
    responses(
        (status = 201, description = "The subscription with `warnings` and a webhook's `secret`, or `subscriptions`", body = Object),
        (status = 200, description = "The same, where `PUT` replaced one or saved many", body = Object)
    )
)]
pub(super) async fn save(
    State(app): State<Arc<App>>,
    Caller(owner): Caller,
    method: Method,
    parameters: Parameters,
    given: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    parameters.finish()?;
    let if_exists = if method == Method::PUT { IfExists::Replace } else { IfExists::Refuse };
    let is_bulk = headers::single(&given, "Content-Type")?
        .is_some_and(|given| JSON_LINES.contains(&&*headers::essence(&given)));
    app.run(Lane::Change, move |broker| {
        let text = body.text()?;
        if !is_bulk {
            return save_one(broker, &owner, parse_one(&text)?, if_exists);
        }
        let saved = broker.subscribe(&owner, prepare_lines(broker, &owner, &text)?, if_exists)?;
        let status = if if_exists == IfExists::Refuse { StatusCode::CREATED } else { StatusCode::OK };
        #[derive(serde::Serialize)]
        struct Many {
            subscriptions: Vec<Saved>,
        }
        Ok((status, Json(Many { subscriptions: saved })).into_response())
    })
    .await
}

/// Create or replace a subscription
///
/// One that is replaced keeps its backlog and its secret.
#[utoipa::path(
    put,
    path = "/v1/subscriptions/{id}",
    tag = "subscriptions",
    params(("id" = String, Path)),
    request_body = Object,
    responses(
        (status = 201, description = "The new subscription, with `warnings` and a webhook's `secret`", body = Object),
        (status = 200, description = "The subscription that replaced another, with `warnings`", body = Object)
    )
)]
pub(super) async fn put(
    State(app): State<Arc<App>>,
    Named(name): Named,
    parameters: Parameters,
    body: Body,
) -> Result<Response, Problem> {
    parameters.finish()?;
    app.run(Lane::Change, move |broker| {
        let subscription = parse_one(&body.text()?)?;
        if let Some(id) = subscription.id().filter(|id| *id != name.id) {
            return Err(Problem::invalid(format_args!(
                "the body has the id {id:?}, and the path {:?}",
                name.id
            )));
        }
        save_one(broker, &name.owner, subscription.with_id(name.id), IfExists::Replace)
    })
    .await
}

fn parse_one(text: &str) -> Result<Subscription, Problem> {
    Subscription::from_json(text.as_bytes()).map_err(|error| {
        let objects = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
        if text.trim_start().starts_with('[') || objects.take(2).flatten().count() == 2 {
            return Problem::invalid(
                "the body must be one JSON object; send several to /v1/subscriptions, one a line, as application/x-ndjson",
            );
        }
        Problem::invalid(error)
    })
}

fn save_one(
    broker: &Arc<Broker>,
    owner: &str,
    subscription: Subscription,
    if_exists: IfExists,
) -> Result<Response, Problem> {
    let prepared = broker.prepare(owner, subscription)?;
    let Saved { id, definition, created, secret, warnings } =
        broker.subscribe(owner, vec![prepared], if_exists)?.remove(0);
    let mut answer = parse_stored(&definition)?;
    answer["warnings"] = warnings.into();
    if let Some(secret) = secret {
        answer["secret"] = secret.into();
    }
    if !created {
        return Ok(Json(answer).into_response());
    }
    let location = format!("/v1/subscriptions/{}", utf8_percent_encode(&id, ESCAPED));
    Ok((StatusCode::CREATED, [(header::LOCATION, location)], Json(answer)).into_response())
}

fn prepare_lines(broker: &Broker, owner: &str, text: &str) -> Result<Vec<Prepared>, Problem> {
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    let lines: Vec<_> = (1..).zip(text.split(line_end)).filter(|(_, line)| !line.trim().is_empty()).collect();
    let prepare = |&(number, line): &(usize, &str)| {
        let read = Subscription::from_json(line.as_bytes()).map_err(Problem::invalid);
        read.and_then(|read| Ok(broker.prepare(owner, read)?)).map_err(|problem| problem.on_line(number))
    };
    let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    std::thread::scope(|scope| {
        let shares = lines.chunks(lines.len().div_ceil(threads).max(LINES_FOR_A_THREAD));
        let workers: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().map(prepare).collect::<Result<Vec<_>, _>>()))
            .collect();
        let mut prepared = Vec::new();
        for worker in workers {
            prepared.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(prepared)
    })
}

fn parse_stored(definition: &str) -> Result<Value, Problem> {
    serde_json::from_str(definition).map(Value::Object).map_err(Problem::internal)
}

/// Without its `headers`, `secret` and `login`.
fn show(subscription: &StoredSubscription) -> Result<Value, Problem> {
    Ok(json!(stored_subscription(&subscription.revision)?.shown()))
}

/// List the caller's subscriptions
///
/// With `order` it gives the first few with their state and `cost`, and `total` in place of `next`.
#[utoipa::path(
    get,
    path = "/v1/subscriptions",
    tag = "subscriptions",
    params(
        ("after" = Option<String>, Query, description = "The `next` of the page before"),
        ("limit" = Option<usize>, Query),
        ("order" = Option<String>, Query, description = "`cost`, `backlog`, `error` or `id`"),
        ("prefix" = Option<String>, Query, description = "With `order`: only ids that start with this"),
        ("routes" = Option<bool>, Query, description = "With `order`: only those that have a `to`")
    ),
    responses((status = 200, description = "`subscriptions` in the order of their ids, and `next`", body = Object))
)]
pub(super) async fn list(
    State(app): State<Arc<App>>,
    Caller(owner): Caller,
    mut parameters: Parameters,
) -> Result<Json<Value>, Problem> {
    if let Some(order) = parameters.choice("order", &ORDERS)? {
        return rank(&app, owner, order, parameters).await.map(Json);
    }
    let (after, limit) = (parameters.text("after")?.unwrap_or_default(), parameters.limit()?);
    parameters.finish()?;
    app.run(Lane::Read, move |broker| {
        let found = broker.subscriptions(&owner, &after, limit + 1)?;
        let next = (found.len() > limit).then(|| &found[limit - 1].name.id);
        let page = found.iter().take(limit).map(show);
        Ok(Json(json!({"subscriptions": page.collect::<Result<Vec<_>, _>>()?, "next": next})))
    })
    .await
}

async fn rank(app: &App, owner: String, order: Order, mut parameters: Parameters) -> Result<Value, Problem> {
    let selection = Selection {
        prefix: parameters.text("prefix")?.unwrap_or_default(),
        routes_only: parameters.choice("routes", &[("true", true), ("false", false)])?.unwrap_or(false),
    };
    let limit = parameters.limit()?.min(MOST_RANKED);
    parameters.finish()?;
    app.run(Lane::Inspect, move |broker| {
        let (first, total) = broker.rank(&owner, &selection, order, limit)?;
        let mut shown = Vec::new();
        for subscription in &first {
            let mut one = show_in_full(broker, subscription)?;
            one["cost"] = json!(broker.cost(subscription.revision.id));
            shown.push(one);
        }
        Ok(json!({"subscriptions": shown, "total": total}))
    })
    .await
}

/// Show a subscription
#[utoipa::path(
    get,
    path = "/v1/subscriptions/{id}",
    tag = "subscriptions",
    params(("id" = String, Path)),
    responses((
        status = 200,
        description = "Its keys, `cursor`, `backlog`, `undecided`, `counts`, `last_error` and a webhook's `delivery`",
        body = Object
    ))
)]
pub(super) async fn get(
    State(app): State<Arc<App>>,
    Named(name): Named,
    parameters: Parameters,
) -> Result<Json<Value>, Problem> {
    parameters.finish()?;
    app.run(Lane::Read, move |broker| {
        // It takes several reads, and would contradict itself if progress were written between them.
        let (mut subscription, mut tries) = (broker.subscription(&name)?, 1);
        loop {
            let (answer, after) = (show_in_full(broker, &subscription)?, broker.subscription(&name)?);
            if after == subscription || tries == MOST_TRIES_AT_A_STATUS {
                return Ok(Json(answer));
            }
            (subscription, tries) = (after, tries + 1);
        }
    })
    .await
}

fn show_in_full(broker: &Broker, subscription: &StoredSubscription) -> Result<Value, Problem> {
    let StoredSubscription { journal, acknowledged, lost, last_error, .. } = subscription;
    let mut answer = show(subscription)?;
    answer["cursor"] = json!(broker.acknowledged(subscription));
    let undecided = broker.undecided(subscription)?;
    if undecided > 0 || subscription.revision.has_candidates {
        answer["undecided"] = undecided.into();
    }
    answer["backlog"] = json!(broker.backlog(subscription)?);
    answer["counts"] = json!({"acknowledged": acknowledged.count, "lost": lost.count});
    if answer.get("to").is_some() {
        let counts = broker.delivery_counts(subscription)?;
        answer["counts"]["delivered"] = counts.delivered.into();
        answer["counts"]["failed"] = counts.failed.into();
        if counts.denied > 0 || answer.get("filters").is_some() {
            answer["counts"]["denied"] = counts.denied.into();
        }
        answer["delivery"] = json!(broker.delivery_status(subscription)?);
    }
    if answer.get("once").is_some() {
        answer["counts"]["suppressed"] = broker.suppressed_count(*journal)?.into();
    }
    answer["last_error"] = json!(last_error.as_ref().map(describe_failure));
    Ok(answer)
}

/// Delete a subscription with its backlog
#[utoipa::path(
    delete,
    path = "/v1/subscriptions/{id}",
    tag = "subscriptions",
    params(("id" = String, Path)),
    responses((status = 204, description = "It is deleted"))
)]
pub(super) async fn delete(
    State(app): State<Arc<App>>,
    Named(name): Named,
    parameters: Parameters,
) -> Result<StatusCode, Problem> {
    parameters.finish()?;
    app.run(Lane::Change, move |broker| Ok(broker.unsubscribe(&name.owner, &[name.id])?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Delete several subscriptions, all or none
#[utoipa::path(
    delete,
    path = "/v1/subscriptions",
    tag = "subscriptions",
    params(("id" = Vec<String>, Query)),
    responses((status = 204, description = "They are deleted"))
)]
pub(super) async fn delete_many(
    State(app): State<Arc<App>>,
    Caller(owner): Caller,
    mut parameters: Parameters,
) -> Result<StatusCode, Problem> {
    let ids = parameters.all("id");
    parameters.finish()?;
    if ids.is_empty() {
        return Err(Problem::invalid("name the subscriptions to delete, as in ?id=a&id=b"));
    }
    app.run(Lane::Change, move |broker| Ok(broker.unsubscribe(&owner, &ids)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}
