//! Setting a client up.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Identity, Url};

use super::connection::Connection;
use super::error::root_cause;
use super::queue::Queue;
use super::transport::Transport;
use super::{Client, Error, Parts};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(10);
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(3600);
/// Half of it holds the cursors and the gap with which a stream opens. Else it could be full before its first event.
const FEWEST_STREAM_BYTES: usize = 4 << 10;

/// The settings of a [`Client`], from [`Client::builder`].
#[must_use]
pub struct ClientBuilder {
    url: String,
    authorization: Option<String>,
    owner: Option<String>,
    authorities: Vec<Certificate>,
    identity: Option<Identity>,
    patience: Duration,
    heartbeat: Duration,
    queue_bytes: usize,
    stream_bytes: usize,
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").finish_non_exhaustive()
    }
}

impl ClientBuilder {
    pub(super) fn new(url: String) -> Self {
        Self {
            url,
            authorization: None,
            owner: None,
            authorities: Vec::new(),
            identity: None,
            patience: Duration::from_secs(3600),
            heartbeat: Duration::from_secs(15),
            queue_bytes: 16 << 20,
            stream_bytes: 4 << 20,
        }
    }

    /// Signs in with a token, in place of any password.
    pub fn token(self, token: &str) -> Self {
        Self { authorization: Some(format!("Bearer {}", token.trim())), ..self }
    }

    /// Signs in with a password, in place of any token.
    pub fn password(self, user: &str, password: &str) -> Self {
        let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
        Self { authorization: Some(format!("Basic {pair}")), ..self }
    }

    /// As an administrator, acts as another user.
    pub fn act_as(self, user: &str) -> Self {
        Self { owner: Some(user.to_owned()), ..self }
    }

    /// Trusts these authorities for the broker's certificate, and not the system's.
    pub fn authorities(self, pem: &[u8]) -> Result<Self, Error> {
        let found = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
        let authorities =
            found.ok_or_else(|| Error::invalid("the authorities are no certificates in PEM"))?;
        Ok(Self { authorities, ..self })
    }

    /// Shows a client certificate. `pem` holds its chain and its unencrypted key.
    pub fn certificate(self, pem: &[u8]) -> Result<Self, Error> {
        let identity = Identity::from_pem(pem)
            .map_err(|_| Error::invalid("a client certificate needs its unencrypted key, and both in PEM"))?;
        Ok(Self { identity: Some(identity), ..self })
    }

    /// For how long a call is tried again while the broker is away: an hour by default. With zero, it has one try.
    ///
    /// Keep it under the broker's `idempotency_window`. A stream that has opened comes back however long it takes.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// After how much silence the broker is asked for a sign of life, and how long it has to give one.
    /// It is 15 s by default, and from 10 ms to an hour.
    pub fn heartbeat(self, interval: Duration) -> Self {
        Self { heartbeat: interval.clamp(SHORTEST_HEARTBEAT, LONGEST_HEARTBEAT), ..self }
    }

    /// How much the queue of publishes holds: 16 MiB by default. A larger message waits until it is alone.
    pub fn queue_bytes(self, bytes: usize) -> Self {
        Self { queue_bytes: bytes, ..self }
    }

    /// How much a stream holds unread before it takes no more from the broker: 4 MiB by default, and at least 4 KiB.
    pub fn stream_bytes(self, bytes: usize) -> Self {
        Self { stream_bytes: bytes.max(FEWEST_STREAM_BYTES), ..self }
    }

    /// Makes the client, whose tasks run on the current Tokio runtime. It connects when it is first used.
    pub fn build(self) -> Result<Client, Error> {
        let runtime = tokio::runtime::Handle::try_current()
            .map_err(|_| Error::invalid("a client must be built within a Tokio runtime"))?;
        let (transport, patience) = (self.transport()?, self.patience);
        let queue = Queue::start(&runtime, transport.clone(), patience, self.queue_bytes);
        let connection = Connection::start(&runtime, transport.clone(), self.stream_bytes);
        Ok(Client(Arc::new(Parts { transport, queue, connection, patience })))
    }

    /// Whether a token or a password would cross the network unencrypted.
    pub(crate) fn exposes_credentials(&self) -> bool {
        self.authorization.is_some()
            && self.base().is_ok_and(|base| base.scheme() == "http" && !is_local(&base))
    }

    pub(crate) fn base(&self) -> Result<Url, Error> {
        let url = &self.url;
        let whole = if url.contains("://") { url.clone() } else { format!("http://{url}") };
        let base = Url::parse(&whole).ok().filter(|base| matches!(base.scheme(), "http" | "https"));
        base.ok_or_else(|| Error::invalid("the broker's URL must be like http://127.0.0.1:7420"))
    }

    pub(crate) fn transport(&self) -> Result<Transport, Error> {
        let base = self.base()?;
        if base.password().is_some() {
            return Err(Error::invalid("the broker's URL has a password; give that to `password`"));
        }
        // A redirect would turn a POST into a GET that seems to succeed.
        let mut builder = reqwest::Client::builder()
            .default_headers(self.headers()?)
            .http1_only()
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(self.heartbeat.max(Duration::from_secs(1)))
            .redirect(reqwest::redirect::Policy::none())
            .tls_built_in_root_certs(self.authorities.is_empty());
        builder =
            self.authorities.iter().cloned().fold(builder, reqwest::ClientBuilder::add_root_certificate);
        if let Some(identity) = &self.identity {
            builder = builder.identity(identity.clone());
        }
        let http = if is_local(&base) { builder.no_proxy() } else { builder }.build();
        let http =
            http.map_err(|error| Error::invalid(format!("cannot set up TLS: {}", root_cause(&error))))?;
        Ok(Transport { http, base, heartbeat: self.heartbeat })
    }

    fn headers(&self) -> Result<HeaderMap, Error> {
        let value = |text: &String, what: &str| {
            HeaderValue::try_from(text).map_err(|_| Error::invalid(format!("{what} has a control character")))
        };
        let mut headers = HeaderMap::new();
        if let Some(text) = &self.authorization {
            let mut secret = value(text, "the token")?;
            secret.set_sensitive(true);
            headers.insert(AUTHORIZATION, secret);
        }
        if let Some(owner) = &self.owner {
            headers.insert("act-as", value(owner, "the user to act as")?);
        }
        Ok(headers)
    }
}

fn is_local(base: &Url) -> bool {
    let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
