//! WebSocket: subscribing, publishing, receiving and acknowledging on one connection.

mod connection;
pub(super) mod message;
mod requests;
mod streams;

use std::sync::Arc;

use axum::extract::{FromRequestParts, State, WebSocketUpgrade};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::Response;

use super::caller::session_to_check;
use super::{App, Caller, Parameters, Problem};
use crate::broker::Feed;
use crate::broker::access::Session;

/// Room for the largest event in Base64.
const MESSAGE_BYTES: usize = 24 << 20;
/// Every connection has both buffers, idle or not.
const READ_BUFFER_BYTES: usize = 2 << 10;
const WRITE_BUFFER_BYTES: usize = 16 << 10;

/// None unless the request asks for a WebSocket.
pub(super) struct Upgrade(pub(super) Option<Handshake>);

pub(super) struct Handshake(WebSocketUpgrade, Option<Arc<Session>>);

impl FromRequestParts<Arc<App>> for Upgrade {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let asked = parts.headers.get(header::UPGRADE);
        if !asked.is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
            return Ok(Self(None));
        }
        match WebSocketUpgrade::from_request_parts(parts, app).await {
            Ok(upgrade) => {
                Ok(Self(Some(Handshake(upgrade, session_to_check(&app.broker, &parts.extensions)))))
            }
            Err(cause) => Err(Problem::invalid(format_args!("this is no WebSocket handshake: {cause}"))),
        }
    }
}

impl Handshake {
    /// `first` is stream 1, and `subscription` is the one meant by a request that names none.
    pub(super) fn accept(
        self,
        app: Arc<App>,
        caller: Caller,
        first: Option<Feed>,
        subscription: Option<String>,
    ) -> Response {
        let limit = MESSAGE_BYTES.min(app.broker.settings.request_bytes);
        let Self(upgrade, session) = self;
        let upgrade = upgrade.max_message_size(limit).max_frame_size(limit);
        upgrade
            .read_buffer_size(READ_BUFFER_BYTES)
            .write_buffer_size(WRITE_BUFFER_BYTES)
            .on_upgrade(move |socket| connection::serve(socket, app, (caller, session), first, subscription))
    }
}

/// Open a WebSocket
///
/// It takes the JSON messages `publish`, `subscribe`, `unsubscribe`, `ack` and `renew`.
#[utoipa::path(
    get,
    path = "/v1/ws",
    tag = "reading",
    responses((status = 101, description = "The connection is a WebSocket"))
)]
pub(super) async fn open(
    State(app): State<Arc<App>>,
    caller: Caller,
    Upgrade(upgrade): Upgrade,
    parameters: Parameters,
) -> Result<Response, Problem> {
    parameters.finish()?;
    let upgrade = upgrade
        .ok_or_else(|| Problem::new(StatusCode::UPGRADE_REQUIRED, "this route needs a WebSocket client"))?;
    Ok(upgrade.accept(app, caller, None, None))
}
