//! Events that are held in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::store::{Position, StoredEvent};

/// The latest of the events that were put on it, up to a size.
pub(super) struct Shelf {
    /// In log order.
    places: VecDeque<Place>,
    bytes: usize,
    most_bytes: usize,
}

struct Place {
    position: Position,
    /// With its size. A place stays when its event is removed, until it is the first.
    event: Option<(Arc<StoredEvent>, usize)>,
}

impl Shelf {
    pub(super) fn new(most_bytes: usize) -> Self {
        Self { places: VecDeque::new(), bytes: 0, most_bytes }
    }

    fn find(&self, position: Position) -> Option<usize> {
        self.places.binary_search_by_key(&position, |place| place.position).ok()
    }

    pub(super) fn get(&self, position: Position) -> Option<Arc<StoredEvent>> {
        Some(self.places[self.find(position)?].event.as_ref()?.0.clone())
    }

    pub(super) fn put(&mut self, event: &Arc<StoredEvent>) {
        let size = event.size();
        self.bytes += size + size_of::<Place>();
        self.places.push_back(Place { position: event.position, event: Some((event.clone(), size)) });
        self.trim();
    }

    pub(super) fn remove(&mut self, position: Position) {
        if let Some((_, size)) = self.find(position).and_then(|at| self.places[at].event.take()) {
            self.bytes -= size;
            self.trim();
        }
    }

    fn trim(&mut self) {
        while let Some(first) =
            self.places.pop_front_if(|first| first.event.is_none() || self.bytes > self.most_bytes)
        {
            self.bytes -= first.event.map_or(0, |(_, size)| size) + size_of::<Place>();
        }
    }
}
