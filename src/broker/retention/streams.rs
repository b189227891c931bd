//! What retention has taken from each live stream. The store keeps the same for subscriptions.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::store::{Position, RevisionId};

#[derive(Default)]
pub(in crate::broker) struct Streams(Mutex<HashMap<RevisionId, Position>>);

impl Streams {
    /// Before the number goes into the matcher.
    pub(in crate::broker) fn follow(self: &Arc<Self>, number: RevisionId) -> StreamLosses {
        self.0.lock().insert(number, 0);
        StreamLosses { streams: self.clone(), number }
    }

    /// Before the events are discarded.
    pub(in crate::broker) fn note(&self, discarded: impl IntoIterator<Item = (RevisionId, Position)>) {
        let mut streams = self.0.lock();
        for (number, position) in discarded {
            streams.entry(number).and_modify(|last| *last = position.max(*last));
        }
    }
}

pub(in crate::broker) struct StreamLosses {
    streams: Arc<Streams>,
    number: RevisionId,
}

impl StreamLosses {
    /// The position of the last match that was discarded, whether it had been read or not.
    pub(in crate::broker) fn last(&self) -> Position {
        self.streams.0.lock()[&self.number]
    }
}

impl Drop for StreamLosses {
    fn drop(&mut self) {
        self.streams.0.lock().remove(&self.number);
    }
}
