//! A reader's pages as server-sent events.
//!
//! The next page is read only when the connection has taken the last, so a stalled client holds one
//! page at most.

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde::Serialize;
use tokio::time::Instant;

use super::journal::{describe_failure, next_page};
use super::{App, Problem};
use crate::broker::{Cursor, Page, Reader};

/// Proxies cut a stream that is silent for long.
const HEARTBEAT: Duration = Duration::from_secs(15);
const PAGE: usize = 100;

struct Stream {
    app: Arc<App>,
    reader: Reader,
    /// The last id that was sent.
    sent: Option<Cursor>,
    is_caught_up: bool,
}

pub(super) fn respond(app: Arc<App>, reader: Reader) -> Response {
    let start = Stream { app, reader, sent: None, is_caught_up: false };
    let chunks = stream::unfold(Some(start), |stream| async move {
        let (chunk, rest) = match stream?.next_chunk().await {
            Ok(next) => next.map(|(chunk, stream)| (chunk, Some(stream)))?,
            Err(problem) => {
                let mut chunk = Vec::new();
                write_event(&mut chunk, format_args!("event: closed"), &problem);
                (chunk, None)
            }
        };
        Some((Ok::<_, Infallible>(chunk), rest))
    });
    let headers =
        [("content-type", "text/event-stream"), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(chunks)).into_response()
}

impl Stream {
    /// Gives nothing once the broker is stopping: the stream just ends, and clients come back.
    async fn next_chunk(mut self) -> Result<Option<(Vec<u8>, Self)>, Problem> {
        let heartbeat = Instant::now() + HEARTBEAT;
        let mut chunk = Vec::new();
        while chunk.is_empty() {
            if self.is_caught_up {
                tokio::select! {
                    () = self.reader.woken() => {}
                    () = self.app.stopping.cancelled() => {}
                    () = tokio::time::sleep_until(heartbeat) => chunk.extend(b":\n\n"),
                }
            }
            if self.app.stopping.is_cancelled() {
                return Ok(None);
            }
            let start = self.reader.cursor();
            let page;
            (self.reader, page) = next_page(&self.app, self.reader, PAGE).await?;
            self.is_caught_up = !page.is_full;
            self.write_page(&mut chunk, start, &page);
        }
        Ok(Some((chunk, self)))
    }

    fn write_page(&mut self, out: &mut Vec<u8>, start: Cursor, page: &Page) {
        if let Some(gap) = &page.gap {
            write_event(out, format_args!("event: gap"), gap);
        }
        if self.sent.is_none() {
            self.write_id(out, start);
        }
        for notification in &page.events {
            write_event(out, format_args!("id: {}", notification.cursor), notification);
            self.sent = Some(notification.cursor);
        }
        self.write_id(out, page.cursor);
        if let Some(failure) = &page.failure {
            write_event(out, format_args!("event: failure"), &describe_failure(failure));
        }
    }

    /// An id with no data moves a client's `Last-Event-ID`, and is no event.
    fn write_id(&mut self, out: &mut Vec<u8>, cursor: Cursor) {
        if self.sent.replace(cursor) != Some(cursor) {
            write!(out, "id: {cursor}\n\n").expect("writing to memory cannot fail");
        }
    }
}

/// JSON escapes every line break, so the data is one line whatever an event holds.
fn write_event(out: &mut Vec<u8>, field: std::fmt::Arguments<'_>, data: &impl Serialize) {
    write!(out, "{field}\ndata: ").expect("writing to memory cannot fail");
    serde_json::to_writer(&mut *out, data).expect("all keys are strings");
    out.extend(b"\n\n");
}
