//! `triplewire sub`: printing notifications as they come, one JSON line each.

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::process::ExitCode;
use std::time::Duration;

use clap::ArgGroup;
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::client::{BrokerArgs, CallError, Client, call, send};
use super::failure::{Failure, diagnostic};
use super::runtime::block_on;
use crate::graph::topic::normalize_filter;

const PAGE: u64 = 100;
const WAIT_SECONDS: u64 = 30;
/// A broker that is there says something well within this time.
const SILENCE: Duration = Duration::from_secs(3 * WAIT_SECONDS);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(group = ArgGroup::new("wanted").required(true).multiple(true))]
pub(super) struct SubArgs {
    /// A topic, or a filter with `+` and `#`
    #[arg(group = "wanted", value_parser = normalize_filter)]
    topic: Option<String>,
    #[command(flatten)]
    tests: Tests,
    /// Read this durable subscription, creating or replacing it if a topic or query is given
    /// [default: a live stream, which ends with the command]
    #[arg(long, group = "wanted")]
    id: Option<String>,
    /// Leave what is printed unacknowledged
    #[arg(long, requires = "id")]
    no_ack: bool,
    /// End after this many notifications
    #[arg(long, value_name = "N")]
    count: Option<NonZeroU64>,
    #[command(flatten)]
    broker: BrokerArgs,
}

/// The keys of a subscription that test an event.
#[derive(clap::Args, serde::Serialize)]
#[group(skip)]
struct Tests {
    /// A SPARQL ASK, SELECT or CONSTRUCT that events must match
    #[arg(long, group = "wanted", value_name = "QUERY")]
    sparql: Option<String>,
    /// A JMS selector over headers and top-level fields
    #[arg(long, group = "wanted")]
    selector: Option<String>,
    /// An EventBridge event pattern
    #[arg(long, group = "wanted", value_name = "JSON")]
    pattern: Option<String>,
    /// An XPath 1.0 test of an XML body
    #[arg(long, group = "wanted")]
    xpath: Option<String>,
    /// The prefixes of --xpath, as in {"o": "urn:example:orders"}
    #[arg(long, requires = "xpath", value_name = "JSON")]
    namespaces: Option<String>,
    /// A regular expression to search in the body
    #[arg(long, group = "wanted")]
    regex: Option<String>,
}

/// Why reading stopped short.
enum Stop {
    Call(CallError),
    Output(io::Error),
}

impl<E: Into<CallError>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Call(error.into())
    }
}

struct Follower<'a> {
    client: Client,
    args: &'a SubArgs,
    /// How many notifications are still wanted.
    left: u64,
    /// Covers all that is printed.
    cursor: Option<String>,
    owes_acknowledgement: bool,
    /// Whether the broker has answered since the last failure.
    is_connected: bool,
}

pub(super) fn run(args: SubArgs) -> Result<ExitCode, Failure> {
    let (client, left) = (args.broker.client()?, args.count.map_or(u64::MAX, NonZeroU64::get));
    let mut follower = Follower {
        client,
        args: &args,
        left,
        cursor: None,
        owes_acknowledgement: false,
        is_connected: false,
    };
    block_on(async {
        if let Some(id) = &args.id {
            follower.subscribe(id).await?;
        }
        let mut has_begun = false;
        loop {
            let outcome = match &args.id {
                Some(id) => follower.poll(id).await,
                None => follower.stream().await,
            };
            has_begun |= follower.is_connected;
            match outcome {
                Ok(()) => return Ok(ExitCode::SUCCESS),
                Err(Stop::Call(error @ (CallError::Away(_) | CallError::TooFast(..)))) if has_begun => {
                    if std::mem::take(&mut follower.is_connected) {
                        diagnostic("warning", format_args!("{error}; trying again"));
                    }
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                Err(Stop::Call(error)) => return Err(error.into()),
                Err(Stop::Output(error)) => return Err(Failure::output(error)),
            }
        }
    })
}

impl Follower<'_> {
    async fn subscribe(&mut self, id: &str) -> Result<(), CallError> {
        let mut keys = json!(self.args.tests);
        keys["topic"] = json!(self.args.topic);
        // What is not JSON goes as it is, for the broker to refuse.
        if let Some(Ok(namespaces)) = self.args.tests.namespaces.as_deref().map(serde_json::from_str) {
            keys["namespaces"] = namespaces;
        }
        let request = match keys.as_object().is_some_and(|keys| keys.values().all(Value::is_null)) {
            true => self.client.request(Method::GET, ["subscriptions", id])?,
            false => self.client.request(Method::PUT, ["subscriptions", id])?.json(&keys),
        };
        let answer: Value = call(request).await?;
        for warning in answer["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            diagnostic("warning", warning);
        }
        diagnostic("note", format_args!("reading the subscription {id:?}"));
        self.is_connected = true;
        Ok(())
    }

    /// Acknowledges a page only once it is printed, so nothing is lost if the command is stopped.
    async fn poll(&mut self, id: &str) -> Result<(), Stop> {
        #[derive(Deserialize)]
        struct Page {
            events: Vec<Box<RawValue>>,
            cursor: String,
            gap: Option<Value>,
        }
        loop {
            if self.owes_acknowledgement {
                let request =
                    self.client.request(Method::POST, ["subscriptions", id, "ack"])?.timeout(SILENCE);
                send(request.json(&json!({"cursor": self.cursor}))).await?;
                self.owes_acknowledgement = false;
            }
            if self.left == 0 {
                return Ok(());
            }
            let request = self.client.request(Method::GET, ["subscriptions", id, "events"])?.timeout(SILENCE);
            let request = request.query(&[("limit", self.left.min(PAGE)), ("wait", WAIT_SECONDS)]);
            let page: Page = call(request.query(&[("after", &self.cursor)])).await?;
            self.is_connected = true;
            page.gap.iter().for_each(|gap| warn("gap", gap));
            page.events.iter().try_for_each(|notification| self.print(notification.get()))?;
            self.owes_acknowledgement = !self.args.no_ack && (page.gap.is_some() || !page.events.is_empty());
            self.cursor = Some(page.cursor);
        }
    }

    async fn stream(&mut self) -> Result<(), Stop> {
        let topic = self.args.topic.as_deref().unwrap_or("/#");
        let request = self.client.topic(Method::GET, topic)?.header("accept", "text/event-stream");
        let response = send(request.query(&self.args.tests).query(&[("after", &self.cursor)])).await?;
        diagnostic("note", format_args!("listening to {topic}"));
        self.is_connected = true;
        let (mut lines, mut kind) = (Lines { response, buffer: Vec::new(), start: 0 }, String::new());
        let mut id = None;
        while self.left > 0 {
            let line = lines.next().await?;
            match line.split_once(": ") {
                Some(("id", cursor)) => id = Some(cursor.to_owned()),
                // An id counts once its frame is whole, or one that was cut off would leave no gap.
                None if line.is_empty() && id.is_some() => self.cursor = id.take(),
                Some(("event", name)) => name.clone_into(&mut kind),
                Some(("data", data)) if kind.is_empty() => self.print(data)?,
                Some(("data", data)) => {
                    warn(&std::mem::take(&mut kind), &serde_json::from_str(data).unwrap_or_default())
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn print(&mut self, notification: &str) -> Result<(), Stop> {
        self.left = self.left.saturating_sub(1);
        writeln!(io::stdout(), "{notification}").map_err(Stop::Output)
    }
}

fn warn(kind: &str, report: &Value) {
    diagnostic("warning", format_args!("{kind}: {}", report["detail"].as_str().unwrap_or_default()));
}

/// The lines of a response that is not meant to end.
struct Lines {
    response: Response,
    buffer: Vec<u8>,
    /// Where the next line starts in the buffer.
    start: usize,
}

impl Lines {
    async fn next(&mut self) -> Result<String, CallError> {
        let mut searched = self.start;
        loop {
            if let Some(length) = memchr::memchr(b'\n', &self.buffer[searched..]) {
                let line = String::from_utf8_lossy(&self.buffer[self.start..searched + length]).into_owned();
                self.start = searched + length + 1;
                return Ok(line);
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            searched = self.buffer.len();
            let chunk = tokio::time::timeout(SILENCE, self.response.chunk()).await;
            let chunk = chunk.map_err(|_| CallError::Away("the broker has gone silent".into()))??;
            self.buffer.extend(chunk.ok_or_else(|| CallError::Away("the broker ended the stream".into()))?);
        }
    }
}
