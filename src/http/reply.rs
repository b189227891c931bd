//! What a publish asks for and is answered with, and `POST /v1/events/{uid}/reply`.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::{App, Body, Caller, Lane, Parameters, Problem, headers};
use crate::broker::requests::{self, Address, Asked, Asking, Reply};
use crate::broker::{Broker, BrokerError, Pending, Publication, Published, Settings};
use crate::graph::topic::normalize_destination;
use crate::rules::CORRELATION_ID;
use crate::store::Uid;

const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
const MAX_ERROR_CHARS: usize = 1000;

/// The bytes are a handler's, so a browser must not run them as a page of the broker's.
pub(super) const INERT: [(&str, &str); 3] = [
    ("content-security-policy", "sandbox; default-src 'none'"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

/// As a publisher wrote them.
pub(super) struct Wishes {
    pub(super) response: Option<String>,
    pub(super) timeout: Option<String>,
    pub(super) reply_to: Option<String>,
}

impl Wishes {
    pub(super) fn of(mut parameters: Parameters) -> Result<Self, Problem> {
        let wishes = Self {
            response: parameters.text("response")?,
            timeout: parameters.text("timeout")?,
            reply_to: parameters.text("reply_to")?,
        };
        parameters.finish().map(|()| wishes)
    }

    pub(super) fn into_response(self, settings: &Settings) -> Result<requests::Response, Problem> {
        let Self { response, timeout, reply_to } = self;
        let (word, is_plain) = (response.as_deref(), timeout.is_none() && reply_to.is_none());
        match word.unwrap_or(if reply_to.is_some() { "result" } else { "ack" }) {
            "ack" if is_plain => return Ok(requests::Response::Ack),
            "none" if is_plain => return Ok(requests::Response::None),
            "ack" | "none" => {
                return Err(Problem::invalid("`timeout` and `reply_to` need `response=result`"));
            }
            "result" => {}
            other => {
                return Err(Problem::invalid(format_args!(
                    "`response` must be `none`, `ack` or `result`, not {other:?}"
                )));
            }
        }
        let seconds = |text: String| {
            let seconds = text.parse().ok().filter(|seconds| (0.001..=MAX_TIMEOUT_SECONDS).contains(seconds));
            seconds.map(Duration::from_secs_f64).ok_or_else(|| {
                Problem::invalid(format_args!(
                    "`timeout` must be from 0.001 to {MAX_TIMEOUT_SECONDS} seconds, not {text:?}"
                ))
            })
        };
        let address = |to: String| match to.split_once("://") {
            _ if to.starts_with('/') => normalize_destination(&to)
                .map(Address::Topic)
                .map_err(|cause| Problem::invalid(format_args!("in `reply_to`: {cause}"))),
            Some((scheme, _)) if ["http", "https"].contains(&&*scheme.to_ascii_lowercase()) => {
                Ok(Address::Url(to))
            }
            _ => Err(Problem::invalid(
                "`reply_to` must be a topic, which starts with /, or an HTTP or HTTPS URL",
            )),
        };
        Ok(requests::Response::Result(Box::new(Asking {
            timeout: timeout.map_or(Ok(settings.request_timeout), seconds)?,
            address: reply_to.map(address).transpose()?,
            may_leave: false,
        })))
    }
}

/// How a publish has succeeded.
pub(super) enum Answered {
    Nothing,
    Stored(Published),
    /// The reply will go to its address.
    Accepted(Published),
    Replied {
        uid: Uid,
        reply: Arc<Reply>,
        is_replayed: bool,
    },
}

/// Publishes a request and, unless it has a reply address, waits for the reply.
pub(super) async fn ask(app: Arc<App>, publication: Publication, body: Body) -> Result<Answered, Problem> {
    let (asker, writing) = (Asker::of(&publication), app.clone());
    let written = tokio::spawn(async move {
        let queue = move |broker: &Arc<Broker>| Ok(Offered::to(broker, publication, body));
        writing.run(Lane::Publish, queue).await?.asked(&writing).await
    });
    asker.hear(&app, written.await.map_err(Problem::internal)??).await
}

/// A request that has been offered to this broker's own handlers.
pub(super) struct Offered<B> {
    #[cfg_attr(not(feature = "mesh"), allow(dead_code))]
    publication: Publication,
    body: B,
    outcome: Result<Pending, BrokerError>,
}

impl<B: AsRef<[u8]> + Send + 'static> Offered<B> {
    pub(super) fn to(broker: &Broker, publication: Publication, body: B) -> Self {
        Self { outcome: broker.publish(&publication, body.as_ref()), publication, body }
    }

    /// Waits until it is in the log, for one of them or for another broker's. It must not be dropped half way.
    #[cfg_attr(not(feature = "mesh"), allow(unused_variables))]
    pub(super) async fn asked(self, app: &App) -> Result<Asked, Problem> {
        let body = self.body;
        match self.outcome {
            #[cfg(feature = "mesh")]
            Err(BrokerError::Unanswered(fault)) if fault.for_mesh.is_some() => {
                Box::pin(ask_abroad(app, (self.publication, body), fault)).await
            }
            outcome => Ok(outcome?.asked().await?),
        }
    }
}

/// It is published only once a broker is found, so that with none there is no trace of it, as on a lone broker.
#[cfg(feature = "mesh")]
async fn ask_abroad<B: AsRef<[u8]> + Send + 'static>(
    app: &App,
    (mut publication, body): (Publication, B),
    fault: requests::Fault,
) -> Result<Asked, Problem> {
    let (Some(node), Some(request), requests::Response::Result(asking)) =
        (&app.mesh, &fault.for_mesh, &mut publication.response)
    else {
        return Err(app.broker.refuse_request(fault).into());
    };
    let handlers = node.handlers_for(request, asking.timeout).await.ok_or_else(|| {
        BrokerError::Unavailable("no handler is here, and the mesh could not be asked for one in time".into())
    })?;
    if handlers.is_empty() {
        return Err(app.broker.refuse_request(fault).into());
    }
    asking.may_leave = true;
    publication.is_counted = true.into();
    let queue = move |broker: &Arc<Broker>| Ok((broker.publish(&publication, body.as_ref())?, body));
    let (pending, _body) = app.run(Lane::Publish, queue).await?;
    let mut asked = pending.asked().await?;
    if let Some(departure) = asked.departure(&app.broker) {
        tokio::spawn(node.clone().forward(departure, handlers));
    }
    Ok(asked)
}

/// The caller of a request.
pub(super) struct Asker {
    user: String,
    has_address: bool,
}

impl Asker {
    pub(super) fn of(publication: &Publication) -> Self {
        Self {
            user: publication.publisher.clone().unwrap_or_default(),
            has_address: publication.response.asking().is_some_and(|asking| asking.address.is_some()),
        }
    }

    /// Waits for the reply, unless that goes to an address.
    pub(super) async fn hear(
        self,
        app: &App,
        Asked { published, ticket }: Asked,
    ) -> Result<Answered, Problem> {
        let uid = match &published.events[..] {
            _ if self.has_address => return Ok(Answered::Accepted(published)),
            [request] => request.uid,
            _ => {
                let detail = "the Idempotency-Key was used for a publish that was no request";
                return Err(Problem::new(StatusCode::CONFLICT, detail));
            }
        };
        let is_replayed = ticket.is_none();
        let ticket = match ticket {
            Some(ticket) => ticket,
            None => app.run(Lane::Read, move |broker| Ok(broker.rejoin(&self.user, uid)?)).await?,
        };
        let reply = tokio::select! {
            biased;
            () = app.stopping.cancelled() => {
                let detail = "the broker is shutting down; the request may have reached its handler";
                return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail));
            }
            reply = ticket.reply() => reply?,
        };
        Ok(Answered::Replied { uid, reply, is_replayed })
    }
}

/// As much of a listener's `error` as is passed on.
pub(super) fn shortened(error: &str) -> String {
    error.chars().take(MAX_ERROR_CHARS).collect()
}

impl IntoResponse for Answered {
    fn into_response(self) -> Response {
        let mark = |is_replayed: bool| is_replayed.then_some([("idempotent-replayed", "true")]);
        match self {
            Self::Nothing => StatusCode::ACCEPTED.into_response(),
            Self::Stored(published) => (mark(published.is_replayed), Json(published)).into_response(),
            Self::Accepted(published) => {
                (StatusCode::ACCEPTED, mark(published.is_replayed), Json(published)).into_response()
            }
            Self::Replied { uid, reply, is_replayed } => {
                let (headers, request) =
                    (response_headers(&reply), [("triplewire-request", uid.to_string())]);
                (headers, INERT, request, mark(is_replayed), Arc::unwrap_or_clone(reply).body).into_response()
            }
        }
    }
}

/// Under their prefix, a handler's headers can set no cookie and no policy. One that HTTP cannot name is left out.
fn response_headers(reply: &Reply) -> HeaderMap {
    let content_type = reply.content_type.as_deref().and_then(|given| HeaderValue::from_str(given).ok());
    let content_type = content_type.unwrap_or(HeaderValue::from_static("application/octet-stream"));
    let mut headers = HeaderMap::from_iter([(header::CONTENT_TYPE, content_type)]);
    for (name, value) in &reply.headers {
        let value = HeaderValue::from_bytes(value.as_bytes())
            .or_else(|_| HeaderValue::try_from(utf8_percent_encode(value, CONTROLS).to_string()));
        let (Ok(prefixed), Ok(value)) = (HeaderName::try_from(format!("event-header-{name}")), value) else {
            continue;
        };
        if name == CORRELATION_ID {
            let _ = headers.try_insert(CORRELATION_ID, value.clone());
        }
        let _ = headers.try_append(prefixed, value);
    }
    headers
}

/// Answer a request
///
/// For the listener that got it on a stream or by a pull. The body, its media type and each `Event-Header-<name>` are the reply.
#[utoipa::path(
    post,
    path = "/v1/events/{uid}/reply",
    tag = "events",
    params(
        ("uid" = String, Path, description = "The request's"),
        ("error" = Option<String>, Query, description = "Why there is no reply. The request fails with these words"),
    ),
    request_body(description = "The reply", content_type = "*/*"),
    responses(
        (status = 204, description = "The caller has it, or it is on its way to the reply address"),
        (status = 409, response = super::openapi::Refusal),
    )
)]
pub(super) async fn reply(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    uid: Result<Path<String>, PathRejection>,
    mut parameters: Parameters,
    given: HeaderMap,
    body: Body,
) -> Result<StatusCode, Problem> {
    let (Path(uid), error) = (uid?, parameters.text("error")?);
    parameters.finish()?;
    let content_type = headers::single(&given, "Content-Type")?;
    let own = |(name, value): (&HeaderName, &HeaderValue)| {
        let name = name.as_str().strip_prefix("event-header-").filter(|name| !name.is_empty())?;
        Some((name.to_owned(), headers::text(value).into_owned()))
    };
    let headers = given.iter().filter_map(own).collect();
    app.run(Lane::Publish, move |broker| {
        let answer = match error {
            Some(cause) => Err(shortened(&cause)),
            None => Ok(Reply { content_type, headers, body: body.bytes().to_vec() }),
        };
        broker.answer(&user, &uid, answer)?;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
