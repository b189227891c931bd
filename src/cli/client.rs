//! Calling a broker over HTTP, for the commands that are its clients.

use std::fmt;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;

use super::credentials::CredentialArgs;
use super::failure::{Failure, diagnostic};
use crate::client::{self, ClientBuilder, ErrorKind, Transport};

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
        Ok(Client(self.builder()?.transport().map_err(Failure::usage)?))
    }

    /// The library's client. Each of its calls has one try, so a broker that is not there is told at once.
    pub(super) fn impatient_client(&self) -> Result<client::Client, Failure> {
        self.builder()?.patience(Duration::ZERO).build().map_err(Failure::usage)
    }

    fn builder(&self) -> Result<ClientBuilder, Failure> {
        let builder = self.credentials.apply(client::Client::builder(&self.url))?;
        if builder.base().map_err(Failure::usage)?.password().is_some() {
            return Err(Failure::usage("a password in the URL shows in the list of processes; use --user"));
        }
        if builder.exposes_credentials() {
            diagnostic("warning", "the credentials cross the network unencrypted; use https://");
        }
        Ok(builder)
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

impl From<client::Error> for CallError {
    fn from(error: client::Error) -> Self {
        match (error.kind(), error.status()) {
            (ErrorKind::Invalid, _) => Self::Refused(400, error.to_string()),
            (ErrorKind::Protocol, _) => Self::Refused(200, error.to_string()),
            (ErrorKind::Tls, _) => Self::Away(format!("{error}; see --ca and --cert")),
            (ErrorKind::TooFast, _) => {
                Self::TooFast(error.retry_after().unwrap_or(Duration::from_secs(1)), error.to_string())
            }
            // These concern one request, though their statuses are those of a broker that is away.
            (ErrorKind::NoHandler | ErrorKind::HandlerFailed | ErrorKind::Timeout, Some(status)) => {
                Self::Refused(status, error.to_string())
            }
            _ if error.is_unreached => Self::Away(format!("{error}; `triplewire serve` starts one")),
            (_, None | Some(502..=504)) => Self::Away(error.to_string()),
            (_, Some(401)) => Self::Refused(401, format!("{error}; see --user, --token-file and --cert")),
            (_, Some(status)) => Self::Refused(status, error.to_string()),
        }
    }
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        client::Error::of_http(error).into()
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

/// For the routes that the library's client does not cover.
pub(super) struct Client(Transport);

impl Client {
    /// One with no credentials. [`BrokerArgs::client`] gives one with the user's.
    pub(super) fn new(url: &str) -> Result<Self, Failure> {
        client::Client::builder(url).transport().map(Self).map_err(Failure::usage)
    }

    pub(super) fn topic(&self, method: Method, topic: &str) -> Result<RequestBuilder, CallError> {
        Ok(self.0.topic(method, topic)?)
    }

    /// A request to `/v1/` and these segments, each of which is escaped.
    pub(super) fn request<'a>(
        &self,
        method: Method,
        path: impl IntoIterator<Item = &'a str>,
    ) -> Result<RequestBuilder, CallError> {
        Ok(self.0.request(method, path)?)
    }
}

/// Sends a request, and gives the response if that is a success.
pub(super) async fn send(request: RequestBuilder) -> Result<Response, CallError> {
    Ok(client::send(request).await?)
}

/// Sends a request, and reads the JSON of a success.
pub(super) async fn call<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, CallError> {
    Ok(client::json(&send(request).await?.bytes().await?)?)
}
