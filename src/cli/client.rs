//! Calling a broker over HTTP, for the commands that are its clients.

use std::error::Error;
use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::credentials::CredentialArgs;
use super::failure::{Failure, diagnostic};
use crate::graph::topic::segments;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct BrokerArgs {
    /// Where the broker is
    #[arg(long, env = "TRIPLEWIRE_URL", default_value = "http://127.0.0.1:7420", hide_env_values = true)]
    pub(super) url: String,
    #[command(flatten)]
    credentials: CredentialArgs,
}

impl BrokerArgs {
    pub(super) fn client(&self) -> Result<Client, Failure> {
        Client::connect(&self.url, self.credentials.headers()?, &self.credentials)
    }
}

pub(super) enum CallError {
    /// No answer came, or one that says to try later.
    Away(String),
    /// The status, and the problem's detail.
    Refused(u16, String),
    /// A quota refuses it until this time has passed.
    TooFast(Duration, String),
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Away(message) | Self::Refused(_, message) | Self::TooFast(_, message)) = self;
        f.write_str(message)
    }
}

fn root_cause(error: &reqwest::Error) -> String {
    let cause = std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last();
    cause.map_or_else(String::new, ToString::to_string)
}

/// `io::Error` hides what it wraps from `source`.
fn is_from_tls(error: &(dyn Error + 'static)) -> bool {
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
    error.is::<rustls::Error>() || wrapped.map(|inner| inner as _).or(error.source()).is_some_and(is_from_tls)
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        let cause = root_cause(&error);
        let place =
            error.url().map_or_else(String::new, |url| format!(" at {}", url.origin().ascii_serialization()));
        if error.is_builder() {
            Self::Refused(400, format!("cannot make the request: {cause}"))
        } else if cause.contains("CaUsedAsEndEntity") {
            // What `openssl req -x509` makes by default, and curl accepts.
            Self::Away(format!(
                "the certificate of the broker{place} is marked as an authority's; \
                 make it with `-addext basicConstraints=CA:FALSE`"
            ))
        } else if is_from_tls(&error) {
            Self::Away(format!("TLS with the broker{place} failed: {cause}; see --ca and --cert"))
        } else if error.is_connect() {
            Self::Away(format!("cannot reach the broker{place}: {cause}; `triplewire serve` starts one"))
        } else {
            Self::Away(format!("lost the broker{place}: {cause}"))
        }
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(400 | 404, _) => Self::usage(error),
            _ => Self::runtime(error),
        }
    }
}

pub(super) struct Client {
    http: reqwest::Client,
    base: Url,
}

impl Client {
    /// One with no credentials. [`BrokerArgs::client`] gives one with the user's.
    pub(super) fn new(url: &str) -> Result<Self, Failure> {
        Self::connect(url, HeaderMap::new(), &CredentialArgs::default())
    }

    fn connect(url: &str, headers: HeaderMap, credentials: &CredentialArgs) -> Result<Self, Failure> {
        let whole = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let base = Url::parse(&whole).ok().filter(|base| matches!(base.scheme(), "http" | "https"));
        let base =
            base.ok_or_else(|| Failure::usage("the broker's URL must be like http://127.0.0.1:7420"))?;
        let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        if base.password().is_some() {
            return Err(Failure::usage("a password in the URL shows in the list of processes; use --user"));
        }
        if headers.contains_key(AUTHORIZATION) && base.scheme() == "http" && !is_local {
            diagnostic("warning", "the credentials cross the network unencrypted; use https://");
        }
        // A redirect would turn a POST into a GET that seems to succeed.
        let builder = credentials
            .with_certificates(reqwest::Client::builder())?
            .default_headers(headers)
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        let http = if is_local { builder.no_proxy() } else { builder }.build();
        let http =
            http.map_err(|error| Failure::usage(format!("cannot set up TLS: {}", root_cause(&error))))?;
        Ok(Self { http, base })
    }

    pub(super) fn topic(&self, method: Method, topic: &str) -> Result<RequestBuilder, CallError> {
        self.request(method, std::iter::once("topics").chain(segments(topic)))
    }

    /// A request to `/v1/` and these segments, each of which is escaped.
    pub(super) fn request<'a>(
        &self,
        method: Method,
        path: impl IntoIterator<Item = &'a str>,
    ) -> Result<RequestBuilder, CallError> {
        let path: Vec<_> = path.into_iter().collect();
        if let Some(name) =
            path.iter().find(|name| matches!(**name, "" | "." | "..") || name.contains(char::is_control))
        {
            return Err(CallError::Refused(400, format!("{name:?} cannot be part of a URL")));
        }
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().push("v1").extend(path);
        Ok(self.http.request(method, url))
    }
}

/// Sends a request, and gives the response if that is a success.
pub(super) async fn send(request: RequestBuilder) -> Result<Response, CallError> {
    #[derive(Deserialize)]
    struct Problem {
        detail: String,
    }
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let wait = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
    let problem = response.json::<Problem>().await;
    let detail = problem.map_or_else(|_| format!("the server answered {status}"), |problem| problem.detail);
    Err(match status.as_u16() {
        401 => CallError::Refused(401, format!("{detail}; see --user, --token-file and --cert")),
        429 => CallError::TooFast(Duration::from_secs(wait.unwrap_or(1)), detail),
        502..=504 => CallError::Away(detail),
        status => CallError::Refused(status, detail),
    })
}

/// Sends a request, and reads the JSON of a success.
pub(super) async fn call<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, CallError> {
    let body = send(request).await?.bytes().await?;
    serde_json::from_slice(&body)
        .map_err(|error| CallError::Refused(200, format!("the answer is not a broker's: {error}")))
}
