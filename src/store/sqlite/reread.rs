//! The packs that were last read from the disk. A reader that is behind asks for their other events next.

use std::collections::VecDeque;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::store::{Pack, Position, StoreError, StoredEvent};

const MOST_PACKS: usize = 64;

#[derive(Default)]
pub(super) struct Reread(Mutex<State>);

#[derive(Default)]
struct State {
    /// The latest first.
    packs: VecDeque<Pack>,
    discards: u64,
}

impl Reread {
    pub(super) fn event(
        &self,
        position: Position,
        read: impl FnOnce() -> Result<Option<Pack>, StoreError>,
    ) -> Result<Option<StoredEvent>, StoreError> {
        let state = self.0.lock();
        if let Some(pack) = state.packs.iter().find(|pack| pack.positions().contains(&position)) {
            return Ok(detached(pack, position));
        }
        let discards = state.discards;
        drop(state);

        let Some(pack) = read()?.filter(|pack| !pack.envelope.is_transient) else { return Ok(None) };
        let (event, mut state) = (detached(&pack, position), self.0.lock());
        // One event alone may be large, and has no neighbour to wait for.
        if pack.members().len() > 1 && state.discards == discards {
            state.packs.truncate(MOST_PACKS - 1);
            state.packs.push_front(pack);
        }
        Ok(event)
    }

    /// After a discard is committed.
    pub(super) fn forget(&self) {
        let mut state = self.0.lock();
        state.packs.clear();
        state.discards += 1;
    }
}

/// A page of events from many packs must not keep them all in memory.
fn detached(pack: &Pack, position: Position) -> Option<StoredEvent> {
    let mut event = pack.event_at(position)?;
    if pack.members().len() > 1 {
        (event.body, event.graph) =
            (Bytes::copy_from_slice(&event.body), Bytes::copy_from_slice(&event.graph));
    }
    Some(event)
}
