//! Why a call failed, or a stream ended.

use std::error::Error as StdError;
use std::fmt::Display;
use std::time::Duration;

use serde::Deserialize;

/// What went wrong. It displays as a sentence that names the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    kind: ErrorKind,
    detail: String,
    status: Option<u16>,
    retry_after: Option<Duration>,
    /// Whether no connection could be made at all.
    pub(crate) is_unreached: bool,
}

/// The sort of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call cannot be made as it is, so nothing was sent.
    Invalid,
    /// The broker gave no answer, or said to try later. A publish may have been stored all the same.
    Away,
    /// One side did not accept the other's certificate, or they share no protocol.
    Tls,
    /// A quota refuses it for now.
    TooFast,
    /// The broker refused it, and [`Error::status`] says how.
    Refused,
    /// No handler matched the request, which was not published.
    NoHandler,
    /// The request's handler failed.
    HandlerFailed,
    /// The request got no reply in time.
    Timeout,
    /// What came is not what a broker sends.
    Protocol,
}

/// An RFC 9457 problem.
#[derive(Deserialize)]
pub(super) struct Problem {
    #[serde(default)]
    pub(super) r#type: String,
    pub(super) status: u16,
    pub(super) detail: String,
    /// In seconds.
    pub(super) retry_after: Option<u64>,
}

impl Error {
    /// Its sort.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The HTTP status, if the broker answered.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// How long the broker asked to be left alone.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    fn new(kind: ErrorKind, detail: impl Display) -> Self {
        Self { kind, detail: detail.to_string(), status: None, retry_after: None, is_unreached: false }
    }

    pub(super) fn invalid(detail: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, detail)
    }

    pub(super) fn away(detail: impl Display) -> Self {
        Self::new(ErrorKind::Away, detail)
    }

    pub(super) fn protocol(cause: impl Display) -> Self {
        Self::new(ErrorKind::Protocol, format_args!("the answer is not a broker's: {cause}"))
    }

    pub(super) fn stopped() -> Self {
        Self::away("the runtime on which the client was built has shut down")
    }

    /// Whether waiting may mend it.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.kind, ErrorKind::Away | ErrorKind::TooFast)
    }

    pub(super) fn of_problem(problem: Problem) -> Self {
        let kind = match (problem.r#type.strip_prefix("urn:triplewire:problem:"), problem.status) {
            (Some("no-handler"), _) => ErrorKind::NoHandler,
            (Some("handler-failed"), _) => ErrorKind::HandlerFailed,
            (Some("timeout"), _) => ErrorKind::Timeout,
            (_, 429) => ErrorKind::TooFast,
            (_, 408 | 502..=504) => ErrorKind::Away,
            _ => ErrorKind::Refused,
        };
        let retry_after = problem.retry_after.map(Duration::from_secs);
        Self { status: Some(problem.status), retry_after, ..Self::new(kind, problem.detail) }
    }

    /// Not `From`, which would make reqwest a part of the interface.
    pub(crate) fn of_http(error: reqwest::Error) -> Self {
        let cause = root_cause(&error);
        let place =
            error.url().map_or_else(String::new, |url| format!(" at {}", url.origin().ascii_serialization()));
        if error.is_builder() {
            Self::invalid(format_args!("cannot make the request: {cause}"))
        } else if cause.contains("CaUsedAsEndEntity") {
            // What `openssl req -x509` makes by default, and curl accepts.
            let detail = format!(
                "the certificate of the broker{place} is marked as an authority's; \
                 make it with `-addext basicConstraints=CA:FALSE`"
            );
            Self::new(ErrorKind::Tls, detail)
        } else if is_from_tls(&error) {
            Self::new(ErrorKind::Tls, format_args!("TLS with the broker{place} failed: {cause}"))
        } else if error.is_connect() {
            Self { is_unreached: true, ..Self::away(format_args!("cannot reach the broker{place}: {cause}")) }
        } else {
            Self::away(format_args!("lost the broker{place}: {cause}"))
        }
    }
}

pub(super) fn root_cause(error: &reqwest::Error) -> String {
    let cause = std::iter::successors(Some(error as &dyn StdError), |&error| error.source()).last();
    cause.map_or_else(String::new, ToString::to_string)
}

/// `io::Error` hides what it wraps from `source`.
fn is_from_tls(error: &(dyn StdError + 'static)) -> bool {
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
    error.is::<rustls::Error>() || wrapped.map(|inner| inner as _).or(error.source()).is_some_and(is_from_tls)
}
