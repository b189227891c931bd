//! `triplewire pub`: posting files to a broker.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use reqwest::header::HeaderName;
use serde_json::json;

use super::client::{BrokerArgs, CallError};
use super::failure::{Failure, diagnostic};
use super::inputs::read;
use super::runtime::block_on;
use crate::client::{self, Client, ErrorKind, Message, Published, Reply};
use crate::graph::topic::normalize_topic;
use crate::lift::media_type_of_file;

#[derive(clap::Args)]
pub(super) struct PubArgs {
    /// The topic to publish to, such as /orders/eu
    #[arg(value_parser = normalize_topic)]
    topic: String,
    /// Files of events, each published whole or not at all; `-` is standard input
    #[arg(value_name = "EVENTS", default_value = "-")]
    events: Vec<PathBuf>,
    /// The events' media type [default: from the extension, else from the content]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// The event's id, which makes publishing it again a duplicate
    #[arg(long)]
    id: Option<String>,
    /// When the events expire: seconds from now, or a time such as 2040-01-31T12:00:00Z
    #[arg(long, value_name = "WHEN")]
    expires: Option<String>,
    /// Publish the events later: seconds from now, or a time
    #[arg(long, value_name = "WHEN")]
    delay: Option<String>,
    /// The name of the mapping to use [default: the one that applies]
    #[arg(long, value_name = "NAME")]
    mapping: Option<String>,
    /// A header for the events; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_header)]
    header: Vec<(String, String)>,
    /// What to wait for: `result` makes a request, and prints the body of its reply [default: ack]
    #[arg(long, value_parser = ["none", "ack", "result"])]
    response: Option<String>,
    /// How long a request waits for its reply [default: as the broker says]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// A topic or a URL for the reply, which is then not waited for
    #[arg(long, value_name = "ADDRESS")]
    reply_to: Option<String>,
    #[command(flatten)]
    broker: BrokerArgs,
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write NAME=VALUE")?;
    name.parse::<HeaderName>().map_err(|_| "the name has a character that HTTP forbids")?;
    Ok((name.to_owned(), value.to_owned()))
}

enum Answer {
    /// With none, if no response was asked for.
    Receipts(Published),
    Reply(Reply),
}

pub(super) fn run(args: PubArgs) -> Result<ExitCode, Failure> {
    block_on(async {
        let client = args.broker.impatient_client()?;
        let mut status = ExitCode::SUCCESS;
        for (index, path) in args.events.iter().enumerate() {
            let name = path.display();
            let outcome = match read(path) {
                Ok(body) => publish(&client, &args, path, body).await,
                Err(cause) => Err(CallError::Refused(400, cause)),
            };
            match outcome {
                Ok(answer) => {
                    if let Answer::Receipts(published) = &answer {
                        published
                            .warnings()
                            .iter()
                            .for_each(|text| diagnostic("warning", format_args!("{name}: {text}")));
                    }
                    // The files still to come are published even if nobody reads the receipts.
                    match print(path, answer) {
                        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                            return Err(Failure::output(error));
                        }
                        _ => {}
                    }
                }
                Err(error @ (CallError::Away(_) | CallError::Refused(401, _))) => {
                    let is_last = index + 1 == args.events.len();
                    let rest = if is_last { "" } else { "; the files after it were not sent" };
                    return Err(Failure::runtime(format!("{name}: {error}{rest}")));
                }
                Err(error) => {
                    diagnostic("error", format_args!("{name}: {error}"));
                    status = ExitCode::FAILURE;
                }
            }
        }
        Ok(status)
    })
}

async fn publish(client: &Client, args: &PubArgs, path: &Path, body: Vec<u8>) -> Result<Answer, CallError> {
    let message = message(args, path, body);
    loop {
        let outcome = match (args.response.as_deref(), &args.reply_to) {
            (Some("result"), None) => client.request(message.clone()).await.map(Answer::Reply),
            _ => client.publish(message.clone()).await.map(Answer::Receipts),
        };
        let told = |error: client::Error| match error.kind() {
            ErrorKind::Away if !error.is_unreached && error.status().is_none() => {
                CallError::Away(format!("{error}; it may have been published all the same"))
            }
            _ => error.into(),
        };
        match outcome.map_err(told) {
            Err(CallError::TooFast(wait, detail)) => {
                diagnostic("note", format_args!("{detail}; waiting {} s", wait.as_secs()));
                tokio::time::sleep(wait).await;
            }
            outcome => return outcome,
        }
    }
}

/// The flags go as they were written, for the broker to judge.
fn message(args: &PubArgs, path: &Path, body: Vec<u8>) -> Message {
    let content_type =
        args.content_type.as_deref().or_else(|| media_type_of_file(&path.to_string_lossy(), &body));
    let mut message = Message::new(&args.topic, body);
    let timeout = args.timeout.map(|seconds| seconds.to_string());
    for (name, value) in [("response", &args.response), ("timeout", &timeout), ("reply_to", &args.reply_to)] {
        if let Some(value) = value {
            message = message.with_parameter(name, value);
        }
    }
    for (name, value) in [
        ("content-type", content_type),
        ("event-id", args.id.as_deref()),
        ("event-expires", args.expires.as_deref()),
        ("event-delay", args.delay.as_deref()),
        ("event-mapping", args.mapping.as_deref()),
    ] {
        if let Some(value) = value {
            message = message.with_label(name, value);
        }
    }
    args.header.iter().fold(message, |message, (name, value)| message.with_header(name, value))
}

fn print(path: &Path, answer: Answer) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match answer {
        Answer::Receipts(published) => {
            for receipt in published.receipts() {
                let mut line = json!(receipt.0);
                line["file"] = path.to_string_lossy().into();
                writeln!(out, "{line}")?;
            }
        }
        Answer::Reply(reply) => {
            let body = reply.body();
            out.write_all(body)?;
            // A file or a pipe gets the very bytes.
            if io::stdout().is_terminal() && body.last().is_some_and(|last| *last != b'\n') {
                writeln!(out)?;
            }
        }
    }
    out.flush()
}
