//! Following a feed as a stream of frames, which server-sent events and WebSocket each spell their own way.

use serde::Serialize;
use serde_json::Value;

use super::journal::describe_failure;
use super::{App, Lane, Problem};
use crate::broker::{Cursor, Feed, Gap, Item, Page};

pub(super) const PAGE: usize = 100;
/// Proxies cut a stream that is silent for long.
pub(super) const HEARTBEAT: std::time::Duration = std::time::Duration::from_secs(15);

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(super) enum Frame<'a> {
    Event(&'a Item),
    Gap(Gap),
    /// Where the stream stands, when no event says so.
    Cursor {
        cursor: Cursor,
    },
    Failure(Value),
}

pub(super) struct Follower {
    feed: Feed,
    /// The last cursor that was sent.
    sent: Option<Cursor>,
    is_caught_up: bool,
}

impl Follower {
    pub(super) fn new(feed: Feed) -> Self {
        Self { feed, sent: None, is_caught_up: false }
    }

    /// Returns when there may be more to send.
    pub(super) async fn ready(&mut self) {
        if self.is_caught_up {
            self.feed.woken().await;
            self.is_caught_up = false;
        }
    }

    /// Reads one page, and has `write` add each of its frames to `out`.
    pub(super) async fn read<T: Default + Send + 'static>(
        mut self,
        app: &App,
        write: impl Fn(&mut T, Frame<'_>) + Send + 'static,
    ) -> Result<(Self, T), Problem> {
        self.feed.prepare().await?;
        app.run(Lane::Read, move |_| {
            let (start, mut out) = (self.feed.cursor(), T::default());
            let page = self.feed.next_page()?;
            self.is_caught_up = !page.is_full;
            self.frame(start, &page, |frame| write(&mut out, frame));
            Ok((self, out))
        })
        .await
    }

    fn frame(&mut self, start: Cursor, page: &Page<Item>, mut write: impl FnMut(Frame<'_>)) {
        if let Some(gap) = page.gap {
            write(Frame::Gap(gap));
        }
        if self.sent.is_none() {
            self.sent = Some(start);
            write(Frame::Cursor { cursor: start });
        }
        for item in &page.events {
            write(Frame::Event(item));
            self.sent = item.resumption().or(self.sent);
        }
        if matches!(self.feed, Feed::Whole(..)) && self.sent.replace(page.cursor) != Some(page.cursor) {
            write(Frame::Cursor { cursor: page.cursor });
        }
        if let Some(failure) = &page.failure {
            write(Frame::Failure(describe_failure(failure)));
        }
    }
}
