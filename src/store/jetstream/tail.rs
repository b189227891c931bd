//! Reading the log in order, from a bookmark on.
//!
//! Messages come as the stream's leader repeats them, and those that were missed are fetched by number. A consumer
//! would do the same, but would have to be made again after each failure of its server, and that takes an election.

use std::collections::VecDeque;
use std::time::Duration;

use async_nats::Subscriber;
use async_nats::header::NATS_SEQUENCE;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Bookmark, Log, Sequence, failed};
use crate::store::StoreError;

const FETCHED_AT_ONCE: u64 = 32;
/// After so long a silence the log is asked, since the last repeat may have been lost.
const SILENCE: Duration = Duration::from_secs(1);
/// The same once a message is known to be stored.
const OVERDUE: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(100);
/// A new leader may lack the last messages for a while.
const DOUBT: Duration = Duration::from_secs(15);

/// Whether the log goes on from a bookmark.
pub(super) enum Standing {
    /// Up to this message.
    Continues(Sequence),
    Doubtful(&'static str),
    Broken(&'static str),
}

impl Log {
    pub(super) async fn standing(&self, bookmark: Bookmark) -> Result<Standing, StoreError> {
        let extent = self.extent().await?;
        Ok(if extent.is_replaced {
            Standing::Doubtful("the cluster's log was deleted")
        } else if extent.first > bookmark.sequence.max(1) {
            Standing::Broken("this broker was away for longer than the log is kept (cluster.log_retention)")
        } else if bookmark.sequence == 0 {
            Standing::Continues(extent.last)
        } else {
            match self.get(bookmark.sequence).await? {
                Some(message) if bookmark.at(bookmark.sequence, &message) == bookmark => {
                    Standing::Continues(extent.last)
                }
                Some(_) => Standing::Broken(LOST),
                None => Standing::Doubtful(LOST),
            }
        })
    }
}

const LOST: &str = "the log has lost messages that this broker had read";

pub(crate) struct Tail {
    log: Log,
    live: Subscriber,
    /// Of the last message that was handed out.
    bookmark: Bookmark,
    fetched: VecDeque<Bytes>,
    /// The log is known to reach this far.
    known: Sequence,
    /// A repeat up to here may be one of a message that was fetched.
    fetched_through: Sequence,
    /// The connection on which the log was last seen to go on from the bookmark.
    checked_on: Option<u64>,
    doubted_since: Option<Instant>,
    stored: watch::Receiver<Sequence>,
}

impl Tail {
    /// `stored` tells of the messages that this broker has appended.
    pub(crate) async fn open(
        log: Log,
        bookmark: Bookmark,
        stored: watch::Receiver<Sequence>,
    ) -> Result<Self, StoreError> {
        let live = log.nats.client.subscribe(Log::live_subject(&log.nats)).await.map_err(failed)?;
        let (fetched, known) = (VecDeque::new(), bookmark.sequence);
        Ok(Self {
            log,
            live,
            bookmark,
            fetched,
            known,
            fetched_through: known,
            checked_on: None,
            doubted_since: None,
            stored,
        })
    }

    /// It waits for as long as NATS is away, and fails only if the log cannot go on from here.
    pub(crate) async fn next(&mut self) -> Result<(Bookmark, Bytes), StoreError> {
        loop {
            let message = if let Some(message) = self.fetched.pop_front() {
                Some(message)
            } else if !self.is_checked() {
                self.check().await?;
                None
            } else if self.known > self.bookmark.sequence {
                self.fetch().await?;
                None
            } else {
                self.listen().await?
            };
            if let Some(message) = message {
                (self.bookmark, self.doubted_since) =
                    (self.bookmark.at(self.bookmark.sequence + 1, &message), None);
                return Ok((self.bookmark, message));
            }
        }
    }

    fn is_checked(&self) -> bool {
        self.checked_on == Some(self.log.nats.connections_made())
    }

    async fn check(&mut self) -> Result<(), StoreError> {
        let connection = self.log.nats.connections_made();
        match self.log.standing(self.bookmark).await {
            Ok(Standing::Continues(last)) => {
                (self.known, self.checked_on) = (last, Some(connection));
                self.doubted_since.take_if(|_| last <= self.bookmark.sequence);
            }
            Ok(Standing::Doubtful(cause)) => self.doubt(cause).await?,
            Ok(Standing::Broken(cause)) => return Err(failed(cause)),
            Err(_) => {
                self.doubted_since = None;
                sleep(PAUSE).await;
            }
        }
        Ok(())
    }

    async fn doubt(&mut self, cause: &str) -> Result<(), StoreError> {
        if self.doubted_since.get_or_insert_with(Instant::now).elapsed() > DOUBT {
            return Err(failed(cause));
        }
        sleep(PAUSE).await;
        Ok(())
    }

    async fn fetch(&mut self) -> Result<(), StoreError> {
        let (after, log) = (self.bookmark.sequence, &self.log);
        let answers =
            join_all((after + 1..=self.known.min(after + FETCHED_AT_ONCE)).map(|at| log.get(at))).await;
        let is_missing = matches!(answers.first(), Some(Ok(None)));
        self.fetched.extend(answers.into_iter().map_while(|answer| answer.ok().flatten()));
        self.fetched_through = after + self.fetched.len() as Sequence;
        if self.fetched.is_empty() {
            self.checked_on = None;
        }
        if is_missing { self.doubt("a message is missing from the log").await } else { Ok(()) }
    }

    async fn listen(&mut self) -> Result<Option<Bytes>, StoreError> {
        let (next, stored) = (self.bookmark.sequence + 1, &mut self.stored);
        let overdue = async {
            if stored.wait_for(|stored| *stored >= next).await.is_err() {
                std::future::pending::<()>().await;
            }
            sleep(OVERDUE).await;
        };
        let message = tokio::select! {
            biased;
            message = self.live.next() => Some(message.ok_or_else(|| failed("the connection was closed for good"))?),
            () = overdue => None,
            () = sleep_until(Instant::now() + SILENCE) => None,
        };
        let Some(message) = message else {
            self.checked_on = None;
            return Ok(None);
        };
        let sequence =
            message.headers.as_ref().and_then(|headers| headers.get(NATS_SEQUENCE)?.as_str().parse().ok());
        match sequence {
            Some(sequence) if sequence == next && self.is_checked() => return Ok(Some(message.payload)),
            Some(sequence) if sequence >= next => self.known = sequence,
            Some(sequence) if sequence > self.fetched_through => self.checked_on = None,
            _ => {}
        }
        Ok(None)
    }
}
