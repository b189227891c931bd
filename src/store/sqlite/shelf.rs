//! Events that are held in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::store::{Position, StoredEvent};

/// The latest of the events that were put on it, up to a size.
pub(super) struct Shelf {
    events: BTreeMap<Position, Arc<StoredEvent>>,
    bytes: usize,
    most_bytes: usize,
}

impl Shelf {
    pub(super) fn new(most_bytes: usize) -> Self {
        Self { events: BTreeMap::new(), bytes: 0, most_bytes }
    }

    pub(super) fn get(&self, position: Position) -> Option<Arc<StoredEvent>> {
        self.events.get(&position).cloned()
    }

    pub(super) fn put(&mut self, event: &Arc<StoredEvent>) {
        self.bytes += event.size();
        self.events.insert(event.position, event.clone());
        while self.bytes > self.most_bytes
            && let Some((_, oldest)) = self.events.pop_first()
        {
            self.bytes -= oldest.size();
        }
    }

    pub(super) fn remove(&mut self, position: Position) {
        self.bytes -= self.events.remove(&position).map_or(0, |event| event.size());
    }
}
