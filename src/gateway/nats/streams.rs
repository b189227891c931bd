//! Asking JetStream.

use async_nats::RequestErrorKind;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::link::Link;

/// Ends a cause for which core NATS would be a way out.
pub(super) const OR_CORE: &str = "for core NATS, which can lose messages, set `jetstream` to false";

/// JetStream is off for the server, or for the account.
const NOT_ENABLED: [u64; 2] = [10076, 10039];

#[derive(Deserialize)]
pub(super) struct ApiError {
    #[serde(default)]
    pub(super) err_code: u64,
    #[serde(default)]
    description: String,
}

impl From<ApiError> for String {
    fn from(error: ApiError) -> Self {
        format!("JetStream: {}", error.description)
    }
}

#[derive(Deserialize)]
pub(super) struct Stream {
    pub(super) name: String,
    #[serde(default)]
    pub(super) subjects: Vec<String>,
}

#[derive(Deserialize)]
struct Listing {
    streams: Option<Vec<Listed>>,
    /// Those whose servers did not answer.
    #[serde(default)]
    missing: Vec<String>,
    total: usize,
}

#[derive(Deserialize)]
struct Listed {
    config: Stream,
}

/// The outer error is the connection's.
pub(super) async fn call<T: DeserializeOwned>(
    link: &Link,
    action: &str,
    body: Option<Value>,
) -> Result<Result<T, ApiError>, String> {
    let body = body.map(|body| body.to_string()).unwrap_or_default();
    let answer =
        match link.unless_failed(link.client.request(format!("$JS.API.{action}"), body.into())).await? {
            Ok(answer) => answer,
            Err(error) if error.kind() == RequestErrorKind::NoResponders => {
                // A server that has JetStream answers for it, unless it is starting or stopping.
                let err_code = if link.client.server_info().jetstream { 0 } else { NOT_ENABLED[0] };
                return Ok(Err(ApiError { err_code, description: "it is off, or away".into() }));
            }
            Err(error) => return Err(error.to_string()),
        };
    let read = || {
        let mut answer: Value = serde_json::from_slice(&answer.payload)?;
        match answer.get_mut("error") {
            Some(error) => serde_json::from_value(error.take()).map(Err),
            None => serde_json::from_value(answer).map(Ok),
        }
    };
    read().map_err(|error: serde_json::Error| format!("JetStream's answer cannot be read: {error}"))
}

/// Those that take any subject of the filter. It fails if that cannot be told.
pub(super) async fn overlapping(link: &Link, filter: &str) -> Result<Vec<Stream>, String> {
    let server = link.client.server_info();
    // Any subscriber to `>` there would make the question wait for an answer.
    if !server.jetstream && server.cluster.is_none() {
        return Ok(Vec::new());
    }
    let unknown =
        |cause: String| format!("cannot tell whether a stream takes the subject: {cause}; {OR_CORE}");
    let mut all = Vec::new();
    loop {
        let question = json!({"subject": filter, "offset": all.len()});
        let listing: Listing = match call(link, "STREAM.LIST", Some(question)).await.map_err(unknown)? {
            Err(error) if NOT_ENABLED.contains(&error.err_code) => return Ok(Vec::new()),
            listing => listing.map_err(|error| unknown(error.into()))?,
        };
        if let Some(name) = listing.missing.first() {
            return Err(format!("the stream {name} is away"));
        }
        let before = all.len();
        all.extend(listing.streams.into_iter().flatten().map(|listed| listed.config));
        if all.len() >= listing.total || all.len() == before {
            return Ok(all);
        }
    }
}
