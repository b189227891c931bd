//! Letters of any size from one broker to another, outside the log. One may be lost, but none comes in part.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use async_nats::Subscriber;
use bytes::{Buf, BufMut, Bytes};
use foldhash::HashMap;
use futures_util::StreamExt;

use super::{Nats, failed};
use crate::store::StoreError;

/// A letter that has had no piece for so long has lost one.
const ABANDONED: Duration = Duration::from_secs(30);

/// What each piece starts with.
struct Label {
    sender: u64,
    letter: u64,
    index: u32,
    count: u32,
}

impl Label {
    fn before(&self, piece: &[u8]) -> Bytes {
        let mut message = Vec::with_capacity(size_of::<Self>() + piece.len());
        message.put_u64(self.sender);
        message.put_u64(self.letter);
        message.put_u32(self.index);
        message.put_u32(self.count);
        message.put_slice(piece);
        message.into()
    }

    fn take(message: &mut Bytes) -> Option<Self> {
        let (sender, letter) = (message.try_get_u64().ok()?, message.try_get_u64().ok()?);
        Some(Self { sender, letter, index: message.try_get_u32().ok()?, count: message.try_get_u32().ok()? })
    }
}

pub(crate) struct Post {
    nats: Nats,
    me: u64,
    sent: AtomicU64,
}

impl Post {
    pub(crate) fn new(nats: Nats, me: u64) -> Self {
        Self { nats, me, sent: AtomicU64::default() }
    }

    fn address(&self, broker: u64) -> String {
        self.nats.subject(&format!("broker.{broker:016x}"))
    }

    pub(crate) async fn send(&self, to: u64, letter: &[u8]) -> Result<(), StoreError> {
        let (pieces, number) =
            (letter.chunks(self.nats.part_bytes()), self.sent.fetch_add(1, Ordering::Relaxed));
        let count = pieces.len() as u32;
        for (piece, index) in pieces.zip(0..) {
            let label = Label { sender: self.me, letter: number, index, count };
            self.nats.client.publish(self.address(to), label.before(piece)).await.map_err(failed)?;
        }
        Ok(())
    }

    pub(crate) async fn inbox(&self) -> Result<Inbox, StoreError> {
        let messages = self.nats.client.subscribe(self.address(self.me)).await.map_err(failed)?;
        Ok(Inbox { messages, begun: HashMap::default() })
    }
}

pub(crate) struct Inbox {
    messages: Subscriber,
    /// By sender and letter.
    begun: HashMap<(u64, u64), Begun>,
}

struct Begun {
    bytes: Vec<u8>,
    pieces: u32,
    last: Instant,
}

impl Inbox {
    /// With its sender. None once the connection is closed for good.
    pub(crate) async fn next(&mut self) -> Option<(u64, Bytes)> {
        loop {
            let mut piece = self.messages.next().await?.payload;
            match Label::take(&mut piece) {
                Some(Label { sender, count: 1, .. }) => return Some((sender, piece)),
                Some(label) => {
                    if let Some(letter) = self.add(&label, &piece) {
                        return Some((label.sender, letter));
                    }
                }
                None => {}
            }
        }
    }

    fn add(&mut self, label: &Label, piece: &[u8]) -> Option<Bytes> {
        let key = (label.sender, label.letter);
        let mut begun = if label.index == 0 {
            self.begun.retain(|_, begun| begun.last.elapsed() < ABANDONED);
            Begun { bytes: Vec::new(), pieces: 0, last: Instant::now() }
        } else {
            self.begun.remove(&key).filter(|begun| begun.pieces == label.index)?
        };
        begun.bytes.extend_from_slice(piece);
        (begun.pieces, begun.last) = (begun.pieces + 1, Instant::now());
        if begun.pieces == label.count {
            return Some(begun.bytes.into());
        }
        self.begun.insert(key, begun);
        None
    }
}
