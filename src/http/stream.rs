//! A feed as server-sent events.
//!
//! The next page is read only when the connection has taken the last, so a stalled client holds one
//! page at most. An idle stream reads nothing.

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde::Serialize;
use tokio::time::Instant;

use super::follow::{Follower, Frame, HEARTBEAT};
use super::{App, Problem};
use crate::broker::Feed;

pub(super) fn respond(app: Arc<App>, feed: Feed) -> Response {
    let chunks = stream::unfold(Some((app, Follower::new(feed))), |state| async move {
        let (app, follower) = state?;
        let (chunk, rest) = match next_chunk(&app, follower).await {
            Ok(next) => next.map(|(follower, chunk)| (chunk, Some((app, follower))))?,
            Err(problem) => {
                let mut chunk = Vec::new();
                write_event(&mut chunk, format_args!("event: closed\n"), &problem);
                (chunk, None)
            }
        };
        Some((Ok::<_, Infallible>(chunk), rest))
    });
    let headers =
        [("content-type", "text/event-stream"), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(chunks)).into_response()
}

/// Gives nothing once the broker is stopping: the stream just ends, and clients come back.
async fn next_chunk(app: &App, mut follower: Follower) -> Result<Option<(Follower, Vec<u8>)>, Problem> {
    let (heartbeat, mut chunk) = (Instant::now() + HEARTBEAT, Vec::new());
    while chunk.is_empty() {
        tokio::select! {
            biased;
            () = app.stopping.cancelled() => return Ok(None),
            () = tokio::time::sleep_until(heartbeat) => chunk.extend(b":\n\n"),
            () = follower.ready() => (follower, chunk) = follower.read(app, write_frame).await?,
        }
    }
    Ok(Some((follower, chunk)))
}

fn write_frame(out: &mut Vec<u8>, frame: Frame<'_>) {
    match frame {
        Frame::Event(item) => match item.resumption() {
            Some(cursor) => write_event(out, format_args!("id: {cursor}\n"), item),
            None => write_event(out, format_args!(""), item),
        },
        Frame::Gap(gap) => write_event(out, format_args!("event: gap\n"), &gap),
        // An id with no data moves a client's `Last-Event-ID`, and is no event.
        Frame::Cursor { cursor } => write!(out, "id: {cursor}\n\n").expect("writing to memory cannot fail"),
        Frame::Failure(failure) => write_event(out, format_args!("event: failure\n"), &failure),
    }
}

/// JSON escapes every line break, so the data is one line whatever an event holds.
fn write_event(out: &mut Vec<u8>, fields: std::fmt::Arguments<'_>, data: &impl Serialize) {
    write!(out, "{fields}data: ").expect("writing to memory cannot fail");
    serde_json::to_writer(&mut *out, data).expect("all keys are strings");
    out.extend(b"\n\n");
}
