//! One connection, as three loops: reading requests, waiting for their outcomes, and writing.
//!
//! The queues between them are bounded, so a client that takes nothing is soon no longer read from.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use futures_util::future::poll_immediate;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::message;
use super::requests::{Begun, MOST_ASKING, Requests};
use super::streams::{Batch, Streams};
use crate::broker::Feed;
use crate::broker::access::Session;
use crate::http::follow::HEARTBEAT;
use crate::http::{App, Caller, Problem};

/// How many requests may wait for their syncs.
const REQUESTS_AHEAD: usize = 256;
/// Of the requests that are not answered yet. The answer to a batch can be far larger than the batch.
const BYTES_AHEAD: usize = 4 << 20;
/// In a cluster, the messages that have arrived are taken together, up to this size, and share one wait for the log.
const BURST_BYTES: usize = 64 << 10;
const ANSWERS_AHEAD: usize = 16;
const PAGES_AHEAD: usize = 2;
/// How long the last answers get at shutdown, and the answer to a client's close.
const GRACE: Duration = Duration::from_secs(5);

/// A request's part of [`BYTES_AHEAD`].
type Share = Option<OwnedSemaphorePermit>;
type Received = Option<Result<Message, axum::Error>>;
type UnderWay = (Option<Value>, Begun, Share);

pub(super) async fn serve(
    socket: WebSocket,
    app: Arc<App>,
    (caller, session): (Caller, Option<Arc<Session>>),
    first: Option<Feed>,
    subscription: Option<String>,
) {
    let (mut sink, source) = socket.split();
    let (begun, under_way) = mpsc::channel(REQUESTS_AHEAD);
    let (answered, answers) = mpsc::channel(ANSWERS_AHEAD);
    let (paged, batches) = mpsc::channel(PAGES_AHEAD);
    let mut streams = Streams::new(app.clone(), paged);
    if let Some(feed) = first {
        streams.start(feed);
    }
    let asking = Arc::new(Semaphore::new(MOST_ASKING));
    let requests =
        Requests { app: app.clone(), caller, session, subscription, streams, asking, is_caught_up: false };
    let conversation = async {
        let reading = async { Ok(read(source, requests, begun).await) };
        let settling = async {
            settle(&app, under_way, answered).await;
            Ok(())
        };
        let farewell = match tokio::try_join!(reading, settling, write(&mut sink, answers, batches)) {
            Ok((farewell, ..)) => farewell,
            // A message is refused once the client has closed, and that close is still to be answered.
            Err(error) => {
                let _ = timeout(GRACE, sink.close()).await;
                return Err(error);
            }
        };
        if let Some((code, reason)) = farewell {
            sink.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await?;
        }
        sink.close().await
    };
    let overdue = async {
        app.stopping.cancelled().await;
        sleep(GRACE).await;
    };
    tokio::select! {
        outcome = conversation => outcome.unwrap_or_else(|error| tracing::debug!("a WebSocket ended: {error}")),
        () = overdue => {}
    }
}

/// Gives the code and reason to close with, unless the client closed. The streams end with it.
async fn read(
    mut source: SplitStream<WebSocket>,
    mut requests: Requests,
    begun: mpsc::Sender<UnderWay>,
) -> Option<(u16, &'static str)> {
    let stopping = requests.app.stopping.clone();
    let refused = |problem| (None, Begun::ended(Err(problem)), None);
    let ahead = Arc::new(Semaphore::new(BYTES_AHEAD));
    let mut burst = VecDeque::new();
    loop {
        let received = match burst.pop_front() {
            Some(received) => received,
            None => {
                let Some(first) = stopping.run_until_cancelled(source.next()).await else {
                    return Some((close_code::AWAY, "the broker is stopping"));
                };
                if requests.app.broker.is_clustered() {
                    (burst, requests.is_caught_up) =
                        (arrived_behind(&mut source, burden(&first)).await, false);
                }
                first
            }
        };
        let next = match received? {
            Ok(Message::Text(text)) => {
                let share = ahead.clone().acquire_many_owned(text.len().min(BYTES_AHEAD) as u32).await.ok();
                let (reference, request) = message::parse(&text);
                let outcome = match request {
                    // Boxed, so that an idle connection need not make room for it.
                    Ok(request) => Box::pin(requests.begin(request, text.len())).await,
                    Err(problem) => Err(problem),
                };
                (reference, outcome.unwrap_or_else(|problem| Begun::ended(Err(problem))), share)
            }
            Ok(Message::Binary(_)) => {
                refused(Problem::invalid("a message must be text; publish bytes as `body_base64`"))
            }
            Ok(Message::Ping(_) | Message::Pong(_)) => continue,
            Ok(Message::Close(_)) => return None,
            Err(error) => {
                let problem = Problem::invalid(format_args!("a message cannot be read: {error}"));
                begun.send(refused(problem)).await.ok()?;
                return Some((close_code::PROTOCOL, "a message cannot be read"));
            }
        };
        begun.send(next).await.ok()?;
    }
}

/// How much of a burst a message takes. Any but text ends it.
fn burden(received: &Received) -> usize {
    match received {
        Some(Ok(Message::Text(text))) => text.len() + size_of::<Received>(),
        _ => BURST_BYTES,
    }
}

async fn arrived_behind(source: &mut SplitStream<WebSocket>, mut bytes: usize) -> VecDeque<Received> {
    let mut burst = VecDeque::new();
    while bytes < BURST_BYTES {
        let Some(received) = poll_immediate(source.next()).await else { break };
        bytes += burden(&received);
        burst.push_back(received);
    }
    burst
}

/// A success is told only if it has a `ref`, opened a stream or asked for a `result`.
async fn settle(app: &App, mut under_way: mpsc::Receiver<UnderWay>, answers: mpsc::Sender<(Message, Share)>) {
    let mut waiting = JoinSet::new();
    while let Some((reference, Begun { outcome, stream, asking }, share)) = under_way.recv().await {
        if let Some(place) = asking {
            while waiting.try_join_next().is_some() {}
            let answers = answers.clone();
            waiting.spawn(async move {
                let answer = message::answer(reference, outcome.await);
                let _ = answers.send((answer, Some(place))).await;
            });
            continue;
        }
        let answer = match outcome.await {
            Ok(_) if reference.is_none() && stream.is_none() => continue,
            outcome => message::answer(reference, outcome),
        };
        if answers.send((answer, share)).await.is_err() {
            return;
        }
        drop(stream);
    }
    // Otherwise the client has left, which withdraws them.
    while app.stopping.is_cancelled() && waiting.join_next().await.is_some() {}
}

/// Ends after the last answer. Answers go before events, or a client that acknowledges each event
/// would fall ever further behind on them.
async fn write(
    sink: &mut SplitSink<WebSocket, Message>,
    mut answers: mpsc::Receiver<(Message, Share)>,
    mut batches: mpsc::Receiver<Batch>,
) -> Result<(), axum::Error> {
    loop {
        tokio::select! {
            biased;
            answer = answers.recv() => match answer {
                Some((answer, _share)) => sink.feed(answer).await?,
                None => return Ok(()),
            },
            Some(Batch { messages, ended }) = batches.recv() => {
                for message in messages.into_iter().take_while(|_| !ended.is_cancelled()) {
                    sink.feed(message).await?;
                }
            }
            () = sleep(HEARTBEAT) => sink.feed(Message::Ping(Default::default())).await?,
        }
        if answers.is_empty() {
            sink.flush().await?;
        }
    }
}
