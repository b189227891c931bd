//! Reading a subscription's events, and acknowledging them.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::subscriptions::Named;
use super::{App, Body, Lane, Parameters, Problem, headers, stream};
use crate::broker::{Broker, Page, Reader, clock};
use crate::store::Failure;

const MAX_WAIT_SECONDS: f64 = 300.0;

pub(super) async fn events(
    State(app): State<Arc<App>>,
    Named(name): Named,
    mut parameters: Parameters,
    given: HeaderMap,
) -> Result<Response, Problem> {
    let is_stream = headers::wants_stream(&given)?;
    // A browser comes back with the URL that it began with, and the header says how far it got.
    let after = headers::single(&given, "Last-Event-ID")?.or(parameters.text("after")?);
    let (limit, wait) = match is_stream {
        true => (0, 0.0),
        false => (parameters.limit()?, parameters.number("wait", 0.0..=MAX_WAIT_SECONDS)?.unwrap_or(0.0)),
    };
    parameters.finish()?;
    let deadline = Instant::now() + Duration::from_secs_f64(wait);
    let open = move |broker: &Arc<_>| Ok(Reader::subscription(Arc::clone(broker), name, after.as_deref())?);
    let mut reader = app.run(Lane::Read, open).await?;
    if is_stream {
        return Ok(stream::respond(app, reader));
    }
    let page = loop {
        let page;
        (reader, page) = next_page(&app, reader, limit).await?;
        if !page.events.is_empty() || page.gap.is_some() || Instant::now() >= deadline {
            break page;
        }
        tokio::select! {
            () = reader.woken() => {}
            () = tokio::time::sleep_until(deadline) => break page,
            () = app.stopping.cancelled() => break page,
        }
    };
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(page)).into_response())
}

pub(super) async fn next_page(
    app: &App,
    mut reader: Reader,
    limit: usize,
) -> Result<(Reader, Page), Problem> {
    app.run(Lane::Read, move |_| Ok(reader.next_page(limit).map(|page| (reader, page))?)).await
}

pub(super) fn describe_failure(failure: &Failure) -> Value {
    json!({"uid": failure.uid, "time": clock::format(failure.time), "detail": failure.detail})
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Acknowledgement {
    cursor: String,
}

pub(super) async fn acknowledge(
    State(app): State<Arc<App>>,
    Named(name): Named,
    parameters: Parameters,
    body: Body,
) -> Result<StatusCode, Problem> {
    parameters.finish()?;
    let submit = move |broker: &Arc<Broker>| {
        let Acknowledgement { cursor } = serde_json::from_str(&body.text()?).map_err(|error| {
            Problem::invalid(format_args!(r#"the body must be {{"cursor": "…"}}: {error}"#))
        })?;
        Ok(broker.acknowledge(&name, &cursor)?)
    };
    // The wait for the sync takes no thread, so a slow disk does not hold up those who only read.
    if let Some(commit) = app.run(Lane::Read, submit).await? {
        commit.synced().await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
