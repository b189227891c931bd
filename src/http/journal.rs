//! Reading a subscription's events, leasing them, and acknowledging them.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::parameters::{DEFAULT_LIMIT, MAX_LIMIT};
use super::subscriptions::Named;
use super::websocket::Upgrade;
use super::{App, Body, Caller, Lane, Parameters, Problem, follow, headers, peers, sheet, stream};
use crate::broker::{Broker, Commit, Consumer, Feed, Item, Page, Reader, Terms, clock};
use crate::lift::cloudevents;
use crate::store::{Failure, Name};

const MAX_WAIT_SECONDS: f64 = 300.0;
const MIN_LEASE_SECONDS: f64 = 0.01;
const MAX_LEASE_SECONDS: f64 = 12.0 * 3600.0;
/// Few, so that a backlog is shared and not taken by whoever comes first.
const DEFAULT_LEASES: usize = 10;

/// How a client wants to read a journal.
#[derive(Default)]
pub(super) struct Reading {
    pub(super) after: Option<String>,
    pub(super) limit: Option<usize>,
    /// In seconds.
    pub(super) lease: Option<f64>,
    pub(super) is_stream: bool,
}

impl Reading {
    pub(super) fn check(&self) -> Result<(), Problem> {
        let refusal = match *self {
            Self { after: Some(_), lease: Some(_), .. } => {
                "`after` does not go with `lease`, which gives whatever no other consumer has"
            }
            Self { limit: Some(_), lease: None, is_stream: true, .. } => {
                "a stream takes `limit` only with `lease`"
            }
            Self { limit: Some(0), .. } => "`limit` must be a number from 1",
            Self { lease: Some(seconds), .. } => {
                return lease_time("lease", seconds, MIN_LEASE_SECONDS).map(drop);
            }
            _ => return Ok(()),
        };
        Err(Problem::invalid(refusal))
    }

    pub(super) fn open(self, broker: &Arc<Broker>, name: Name) -> Result<Feed, Problem> {
        self.check()?;
        let (limit, is_stream) = (self.limit.map(|limit| limit.min(MAX_LIMIT)), self.is_stream);
        if let Some(seconds) = self.lease {
            let terms = Terms {
                time: Duration::from_secs_f64(seconds),
                limit: limit.unwrap_or(DEFAULT_LEASES),
                is_stream,
            };
            return Ok(Feed::Shared(Box::new(Consumer::new(broker.clone(), name, terms)?)));
        }
        let reader = Reader::subscription(broker.clone(), name, self.after.as_deref())?;
        Ok(match is_stream {
            true => Feed::Whole(Box::new(reader.for_stream()), follow::PAGE),
            false => Feed::Whole(Box::new(reader), limit.unwrap_or(DEFAULT_LIMIT)),
        })
    }
}

/// To cut a lease short in silence would give its event to another while the first still works on it.
fn lease_time(key: &str, seconds: f64, least: f64) -> Result<Duration, Problem> {
    if !(least..=MAX_LEASE_SECONDS).contains(&seconds) {
        return Err(Problem::invalid(format_args!(
            "`{key}` must be from {least} to {MAX_LEASE_SECONDS} seconds, not {seconds}"
        )));
    }
    Ok(Duration::from_secs_f64(seconds))
}

/// Read a subscription's events
///
/// By pull, as server-sent events, or over a WebSocket. With `lease`, readers share the events.
#[utoipa::path(
    get,
    path = "/v1/subscriptions/{id}/events",
    tag = "reading",
    params(
        ("id" = String, Path),
        ("after" = Option<String>, Query, description = "A cursor; by default the last acknowledged"),
        ("limit" = Option<usize>, Query, description = "The most events in a page, or leases that a stream holds"),
        ("wait" = Option<f64>, Query, description = "Seconds that a pull waits for its first event"),
        ("lease" = Option<f64>, Query, description = "Seconds for which no other consumer gets these events"),
        ("format" = Option<String>, Query, description = "For a pull, `csv`: its bindings, whatever `Accept` says"),
        ("Last-Event-ID" = Option<String>, Header, description = "A cursor, which wins over `after`"),
    ),
    responses(
        (
            status = 200,
            description = "`events`, `cursor` and any `gap`; or a batch of CloudEvents; or CSV; or a stream. An event that came through a mesh has a `signer`, with its `broker` and any `organisation`",
            content(
                (Object = "application/json"),
                (Object = "application/cloudevents-batch+json"),
                (Object = "application/vnd.triplewire.events+json"),
                (String = "text/csv"),
                (String = "text/event-stream"),
            )
        ),
        (status = 101, description = "A WebSocket, with this journal as its stream 1"),
    )
)]
pub(super) async fn events(
    State(app): State<Arc<App>>,
    Named(name): Named,
    Upgrade(upgrade): Upgrade,
    mut parameters: Parameters,
    given: HeaderMap,
) -> Result<Response, Problem> {
    let is_stream = upgrade.is_some() || headers::wants_stream(&given);
    let (after, lease) =
        (parameters.text("after")?, parameters.number("lease", MIN_LEASE_SECONDS..=f64::MAX)?);
    // A browser comes back with the URL that it began with, and the header says how far it got.
    let after = headers::single(&given, "Last-Event-ID")?.filter(|_| lease.is_none()).or(after);
    let mut reading = Reading { after, limit: parameters.number("limit", 1..=MAX_LIMIT)?, lease, is_stream };
    let wait = if is_stream { None } else { parameters.number("wait", 0.0..=MAX_WAIT_SECONDS)? };
    let is_sheet = !is_stream
        && (parameters.choice("format", &[("csv", ())])?.is_some() || pulled_as(&given) == sheet::CSV);
    parameters.finish()?;
    let mut selected = None;
    if is_sheet {
        if lease.is_some() {
            return Err(Problem::invalid("CSV does not go with `lease`, since it shows no leases"));
        }
        // A spreadsheet fetches one URL, and turns no pages.
        reading.limit.get_or_insert(MAX_LIMIT);
        let name = name.clone();
        selected = Some(app.run(Lane::Read, move |broker| Ok(broker.selected_variables(&name)?)).await?);
    }
    let is_shipped = lease.is_none() && !is_sheet && peers::wants_shipment(&given);
    let deadline = Instant::now() + Duration::from_secs_f64(wait.unwrap_or(0.0));
    if upgrade.is_none() && !is_stream {
        super::delivery::await_decisions(&app, &name).await?;
    }
    let Name { owner, id } = name.clone();
    let feed = app.run(Lane::Read, move |broker| reading.open(broker, name)).await?;
    match upgrade {
        Some(upgrade) => Ok(upgrade.accept(app, Caller(owner), Some(feed), Some(id))),
        None if is_stream => Ok(stream::respond(app, feed)),
        None if is_shipped => peers::ship(&app, pull(&app, feed, deadline).await?).await,
        None => {
            let waits = wait.is_some_and(|seconds| seconds > 0.0);
            let _listener = waits.then(|| app.broker.begin_pull(feed.cursor(), &owner));
            let page = pull(&app, feed, deadline).await?;
            Ok(match selected {
                Some(selected) => sheet::respond(page, selected),
                None => answer(page, &given),
            })
        }
    }
}

async fn pull(app: &App, mut feed: Feed, deadline: Instant) -> Result<Page<Item>, Problem> {
    let page = loop {
        let page;
        feed.prepare().await?;
        (page, feed) = app.run(Lane::Read, move |_| Ok((feed.next_page()?, feed))).await?;
        if !page.events.is_empty() || page.gap.is_some() {
            break page;
        }
        if page.is_full {
            continue;
        }
        tokio::select! {
            biased;
            () = app.stopping.cancelled() => break page,
            () = std::future::ready(()), if Instant::now() >= deadline => break page,
            () = tokio::time::sleep_until(deadline) => break page,
            () = feed.woken() => {}
        }
    };
    Ok(page)
}

/// The media type that `Accept` prefers for a page.
fn pulled_as(given: &HeaderMap) -> &'static str {
    let offered = ["application/json", cloudevents::BATCH, sheet::CSV];
    let best =
        headers::accepted(given).into_iter().find_map(|range| offered.into_iter().find(|it| *it == range));
    best.unwrap_or(offered[0])
}

fn answer(page: Page<Item>, given: &HeaderMap) -> Response {
    let uncached = [(header::CACHE_CONTROL, "no-store")];
    if pulled_as(given) != cloudevents::BATCH {
        return (uncached, Json(page)).into_response();
    }
    // A batch is a bare array, so what concerns the page goes in headers.
    let labels =
        [("content-type", cloudevents::BATCH.to_owned()), ("triplewire-cursor", page.cursor.to_string())];
    let gap = page.gap.map(|gap| [("triplewire-gap", gap.reason)]);
    let events: Vec<_> = page.events.iter().map(Item::cloud_event).collect();
    (uncached, labels, gap, Json(events)).into_response()
}

pub(super) fn describe_failure(failure: &Failure) -> Value {
    json!({"uid": failure.uid, "time": clock::format(failure.time), "detail": failure.detail})
}

/// It has one of its two keys.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Acknowledgement {
    /// Covers every event up to it.
    pub(super) cursor: Option<String>,
    /// Each covers its own event alone.
    pub(super) leases: Option<Vec<String>>,
}

impl Acknowledgement {
    /// The wait for the sync takes no thread, so a slow disk does not hold up those who only read.
    pub(super) fn submit(self, broker: &Arc<Broker>, name: &Name) -> Result<Option<Commit>, Problem> {
        match self {
            Self { cursor: Some(cursor), leases: None } => Ok(broker.acknowledge(name, &cursor)?),
            Self { cursor: None, leases: Some(leases) } => {
                Ok(Some(broker.begin_acknowledging(name, counted(leases)?)?))
            }
            _ => Err(Problem::invalid("an acknowledgement has either `cursor` or `leases`")),
        }
    }
}

fn counted(leases: Vec<String>) -> Result<Vec<String>, Problem> {
    match leases.len() {
        ..=MAX_LIMIT => Ok(leases),
        count => Err(Problem::invalid(format_args!("`leases` has {count} items; the limit is {MAX_LIMIT}"))),
    }
}

/// Acknowledge events
#[utoipa::path(
    post,
    path = "/v1/subscriptions/{id}/ack",
    tag = "reading",
    params(("id" = String, Path)),
    request_body = Acknowledgement,
    responses((status = 204, description = "It is synced to disk"))
)]
pub(super) async fn acknowledge(
    State(app): State<Arc<App>>,
    Named(name): Named,
    parameters: Parameters,
    body: Body,
) -> Result<StatusCode, Problem> {
    parameters.finish()?;
    let submit = move |broker: &Arc<Broker>| {
        let acknowledgement: Acknowledgement = serde_json::from_str(&body.text()?).map_err(|error| {
            Problem::invalid(format_args!(
                r#"the body must be {{"cursor": "…"}} or {{"leases": ["…"]}}: {error}"#
            ))
        })?;
        acknowledgement.submit(broker, &name)
    };
    if let Some(commit) = app.run(Lane::Read, submit).await? {
        commit.synced().await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Renewal {
    pub(super) leases: Vec<String>,
    /// From now. With 0 the events are given back.
    pub(super) seconds: f64,
}

impl Renewal {
    /// The wait for another broker takes no thread.
    pub(super) fn begin(
        self,
        broker: &Arc<Broker>,
        name: &Name,
    ) -> Result<impl Future<Output = Result<Value, Problem>> + use<>, Problem> {
        let time = lease_time("seconds", self.seconds, 0.0)?;
        let lost = broker.begin_renewing(name, counted(self.leases)?, time)?;
        Ok(async move {
            let lost = lost.await?;
            Ok(json!({"lost": lost}))
        })
    }
}

/// Extend leases, or give their events back
#[utoipa::path(
    post,
    path = "/v1/subscriptions/{id}/renew",
    tag = "reading",
    params(("id" = String, Path)),
    request_body = Renewal,
    responses((status = 200, description = "`lost`: the leases that could not be renewed", body = Object))
)]
pub(super) async fn renew(
    State(app): State<Arc<App>>,
    Named(name): Named,
    parameters: Parameters,
    body: Body,
) -> Result<Json<Value>, Problem> {
    parameters.finish()?;
    let begun = app.run(Lane::Read, move |broker| {
        let renewal: Renewal = serde_json::from_str(&body.text()?).map_err(|error| {
            Problem::invalid(format_args!(r#"the body must be {{"leases": ["…"], "seconds": 30}}: {error}"#))
        })?;
        renewal.begin(broker, &name)
    });
    begun.await?.await.map(Json)
}
