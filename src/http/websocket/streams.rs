//! The streams that one connection has open.

use std::sync::Arc;

use axum::extract::ws::Message;
use axum::http::StatusCode;
use foldhash::HashMap;
use serde::Serialize;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::broker::Feed;
use crate::http::follow::{Follower, Frame};
use crate::http::{App, Problem};

const MOST_STREAMS: usize = 1000;

/// The frames of one page. They are dropped if their stream has ended meanwhile.
pub(super) struct Batch {
    pub(super) messages: Vec<Message>,
    pub(super) ended: CancellationToken,
}

#[derive(Serialize)]
struct Addressed<'a> {
    #[serde(flatten)]
    frame: Frame<'a>,
    stream: u64,
}

/// Dropping it ends them all.
pub(super) struct Streams {
    app: Arc<App>,
    batches: mpsc::Sender<Batch>,
    open: HashMap<u64, (CancellationToken, JoinHandle<()>)>,
    last: u64,
}

impl Streams {
    pub(super) fn new(app: Arc<App>, batches: mpsc::Sender<Batch>) -> Self {
        Self { app, batches, open: HashMap::default(), last: 0 }
    }

    pub(super) fn check_room(&mut self) -> Result<(), Problem> {
        self.open.retain(|_, (_, task)| !task.is_finished());
        if self.open.len() >= MOST_STREAMS {
            let detail = format!("the connection has reached the limit of {MOST_STREAMS} streams");
            return Err(Problem::new(StatusCode::CONFLICT, detail));
        }
        Ok(())
    }

    /// Gives the stream's number. It sends nothing until the second value is dropped.
    pub(super) fn start(&mut self, feed: Feed) -> (u64, oneshot::Sender<()>) {
        self.last += 1;
        let (stream, ended, (hold, released)) = (self.last, CancellationToken::new(), oneshot::channel());
        let pump = pump(self.app.clone(), stream, Follower::new(feed), self.batches.clone(), ended.clone());
        let task = tokio::spawn(async move {
            let _ = released.await;
            pump.await;
        });
        self.open.insert(stream, (ended, task));
        (stream, hold)
    }

    pub(super) async fn end(&mut self, stream: u64) -> Result<(), Problem> {
        let (ended, task) = self.open.remove(&stream).ok_or_else(|| {
            Problem::new(StatusCode::NOT_FOUND, format_args!("the connection has no stream {stream}"))
        })?;
        ended.cancel();
        task.abort();
        let _ = task.await;
        Ok(())
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        for (ended, task) in self.open.values() {
            ended.cancel();
            task.abort();
        }
    }
}

/// A page is read only once there is a place for it, so a stalled connection holds the same few pages
/// however many streams it has.
async fn pump(
    app: Arc<App>,
    stream: u64,
    mut follower: Follower,
    batches: mpsc::Sender<Batch>,
    ended: CancellationToken,
) {
    let write = move |out: &mut Vec<Message>, frame: Frame<'_>| {
        out.push(Message::text(
            serde_json::to_string(&Addressed { frame, stream }).expect("all keys are strings"),
        ));
    };
    loop {
        follower.ready().await;
        let Ok(place) = batches.reserve().await else { return };
        let messages;
        (follower, messages) = match follower.read(&app, write).await {
            Ok(read) => read,
            Err(problem) => {
                let closed = json!({"type": "closed", "stream": stream, "problem": problem});
                return place.send(Batch { messages: vec![Message::text(closed.to_string())], ended });
            }
        };
        if !messages.is_empty() {
            place.send(Batch { messages, ended: ended.clone() });
        }
    }
}
