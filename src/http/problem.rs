//! Errors, as RFC 9457 problem details.

use std::fmt::Display;
use std::num::NonZeroU64;

use axum::extract::rejection::PathRejection;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::broker::{BrokerError, Denial};
use crate::lift::LiftErrorKind;
use crate::store::Uid;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<usize>,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after: Option<NonZeroU64>,
    /// The uid of the error report that holds the document.
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<Box<Uid>>,
    #[serde(flatten)]
    denial: Option<Box<Denial>>,
}

/// On a response: the detail of a 403 that signing in might mend.
#[derive(Clone)]
pub(super) struct Lacking(pub(super) String);

impl Problem {
    pub(super) fn detail(&self) -> &str {
        &self.detail
    }

    /// Its `type`.
    pub(super) fn kind(&self) -> &'static str {
        self.r#type
    }

    pub(super) fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// Whether signing in might help. A filter's denial is about the event.
    pub(super) fn is_unpermitted(&self) -> bool {
        self.status() == StatusCode::FORBIDDEN && self.denial.is_none()
    }

    pub(super) fn retry_after(&self) -> Option<u64> {
        self.retry_after
            .map(NonZeroU64::get)
            .or((self.status() == StatusCode::SERVICE_UNAVAILABLE).then_some(1))
    }

    pub(super) fn new(status: StatusCode, detail: impl Display) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.to_string(),
            line: None,
            column: None,
            retry_after: None,
            report: None,
            denial: None,
        }
    }

    pub(super) fn invalid(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(super) fn internal(detail: impl Display) -> Self {
        tracing::error!("{detail}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    }

    /// Says which line of the request's body is at fault.
    pub(super) fn on_line(self, line: usize) -> Self {
        Self { detail: format!("line {line}: {}", self.detail), line: Some(line), ..self }
    }
}

impl From<BrokerError> for Problem {
    fn from(error: BrokerError) -> Self {
        if let BrokerError::SetAside { error, report } = error {
            return Self { report: Some(Box::new(report)), ..Self::from(*error) };
        }
        let status = match &error {
            BrokerError::Invalid(_) | BrokerError::SetAside { .. } => StatusCode::BAD_REQUEST,
            BrokerError::Unprocessable(_) => StatusCode::UNPROCESSABLE_ENTITY,
            BrokerError::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            BrokerError::TooFast { wait, .. } => {
                let retry_after = NonZeroU64::new((wait.as_secs_f64().ceil() as u64).max(1));
                return Self { retry_after, ..Self::new(StatusCode::TOO_MANY_REQUESTS, error) };
            }
            BrokerError::Forbidden(_) => StatusCode::FORBIDDEN,
            BrokerError::Denied { denial, .. } => {
                return Self { denial: Some(denial.clone()), ..Self::new(StatusCode::FORBIDDEN, &error) };
            }
            BrokerError::Unanswered(fault) => {
                let (r#type, (status, title)) = (fault.kind.uri(), fault.kind.status());
                return Self { r#type, title, status, ..Self::invalid(fault) };
            }
            BrokerError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            BrokerError::NotFound(_) => StatusCode::NOT_FOUND,
            BrokerError::Conflict(_) => StatusCode::CONFLICT,
            BrokerError::Unavailable(_) | BrokerError::Overtaken | BrokerError::NoModule { .. } => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            BrokerError::NoRoom(_) => StatusCode::INSUFFICIENT_STORAGE,
            BrokerError::Store(_) => return Self::internal(error),
            BrokerError::Lift { error: cause, .. } => {
                let status = match cause.kind() {
                    LiftErrorKind::Syntax => StatusCode::BAD_REQUEST,
                    LiftErrorKind::Unsupported => StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    LiftErrorKind::Mapping | LiftErrorKind::Limit => StatusCode::UNPROCESSABLE_ENTITY,
                    LiftErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                    LiftErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
                    LiftErrorKind::Damaged => return Self::internal(error),
                };
                let (line, column) = cause.position().map(|at| (at.line, at.column)).unzip();
                return Self { line, column: column.flatten(), ..Self::new(status, error) };
            }
        };
        Self::new(status, error)
    }
}

impl From<PathRejection> for Problem {
    fn from(_: PathRejection) -> Self {
        Self::invalid("the path is not percent-encoded UTF-8")
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, retry_after) = (self.status(), self.retry_after());
        let mut response = (status, axum::Json(&self)).into_response();
        if self.is_unpermitted() {
            response.extensions_mut().insert(Lacking(self.detail));
        }
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if let Some(seconds) = retry_after {
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        if status == StatusCode::UNAUTHORIZED {
            for challenge in [r#"Bearer realm="triplewire""#, r#"Basic realm="triplewire", charset="UTF-8""#]
            {
                headers.append(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
            }
        }
        response
    }
}
