//! Ending what a request began, once its session ends: a transfer, a long poll, a stream or a WebSocket.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use hyper::body::{Frame, SizeHint};

use crate::broker::access::Session;
use crate::http::Problem;

const ENDED: &str = "the credentials are no longer valid";

pub(super) async fn run_within(session: Arc<Session>, request: Request, next: Next) -> Response {
    if request.method() == Method::GET {
        // Boxed, so that a publish need not make room for it.
        return Box::pin(read_within(session, request, next)).await;
    }
    // A write is not cut short once it has its body, or a refusal might have been carried out.
    let request = request.map(|body| Body::new(Revocable { body, session: session.clone() }));
    let response = next.run(request).await;
    if response.status() == StatusCode::BAD_REQUEST && session.has_ended() { ended() } else { response }
}

async fn read_within(session: Arc<Session>, request: Request, next: Next) -> Response {
    let mut ending = Box::pin(Session::clone(&session).ended());
    let mut response = tokio::select! {
        biased;
        () = &mut ending => return ended(),
        response = next.run(request) => response,
    };
    let kind = response.headers().get(header::CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
        response.map(|body| Body::from_stream(body.into_data_stream().take_until(ending)))
    } else if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        // For the connection, which outlives this.
        response.extensions_mut().insert(Session::clone(&session));
        response
    } else {
        response.map(|body| Body::new(Revocable { body, session }))
    }
}

fn ended() -> Response {
    Problem::new(StatusCode::UNAUTHORIZED, ENDED).into_response()
}

/// Fails once the session has ended, so that a part is never taken for the whole.
struct Revocable {
    body: Body,
    session: Arc<Session>,
}

impl HttpBody for Revocable {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        Poll::Ready(if self.session.has_ended() { Some(Err(axum::Error::new(ENDED))) } else { frame })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
