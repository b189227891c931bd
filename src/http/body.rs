//! Reading a request's body within the limits.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use futures_util::StreamExt;
use tokio::sync::OwnedSemaphorePermit;

use super::{App, Problem, headers};

/// How long a client may pause in the middle of a body.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Body {
    bytes: Vec<u8>,
    memory: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Body {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What was unwrapped from it, which counts against the memory limit in its place.
    pub(super) fn replaced(self, bytes: Vec<u8>) -> Self {
        Self { bytes, ..self }
    }

    /// UTF-8, or what a byte-order mark says.
    pub(super) fn text(&self) -> Result<Cow<'_, str>, Problem> {
        match encoding_rs::UTF_8.decode(&self.bytes) {
            (text, _, false) => Ok(text),
            (_, encoding, true) => {
                Err(Problem::invalid(format_args!("the body is not valid {}", encoding.name())))
            }
        }
    }
}

impl FromRequest<Arc<App>> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        if let Some(coding) = headers::single(request.headers(), header::CONTENT_ENCODING.as_str())?
            && !coding.eq_ignore_ascii_case("identity")
        {
            let detail =
                format!("the Content-Encoding {coding:?} cannot be read; send the body uncompressed");
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
        }
        let limit = app.broker.settings.request_bytes;
        let too_large = || {
            let detail = format!(
                "the request's body is larger than the request size limit of {limit} bytes (`limits.request_bytes`)"
            );
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
        };
        if request.body().size_hint().lower() > limit as u64 {
            return Err(too_large());
        }

        let mut body = Self { bytes: Vec::new(), memory: None };
        let mut chunks = request.into_body().into_data_stream();
        let stalled = |_| {
            Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                format_args!("no more of the body came for {} s", PATIENCE.as_secs()),
            )
        };
        while let Some(chunk) = tokio::time::timeout(PATIENCE, chunks.next()).await.map_err(stalled)? {
            let chunk =
                chunk.map_err(|error| Problem::invalid(format_args!("the body is incomplete: {error}")))?;
            if body.bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            // To wait here could deadlock bodies that each hold a part of the memory.
            let permit = app.memory.clone().try_acquire_many_owned(chunk.len() as u32).map_err(|_| {
                Problem::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "too many large requests are under way; try again",
                )
            })?;
            match &mut body.memory {
                Some(memory) => memory.merge(permit),
                None => body.memory = Some(permit),
            }
            body.bytes.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}
